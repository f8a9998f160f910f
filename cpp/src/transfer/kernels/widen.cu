// Converts to a wider type that can hold every value. Types are numbered as in DType.

#include "half.hpp"

namespace {

template <class T>
__device__ void store(void* out, int type, unsigned i, T value) {
    // The low bits of a value that fits are the same, signed or not.
    switch (type) {
        case 2:
        case 6:
            static_cast<unsigned short*>(out)[i] = static_cast<unsigned short>(value);
            break;
        case 3:
        case 7:
            static_cast<unsigned*>(out)[i] = static_cast<unsigned>(value);
            break;
        case 4:
        case 8:
            static_cast<long long*>(out)[i] = static_cast<long long>(value);
            break;
        case 9: {
            // Only 8-bit integers get here, and a half holds them exactly.
            const unsigned bits = __float_as_uint(static_cast<float>(value));
            const unsigned size = value == 0 ? 0 : ((bits & 0x7FFFFFFFU) >> 13U) - (112U << 10U);
            static_cast<unsigned short*>(out)[i] = (bits >> 16U & 0x8000U) | size;
            break;
        }
        case 10:
            static_cast<float*>(out)[i] = static_cast<float>(value);
            break;
        default:
            static_cast<double*>(out)[i] = static_cast<double>(value);
    }
}

template <class T>
__device__ T load(const void* in, unsigned i) {
    return static_cast<const T*>(in)[i];
}

}  // namespace

extern "C" __global__ void widen(const void* in, int from, void* out, int to, unsigned count) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= count) return;
    switch (from) {
        case 0:
            return store<int>(out, to, i, load<unsigned char>(in, i) != 0);
        case 1:
            return store<int>(out, to, i, load<signed char>(in, i));
        case 2:
            return store<int>(out, to, i, load<short>(in, i));
        case 3:
            return store<int>(out, to, i, load<int>(in, i));
        case 5:
            return store<int>(out, to, i, load<unsigned char>(in, i));
        case 6:
            return store<int>(out, to, i, load<unsigned short>(in, i));
        case 7:
            return store(out, to, i, load<unsigned>(in, i));
        case 9:
            return store(out, to, i,
                         mrcudapy::detail::float_from_half(load<unsigned short>(in, i)));
        default:
            return store(out, to, i, load<float>(in, i));
    }
}
