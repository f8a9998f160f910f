#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "mrcudapy/export.hpp"

namespace mrcudapy {

/// What lies between two GPUs, nearest first.
enum class LinkPath : int {
    self,
    nvlink,
    /// At most one PCIe bridge.
    pix,
    /// Several PCIe bridges, no host bridge.
    pxb,
    /// A PCIe host bridge.
    phb,
    /// Several host bridges of one NUMA node.
    node,
    /// The interconnect between NUMA nodes.
    sys,
};

/// One direction between two GPUs, as the driver reports it. Empty means unknown.
struct MRCUDAPY_API PeerLink {
    bool access = false;
    std::optional<bool> atomics;
    std::optional<bool> array_access;
    std::optional<int> rank;
    std::optional<LinkPath> path;
    std::optional<int> nvlink_count;

    /// As `nvidia-smi topo -m` spells it: "X", "NV2", "PIX"...
    std::optional<std::string> label() const;
    /// Sets `path` and `nvlink_count`. Throws std::invalid_argument for an unknown label.
    void set_label(std::string_view label);

    bool operator==(const PeerLink&) const = default;
};

}  // namespace mrcudapy
