#pragma once

#ifdef __CUDA_ARCH__
#define MRCUDAPY_PATTERN __device__ inline
#else
#include <cmath>
#include <cstring>
#define MRCUDAPY_PATTERN inline
#endif

namespace mrcudapy::detail {

/// Word `i` of a test pattern. Two seeds differ in every word.
MRCUDAPY_PATTERN unsigned pattern_word(unsigned i, unsigned seed) {
    const unsigned mixed = (i + seed) * 0x9E3779B1U;
    return mixed ^ (mixed >> 15U);
}

/// Each thread of the arithmetic kernels runs this many independent chains, and each round adds
/// this many fused multiply-adds to every chain.
constexpr unsigned chain_count = 8;
constexpr unsigned steps_per_round = 64;

}  // namespace mrcudapy::detail
