#pragma once

#include "catalogue.hpp"
#include "mrcudapy/machine.hpp"

namespace mrcudapy::testing {

/// A snapshot does not say which NUMA node a GPU's own memory is, so they are counted from this.
constexpr int first_memory_node = 100;

/// The "files" from which this evidence was gathered. A null one must be missing.
Json host_files(const Machine& machine);

}  // namespace mrcudapy::testing
