#pragma once

#include "catalogue.hpp"

namespace mrcudapy::testing {

/// The entries of /sys for a description's "nics", in a PCI tree that gives each its paths.
Json adapter_files(const Json& machine);

}  // namespace mrcudapy::testing
