#pragma once

#include "catalogue.hpp"

// Options are the members of Faults that were given, as JSON. Each throws std::invalid_argument.

namespace mrcudapy::testing {

void require_options(const Json& options);

/// Applies those that cannot change later, to a machine whose GPUs are not yet complete.
void reshape(Json& machine, const Json& options);

/// Applies the rest, to a description.
void apply_faults(Json& machine, const Json& options);

/// Refuses those that reshape() applies.
void require_injectable(const Json& options);

}  // namespace mrcudapy::testing
