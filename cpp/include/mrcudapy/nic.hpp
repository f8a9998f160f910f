#pragma once

#include <optional>
#include <string>

#include "mrcudapy/peer_link.hpp"

namespace mrcudapy {

/// One port of an RDMA adapter. Empty means unknown.
struct Nic {
    /// Such as "mlx5_0".
    std::string name;
    std::optional<int> port;
    /// From the GPU, in Gpu::nics.
    std::optional<LinkPath> path;
    /// "active", "down", "init" or "armed"; or "disabled" if it is switched off.
    std::optional<std::string> state;
    std::optional<double> rate_gbit_s;
    /// "InfiniBand" or "Ethernet".
    std::optional<std::string> link_layer;
    /// The same for adapters of one model.
    std::optional<std::string> board_id;
    std::optional<std::string> pci_bus_id;
    std::optional<int> numa_node;

    bool operator==(const Nic&) const = default;
};

}  // namespace mrcudapy
