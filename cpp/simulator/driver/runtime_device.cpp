// The runtime's device, context and peer calls.

#include <dlfcn.h>

#include "runtime.hpp"

using namespace simulator;

cudaError_t cudaDriverGetVersion(int* driverVersion) {
    call(__func__, [] { return cudaSuccess; });  // Like the real one, it starts CUDA.
    *driverVersion = machine().cuda_version();
    return cudaSuccess;
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* symbol, void** funcPtr,
                                             unsigned cudaVersion, unsigned long long /*flags*/,
                                             cudaDriverEntryPointQueryResult* /*status*/) {
    return call(__func__, [&] {
        if (std::cmp_greater(cudaVersion, machine().cuda_version())) return cudaErrorInvalidValue;
        *funcPtr = dlsym(driver_library(), (std::string(symbol) + "_v2").c_str());
        if (*funcPtr == nullptr) *funcPtr = dlsym(driver_library(), symbol);
        if (cudaVersion < 12050 && std::string_view(symbol) == "cuCtxRecordEvent")
            *funcPtr = nullptr;
        return cudaSuccess;
    });
}

cudaError_t cudaGetDeviceCount(int* count) {
    return call(__func__, [&] {
        *count = static_cast<int>(machine().visible.size());
        return cudaSuccess;
    });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* prop, int device) {
    return on_device("cudaGetDeviceProperties", device, [&](Gpu& gpu) {
        *prop = {};
        copy_name(gpu, prop->name, sizeof prop->name);
        copy_uuid(machine().gpus[gpu.index], prop->uuid.bytes);  // A slice gets its parent's.
        prop->totalGlobalMem = gpu.total_memory();
        prop->major = gpu.attributes[cudaDevAttrComputeCapabilityMajor];
        prop->minor = gpu.attributes[cudaDevAttrComputeCapabilityMinor];
        return cudaSuccess;
    });
}

cudaError_t cudaDeviceGetPCIBusId(char* pciBusId, int len, int device) {
    return on_device(__func__, device, [&](Gpu& gpu) {
        std::snprintf(pciBusId, len, "%s", gpu.text("pci").c_str());
        return cudaSuccess;
    });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attr, int device) {
    // Read as an integer: the product passes numbers that this header does not name.
    int number = 0;
    std::memcpy(&number, &attr, sizeof number);
    return on_device(__func__, device, [&](Gpu& gpu) {
        const int newest = machine().spec["driver"].value("last_attribute", 1000);
        if (number > newest || !gpu.attributes.contains(number)) return cudaErrorInvalidValue;
        *value = gpu.attributes[number];
        return cudaSuccess;
    });
}

cudaError_t cudaSetDevice(int device) {
    return on_device(__func__, device, [&](Gpu& gpu) {
        const int error = retain(gpu);
        if (error == 0) current() = &gpu;
        return error;
    });
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
    return in_context(__func__, [&](Gpu& gpu) {
        *free = gpu.free_memory();
        *total = gpu.total_memory();
        return cudaSuccess;
    });
}

cudaError_t cudaDeviceGetLimit(size_t* pValue, cudaLimit limit) {
    return in_context(__func__, [&](Gpu& gpu) {
        *pValue = gpu.limits.at(limit);
        return cudaSuccess;
    });
}

cudaError_t cudaDeviceSetLimit(cudaLimit limit, size_t value) {
    return in_context(__func__, [&](Gpu& gpu) {
        if (limit == cudaLimitStackSize && value > 512U << 10U) return cudaErrorInvalidValue;
        gpu.limits.at(limit) = value;
        return cudaSuccess;
    });
}

cudaError_t cudaDeviceGetCacheConfig(cudaFuncCache* pCacheConfig) {
    return in_context(__func__, [&](Gpu& gpu) {
        *pCacheConfig = static_cast<cudaFuncCache>(gpu.cache_config);
        return cudaSuccess;
    });
}

cudaError_t cudaDeviceSetCacheConfig(cudaFuncCache cacheConfig) {
    return in_context(__func__, [&](Gpu& gpu) {
        gpu.cache_config = cacheConfig;
        return cudaSuccess;
    });
}

cudaError_t cudaDeviceCanAccessPeer(int* canAccessPeer, int device, int peerDevice) {
    return on_device(__func__, device, [&](Gpu& gpu) {
        const Gpu* peer = simulator::device(peerDevice);
        if (peer == nullptr) return cudaErrorInvalidDevice;
        *canAccessPeer = machine().access(gpu, *peer) ? 1 : 0;
        return cudaSuccess;
    });
}

cudaError_t cudaDeviceGetP2PAttribute(int* value, cudaDeviceP2PAttr attr, int srcDevice,
                                      int dstDevice) {
    return on_device(__func__, srcDevice, [&](Gpu& gpu) {
        const Gpu* peer = device(dstDevice);
        if (peer == nullptr || peer == &gpu) return cudaErrorInvalidDevice;
        const Machine& m = machine();
        const int access = m.access(gpu, *peer) ? 1 : 0;
        if (attr == cudaDevP2PAttrPerformanceRank) {
            *value = m.between("rank", gpu, *peer, 0);
        } else if (attr == cudaDevP2PAttrNativeAtomicSupported) {
            *value =
                m.between("atomics", gpu, *peer, m.link(gpu, *peer).starts_with("NV") ? access : 0);
        } else {
            *value = m.between("array_access", gpu, *peer, access);
        }
        return cudaSuccess;
    });
}

cudaError_t cudaDeviceEnablePeerAccess(int peerDevice, unsigned flags) {
    return in_context(__func__, [&](Gpu& gpu) -> int {
        Gpu* peer = device(peerDevice);
        if (peer == nullptr) return cudaErrorInvalidDevice;
        if (flags != 0) return cudaErrorInvalidValue;
        if (!machine().access(gpu, *peer)) return cudaErrorPeerAccessUnsupported;
        if (gpu.peers.contains(peer)) return cudaErrorPeerAccessAlreadyEnabled;
        if (gpu.peers.size() >= 8 && !machine().spec.value("nvswitch", false))
            return cudaErrorTooManyPeers;
        if (const int error = retain(*peer)) return error;
        gpu.peers.insert(peer);
        return cudaSuccess;
    });
}

cudaError_t cudaDeviceDisablePeerAccess(int peerDevice) {
    return in_context(__func__, [&](Gpu& gpu) {
        if (device(peerDevice) == nullptr) return cudaErrorInvalidDevice;
        return gpu.peers.erase(device(peerDevice)) == 1 ? cudaSuccess
                                                        : cudaErrorPeerAccessNotEnabled;
    });
}
