#pragma once

#include <vector>

#include "mrcudapy/self_test.hpp"
#include "probe/timed_stream.hpp"
#include "probe/unit_cases.hpp"

namespace mrcudapy::detail {

/// Tests the device's memory and the host link, and adds what it covered and found to the result.
/// Keep the device current throughout.
class MemoryTest {
public:
    /// Takes the memory to test. Throws OutOfMemoryError if there is none.
    MemoryTest(const Device& device, SelfTest& result);

    void test_link(Random& random);
    /// With nothing else running. The latest counts, since memory slows when it is hot.
    void time_memory();

    /// Queues a sweep, which writes all of the memory and then reads it. Every other sweep inverts
    /// the one before, so that each bit is tried both ways.
    void launch(Random& random);
    /// Waits for that sweep, and judges it. False if any word was wrong.
    bool collect();
    bool tried_both_ways() const { return sweeps_ > 0 && sweeps_ % 2 == 0; }

    const TimedStream& bench() const { return bench_; }
    /// Of the memory, and of the link each way.
    std::vector<UnitResult> results() const;

private:
    struct Region {
        unsigned* data;
        unsigned count;
        /// Where its check leaves the wrong words.
        unsigned long long* wrong = nullptr;
        unsigned seed = 0;
        unsigned flip = 0;
    };

    void write(const Region& region) const;
    void check(const Region& region) const;
    /// Once its check has run. False if any word was wrong.
    bool judge(const Region& region, const char* test);
    /// Gives the rate.
    double copy(void* to, const void* from);

    SelfTest& result_;
    TimedStream bench_;
    std::vector<Region> regions_;
    std::uint64_t sweeps_ = 0;
    unsigned link_words_ = 0;
    PinnedMemory link_;
    PinnedMemory wrong_;
    std::optional<double> memory_gb_s_;
    std::optional<double> upload_gb_s_;
    std::optional<double> download_gb_s_;
};

}  // namespace mrcudapy::detail
