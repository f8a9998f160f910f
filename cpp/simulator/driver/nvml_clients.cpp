// libnvidia-ml.so.1: what other clients, such as nvidia-ml-py and nvitop, ask and we do not.

#include <cuda_runtime_api.h>

#include <bit>

#include "nvml.hpp"

using namespace simulator;

namespace {

template <class T>
nvmlReturn_t answer(const char* name, nvmlDevice_t device, T* out,
                    const std::function<std::type_identity_t<T>(Gpu&)>& value) {
    return on_gpu(name, device, [&](Gpu& gpu) {
        *out = value(gpu);
        return NVML_SUCCESS;
    });
}

}  // namespace

nvmlReturn_t nvmlInitWithFlags(unsigned /*flags*/) { return nvmlInit_v2(); }

nvmlReturn_t nvmlShutdown() {
    return call_nvml(__func__, [] { return NVML_SUCCESS; });
}

const char* nvmlErrorString(nvmlReturn_t /*result*/) { return "simulated error"; }

nvmlReturn_t nvmlSystemGetNVMLVersion(char* version, unsigned length) {
    return call_nvml(__func__, [&] {
        const std::string driver = machine().spec["driver"]["version"];
        return copy_text(std::to_string(machine().cuda_version() / 1000) + "." + driver, version,
                         length);
    });
}

nvmlReturn_t nvmlSystemGetCudaDriverVersion_v2(int* cudaDriverVersion) {
    return nvmlSystemGetCudaDriverVersion(cudaDriverVersion);
}

nvmlReturn_t nvmlDeviceGetHandleByPciBusId_v2(const char* pciBusId, nvmlDevice_t* device) {
    return call_nvml(__func__, [&] {
        const auto short_form = [](std::string address) {
            address.erase(0, address.find_first_not_of("0:"));
            return digits_of(address);
        };
        return give_handle(find_gpu([&](const Gpu& gpu) {
                               return short_form(gpu.text("pci")) == short_form(pciBusId);
                           }),
                           device);
    });
}

nvmlReturn_t nvmlDeviceGetIndex(nvmlDevice_t device, unsigned* index) {
    return answer(__func__, device, index, [](Gpu& gpu) {
        return gpu.is_slice ? &gpu - find_gpu([&](const Gpu& each) {
            return each.is_slice && each.index == gpu.index;
        })
                            : gpu.index;
    });
}

nvmlReturn_t nvmlDeviceGetMinorNumber(nvmlDevice_t device, unsigned* minorNumber) {
    return answer(__func__, device, minorNumber, [](Gpu& gpu) { return gpu.index; });
}

nvmlReturn_t nvmlDeviceIsMigDeviceHandle(nvmlDevice_t device, unsigned* isMigDevice) {
    return answer(__func__, device, isMigDevice, [](Gpu& gpu) { return gpu.is_slice ? 1 : 0; });
}

nvmlReturn_t nvmlDeviceGetDeviceHandleFromMigDeviceHandle(nvmlDevice_t migDevice,
                                                          nvmlDevice_t* device) {
    return on_gpu(__func__, migDevice,
                  [&](Gpu& gpu) { return give_handle(&machine().gpus[gpu.index], device); });
}

nvmlReturn_t nvmlDeviceGetComputeInstanceId(nvmlDevice_t device, unsigned* id) {
    return answer(__func__, device, id, [](Gpu& gpu) {
        return &gpu - find_gpu([&](const Gpu& each) {
            return each.index == gpu.index && each.is_slice == gpu.is_slice &&
                   each.gpu_instance == gpu.gpu_instance;
        });
    });
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned* infoCount,
                                                     nvmlProcessInfo_t* infos) {
    return nvmlDeviceGetComputeRunningProcesses_v2(device, infoCount, infos);
}

nvmlReturn_t nvmlDeviceGetGraphicsRunningProcesses_v3(nvmlDevice_t device, unsigned* infoCount,
                                                      nvmlProcessInfo_t* /*infos*/) {
    return answer(__func__, device, infoCount, [](Gpu&) { return 0; });
}

nvmlReturn_t nvmlDeviceGetPowerManagementLimit(nvmlDevice_t device, unsigned* limit) {
    return nvmlDeviceGetEnforcedPowerLimit(device, limit);
}

nvmlReturn_t nvmlDeviceGetPerformanceState(nvmlDevice_t device, nvmlPstates_t* pState) {
    return answer(__func__, device, pState, [](Gpu&) { return NVML_PSTATE_0; });
}

nvmlReturn_t nvmlDeviceGetPersistenceMode(nvmlDevice_t device, nvmlEnableState_t* mode) {
    return answer(__func__, device, mode, [](Gpu&) { return NVML_FEATURE_ENABLED; });
}

nvmlReturn_t nvmlDeviceGetDisplayActive(nvmlDevice_t device, nvmlEnableState_t* isActive) {
    return answer(__func__, device, isActive, [](Gpu&) { return NVML_FEATURE_DISABLED; });
}

nvmlReturn_t nvmlDeviceGetBAR1MemoryInfo(nvmlDevice_t device, nvmlBAR1Memory_t* bar1Memory) {
    return answer(__func__, device, bar1Memory, [](Gpu& gpu) {
        const std::uint64_t size = std::bit_ceil(gpu.total_memory());
        return nvmlBAR1Memory_t{size, size, 0};
    });
}
