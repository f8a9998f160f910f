#pragma once

#include "catalogue.hpp"
#include "mrcudapy/machine.hpp"

namespace mrcudapy::testing {

/// A machine file on which a new capture gives the facts of this one.
Json from_snapshot(const Machine& machine);

}  // namespace mrcudapy::testing
