#include "from_topology.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "topology_text.hpp"

namespace mrcudapy::testing {
namespace {

/// The most that any GPU has had.
constexpr std::uint64_t most_nvlinks = 18;

std::uint64_t nvlinks_in(const std::string& label) {
    return label.starts_with("NV") ? detail::parse_unsigned(label.substr(2)).value_or(0) : 0;
}

/// The text names no model, so this is one that could have such links.
const char* likely_model(const TopologyTable& text, std::uint64_t widest) {
    if (widest > 12 || text.gpus[0].memory_node) return "h100";
    return widest == 0 || (widest > 3 && text.gpus.size() != 16) ? "a100" : "v100";
}

}  // namespace

Json from_topology(std::string_view text) {
    const TopologyTable found = read_topology(text);
    const std::size_t count = found.gpus.size();
    Json machine{{"source", "The output of nvidia-smi topo -m."}, {"nvswitch", false}};
    std::uint64_t widest = 0;
    for (const TopologyTable::Row& row : found.gpus) {
        Json links = Json::array();
        Json access = Json::array();
        std::uint64_t total = 0;
        for (std::size_t i = 0; i < count; ++i) {
            links.push_back(row.links[i]);
            access.push_back(row.links[i] == "SYS" || row.links[i] == "X" ? 0 : 1);
            total += nvlinks_in(row.links[i]);
            widest = std::max(widest, nvlinks_in(row.links[i]));
        }
        if (total > most_nvlinks) machine["nvswitch"] = true;
        machine["links"].push_back(links);
        machine["access"].push_back(access);
    }
    const char* model = likely_model(found, widest);
    for (const TopologyTable::Row& row : found.gpus) {
        Json& gpu = machine["gpus"].emplace_back(Json{{"model", model}});
        if (row.cpus) gpu["cpus"] = *row.cpus;
        if (row.numa_node) gpu["numa"] = *row.numa_node;
        if (row.memory_node) gpu["memory_numa"] = *row.memory_node;
        if (machine["nvswitch"] == true)
            gpu["nvlinks"] = nvlinks_in(std::ranges::max(row.links, {}, nvlinks_in));
    }
    for (std::size_t i = 0; i < found.adapters.size(); ++i) {
        Json& nic = machine["nics"].emplace_back(Json{{"name", found.adapters[i]}});
        for (const TopologyTable::Row& row : found.gpus)
            nic["paths"].push_back(row.links[count + i]);
    }
    if (!found.adapters.empty()) machine["files"]["/sys/module/nvidia_peermem"] = "";
    // Without that column, only the links show which GPUs share a node, and adapters need to know.
    const bool unplaced =
        !found.adapters.empty() &&
        std::ranges::none_of(found.gpus, [](const auto& row) { return row.numa_node.has_value(); });
    std::vector<Json> kinds;
    for (std::size_t gpu = 0; unplaced && gpu < count; ++gpu) {
        Json far;
        for (const Json& nic : machine["nics"]) far.push_back(nic["paths"][gpu] == "SYS");
        if (std::ranges::count(kinds, far) == 0) kinds.push_back(far);
        machine["gpus"][gpu]["numa"] = std::ranges::find(kinds, far) - kinds.begin();
    }
    machine["filled_in"] = detail::cat("The driver, UUIDs, PCI addresses, good health",
                                       found.adapters.empty() ? "" : ", working adapters",
                                       unplaced ? ", NUMA nodes" : "",
                                       count > 1 ? ", peer access over every link but SYS" : "",
                                       ", and the model (", model, ", unless you give one).");
    return machine;
}

}  // namespace mrcudapy::testing
