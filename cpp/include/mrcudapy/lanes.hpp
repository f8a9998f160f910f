#pragma once

#include <optional>

#include "mrcudapy/export.hpp"

namespace mrcudapy {

/// FP32 lanes ("CUDA cores") in one multiprocessor, if known for that compute capability.
MRCUDAPY_API std::optional<int> fp32_lanes_per_sm(int major, int minor) noexcept;

/// FP64 lanes in one multiprocessor, if known for that compute capability.
MRCUDAPY_API std::optional<int> fp64_lanes_per_sm(int major, int minor) noexcept;

}  // namespace mrcudapy
