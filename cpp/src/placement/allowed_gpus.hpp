#pragma once

#include <vector>

#include "mrcudapy/machine.hpp"

namespace mrcudapy::detail {

/// The GPUs that the mask allows, the visible ones first. On a machine with MIG, CUDA lists only
/// some of them, and any other works once a mask names it.
std::vector<Gpu> allowed_gpus(const Machine& machine);

/// CUDA's number for a GPU when no mask is set, if that can be known.
std::optional<int> unmasked_number(const Gpu& gpu, const Machine& machine);

}  // namespace mrcudapy::detail
