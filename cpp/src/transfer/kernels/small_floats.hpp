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

MRCUDAPY_ANYWHERE unsigned bits_of_float(float value) {
#ifdef __CUDA_ARCH__
    return __float_as_uint(value);
#else
    return __builtin_bit_cast(unsigned, value);
#endif
}

MRCUDAPY_ANYWHERE float float_from_bfloat(unsigned short bits) {
    return float_from_bits(static_cast<unsigned>(bits) << 16U);
}

/// To the nearest, ties to even. A NaN keeps only its sign.
MRCUDAPY_ANYWHERE unsigned short bfloat_from_float(float value) {
    const unsigned bits = bits_of_float(value);
    const unsigned rounded = bits + 0x7FFFU + (bits >> 16U & 1U);
    const unsigned quiet = (bits & 0x80000000U) | 0x7FC00000U;
    return ((bits & 0x7FFFFFFFU) > 0x7F800000U ? quiet : rounded) >> 16U;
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
