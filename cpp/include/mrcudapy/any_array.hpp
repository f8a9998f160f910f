#pragma once

#include <optional>
#include <variant>

#include "mrcudapy/device_array.hpp"
#include "mrcudapy/export.hpp"
#include "mrcudapy/foreign_array.hpp"

namespace mrcudapy {

/// Our array, or another library's.
class MRCUDAPY_API AnyArray {
public:
    AnyArray(const DeviceArray& array) : array_(array) {}
    /// Throws TypeError if DType lacks its type.
    AnyArray(ForeignArray array);

    /// One of these is null.
    const DeviceArray* ours() const noexcept { return std::get_if<DeviceArray>(&array_); }
    const ForeignArray* theirs() const noexcept { return std::get_if<ForeignArray>(&array_); }

    const Shape& shape() const noexcept;
    ElementType element_type() const;
    std::int64_t size() const;
    /// Empty if any device could be meant, as with managed memory.
    std::optional<Device> device() const;
    /// It waits for nothing, and exports nothing. Use the memory only inside an ArrayUse.
    void* address() const noexcept;

private:
    std::variant<DeviceArray, ForeignArray> array_;
};

}  // namespace mrcudapy
