#pragma once

#include "driver/nvml.hpp"
#include "mrcudapy/health.hpp"

namespace mrcudapy::detail {

/// The readings that can make a whole GPU unfit.
GpuHealth read_health(nvmlDevice_t card);

/// A cheap look at the readings that change when a GPU fails.
bool alarms_differ(nvmlDevice_t card, const GpuHealth& known);

/// The totals of PCIe and NVLink errors.
void read_link_errors(nvmlDevice_t card, std::optional<int> nvlink_count, GpuHealth& health);

/// Power limits, the serial number, firmware, and the InfoROM, which takes about 70 ms.
void read_settings(nvmlDevice_t card, GpuHealth& health);

/// How far a total has risen.
std::optional<std::uint64_t> growth(std::optional<std::uint64_t> before,
                                    std::optional<std::uint64_t> after);

}  // namespace mrcudapy::detail
