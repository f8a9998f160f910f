#pragma once

#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>

#include "state.hpp"

namespace simulator {

/// enter(), for an NVML call. The driver's and the GPU's "nvml" entries can make any call fail.
nvmlReturn_t call_nvml(const char* name, const std::function<int()>& body);
nvmlReturn_t on_gpu(const char* name, nvmlDevice_t handle, const std::function<int(Gpu&)>& body);

inline Gpu& gpu_of(nvmlDevice_t handle) { return *reinterpret_cast<Gpu*>(handle); }

void copy_address(const std::string& address, nvmlPciInfo_t* pci);

}  // namespace simulator
