// Moves elements from a staging buffer to their places in an array. If the types differ, the target
// is wider and can hold every value.

#include "place.hpp"
#include "small_floats.hpp"

namespace placing {

using namespace mrcudapy::detail;

enum Type : int {
#define MRCUDAPY_DTYPE(enumerator, ...) enumerator,
#include "mrcudapy/dtype_table.inc"
#undef MRCUDAPY_DTYPE
};

template <class To, class From>
__device__ void put(void* out, long long i, From value) {
    static_cast<To*>(out)[i] = static_cast<To>(value);  // NOLINT(bugprone-signed-char-misuse)
}

template <class T>
__device__ T load(const void* in, unsigned i) {
    return static_cast<const T*>(in)[i];
}

template <class T>
__device__ void store(void* out, int type, long long i, T value) {
    // The low bits of a value that fits are the same, signed or not.
    switch (type) {
        case int16:
        case uint16:
            return put<unsigned short>(out, i, value);
        case int32:
        case uint32:
            return put<unsigned>(out, i, value);
        case int64:
        case uint64:
            return put<long long>(out, i, value);
        case float16: {
            // Only 8-bit integers get here, and a half holds them exactly.
            const unsigned bits = bits_of_float(static_cast<float>(value));
            const unsigned size = value == 0 ? 0 : ((bits & 0x7FFFFFFFU) >> 13U) - (112U << 10U);
            return put<unsigned short>(out, i, (bits >> 16U & 0x8000U) | size);
        }
        case bfloat16:
            return put<unsigned short>(out, i, bfloat_from_float(static_cast<float>(value)));
        case float32:
            return put<float>(out, i, value);
        default:
            return put<double>(out, i, value);
    }
}

__device__ void widen(const void* in, int from, unsigned i, void* out, int to, long long at) {
    switch (from) {
        case boolean:
            return store<int>(out, to, at, load<unsigned char>(in, i) != 0);
        case int8:
            return store<int>(out, to, at, load<signed char>(in, i));
        case int16:
            return store<int>(out, to, at, load<short>(in, i));
        case int32:
            return store<int>(out, to, at, load<int>(in, i));
        case uint8:
            return store<int>(out, to, at, load<unsigned char>(in, i));
        case uint16:
            return store<int>(out, to, at, load<unsigned short>(in, i));
        case uint32:
            return store(out, to, at, load<unsigned>(in, i));
        case float16:
            return store(out, to, at, float_from_half(load<unsigned short>(in, i)));
        case bfloat16:
            return store(out, to, at, float_from_bfloat(load<unsigned short>(in, i)));
        default:
            return store(out, to, at, load<float>(in, i));
    }
}

}  // namespace placing

/// `first` is the position of in[0], and `size` that of one element of `in`, in bytes.
extern "C" __global__ void place(const void* in, int from, int size, void* out, int to,
                                 long long first, unsigned count,
                                 mrcudapy::detail::Permutation order) {
    using namespace placing;
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= count) return;
    long long rest = first + i;
    long long at = order.axes == 0 ? rest : 0;
    for (int axis = 0; axis < Permutation::max_axes && axis < order.axes; ++axis) {
        at += rest % order.sizes[axis] * order.strides[axis];
        rest /= order.sizes[axis];
    }
    if (from != to) return widen(in, from, i, out, to, at);
    if (size == 1) return put<unsigned char>(out, at, load<unsigned char>(in, i));
    if (size == 2) return put<unsigned short>(out, at, load<unsigned short>(in, i));
    if (size == 4) return put<unsigned>(out, at, load<unsigned>(in, i));
    put<long long>(out, at, load<long long>(in, i));
}
