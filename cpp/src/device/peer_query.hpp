#pragma once

#include <vector>

#include "mrcudapy/peer_matrix.hpp"

namespace mrcudapy::detail {

/// What CUDA alone knows: no paths, and no call to NVML.
PeerMatrix query_peers(const std::vector<Device>& devices);

/// `matrix`, with the path and NVLink count of each of `paths`.
PeerMatrix with_paths(const PeerMatrix& matrix, const std::vector<PeerLink>& paths);

}  // namespace mrcudapy::detail
