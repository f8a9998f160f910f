#include "probe/memory_test.hpp"

#include <algorithm>
#include <span>

#include "driver/cuda_error.hpp"
#include "mrcudapy/errors.hpp"
#include "probe/kernels/memory_test.hpp"
#include "probe/memory_limit.hpp"

namespace mrcudapy::detail {

namespace {

constexpr std::uint64_t chunk_bytes = std::uint64_t{1} << 30U;
constexpr std::uint64_t link_bytes = std::uint64_t{32} << 20U;
constexpr std::uint64_t least_bytes = std::uint64_t{1} << 20U;

unsigned grid_for(unsigned words) {
    return blocks_for((words + words_per_thread - 1) / words_per_thread);
}

std::uint64_t address_of(const unsigned* word) { return reinterpret_cast<std::uintptr_t>(word); }

}  // namespace

MemoryTest::MemoryTest(const Device& device, SelfTest& result) : result_(result), bench_(device) {
    const std::uint64_t free = std::min(device.memory_info().free, probe_memory_limit());
    // An integrated GPU's memory is the host's too.
    const std::uint64_t wanted =
        (device.integrated() ? free / 2 : free / 10 * 9) & ~std::uint64_t{3};
    if (wanted < least_bytes)
        fail(cudaErrorMemoryAllocation, "test the memory", cat(format_bytes(free), " is free"));
    try {
        for (std::uint64_t size = 0; result.memory_bytes < wanted; result.memory_bytes += size) {
            size = std::min(chunk_bytes, wanted - result.memory_bytes);
            regions_.push_back({bench_.allocate(size / 4), static_cast<unsigned>(size / 4)});
        }
    } catch (const OutOfMemoryError&) {
        if (regions_.empty()) throw;
    }
    link_words_ = std::min<unsigned>(link_bytes / 4, regions_[0].count / 8);
    link_ = make_pinned(std::size_t{4} * link_words_);
    wrong_ = make_pinned(sizeof empty_slot * wrong_slots * regions_.size());
    for (std::size_t i = 0; i < regions_.size(); ++i)
        regions_[i].wrong = reinterpret_cast<unsigned long long*>(wrong_.get()) + (i * wrong_slots);
}

void MemoryTest::time_memory() {
    const auto sweep = [&] {
        write(regions_[0]);
        check(regions_[0]);
    };
    memory_gb_s_ = bench_.rate(8.0 * regions_[0].count / 1e9, sweep).median;
}

void MemoryTest::write(const Region& region) const {
    static const BuiltinKernel kernel("memory_test", "write_words");
    kernel.launch(grid_for(region.count), block_size, bench_.stream(), region.data, region.count,
                  region.seed, region.flip);
}

void MemoryTest::check(const Region& region) const {
    static const BuiltinKernel kernel("memory_test", "check_words");
    std::fill_n(region.wrong, wrong_slots, empty_slot);
    kernel.launch(grid_for(region.count), block_size, bench_.stream(), region.data, region.count,
                  region.seed, region.flip, region.wrong);
}

bool MemoryTest::judge(const Region& region, const char* test) {
    const std::span wrong(region.wrong, wrong_slots);
    std::ranges::sort(wrong);
    for (const auto slot : wrong) {
        if (slot == empty_slot) break;
        const auto index = static_cast<unsigned>(slot >> 32U);
        result_.mismatches.push_back({.test = test,
                                      .address = address_of(region.data + index),
                                      .expected = pattern_word(index, region.seed) ^ region.flip,
                                      .found = static_cast<unsigned>(slot)});
    }
    return wrong[0] == empty_slot;
}

void MemoryTest::launch(Random& random) {
    const bool inverse = sweeps_++ % 2 == 1;
    // All is written before any is read, which shows addresses that share a cell, and keeps the
    // cache from answering.
    for (Region& region : regions_) {
        if (!inverse) region.seed = random();
        region.flip = inverse ? ~0U : 0U;
        write(region);
    }
    for (const Region& region : regions_) check(region);
}

bool MemoryTest::collect() {
    bench_.finish();
    for (const Region& region : regions_) {
        if (judge(region, "memory")) continue;
        // The link was tried with this memory, so it may be sound.
        std::erase_if(result_.mismatches,
                      [](const Mismatch& each) { return each.address && each.test != "memory"; });
        return false;
    }
    return true;
}

double MemoryTest::copy(void* to, const void* from) {
    const std::size_t bytes = std::size_t{4} * link_words_;
    result_.link_bytes += bytes;
    return static_cast<double>(bytes) / 1e9 / bench_.time([&] {
        bench_.must(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, bench_.stream()));
    });
}

void MemoryTest::test_link(Random& random) {
    Region region{regions_[0].data, link_words_, regions_[0].wrong,
                  static_cast<unsigned>(random())};
    const std::span host(reinterpret_cast<unsigned*>(link_.get()), link_words_);
    write(region);
    download_gb_s_ = std::max(download_gb_s_.value_or(0), copy(host.data(), region.data));
    for (unsigned i = 0, reported = 0; i < region.count; ++i) {
        const unsigned expected = pattern_word(i, region.seed);
        if (host[i] == expected) continue;
        if (reported++ < wrong_slots)
            result_.mismatches.push_back({.test = "download",
                                          .address = address_of(region.data + i),
                                          .expected = expected,
                                          .found = host[i]});
        host[i] = expected;
    }
    write({region.data, region.count, region.wrong, region.seed, ~0U});
    upload_gb_s_ = std::max(upload_gb_s_.value_or(0), copy(region.data, host.data()));
    check(region);
    bench_.finish();
    judge(region, "upload");
}

std::vector<UnitResult> MemoryTest::results() const {
    return {{.name = "memory", .rate = memory_gb_s_, .rate_unit = "GB/s"},
            {.name = "upload", .rate = upload_gb_s_, .rate_unit = "GB/s"},
            {.name = "download", .rate = download_gb_s_, .rate_unit = "GB/s"}};
}

}  // namespace mrcudapy::detail
