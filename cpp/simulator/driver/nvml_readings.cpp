// libnvidia-ml.so.1: readings. A GPU's "status" entry overrides the defaults here.

#include <cuda_runtime_api.h>
#include <unistd.h>

#include "nvml.hpp"
#include "xids.hpp"

using namespace simulator;

namespace {

constexpr std::uint64_t reserved = std::uint64_t{480} << 20U;

unsigned megahertz(nvmlDevice_t device, cudaDeviceAttr rate) {
    const std::scoped_lock lock(mutex());
    return device != nullptr && gpu_of(device).attributes.contains(rate)
               ? gpu_of(device).attributes[rate] / 1000
               : 0;
}

}  // namespace

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t* memory) {
    return on_gpu(__func__, device, [&](Gpu& gpu) {
        if (memory->version != nvmlMemory_v2) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
        *memory = {memory->version, gpu.total_memory() + reserved, reserved, gpu.free_memory(),
                   gpu.total_memory() - gpu.free_memory()};
        return NVML_SUCCESS;
    });
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t* memory) {
    return on_gpu(__func__, device, [&](Gpu& gpu) {
        const std::uint64_t total = gpu.total_memory() + reserved;
        *memory = {total, gpu.free_memory(), total - gpu.free_memory()};
        return NVML_SUCCESS;
    });
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v2(nvmlDevice_t device, unsigned* infoCount,
                                                     nvmlProcessInfo_v2_t* infos) {
    return on_gpu(__func__, device, [&](Gpu& gpu) {
        Json processes = gpu.spec.value("processes", Json::array());
        if (gpu.context_id != 0) {
            const std::uint64_t used = gpu.total_memory() - gpu.free_memory();
            const std::uint64_t others = gpu.spec.value("used_memory", std::uint64_t{0});
            processes.push_back(
                {{"pid", getpid()}, {"used_memory", used - std::min(used, others)}});
        }
        if (std::exchange(*infoCount, processes.size()) < processes.size())
            return NVML_ERROR_INSUFFICIENT_SIZE;
        for (const Json& process : processes)
            *infos++ = {process["pid"], process.value("used_memory", ~0ULL), ~0U, ~0U};
        return NVML_SUCCESS;
    });
}

nvmlReturn_t nvmlDeviceGetNumGpuCores(nvmlDevice_t device, unsigned* numCores) {
    return on_gpu(__func__, device, [&](Gpu& gpu) {
        const int major = gpu.attributes[cudaDevAttrComputeCapabilityMajor];
        const int minor = gpu.attributes[cudaDevAttrComputeCapabilityMinor];
        const bool narrow = major == 7 || ((major == 6 || major == 8) && minor == 0);
        *numCores = gpu.attributes[cudaDevAttrMultiProcessorCount] * (narrow ? 64 : 128);
        return NVML_SUCCESS;
    });
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t* utilization) {
    *utilization = {};
    if (device != nullptr) {
        const std::scoped_lock lock(mutex());
        utilization->memory = status_of(gpu_of(device), "memory_load", 0U);
    }
    return reading(__func__, device, "load", 0, &utilization->gpu);
}

nvmlReturn_t nvmlDeviceGetTemperatureV(nvmlDevice_t device, nvmlTemperature_t* temperature) {
    return reading(__func__, device, "temperature", 43, &temperature->temperature);
}

nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t /*sensorType*/,
                                      unsigned* temp) {
    return reading(__func__, device, "temperature", 43, temp);
}

nvmlReturn_t nvmlDeviceGetCurrentClocksEventReasons(nvmlDevice_t device,
                                                    unsigned long long* clocksEventReasons) {
    return reading(__func__, device, "throttling", nvmlClocksEventReasonGpuIdle,
                   clocksEventReasons);
}

nvmlReturn_t nvmlDeviceGetCurrentClocksThrottleReasons(nvmlDevice_t device,
                                                       unsigned long long* clocksThrottleReasons) {
    return reading(__func__, device, "throttling", nvmlClocksEventReasonGpuIdle,
                   clocksThrottleReasons);
}

nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t device, unsigned* power) {
    return reading(__func__, device, "milliwatts", 71'500, power);
}

nvmlReturn_t nvmlDeviceGetTotalEnergyConsumption(nvmlDevice_t device, unsigned long long* energy) {
    const nvmlReturn_t code = reading(__func__, device, "milliwatts", 71'500, energy);
    if (code == NVML_SUCCESS)
        *energy = static_cast<unsigned long long>(static_cast<double>(*energy) * shared_time());
    return code;
}

nvmlReturn_t nvmlDeviceGetEnforcedPowerLimit(nvmlDevice_t device, unsigned* limit) {
    return reading(__func__, device, "milliwatt_limit", 700'000, limit);
}

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned* clock) {
    if (type != NVML_CLOCK_MEM) return reading(__func__, device, "clock", 345, clock);
    return reading(__func__, device, "memory_clock", megahertz(device, cudaDevAttrMemoryClockRate),
                   clock);
}

nvmlReturn_t nvmlDeviceGetMaxClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned* clock) {
    if (type == NVML_CLOCK_MEM) return nvmlDeviceGetClockInfo(device, type, clock);
    return reading(__func__, device, "max_clock", megahertz(device, cudaDevAttrClockRate), clock);
}

nvmlReturn_t nvmlDeviceGetCurrPcieLinkGeneration(nvmlDevice_t device, unsigned* currLinkGen) {
    return reading(__func__, device, "pcie_generation", 1, currLinkGen);
}

nvmlReturn_t nvmlDeviceGetMaxPcieLinkGeneration(nvmlDevice_t device, unsigned* maxLinkGen) {
    return reading(__func__, device, "pcie_max_generation", 5, maxLinkGen);
}

nvmlReturn_t nvmlDeviceGetCurrPcieLinkWidth(nvmlDevice_t device, unsigned* currLinkWidth) {
    return reading(__func__, device, "pcie_width", 16, currLinkWidth);
}

nvmlReturn_t nvmlDeviceGetMaxPcieLinkWidth(nvmlDevice_t device, unsigned* maxLinkWidth) {
    return reading(__func__, device, "pcie_max_width", 16, maxLinkWidth);
}

nvmlReturn_t nvmlDeviceGetTotalEccErrors(nvmlDevice_t device, nvmlMemoryErrorType_t errorType,
                                         nvmlEccCounterType_t /*counterType*/,
                                         unsigned long long* eccCounts) {
    return reading(
        __func__, device,
        errorType == NVML_MEMORY_ERROR_TYPE_CORRECTED ? "ecc_corrected" : "ecc_uncorrected", 0,
        eccCounts);
}
