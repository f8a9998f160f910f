#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "driver/nvml.hpp"
#include "mrcudapy/gpu.hpp"

namespace mrcudapy::detail {

struct NvmlMemory {
    /// As CUDA counts it: less what the driver reserves.
    std::optional<std::uint64_t> total;
    std::optional<std::uint64_t> free;
};

NvmlMemory read_memory(nvmlDevice_t handle);

/// Compute processes.
std::optional<std::vector<GpuProcess>> read_processes(nvmlDevice_t handle, bool with_names = true);

std::optional<int> read_temperature(nvmlDevice_t handle);

/// Where the driver has it. The usual reading is a mean over a second.
std::optional<double> read_instant_power(nvmlDevice_t card);

std::optional<std::vector<std::string>> read_throttling(nvmlDevice_t handle);

GpuStatus read_status(const Gpu& gpu);

std::optional<double> read_default_power_limit(nvmlDevice_t card);

/// Gives a scan's record what the rules warn of; with `whole`, all the rest of its status too.
void add_status(Gpu& gpu, bool whole);

}  // namespace mrcudapy::detail
