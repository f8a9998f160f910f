#pragma once

#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>

#include "state.hpp"

namespace simulator {

/// enter(), for an NVML call. The driver's and the GPU's "nvml" entries can make any call fail.
nvmlReturn_t call_nvml(const char* name, const std::function<int()>& body);
nvmlReturn_t on_gpu(const char* name, nvmlDevice_t handle, const std::function<int(Gpu&)>& body);

inline Gpu& gpu_of(nvmlDevice_t handle) { return *reinterpret_cast<Gpu*>(handle); }

/// Whether its "status" gives "N/A" for this reading.
inline bool lacks(const Gpu& gpu, const char* key) {
    const auto status = gpu.spec.find("status");
    return status != gpu.spec.end() && status->contains(key) && status->at(key) == "N/A";
}

/// An entry of the GPU's "status". A key that ends in "_growth" adds to it at each later reading.
template <class T>
T status_of(Gpu& gpu, const std::string& key, const T& usual) {
    Json& status = gpu.spec["status"];
    if (status.is_null()) status = Json::object();
    const T value = lacks(gpu, key.c_str()) ? usual : status.value(key, usual);
    if constexpr (std::integral<T>) {
        if (status.contains(key + "_growth"))
            status[key] = value + status[key + "_growth"].template get<T>();
    }
    return value;
}

template <class T>
nvmlReturn_t reading(const char* name, nvmlDevice_t device, const char* key,
                     std::type_identity_t<T> usual, T* out) {
    return on_gpu(name, device, [&](Gpu& gpu) {
        if (gpu.is_slice || lacks(gpu, key)) return NVML_ERROR_NOT_SUPPORTED;
        *out = status_of(gpu, key, usual);
        return NVML_SUCCESS;
    });
}

Gpu* find_gpu(const std::function<bool(const Gpu&)>& wanted);
/// Sets a handle, or gives the reason why there is none.
int give_handle(Gpu* gpu, nvmlDevice_t* device);

/// How many NVLinks it has, active or not.
unsigned link_count(const Gpu& gpu);

int copy_text(const std::string& text, char* out, unsigned length);
void copy_address(const std::string& address, nvmlPciInfo_t* pci);

}  // namespace simulator
