#pragma once

#include <vector>

#include "mrcudapy/machine.hpp"
#include "mrcudapy/requirements.hpp"
#include "placement/marks.hpp"

namespace mrcudapy::detail {

bool is_idle(const Gpu& gpu);

/// select(), for a job that would hold each GPU with `share`. With no folder, nothing is leased.
std::vector<Gpu> choose(const Requirements& need, const Machine& machine, const LockFolder* folder,
                        int share);

}  // namespace mrcudapy::detail
