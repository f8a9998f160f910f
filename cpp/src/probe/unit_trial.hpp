#pragma once

#include <map>
#include <set>
#include <span>

#include "mrcudapy/self_test.hpp"
#include "mrcudapy/waiting.hpp"
#include "probe/timed_stream.hpp"
#include "probe/units.hpp"

namespace mrcudapy::detail {

/// The stream and the memory that all of a GPU's trials use, one after another.
struct TrialBench : TimedStream {
    explicit TrialBench(const Device& device);

    unsigned blocks;
    /// Those that the test of the L2 cache gives each block.
    unsigned cache_words;
    Words* operands;
    Words* answers;
    unsigned* scratch;
    /// Tables pass through it, both ways.
    PinnedMemory staging;
    PinnedMemory outcomes;
};

/// Tries one unit on every multiprocessor, and keeps its tally. Keep the device current throughout.
class UnitTrial {
public:
    UnitTrial(Unit unit, const TrialBench& bench, std::vector<Mismatch>& mismatches);

    /// First single operations, where a mismatch shows the very bits; then chains, at full speed.
    void run(Random& random);

    // The same in parts, for work that goes on beside other work.

    void prepare(Random& random, unsigned steps);
    /// It sizes the work by the last launch, so no launch comes near a display's watchdog.
    void launch(Seconds length);
    /// Waits for that launch, and judges it.
    void collect();

    UnitResult result() const;

private:
    void copy(void* to, const void* from, std::size_t rows) const;
    const Words* upload(Words* to, const std::vector<Words>& table) const;
    void queue(unsigned blocks, const Trial& trial) const;
    std::vector<Words> vote(const Cases& cases);
    void note_times(std::span<const TrialOutcome> outcomes);

    Unit unit_;
    const TrialBench& bench_;
    std::vector<Mismatch>& mismatches_;
    std::optional<BuiltinKernel> kernel_;
    Trial trial_{};
    /// Rounds a second in the last launch of these cases, or 0.
    double pace_ = 0;
    bool voted_ = false;
    /// The latest few.
    std::vector<double> rates_;
    std::set<unsigned> reached_;
    /// How many launches were timed, and in how many of them each multiprocessor lagged.
    std::uint64_t timed_ = 0;
    std::map<unsigned, std::uint64_t> lags_;
};

}  // namespace mrcudapy::detail
