#pragma once

#include <optional>
#include <string>

#include "mrcudapy/gpu.hpp"

namespace mrcudapy::detail {

/// Gives the reason if it cannot, since the verdict on the GPU must stand.
std::optional<std::string> try_to_quarantine(const Gpu& gpu, const std::string& reason);

}  // namespace mrcudapy::detail
