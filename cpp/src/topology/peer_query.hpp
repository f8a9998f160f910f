#pragma once

#include <vector>

#include "mrcudapy/peer_matrix.hpp"

namespace mrcudapy::detail {

/// What CUDA alone knows: no paths, and no call to NVML.
PeerMatrix query_peers(const std::vector<Device>& devices);

}  // namespace mrcudapy::detail
