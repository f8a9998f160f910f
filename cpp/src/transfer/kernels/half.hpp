#pragma once

// For the host and for built-in kernels alike, so it includes nothing.

#ifdef __CUDA_ARCH__
#define MRCUDAPY_ANYWHERE __device__ inline
#else
#define MRCUDAPY_ANYWHERE inline
#endif

namespace mrcudapy::detail {

MRCUDAPY_ANYWHERE float float_from_bits(unsigned bits) {
#ifdef __CUDA_ARCH__
    return __uint_as_float(bits);
#else
    return __builtin_bit_cast(float, bits);
#endif
}

/// Exact.
MRCUDAPY_ANYWHERE float float_from_half(unsigned short half) {
    const unsigned sign = (half & 0x8000U) << 16U;
    const unsigned rest = half & 0x7FFFU;
    if (rest >= 0x7C00U) return float_from_bits(sign | 0x7F800000U | rest << 13U);
    if (rest >= 0x0400U) return float_from_bits(sign | ((rest << 13U) + (112U << 23U)));
    const float tiny = static_cast<float>(rest) * 0x1p-24F;
    return sign != 0 ? -tiny : tiny;
}

}  // namespace mrcudapy::detail
