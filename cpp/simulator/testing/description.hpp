#pragma once

#include "catalogue.hpp"

// A description is a machine file with nothing left to look up: no base, and whole GPUs.

namespace mrcudapy::testing {

/// Of any machine that use_machine() takes, with `options` applied. Throws std::invalid_argument.
Json describe_machine(const std::string& machine, const Json& options);

}  // namespace mrcudapy::testing
