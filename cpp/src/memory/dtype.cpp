#include "mrcudapy/dtype.hpp"

#include <algorithm>
#include <array>

namespace mrcudapy {
namespace {

using enum DType;
constexpr auto table = std::to_array<DTypeInfo>({
    {boolean, "bool", "bool", 'b', 1},
    {int8, "int8", "signed char", 'i', 1},
    {int16, "int16", "short", 'i', 2},
    {int32, "int32", "int", 'i', 4},
    {int64, "int64", "long long", 'i', 8},
    {uint8, "uint8", "unsigned char", 'u', 1},
    {uint16, "uint16", "unsigned short", 'u', 2},
    {uint32, "uint32", "unsigned int", 'u', 4},
    {uint64, "uint64", "unsigned long long", 'u', 8},
    {float16, "float16", "__half", 'f', 2},
    {float32, "float32", "float", 'f', 4},
    {float64, "float64", "double", 'f', 8},
});

constexpr bool is_unique(const DTypeInfo& info) {
    return std::ranges::count_if(table, [&](const DTypeInfo& other) {
               return other.kind == info.kind && other.size == info.size;
           }) == 1;
}
static_assert(std::ranges::all_of(table, is_unique), "find_dtype needs unique kinds and sizes");

}  // namespace

const DTypeInfo& dtype_info(DType dtype) { return table.at(static_cast<std::size_t>(dtype)); }

std::optional<DType> find_dtype(char kind, std::size_t size) noexcept {
    for (const DTypeInfo& info : table) {
        if (info.kind == kind && info.size == size) return info.dtype;
    }
    return std::nullopt;
}

}  // namespace mrcudapy
