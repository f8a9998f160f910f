#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace mrcudapy::testing {

/// What `nvidia-smi topo -m` says.
struct TopologyTable {
    struct Row {
        /// To each GPU, and then to each adapter.
        std::vector<std::string> links;
        std::optional<std::string> cpus;
        std::optional<int> numa_node;
        /// The node that its own memory is, on a Grace machine.
        std::optional<int> memory_node;

        bool operator==(const Row&) const = default;
    };

    std::vector<Row> gpus;
    std::vector<std::string> adapters;
};

/// Throws std::invalid_argument, naming the row, for a table that is not whole.
TopologyTable read_topology(std::string_view text);

}  // namespace mrcudapy::testing
