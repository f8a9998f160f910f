#pragma once

#include <cuda_runtime_api.h>

#include "state.hpp"

namespace simulator {

inline cudaError_t call(const char* name, const std::function<int()>& body) {
    return static_cast<cudaError_t>(enter_cuda(name, body));
}

inline cudaError_t on_device(const char* name, int ordinal, const std::function<int(Gpu&)>& body) {
    return call(name, [&]() -> int {
        Gpu* gpu = device(ordinal);
        if (gpu == nullptr) return cudaErrorInvalidDevice;
        const int error = gpu->spec.value("error", 0);
        return error != 0 ? error : body(*gpu);
    });
}

inline cudaError_t in_context(const char* name, const std::function<int(Gpu&)>& body) {
    return static_cast<cudaError_t>(enter_context(name, body));
}

/// in_context(), for a call that frees something. No fault applies: nothing could be done about it.
inline cudaError_t cleanup(const char* name, const std::function<int(Gpu&)>& body) {
    const std::scoped_lock lock(mutex());
    Json faults = std::exchange(machine().spec["faults"], Json());
    const cudaError_t result = in_context(name, body);
    machine().spec["faults"] = std::move(faults);
    return result;
}

}  // namespace simulator
