#pragma once

#include "survey/inventory.hpp"

namespace mrcudapy::detail {

/// Makes only NVML's quick calls. `before_health` sees what is known before a sick GPU could hang
/// it.
Inventory read_nvml_inventory(const std::function<void(const Inventory&)>& before_health = {});

/// Status, firmware, and errors that grow. Calls `report` after each stage.
void add_slow_readings(Inventory& inventory, const std::function<void()>& report);

}  // namespace mrcudapy::detail
