#pragma once

#include <bit>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>

#include "mrcudapy/export.hpp"

// CUDA's small floats, so that they have a dtype with none of its headers.
// NOLINTBEGIN(bugprone-reserved-identifier)
struct __half;
struct __nv_bfloat16;
struct __nv_fp8_e4m3;
struct __nv_fp8_e5m2;
// NOLINTEND(bugprone-reserved-identifier)

namespace mrcudapy {

/// An element type. A numpy.dtype in Python. The float8 types and records are never converted.
enum class DType : int {
#define MRCUDAPY_DTYPE(enumerator, ...) enumerator,
#include "mrcudapy/dtype_table.inc"
#undef MRCUDAPY_DTYPE
};

struct DTypeInfo {
    DType dtype;
    /// NumPy's name.
    std::string_view name;
    /// CUDA C++'s name.
    std::string_view cuda_name;
    /// NumPy's code: 'b', 'i', 'u', 'f', 'c' or 'V'. A type that NumPy lacks has one of its own.
    char kind;
    /// 0 for a record.
    std::size_t size;
};

MRCUDAPY_API std::span<const DTypeInfo> dtype_table() noexcept;
MRCUDAPY_API const DTypeInfo& dtype_info(DType dtype);
MRCUDAPY_API std::optional<DType> find_dtype(char kind, std::size_t size) noexcept;

/// What an array can hold: a number, an enum, or a struct of plain bytes.
template <class T>
concept Element = std::is_trivially_copyable_v<T> && !std::is_pointer_v<T> &&
                  !std::ranges::view<T> && !(std::is_arithmetic_v<T> && sizeof(T) > 8);

template <Element T>
constexpr DType dtype_of() {
    using Plain = std::remove_cv_t<T>;
    if constexpr (std::is_enum_v<T>) return dtype_of<std::underlying_type_t<T>>();
    if (std::is_same_v<Plain, bool>) return DType::boolean;
    if (std::is_same_v<Plain, __half>) return DType::float16;
    if (std::is_same_v<Plain, __nv_bfloat16>) return DType::bfloat16;
    if (std::is_same_v<Plain, __nv_fp8_e4m3>) return DType::float8_e4m3fn;
    if (std::is_same_v<Plain, __nv_fp8_e5m2>) return DType::float8_e5m2;
    if (std::is_same_v<Plain, std::complex<float>>) return DType::complex64;
    if (std::is_same_v<Plain, std::complex<double>>) return DType::complex128;
    if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? DType::float32 : DType::float64;
    if (!std::is_integral_v<T>) return DType::record;
    const DType narrowest = std::is_signed_v<T> ? DType::int8 : DType::uint8;
    return static_cast<DType>(static_cast<int>(narrowest) + std::countr_zero(sizeof(T)));
}

/// A DType, and for a record its size too.
class MRCUDAPY_API ElementType {
public:
    /// Throws std::invalid_argument for DType::record, which has no size.
    ElementType(DType dtype);

    /// `layout` tells records of one size apart: the Python module numbers NumPy's structured
    /// types. 0 matches any.
    static ElementType record(std::size_t size, std::uint32_t layout = 0);

    template <Element T>
    static ElementType of() {
        return dtype_of<T>() == DType::record ? record(sizeof(T)) : dtype_of<T>();
    }

    DType dtype() const noexcept { return dtype_; }
    std::size_t size() const noexcept { return size_; }
    std::uint32_t layout() const noexcept { return layout_; }

    /// "float32", "records of 12 bytes"
    std::string name() const;
    /// Whether the bytes of one are values of the other.
    bool matches(const ElementType& other) const noexcept;

private:
    DType dtype_;
    std::size_t size_;
    std::uint32_t layout_ = 0;
};

}  // namespace mrcudapy
