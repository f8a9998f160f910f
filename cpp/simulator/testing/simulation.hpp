#pragma once

#include <filesystem>

#include "catalogue.hpp"

namespace mrcudapy::testing {

/// Saves a description in `folder`, which also becomes its lock folder. Gives the environment
/// variables that put a process on it; a null one must be unset.
Json save_simulation(Json machine, const std::filesystem::path& folder);

void inject_options(const Json& options);

}  // namespace mrcudapy::testing
