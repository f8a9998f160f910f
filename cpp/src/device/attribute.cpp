#include "mrcudapy/attribute.hpp"

#include <array>

namespace mrcudapy {

std::span<const AttributeInfo> attribute_table() noexcept {
    static constexpr std::array table = std::to_array<AttributeInfo>({
#define MRCUDAPY_ATTRIBUTE(name, number) {Attribute::name, #name},
#include "mrcudapy/attribute_table.inc"
#undef MRCUDAPY_ATTRIBUTE
    });
    return table;
}

}  // namespace mrcudapy
