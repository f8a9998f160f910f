#pragma once

#include "catalogue.hpp"

namespace mrcudapy::testing {

/// A machine file from the output of `nvidia-smi topo -m`, as people paste it. Throws
/// std::invalid_argument.
Json from_topology(std::string_view text);

}  // namespace mrcudapy::testing
