#pragma once

#include <span>
#include <string_view>

#include "mrcudapy/export.hpp"

namespace mrcudapy {

/// A device attribute, in CUDA's own units. Any other `cudaDeviceAttr` number may be cast to it.
enum class Attribute : int {
#define MRCUDAPY_ATTRIBUTE(name, number) name = (number),
#include "mrcudapy/attribute_table.inc"
#undef MRCUDAPY_ATTRIBUTE
};

struct AttributeInfo {
    Attribute attribute;
    std::string_view name;
};

/// Every named attribute, in numerical order.
MRCUDAPY_API std::span<const AttributeInfo> attribute_table() noexcept;

/// Who may create a context on a device.
enum class ComputeMode : int {
    default_mode = 0,
    exclusive_thread = 1,
    prohibited = 2,
    exclusive_process = 3,
};

}  // namespace mrcudapy
