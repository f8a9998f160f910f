#pragma once

#include "mrcudapy/peer_matrix.hpp"

namespace mrcudapy::detail {

/// PeerMatrix::best_group(), but among groups whose links tie, the one with the most pairs on one
/// NUMA node. `nodes` has each position's, or is empty.
PeerMatrix::Group best_group_on_nodes(const PeerMatrix& matrix, int size,
                                      const std::vector<std::optional<int>>& nodes);

}  // namespace mrcudapy::detail
