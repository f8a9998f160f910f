#pragma once

#include <cuda_runtime_api.h>

#include "capture.hpp"
#include "work.hpp"

namespace simulator {

inline cudaError_t call(const char* name, const std::function<int()>& body) {
    return static_cast<cudaError_t>(enter_cuda(name, body));
}

inline cudaError_t on_device(const char* name, int ordinal, const std::function<int(Gpu&)>& body) {
    return call(name, [&]() -> int {
        Gpu* gpu = device(ordinal);
        if (gpu == nullptr) return cudaErrorInvalidDevice;
        const int error = gpu->lost() ? cudaErrorUnknown : gpu->spec.value("error", 0);
        return error != 0 ? error : body(*gpu);
    });
}

inline cudaError_t in_context(const char* name, const std::function<int(Gpu&)>& body) {
    return static_cast<cudaError_t>(enter_context(
        name, [&](Gpu& gpu) { return gpu.sticky_error != 0 ? gpu.sticky_error : body(gpu); }));
}

inline cudaError_t on_stream(const char* name, cudaStream_t stream,
                             const std::function<int(Queue&)>& body) {
    return in_context(name, [&](Gpu& gpu) -> int {
        const auto queue = queue_of(stream, gpu);
        if (!queue) return cudaErrorInvalidResourceHandle;
        const int error = check_legacy_use(*queue);
        return error != 0 ? error : body(*queue);
    });
}

/// in_context(), for a call that frees something. Only a fault that names it applies: nothing
/// could be done about an error.
inline cudaError_t cleanup(const char* name, const std::function<int(Gpu&)>& body) {
    std::unique_lock lock(mutex());
    for (const Json& fault : machine().spec["faults"]) {
        if (fault.value("call", "") != name) continue;
        lock.unlock();
        return in_context(name, body);
    }
    Json faults = std::exchange(machine().spec["faults"], Json());
    const cudaError_t result = in_context(name, body);
    machine().spec["faults"] = std::move(faults);
    return result;
}

}  // namespace simulator
