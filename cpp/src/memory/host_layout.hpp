#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "mrcudapy/host_view.hpp"

namespace mrcudapy::detail {

/// Throws std::invalid_argument for a negative size, or more bytes than can be addressed.
std::int64_t element_count(const Shape& shape, DType dtype);

/// "(2, 3)", "(2,)"
std::string shape_text(const Shape& shape);

/// Where a host array's elements lie. Positions count in C order.
class HostLayout {
public:
    template <class Void>
    explicit HostLayout(const BasicHostView<Void>& view)
        : HostLayout(view.shape, view.strides, view.dtype, view.byte_swapped) {}

    /// Whether element i is simply at i times its size, in this machine's byte order.
    bool packed() const { return !swapped_ && axes_.size() == 1 && axes_[0].stride == item_size_; }

    void gather(const void* array, std::int64_t first, std::int64_t count, std::byte* out) const;
    void scatter(void* array, std::int64_t first, std::int64_t count, const std::byte* in) const;

private:
    struct Axis {
        std::int64_t size;
        std::int64_t stride;
    };

    HostLayout(const Shape& shape, const std::vector<std::int64_t>& strides, DType dtype,
               bool swapped);

    /// Calls `visit(offset, done, length)` for each run along the innermost axis.
    template <class Visit>
    void for_each_run(std::int64_t first, std::int64_t count, const Visit& visit) const;
    void copy_run(const std::byte* in, std::int64_t in_stride, std::byte* out,
                  std::int64_t out_stride, std::int64_t count) const;

    /// Innermost first. Axes that continue each other are merged.
    std::vector<Axis> axes_;
    std::int64_t item_size_;
    bool swapped_;
};

}  // namespace mrcudapy::detail
