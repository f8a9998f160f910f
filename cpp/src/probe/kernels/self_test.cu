#include "self_test.hpp"

namespace {

/// A block covers consecutive words, and its threads take turns.
__device__ unsigned word_number(unsigned turn) {
    return (((blockIdx.x * mrcudapy::detail::words_per_thread) + turn) * blockDim.x) + threadIdx.x;
}

#ifdef __CUDA_ARCH__
__device__ unsigned multiprocessor_number() {
    unsigned number;
    asm volatile("mov.u32 %0, %%smid;" : "=r"(number));
    return number;
}
#endif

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

/// Every block does the same sums, and says where it ran.
extern "C" __global__ void repeat_arithmetic(mrcudapy::detail::Digests* out, unsigned* where,
                                             unsigned seed) {
    out[(blockIdx.x * blockDim.x) + threadIdx.x] =
        mrcudapy::detail::digest_arithmetic(threadIdx.x, seed);
    if (threadIdx.x == 0) where[blockIdx.x] = multiprocessor_number();
}
