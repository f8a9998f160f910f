#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <ranges>
#include <vector>

#include "mrcudapy/dtype.hpp"

namespace mrcudapy {

using Shape = std::vector<std::int64_t>;

/// An array in host memory that someone else owns. It need not be aligned.
template <class Void>
struct BasicHostView {
    Void* data = nullptr;
    DType dtype = DType::uint8;
    Shape shape;
    /// In bytes, and of any sign. Empty means contiguous, in C order.
    std::vector<std::int64_t> strides;
    bool byte_swapped = false;
    /// Needed if `dtype` is DType::record.
    std::optional<ElementType> record = std::nullopt;
    /// Kept by a transfer that does not wait, until it has ended. Any thread may drop it.
    std::shared_ptr<void> owner = nullptr;

    ElementType element_type() const { return dtype == DType::record && record ? *record : dtype; }
};

using HostView = BasicHostView<const void>;
using MutableHostView = BasicHostView<void>;

template <std::ranges::contiguous_range Range>
HostView host_view(const Range& values) {
    const auto type = ElementType::of<std::ranges::range_value_t<Range>>();
    return {std::ranges::data(values), type.dtype(), {std::ranges::ssize(values)}, {}, false, type};
}

}  // namespace mrcudapy
