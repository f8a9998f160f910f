// libnvidia-ml.so.1: NVLinks and PCIe paths, derived from the machine's matrix of labels.

#include "nvml.hpp"

using namespace simulator;

namespace {

/// What an NVLink leads to. `gpu` is null for a switch or a CPU.
struct End {
    nvmlIntNvLinkDeviceType_t type;
    const Gpu* gpu = nullptr;
};

/// "nvlinks" says how many it has, where the labels do not.
std::vector<End> far_ends(const Gpu& gpu) {
    const bool switched = machine().spec.value("nvswitch", false);
    const End other_end{switched ? NVML_NVLINK_DEVICE_TYPE_SWITCH : NVML_NVLINK_DEVICE_TYPE_IBMNPU};
    std::vector<End> ends;
    for (const Gpu& other : machine().gpus) {
        const std::string label = machine().link(gpu, other);
        if (other.is_slice || !label.starts_with("NV")) continue;
        ends.insert(ends.end(), std::stoul(label.substr(2)),
                    switched ? other_end : End{NVML_NVLINK_DEVICE_TYPE_GPU, &other});
        if (switched) break;
    }
    ends.resize(gpu.spec.value("nvlinks", ends.size()), other_end);
    return ends;
}

nvmlReturn_t on_link(const char* name, nvmlDevice_t device, unsigned link,
                     const std::function<void(const End&)>& body) {
    return on_gpu(name, device, [&](Gpu& gpu) {
        const auto ends = far_ends(gpu);
        if (link >= ends.size()) return NVML_ERROR_NOT_SUPPORTED;
        body(ends[link]);
        return NVML_SUCCESS;
    });
}

}  // namespace

unsigned simulator::link_count(const Gpu& gpu) { return far_ends(gpu).size(); }

nvmlReturn_t nvmlDeviceGetNvLinkState(nvmlDevice_t device, unsigned link,
                                      nvmlEnableState_t* isActive) {
    return on_link(__func__, device, link, [&](const End&) {
        *isActive = link < gpu_of(device).spec.value("nvlinks_down", 0U) ? NVML_FEATURE_DISABLED
                                                                         : NVML_FEATURE_ENABLED;
    });
}

nvmlReturn_t nvmlDeviceGetNvLinkRemoteDeviceType(nvmlDevice_t device, unsigned link,
                                                 nvmlIntNvLinkDeviceType_t* pNvLinkDeviceType) {
    return on_link(__func__, device, link, [&](const End& end) { *pNvLinkDeviceType = end.type; });
}

nvmlReturn_t nvmlDeviceGetNvLinkRemotePciInfo_v2(nvmlDevice_t device, unsigned link,
                                                 nvmlPciInfo_t* pci) {
    return on_link(__func__, device, link, [&](const End& end) {
        copy_address(end.gpu != nullptr ? end.gpu->text("pci") : "0000:FF:00.0", pci);
    });
}

nvmlReturn_t nvmlDeviceGetTopologyCommonAncestor(nvmlDevice_t device1, nvmlDevice_t device2,
                                                 nvmlGpuTopologyLevel_t* pathInfo) {
    return on_gpu(__func__, device1, [&](Gpu& gpu) {
        const std::map<std::string, nvmlGpuTopologyLevel_t> levels{
            {"PIX", NVML_TOPOLOGY_SINGLE},
            {"PXB", NVML_TOPOLOGY_MULTIPLE},
            {"PHB", NVML_TOPOLOGY_HOSTBRIDGE},
            {"NODE", NVML_TOPOLOGY_NODE}};
        const auto found = levels.find(machine().link(gpu, gpu_of(device2)));
        *pathInfo = found == levels.end() ? NVML_TOPOLOGY_SYSTEM : found->second;
        return NVML_SUCCESS;
    });
}

nvmlReturn_t nvmlDeviceGetP2PStatus(nvmlDevice_t device1, nvmlDevice_t device2,
                                    nvmlGpuP2PCapsIndex_t /*p2pIndex*/,
                                    nvmlGpuP2PStatus_t* p2pStatus) {
    return on_gpu(__func__, device1, [&](Gpu& gpu) {
        *p2pStatus = machine().access(gpu, gpu_of(device2)) ? NVML_P2P_STATUS_OK
                                                            : NVML_P2P_STATUS_NOT_SUPPORTED;
        return NVML_SUCCESS;
    });
}
