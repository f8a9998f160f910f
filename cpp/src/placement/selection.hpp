#pragma once

#include <vector>

#include "mrcudapy/machine.hpp"
#include "placement/lease_protocol.hpp"
#include "placement/requirements.hpp"

namespace mrcudapy::detail {

/// CUDA gives a GPU in exclusive mode to one process, whatever is asked.
inline int share_on(const Gpu& gpu, int share) { return is_exclusive(gpu) ? 1 : share; }

/// select(), for a job that would hold each GPU with `share`. With no folder, nothing is leased.
std::vector<Gpu> choose(const Requirements& need, const Machine& machine, const LockFolder* folder,
                        int share);

}  // namespace mrcudapy::detail
