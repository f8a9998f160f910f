#pragma once

#include "survey/inventory.hpp"

namespace mrcudapy::detail {

/// Makes only NVML's quick calls.
Inventory read_nvml_inventory();

}  // namespace mrcudapy::detail
