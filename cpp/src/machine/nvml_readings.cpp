#include "machine/nvml_readings.hpp"

#include <array>

#include "driver/cuda_error.hpp"
#include "mrcudapy/errors.hpp"

namespace mrcudapy::detail {
namespace {

template <class Function, class... Args>
std::optional<int> number(const Function& function, Args... args) {
    const auto value = function.template read<unsigned>(args...);
    if (!value) return std::nullopt;
    return static_cast<int>(*value);
}

template <class Function>
std::optional<double> watts(const Function& function, nvmlDevice_t handle) {
    const auto milliwatts = number(function, handle);
    if (!milliwatts) return std::nullopt;
    return *milliwatts / 1000.0;
}

std::optional<std::string> program_name(unsigned pid) {
    std::array<char, 256> name{};
    if (NVML(nvmlSystemGetProcessName)(pid, name.data(), 255U) != NVML_SUCCESS) return std::nullopt;
    // A program that has rewritten its title gives its arguments too, which may hold secrets.
    return valid_utf8(split(name.data(), ' ').front());
}

/// The readings that MIG slices share.
GpuStatus read_card(nvmlDevice_t card) {
    const auto ecc_errors = [&](nvmlMemoryErrorType_t type) -> std::optional<std::uint64_t> {
        return NVML(nvmlDeviceGetTotalEccErrors)
            .read<unsigned long long>(card, type, NVML_VOLATILE_ECC);
    };
    return {
        .temperature_c = read_temperature(card),
        .power_w = watts(NVML(nvmlDeviceGetPowerUsage), card),
        .power_limit_w = watts(NVML(nvmlDeviceGetEnforcedPowerLimit), card),
        .clock_mhz = number(NVML(nvmlDeviceGetClockInfo), card, NVML_CLOCK_SM),
        .max_clock_mhz = number(NVML(nvmlDeviceGetMaxClockInfo), card, NVML_CLOCK_SM),
        .memory_clock_mhz = number(NVML(nvmlDeviceGetClockInfo), card, NVML_CLOCK_MEM),
        .throttling = read_throttling(card),
        .pcie_generation = number(NVML(nvmlDeviceGetCurrPcieLinkGeneration), card),
        .pcie_max_generation = number(NVML(nvmlDeviceGetMaxPcieLinkGeneration), card),
        .pcie_width = number(NVML(nvmlDeviceGetCurrPcieLinkWidth), card),
        .pcie_max_width = number(NVML(nvmlDeviceGetMaxPcieLinkWidth), card),
        .ecc_corrected = ecc_errors(NVML_MEMORY_ERROR_TYPE_CORRECTED),
        .ecc_uncorrected = ecc_errors(NVML_MEMORY_ERROR_TYPE_UNCORRECTED),
    };
}

}  // namespace

std::optional<int> read_temperature(nvmlDevice_t handle) {
    nvmlTemperature_t reading{nvmlTemperature_v1, NVML_TEMPERATURE_GPU, 0};
    if (NVML(nvmlDeviceGetTemperatureV)(handle, &reading) == NVML_SUCCESS)
        return reading.temperature;
    return number(NVML(nvmlDeviceGetTemperature), handle, NVML_TEMPERATURE_GPU);
}

std::optional<double> read_instant_power(nvmlDevice_t card) {
    nvmlFieldValue_t field{.fieldId = NVML_FI_DEV_POWER_INSTANT};
    if (NVML(nvmlDeviceGetFieldValues)(card, 1, &field) == NVML_SUCCESS &&
        field.nvmlReturn == NVML_SUCCESS)
        return field.value.uiVal / 1000.0;
    return watts(NVML(nvmlDeviceGetPowerUsage), card);
}

std::optional<std::vector<std::string>> read_throttling(nvmlDevice_t handle) {
    // By bit, from nvmlClocksEventReasonGpuIdle up.
    constexpr std::array names{
        "idle",           "application_clocks", "power_cap",        "hardware_slowdown",
        "sync_boost",     "software_thermal",   "hardware_thermal", "power_brake",
        "display_clocks", "board_limit",        "reliability"};
    using Bits = unsigned long long;
    auto bits = NVML(nvmlDeviceGetCurrentClocksEventReasons).read<Bits>(handle);
    if (!bits) bits = NVML(nvmlDeviceGetCurrentClocksThrottleReasons).read<Bits>(handle);
    if (!bits) return std::nullopt;
    std::vector<std::string> reasons;
    for (std::size_t bit = 0; bit < names.size(); ++bit) {
        if ((*bits >> bit & 1U) != 0) reasons.emplace_back(names.at(bit));
    }
    return reasons;
}

NvmlMemory read_memory(nvmlDevice_t handle) {
    nvmlMemory_v2_t memory{.version = nvmlMemory_v2};
    if (NVML(nvmlDeviceGetMemoryInfo_v2)(handle, &memory) == NVML_SUCCESS) {
        if (memory.total <= memory.reserved) return {};
        return {memory.total - memory.reserved, memory.free};
    }
    // The first version does not say how much of its total is reserved.
    const auto old = NVML(nvmlDeviceGetMemoryInfo).read<nvmlMemory_t>(handle);
    return old ? NvmlMemory{.free = old->free} : NvmlMemory{};
}

std::optional<std::vector<GpuProcess>> read_processes(nvmlDevice_t handle, bool with_names) {
    // Not _v3: early 535 drivers changed its struct.
    std::vector<nvmlProcessInfo_v2_t> entries(64);
    for (int attempt = 0; attempt < 4; ++attempt) {
        auto count = static_cast<unsigned>(entries.size());
        const nvmlReturn_t code =
            NVML(nvmlDeviceGetComputeRunningProcesses_v2)(handle, &count, entries.data());
        if (code == NVML_ERROR_INSUFFICIENT_SIZE) {
            entries.resize(count + 64);
            continue;
        }
        if (code != NVML_SUCCESS) break;
        std::vector<GpuProcess> processes(count);
        for (unsigned i = 0; i < count; ++i) {
            processes[i].pid = entries[i].pid;
            if (entries[i].usedGpuMemory != ~0ULL)
                processes[i].used_memory = entries[i].usedGpuMemory;
            if (with_names) processes[i].name = program_name(entries[i].pid);
        }
        return processes;
    }
    return std::nullopt;
}

std::optional<double> read_default_power_limit(nvmlDevice_t card) {
    return watts(NVML(nvmlDeviceGetPowerManagementDefaultLimit), card);
}

void add_status(Gpu& gpu, bool whole) {
    if (whole) gpu.last_status = read_status(gpu);
    nvmlDevice_t card =
        !gpu.parent_uuid && start_nvml() == NVML_SUCCESS ? nvml_handle(gpu.uuid) : nullptr;
    if (card == nullptr) return;
    if (gpu.health) gpu.health->default_power_limit_w = read_default_power_limit(card);
    if (gpu.last_status) return;
    gpu.last_status = {.power_limit_w = watts(NVML(nvmlDeviceGetEnforcedPowerLimit), card),
                       .throttling = read_throttling(card),
                       .pcie_width = number(NVML(nvmlDeviceGetCurrPcieLinkWidth), card)};
}

GpuStatus read_status(const Gpu& gpu) {
    if (start_nvml() != NVML_SUCCESS) return {};
    nvmlDevice_t own = nullptr;
    const nvmlReturn_t found = find_nvml_handle(gpu.uuid, own);
    if (found == NVML_ERROR_NOT_FOUND && gpu.index) {
        throw DeviceNotFoundError(
            cudaErrorInvalidDevice,
            cat(printable(gpu.uuid), " is not in this machine; its record came from another"));
    }
    if (found != NVML_SUCCESS) return {};
    nvmlDevice_t card = gpu.parent_uuid ? nvml_handle(*gpu.parent_uuid) : own;
    GpuStatus status = card != nullptr ? read_card(card) : GpuStatus{};
    if (const auto load = NVML(nvmlDeviceGetUtilizationRates).read<nvmlUtilization_t>(own)) {
        status.load_percent = static_cast<int>(load->gpu);
        status.memory_load_percent = static_cast<int>(load->memory);
    }
    status.free_memory = read_memory(own).free;
    status.processes = read_processes(own);
    return status;
}

}  // namespace mrcudapy::detail
