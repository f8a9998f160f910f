#pragma once

#include <string_view>

#include "mrcudapy/export.hpp"
#include "mrcudapy/host_view.hpp"

namespace mrcudapy::detail {

/// Throws std::overflow_error. Exported for Python's integers, which can exceed 64 bits.
[[noreturn]] MRCUDAPY_API void refuse_element(std::string_view value, const Shape& index,
                                              DType target);

}  // namespace mrcudapy::detail
