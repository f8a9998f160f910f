#pragma once

#include "mrcudapy/machine.hpp"

namespace mrcudapy::detail {

/// Reads /sys, and fills the machine's `nics` and each GPU's.
void add_nics(Machine& machine);

}  // namespace mrcudapy::detail
