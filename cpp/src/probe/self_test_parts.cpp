#include "probe/self_test_parts.hpp"

#include <algorithm>
#include <array>
#include <span>

#include "base/deadline.hpp"
#include "driver/cuda_error.hpp"
#include "mrcudapy/errors.hpp"
#include "probe/kernels/self_test.hpp"
#include "probe/memory_limit.hpp"

namespace mrcudapy::detail {

namespace {

constexpr std::uint64_t chunk_bytes = std::uint64_t{1} << 30U;
constexpr std::uint64_t link_bytes = std::uint64_t{64} << 20U;
constexpr std::uint64_t least_bytes = std::uint64_t{1} << 20U;
/// About what the other parts take on a large GPU.
constexpr Seconds arithmetic_time{0.1};

template <class T>
std::span<T> view(const PinnedMemory& memory, std::size_t count) {
    return {reinterpret_cast<T*>(memory.get()), count};
}

unsigned grid_for(unsigned words) {
    return blocks_for((words + words_per_thread - 1) / words_per_thread);
}

std::uint64_t address_of(const unsigned* word) { return reinterpret_cast<std::uintptr_t>(word); }

}  // namespace

SelfTestParts::SelfTestParts(const Device& device, SelfTest& result)
    : result_(result),
      bench_(device),
      // As many as can run at once, so that every multiprocessor gets some.
      blocks_(device.multiprocessor_count() *
              (device.max_threads_per_multiprocessor() / block_size)),
      digests_(make_pinned(sizeof(Digests) * blocks_ * block_size)),
      where_(make_pinned(sizeof(unsigned) * blocks_)),
      wrong_(make_pinned(sizeof empty_slot * wrong_slots)) {
    const std::uint64_t free = std::min(device.memory_info().free, probe_memory_limit());
    // An integrated GPU's memory is the host's too.
    const std::uint64_t wanted =
        (device.integrated() ? free / 2 : free / 10 * 9) & ~std::uint64_t{3};
    if (wanted < least_bytes)
        fail(cudaErrorMemoryAllocation, "test the memory", cat(format_bytes(free), " is free"));
    try {
        for (std::uint64_t size = 0; result.memory_bytes < wanted; result.memory_bytes += size) {
            size = std::min(chunk_bytes, wanted - result.memory_bytes);
            chunks_.push_back(
                DeviceArray::empty({static_cast<std::int64_t>(size / 4)}, DType::uint32));
        }
    } catch (const OutOfMemoryError&) {
        if (chunks_.empty()) throw;
    }
    link_words_ = static_cast<unsigned>(std::min(link_bytes, chunks_[0].nbytes() / 8) / 4);
    link_ = make_pinned(std::size_t{4} * link_words_);
}

void SelfTestParts::write(const Words& words) const {
    static const BuiltinKernel kernel("self_test", "write_words");
    kernel.launch(grid_for(words.count), block_size, bench_.stream(), words.data, words.count,
                  words.seed, words.flip);
}

bool SelfTestParts::check(const Words& words, const char* test) {
    static const BuiltinKernel kernel("self_test", "check_words");
    const auto wrong = view<unsigned long long>(wrong_, wrong_slots);
    std::ranges::fill(wrong, empty_slot);
    kernel.launch(grid_for(words.count), block_size, bench_.stream(), words.data, words.count,
                  words.seed, words.flip, wrong.data());
    bench_.finish();
    std::ranges::sort(wrong);
    for (const auto slot : wrong) {
        if (slot == empty_slot) break;
        const auto index = static_cast<unsigned>(slot >> 32U);
        result_.mismatches.push_back({.test = test,
                                      .address = address_of(words.data + index),
                                      .expected = pattern_word(index, words.seed) ^ words.flip,
                                      .found = static_cast<unsigned>(slot)});
    }
    return wrong[0] == empty_slot;
}

void SelfTestParts::test_memory() {
    std::vector<Words> all;
    all.reserve(chunks_.size());
    for (const DeviceArray& chunk : chunks_)
        all.push_back({static_cast<unsigned*>(chunk.ptr()), static_cast<unsigned>(chunk.size()),
                       fresh_seed()});
    // Each bit is tried both ways. All is written before any is read, which shows addresses that
    // share a cell, and keeps the cache from answering.
    for (const unsigned flip : {0U, ~0U}) {
        for (Words& words : all) {
            words.flip = flip;
            write(words);
        }
        if (!std::ranges::all_of(all, [&](const Words& words) { return check(words, "memory"); }))
            return;
    }
}

void SelfTestParts::copy(void* to, const void* from) {
    const std::size_t bytes = std::size_t{4} * link_words_;
    bench_.must(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, bench_.stream()));
    bench_.finish();
    result_.link_bytes += bytes;
}

void SelfTestParts::test_link() {
    const Words words{static_cast<unsigned*>(chunks_[0].ptr()), link_words_, fresh_seed()};
    const auto host = view<unsigned>(link_, link_words_);
    write(words);
    copy(host.data(), words.data);
    for (unsigned i = 0, reported = 0; i < words.count; ++i) {
        const unsigned expected = pattern_word(i, words.seed);
        if (host[i] == expected) continue;
        if (reported++ < wrong_slots)
            result_.mismatches.push_back({.test = "download",
                                          .address = address_of(words.data + i),
                                          .expected = expected,
                                          .found = host[i]});
        host[i] = expected;
    }
    write({words.data, words.count, words.seed, ~0U});
    copy(words.data, host.data());
    check(words, "upload");
}

void SelfTestParts::test_arithmetic() {
    static const BuiltinKernel kernel("self_test", "repeat_arithmetic");
    constexpr std::array kinds{std::pair("integer", &Digests::integer),
                               std::pair("fp32", &Digests::fp32),
                               std::pair("fp64", &Digests::fp64)};
    const Deadline deadline(arithmetic_time);
    const unsigned seed = fresh_seed();
    std::array<Digests, block_size> expected{};
    for (unsigned lane = 0; lane < block_size; ++lane)
        expected.at(lane) = digest_arithmetic(lane, seed);

    const auto found = view<Digests>(digests_, std::size_t{blocks_} * block_size);
    const auto where = view<unsigned>(where_, blocks_);
    std::set<unsigned> blamed;
    for (bool again = true; again; again = blamed.empty() && !deadline.passed()) {
        std::ranges::fill(found, Digests{});
        kernel.launch(blocks_, block_size, bench_.stream(), found.data(), where.data(), seed);
        bench_.finish();
        multiprocessors_.insert(where.begin(), where.end());
        for (std::size_t i = 0; i < found.size(); ++i) {
            for (const auto& [name, digest] : kinds) {
                const unsigned right = expected.at(i % block_size).*digest;
                if (found[i].*digest == right || !blamed.insert(where[i / block_size]).second)
                    continue;
                result_.mismatches.push_back(
                    {.test = name,
                     .multiprocessor = static_cast<int>(where[i / block_size]),
                     .expected = right,
                     .found = found[i].*digest});
            }
        }
    }
    result_.multiprocessors = static_cast<int>(multiprocessors_.size());
}

}  // namespace mrcudapy::detail
