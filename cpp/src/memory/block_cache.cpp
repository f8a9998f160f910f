#include "memory/block_cache.hpp"

#include <algorithm>
#include <atomic>
#include <utility>

#include "driver/cuda_error.hpp"

namespace mrcudapy::detail {

namespace {

constexpr std::size_t mib = std::size_t{1} << 20U;
constexpr std::size_t max_blocks = 8192;

/// Negative for the default.
std::atomic<std::int64_t> chosen_limit{-1};

/// To the granularity at which the driver hands memory out anyway.
std::size_t rounded(std::size_t bytes) {
    const std::size_t unit = bytes > mib ? 2 * mib : 512;
    return (bytes + unit - 1) / unit * unit;
}

bool fits(const Block& block, std::size_t size) {
    return block.size >= size && block.size <= size + (size / 4);
}

}  // namespace

void store_cache_limit(std::optional<std::uint64_t> bytes) {
    chosen_limit =
        bytes ? static_cast<std::int64_t>(std::min<std::uint64_t>(*bytes, INT64_MAX)) : -1;
}

std::uint64_t default_cache_limit(const Device& device) {
    return std::min<std::uint64_t>(device.total_memory() / 8, 4096 * mib);
}

std::uint64_t cache_limit(const Device& device) {
    const std::int64_t chosen = chosen_limit;
    return chosen >= 0 ? chosen : default_cache_limit(device);
}

void BlockCache::add(Block block) {
    if (block.exported) {
        exported_bytes_ += block.size;
        exported_.push_back(std::move(block));
    } else if (block.last_use) {
        auto& queue = pending_[block.last_use->place().id];
        queue.push_back(std::move(block));
    } else {
        ready_bytes_ += block.size;
        ready_by_size_.emplace(block.size, ready_.insert(ready_.end(), block));
    }
}

Block BlockCache::remove_ready(std::list<Block>::iterator entry) {
    Block block = *entry;
    auto indexed = ready_by_size_.lower_bound(block.size);
    while (indexed->second != entry) ++indexed;
    ready_by_size_.erase(indexed);
    ready_.erase(entry);
    ready_bytes_ -= block.size;
    return block;
}

std::optional<Block> BlockCache::take_ready(std::size_t size) {
    const auto found = ready_by_size_.lower_bound(size);
    if (found == ready_by_size_.end() || !fits(*found->second, size)) return std::nullopt;
    return remove_ready(found->second);
}

std::optional<Block> BlockCache::take_pending(std::optional<std::uint64_t> stream,
                                              std::size_t size) {
    const auto entry = pending_.find(stream);
    if (entry == pending_.end()) return std::nullopt;
    std::deque<Block>& queue = entry->second;
    const auto found =
        std::ranges::find_if(queue, [&](const Block& each) { return fits(each, size); });
    if (found == queue.end()) return std::nullopt;
    Block block = std::move(*found);
    queue.erase(found);
    if (queue.empty()) pending_.erase(entry);
    return block;
}

std::optional<Block> BlockCache::take_pending(std::size_t size) {
    for (const auto& [stream, queue] : pending_) {
        if (auto block = take_pending(stream, size)) return block;
    }
    return std::nullopt;
}

void BlockCache::promote_finished() {
    for (auto entry = pending_.begin(); entry != pending_.end();) {
        std::deque<Block>& queue = entry->second;
        for (; !queue.empty() && queue.front().last_use->passed(); queue.pop_front())
            add({queue.front().data, queue.front().size});
        entry = queue.empty() ? pending_.erase(entry) : std::next(entry);
    }
}

void BlockCache::fence_exported(std::unique_lock<std::mutex>& lock) {
    // Taken out first: the event covers only blocks that were dropped before it.
    std::vector<Block> blocks = std::exchange(exported_, {});
    exported_bytes_ = 0;
    lock.unlock();
    SharedEvent fence;
    try {
        fence = Event::after_all_work(events_);
    } catch (...) {
        lock.lock();
        for (Block& block : blocks) add(std::move(block));
        throw;
    }
    lock.lock();
    for (const Block& block : blocks) add({block.data, block.size, fence});
}

std::optional<Block> BlockCache::reuse(std::size_t size, Fence fence) {
    const std::uint64_t limit = cache_limit(device_);
    std::unique_lock lock(mutex_);
    std::optional<Block> block = take_ready(size);
    if (!block) {
        if (fence == Fence::allowed && !exported_.empty() &&
            (exported_bytes_ > limit / 2 || exported_.size() > max_blocks / 2))
            fence_exported(lock);
        promote_finished();
        block = take_ready(size);
    }
    // One more would not fit when it is dropped, and freeing it would be the longer wait.
    if (!block &&
        (all_.bytes - ready_bytes_ + size > limit || all_.blocks - ready_.size() >= max_blocks))
        block = take_pending(size);
    if (block) all_ = {all_.bytes - block->size, all_.blocks - 1};
    return block;
}

Block BlockCache::allocate(std::size_t bytes, Fence fence) {
    const auto action = [&] {
        return cat("allocate ", format_bytes(bytes), " on ", to_string(device_));
    };
    const std::size_t size = rounded(bytes);
    if (const auto block = reuse(size, fence)) {
        try {
            if (block->last_use) block->last_use->wait();
        } catch (...) {
            free_blocks({*block});
            throw;
        }
        return {block->data, block->size};
    }

    void* data = nullptr;
    int code = cudaMalloc(&data, size);
    if (code == cudaErrorMemoryAllocation) {
        free_blocks(shrink_to(0));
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

Block BlockCache::allocate_on(std::optional<std::uint64_t> stream, std::size_t bytes) {
    std::unique_lock lock(mutex_);
    if (const auto block = stream ? take_pending(stream, rounded(bytes)) : std::nullopt) {
        all_ = {all_.bytes - block->size, all_.blocks - 1};
        return *block;
    }
    lock.unlock();
    return allocate(bytes, Fence::forbidden);
}

std::vector<Block> BlockCache::put(Block block) {
    const std::uint64_t limit = cache_limit(device_);
    if (block.size > limit) return {block};
    {
        const std::scoped_lock lock(mutex_);
        all_ = {all_.bytes + block.size, all_.blocks + 1};
        add(std::move(block));
    }
    return shrink_to(limit);
}

std::vector<Block> BlockCache::shrink_to(std::uint64_t limit) {
    std::vector<Block> evicted;
    const std::scoped_lock lock(mutex_);
    const auto over = [&] { return all_.bytes > limit || all_.blocks > max_blocks; };
    const auto evict = [&](const Block& block) {
        all_ = {all_.bytes - block.size, all_.blocks - 1};
        evicted.push_back(block);
    };
    while (over() && !ready_.empty()) evict(remove_ready(ready_.begin()));
    if (over()) {  // All at once, since freeing the first waits for what would hold the rest.
        std::ranges::for_each(std::exchange(exported_, {}), evict);
        exported_bytes_ = 0;
    }
    while (over() && !pending_.empty())
        std::ranges::for_each(pending_.extract(pending_.begin()).mapped(), evict);
    return evicted;
}

std::uint64_t BlockCache::cached() const {
    const std::scoped_lock lock(mutex_);
    return all_.bytes;
}

void free_blocks(const std::vector<Block>& blocks) noexcept {
    // cudaFree waits for the block's users itself, as PyTorch and CuPy also rely on it to. Waiting
    // for the device first would end a capture.
    for (const Block& block : blocks) cudaFree(block.data);
}

}  // namespace mrcudapy::detail
