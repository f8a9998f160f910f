#pragma once

#include "mrcudapy/probe.hpp"

namespace mrcudapy::detail {

/// Runs verify_peers()'s steps in as many helpers as it takes.
PeerReport run_verification(const std::vector<Gpu>& gpus, Seconds timeout,
                            const Progress& progress);

}  // namespace mrcudapy::detail
