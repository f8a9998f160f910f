#pragma once

#include <bit>
#include <cstddef>
#include <optional>
#include <string_view>
#include <type_traits>

#include "mrcudapy/export.hpp"

namespace mrcudapy {

/// An element type. A numpy.dtype in Python.
enum class DType : int {
    boolean,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
    uint64,
    float16,
    float32,
    float64
};

struct DTypeInfo {
    DType dtype;
    /// NumPy's name.
    std::string_view name;
    /// CUDA C++'s name.
    std::string_view cuda_name;
    /// NumPy's code: 'b', 'i', 'u' or 'f'.
    char kind;
    std::size_t size;
};

MRCUDAPY_API const DTypeInfo& dtype_info(DType dtype);
MRCUDAPY_API std::optional<DType> find_dtype(char kind, std::size_t size) noexcept;

template <class T>
    requires std::is_arithmetic_v<T> && (sizeof(T) <= 8)
constexpr DType dtype_of() {
    if (std::is_same_v<std::remove_cv_t<T>, bool>) return DType::boolean;
    if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? DType::float32 : DType::float64;
    const DType narrowest = std::is_signed_v<T> ? DType::int8 : DType::uint8;
    return static_cast<DType>(static_cast<int>(narrowest) + std::countr_zero(sizeof(T)));
}

}  // namespace mrcudapy
