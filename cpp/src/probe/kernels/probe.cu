#include "pattern.hpp"

namespace {

__device__ unsigned thread_number() { return blockIdx.x * blockDim.x + threadIdx.x; }

template <class T>
__device__ void multiply_add(T* out, unsigned rounds, T factor, T term) {
    using mrcudapy::detail::chain_count;
    T chains[chain_count];
    for (unsigned c = 0; c < chain_count; ++c) chains[c] = static_cast<T>(c + threadIdx.x % 2);
    for (unsigned round = 0; round < rounds; ++round) {
#ifdef __CUDA_ARCH__
#pragma unroll
#endif
        for (unsigned step = 0; step < mrcudapy::detail::steps_per_round; ++step) {
            for (T& value : chains) value = fma(value, factor, term);
        }
    }
    T sum = 0;
    for (const T value : chains) sum += value;
    out[thread_number()] = sum;
}

}  // namespace

/// Holds a stream until the host has queued its work. It gives up well inside a display's watchdog.
extern "C" __global__ void gate(const volatile unsigned* open) {
    const long long start = clock64();
    while (*open == 0 && clock64() - start < 200000000) {
    }
}

extern "C" __global__ void nothing(unsigned) {}

extern "C" __global__ void fill_pattern(unsigned* words, unsigned count, unsigned seed) {
    const unsigned i = thread_number();
    if (i < count) words[i] = mrcudapy::detail::pattern_word(i, seed);
}

extern "C" __global__ void find_mismatch(const unsigned* words, unsigned count, unsigned seed,
                                         unsigned* found) {
    const unsigned i = thread_number();
    if (i < count && words[i] != mrcudapy::detail::pattern_word(i, seed)) *found = 1;
}

extern "C" __global__ void copy_words(const unsigned* in, unsigned* out, unsigned count) {
    const unsigned i = thread_number();
    if (i < count) out[i] = in[i];
}

extern "C" __global__ void multiply_add_32(float* out, unsigned rounds, float factor, float term) {
    multiply_add(out, rounds, factor, term);
}

extern "C" __global__ void multiply_add_64(double* out, unsigned rounds, double factor,
                                           double term) {
    multiply_add(out, rounds, factor, term);
}
