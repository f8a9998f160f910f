#pragma once

#ifndef __CUDA_ARCH__
#include <array>
#include <bit>
#endif

#include "pattern.hpp"

// What the host and the kernels that try one unit of every multiprocessor must agree on.
//
// The host makes a table of cases. A case gives each lane of a warp eight words of operands, from
// which the unit makes eight words of results in a number of steps, each fed by the one before.
// Every warp goes round the whole table, and compares each result with the host's table of answers.

namespace mrcudapy::detail {

constexpr unsigned warp_lanes = 32;
constexpr unsigned lane_words = 8;
/// One block goes to each multiprocessor. This keeps it busy, and leaves room for the memory test.
constexpr unsigned trial_threads = 768;
/// The steps of a case at full speed; and at full load, where new operands come more often.
constexpr unsigned chain_steps = 64;
constexpr unsigned load_steps = 16;

struct alignas(16) Words {
    unsigned at[lane_words];
};

/// One block's.
struct TrialOutcome {
    /// The right word above the wrong one, or 0.
    unsigned long long wrong;
    unsigned long long nanoseconds;
    unsigned multiprocessor;
};

struct Trial {
    /// Both by case, and then by lane.
    const Words* operands;
    /// If null, nothing is compared, and each block writes its own table of results to `scratch`.
    const Words* answers;
    unsigned* scratch;
    TrialOutcome* outcomes;
    /// A power of two.
    unsigned cases;
    unsigned steps;
    /// How many cases each warp does.
    unsigned rounds;
    /// The tests of storage have no table. Each round fills this many words for each block with a
    /// pattern that starts from `seed`.
    unsigned words;
    unsigned seed;
};

/// The special-function unit gets numbers from 1 to 2, where all its functions are accurate.
MRCUDAPY_PATTERN unsigned between_one_and_two(unsigned bits) {
    return (bits & 0x007FFFFFU) | 0x3F800000U;
}

#ifndef __CUDA_ARCH__
/// What one step of the kernel `special` should come near.
inline Words special_functions(const Words& operands) {
    const auto x = [&](int i) { return std::bit_cast<float>(between_one_and_two(operands.at[i])); };
    return std::bit_cast<Words>(std::array{1 / x(0), 1 / std::sqrt(x(1)), std::sqrt(x(2)),
                                           std::exp2(x(3)), std::log2(x(4)), std::sin(x(5)),
                                           std::cos(x(6)), std::exp2(x(7))});
}
#endif

}  // namespace mrcudapy::detail
