#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "mrcudapy/export.hpp"

namespace mrcudapy {

struct GpuProcess {
    /// In a container this may be the host's number for it.
    std::uint32_t pid = 0;
    std::optional<std::string> name;
    std::optional<std::uint64_t> used_memory;

    bool operator==(const GpuProcess&) const = default;
};

/// A GPU's readings at one moment. Empty means unknown.
struct GpuStatus {
    std::optional<int> load_percent;
    std::optional<int> memory_load_percent;
    std::optional<std::uint64_t> free_memory;
    std::optional<int> temperature_c;
    std::optional<double> power_w;
    std::optional<double> power_limit_w;
    std::optional<int> clock_mhz;
    std::optional<int> max_clock_mhz;
    std::optional<int> memory_clock_mhz;
    /// Any of "idle", "application_clocks", "power_cap", "hardware_slowdown", "sync_boost",
    /// "software_thermal", "hardware_thermal", "power_brake" and "display_clocks".
    std::optional<std::vector<std::string>> throttling;
    std::optional<int> pcie_generation;
    std::optional<int> pcie_max_generation;
    std::optional<int> pcie_width;
    std::optional<int> pcie_max_width;
    /// Since the driver was loaded.
    std::optional<std::uint64_t> ecc_corrected;
    std::optional<std::uint64_t> ecc_uncorrected;
    std::optional<std::vector<GpuProcess>> processes;

    bool operator==(const GpuStatus&) const = default;
};

}  // namespace mrcudapy
