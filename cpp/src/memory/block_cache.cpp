#include "memory/block_cache.hpp"

#include <algorithm>

#include "driver/cuda_error.hpp"

namespace mrcudapy::detail {
namespace {

constexpr std::size_t mib = std::size_t{1} << 20U;
constexpr std::size_t max_cached_bytes = 4096 * mib;
constexpr std::size_t max_cached_blocks = 1024;

/// To the granularity at which the driver hands memory out anyway.
std::size_t rounded(std::size_t bytes) {
    const std::size_t unit = bytes > mib ? 2 * mib : 512;
    return (bytes + unit - 1) / unit * unit;
}

}  // namespace

BlockCache::BlockCache(const Device& device)
    : device_(device), limit_(std::min<std::size_t>(device.total_memory() / 8, max_cached_bytes)) {}

Block BlockCache::remove(std::list<Block>::iterator entry) {
    const Block block = *entry;
    auto indexed = by_size_.lower_bound(block.size);
    while (indexed->second != entry) ++indexed;
    by_size_.erase(indexed);
    oldest_first_.erase(entry);
    held_ -= block.size;
    return block;
}

std::optional<Block> BlockCache::take(std::size_t size) {
    const std::scoped_lock lock(mutex_);
    const auto found = by_size_.lower_bound(size);
    if (found == by_size_.end() || found->first > size + (size / 4)) return std::nullopt;
    return remove(found->second);
}

Block BlockCache::allocate(std::size_t bytes) {
    const auto action = [&] {
        return cat("allocate ", format_bytes(bytes), " on ", to_string(device_));
    };
    const std::size_t size = rounded(bytes);
    if (auto block = take(size)) {
        if ((block->uses & ~on_legacy_stream) == 0) return *block;
        // We cannot know which streams used it, so all must finish.
        const int code = cudaDeviceSynchronize();
        if (code == cudaSuccess) return {block->data, block->size};
        free_blocks({*block});
        fail(code, action());
    }
    void* data = nullptr;
    int code = cudaMalloc(&data, size);
    if (code == cudaErrorMemoryAllocation) {
        release();
        code = cudaMalloc(&data, size);
    }
    if (code == cudaErrorMemoryAllocation) {
        const MemoryInfo memory = device_.memory_info();
        fail(code, action(),
             cat(format_bytes(memory.free), " of ", format_bytes(memory.total), " is free. ",
                 advice_for(code)));
    }
    check(code, action);
    return {static_cast<std::byte*>(data), size};
}

std::vector<Block> BlockCache::put(const Block& block) {
    if (block.size > limit_) return {block};
    const std::scoped_lock lock(mutex_);
    by_size_.emplace(block.size, oldest_first_.insert(oldest_first_.end(), block));
    held_ += block.size;
    std::vector<Block> evicted;
    while (held_ > limit_ || oldest_first_.size() > max_cached_blocks)
        evicted.push_back(remove(oldest_first_.begin()));
    return evicted;
}

std::uint64_t BlockCache::release() {
    std::vector<Block> all;
    std::uint64_t bytes = 0;
    {
        const std::scoped_lock lock(mutex_);
        bytes = held_;
        while (!oldest_first_.empty()) all.push_back(remove(oldest_first_.begin()));
    }
    free_blocks(all);
    return bytes;
}

void free_blocks(const std::vector<Block>& blocks) noexcept {
    // cudaFree usually waits by itself, but does not promise to.
    if (std::ranges::any_of(blocks, [](const Block& block) { return block.uses != 0; }))
        cudaDeviceSynchronize();
    for (const Block& block : blocks) cudaFree(block.data);
}

}  // namespace mrcudapy::detail
