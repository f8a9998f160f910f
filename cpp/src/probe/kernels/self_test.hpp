#pragma once

#include "pattern.hpp"

// What the self-test's kernels and the host must agree on.

namespace mrcudapy::detail {

/// A wrong word goes in slot `index % wrong_slots`, as its index above what it held.
constexpr unsigned wrong_slots = 8;
constexpr unsigned long long empty_slot = ~0ULL;
constexpr unsigned words_per_thread = 4;

/// A digest of every intermediate result, so that no error can fade away.
struct Digests {
    unsigned integer;
    unsigned fp32;
    unsigned fp64;
};

template <class Bits, class T>
MRCUDAPY_PATTERN Bits bits_of(T value) {
    Bits bits = 0;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/// Only operations that IEEE 754 rounds exactly, so every processor gives the same bits. The map
/// x * x + c is chaotic, and stays within (-2, 2).
MRCUDAPY_PATTERN Digests digest_arithmetic(unsigned lane, unsigned seed) {
    constexpr unsigned rounds = 2048;
    const unsigned start = pattern_word(lane, seed);
    const int offset = static_cast<int>(start >> 16U) + (15 << 17);
    const float c32 = static_cast<float>(-offset) / (1U << 20U);
    const double c64 = c32;
    unsigned long long n = start;
    float x = 0.5F;
    double y = 0.5;
    Digests digests{};
    for (unsigned round = 0; round < rounds; ++round) {
        n = ((n ^ (n >> 29U)) * 0xBF58476D1CE4E5B9ULL) + round;
        x = fmaf(x, x, c32);
        y = fma(y, y, c64);
        const auto wide = bits_of<unsigned long long>(y);
        digests.integer = (digests.integer * 31) + static_cast<unsigned>(n ^ (n >> 32U));
        digests.fp32 = (digests.fp32 * 31) + bits_of<unsigned>(x) + bits_of<unsigned>(x / (x + 3));
        digests.fp64 = (digests.fp64 * 31) + static_cast<unsigned>(wide ^ (wide >> 32U));
    }
    return digests;
}

}  // namespace mrcudapy::detail
