// libnvidia-ml.so.1: events.

#include <thread>

#include "nvml.hpp"
#include "xids.hpp"

using namespace simulator;

struct nvmlEventSet_st {
    struct Source {
        nvmlDevice_t device;
        /// How many of the GPU's raised Xids came before, or have been given.
        std::size_t taken;
    };
    std::vector<Source> sources;
};

namespace {

constexpr unsigned long long event_types =
    nvmlEventTypeXidCriticalError | nvmlEventTypeSingleBitEccError |
    nvmlEventTypeDoubleBitEccError | nvmlEventTypePState | nvmlEventTypeClock;

int take_event(nvmlEventSet_t set, nvmlEventData_t* data) {
    for (auto& [device, taken] : set->sources) {
        if (taken == gpu_of(device).raised.size()) continue;
        *data = {device, nvmlEventTypeXidCriticalError, gpu_of(device).raised[taken++], ~0U, ~0U};
        return NVML_SUCCESS;
    }
    return NVML_ERROR_TIMEOUT;
}

}  // namespace

nvmlReturn_t nvmlEventSetCreate(nvmlEventSet_t* set) {
    return call_nvml(__func__, [&] {
        *set = new nvmlEventSet_st;
        return NVML_SUCCESS;
    });
}

nvmlReturn_t nvmlDeviceGetSupportedEventTypes(nvmlDevice_t device, unsigned long long* eventTypes) {
    return on_gpu(__func__, device, [&](Gpu&) {
        *eventTypes = event_types;
        return NVML_SUCCESS;
    });
}

/// A GPU's "new_xids" come as soon as anybody listens, and leave it as it was.
nvmlReturn_t nvmlDeviceRegisterEvents(nvmlDevice_t device, unsigned long long eventTypes,
                                      nvmlEventSet_t set) {
    return on_gpu(__func__, device, [&](Gpu& gpu) {
        if ((eventTypes & ~event_types) != 0 || gpu.is_slice) return NVML_ERROR_NOT_SUPPORTED;
        if ((eventTypes & nvmlEventTypeXidCriticalError) == 0) return NVML_SUCCESS;
        set->sources.push_back({device, gpu.raised.size()});
        for (const unsigned code : status_of(gpu, "new_xids", std::vector<unsigned>{}))
            gpu.raised.push_back(code);
        return NVML_SUCCESS;
    });
}

nvmlReturn_t nvmlEventSetWait_v2(nvmlEventSet_t set, nvmlEventData_t* data, unsigned timeoutms) {
    const double end = shared_time() + (timeoutms / 1e3);
    int code = call_nvml(__func__, [&] { return take_event(set, data); });
    while (code == NVML_ERROR_TIMEOUT && shared_time() < end) {
        std::this_thread::sleep_for(std::chrono::milliseconds(10));
        const std::scoped_lock lock(mutex());
        machine().catch_up();
        code = take_event(set, data);
    }
    return static_cast<nvmlReturn_t>(code);
}
