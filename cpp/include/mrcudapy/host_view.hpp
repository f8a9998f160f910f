#pragma once

#include <cstdint>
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
};

using HostView = BasicHostView<const void>;
using MutableHostView = BasicHostView<void>;

template <std::ranges::contiguous_range Range>
HostView host_view(const Range& values) {
    return {std::ranges::data(values),
            dtype_of<std::ranges::range_value_t<Range>>(),
            {std::ranges::ssize(values)},
            {},
            false};
}

}  // namespace mrcudapy
