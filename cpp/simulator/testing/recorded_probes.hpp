#pragma once

#include "catalogue.hpp"
#include "mrcudapy/machine.hpp"

namespace mrcudapy::testing {

/// Gives the machine file, which has its GPUs, the faults that `machine`'s probes found.
void add_probe_faults(Json& file, const Machine& machine);

}  // namespace mrcudapy::testing
