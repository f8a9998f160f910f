#include "topology/nvml_topology.hpp"

#include <algorithm>

namespace mrcudapy::detail {
namespace {

/// Newer GPUs may have more than the header's NVML_NVLINK_MAX_LINKS.
constexpr unsigned max_nvlinks = 64;

LinkPath path_of(nvmlGpuTopologyLevel_t level) {
    if (level <= NVML_TOPOLOGY_SINGLE) return LinkPath::pix;
    if (level <= NVML_TOPOLOGY_MULTIPLE) return LinkPath::pxb;
    if (level <= NVML_TOPOLOGY_HOSTBRIDGE) return LinkPath::phb;
    return level <= NVML_TOPOLOGY_NODE ? LinkPath::node : LinkPath::sys;
}

}  // namespace

NvmlTopology::NvmlTopology(const std::vector<nvmlDevice_t>& handles) {
    for (nvmlDevice_t handle : handles)
        nodes_.push_back(handle != nullptr ? read_node(handle) : Node{});
}

NvmlTopology::Node NvmlTopology::read_node(nvmlDevice_t handle) {
    Node node{handle, pci_address(NVML(nvmlDeviceGetPciInfo_v3).read<nvmlPciInfo_t>(handle))};
    for (unsigned link = 0; link < max_nvlinks; ++link) {
        nvmlEnableState_t state{};
        const nvmlReturn_t code = NVML(nvmlDeviceGetNvLinkState)(handle, link, &state);
        if (code == NVML_ERROR_NOT_SUPPORTED && link < NVML_NVLINK_MAX_LINKS) continue;
        if (code != NVML_SUCCESS) break;
        node.active = node.active.value_or(0) + (state == NVML_FEATURE_ENABLED ? 1 : 0);
        if (state != NVML_FEATURE_ENABLED) continue;
        if (NVML(nvmlDeviceGetNvLinkRemoteDeviceType)
                .read<nvmlIntNvLinkDeviceType_t>(handle, link) == NVML_NVLINK_DEVICE_TYPE_SWITCH) {
            ++node.to_switches;
        } else if (const auto remote = pci_address(NVML(nvmlDeviceGetNvLinkRemotePciInfo_v2)
                                                       .read<nvmlPciInfo_t>(handle, link))) {
            ++node.to_address[*remote];
        }
    }
    return node;
}

PeerLink NvmlTopology::link(const Node& from, const Node& to) {
    if (&from == &to) return {.path = LinkPath::self, .nvlink_count = 0};
    if (from.handle == nullptr || to.handle == nullptr) return {};
    const auto direct = from.to_address.find(to.address.value_or(""));
    const int count = std::min(from.to_switches, to.to_switches) +
                      (direct == from.to_address.end() ? 0 : direct->second);
    if (count > 0) return {.path = LinkPath::nvlink, .nvlink_count = count};
    const auto level = NVML(nvmlDeviceGetTopologyCommonAncestor)
                           .read<nvmlGpuTopologyLevel_t>(from.handle, to.handle);
    if (!level) return {};
    return {.path = path_of(*level), .nvlink_count = 0};
}

std::vector<PeerLink> NvmlTopology::links() const {
    std::vector<PeerLink> all;
    for (const Node& from : nodes_) {
        for (const Node& to : nodes_) all.push_back(link(from, to));
    }
    return all;
}

}  // namespace mrcudapy::detail
