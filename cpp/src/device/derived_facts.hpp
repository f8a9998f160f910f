#pragma once

#include <functional>
#include <optional>

#include "mrcudapy/attribute.hpp"

// Facts computed from attributes, alike for a live device and for a record of one.

namespace mrcudapy::detail {

/// Gives an attribute's value, if it is known.
using AttributeSource = std::function<std::optional<int>(Attribute)>;

/// The attribute, unless it is 0, which is how drivers report a clock or width they lack.
std::optional<int> nonzero(const AttributeSource& source, Attribute attribute);
std::optional<double> megahertz(const AttributeSource& source, Attribute clock);
std::optional<int> cuda_cores(const AttributeSource& source);
std::optional<double> peak_bandwidth_gb_s(const AttributeSource& source);
std::optional<double> peak_fp32_tflops(const AttributeSource& source);
std::optional<double> peak_fp64_tflops(const AttributeSource& source);

}  // namespace mrcudapy::detail
