#include "memory_test.hpp"

namespace {

/// A block covers consecutive words, and its threads take turns.
__device__ unsigned word_number(unsigned turn) {
    return (((blockIdx.x * mrcudapy::detail::words_per_thread) + turn) * blockDim.x) + threadIdx.x;
}

}  // namespace

extern "C" __global__ void write_words(unsigned* words, unsigned count, unsigned seed,
                                       unsigned flip) {
    using namespace mrcudapy::detail;
    for (unsigned turn = 0; turn < words_per_thread; ++turn) {
        const unsigned i = word_number(turn);
        if (i < count) words[i] = pattern_word(i, seed) ^ flip;
    }
}

extern "C" __global__ void check_words(const unsigned* __restrict__ words, unsigned count,
                                       unsigned seed, unsigned flip,
                                       unsigned long long* __restrict__ wrong) {
    using namespace mrcudapy::detail;
    for (unsigned turn = 0; turn < words_per_thread; ++turn) {
        const unsigned i = word_number(turn);
        if (i >= count) return;
        const unsigned found = words[i];
        if (found != (pattern_word(i, seed) ^ flip))
            wrong[i % wrong_slots] = (static_cast<unsigned long long>(i) << 32U) | found;
    }
}
