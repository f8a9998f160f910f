#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "driver/nvml.hpp"
#include "mrcudapy/peer_link.hpp"

namespace mrcudapy::detail {

/// NVLinks and PCIe paths between GPUs. A null handle has none that are known.
class NvmlTopology {
public:
    explicit NvmlTopology(const std::vector<nvmlDevice_t>& handles);

    std::optional<int> active_nvlinks(std::size_t position) const {
        return nodes_.at(position).active;
    }
    /// Paths and NVLink counts, row by row. `access` is left false.
    std::vector<PeerLink> links() const;

private:
    struct Node {
        nvmlDevice_t handle = nullptr;
        std::optional<std::string> address;
        std::optional<int> active;
        int to_switches = 0;
        std::map<std::string, int> to_address;
    };

    static Node read_node(nvmlDevice_t handle);
    static PeerLink link(const Node& from, const Node& to);

    std::vector<Node> nodes_;
};

}  // namespace mrcudapy::detail
