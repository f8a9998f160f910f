#include "recorded_host.hpp"

#include <cmath>

#include "base/text.hpp"
#include "os/host.hpp"

namespace mrcudapy::testing {

using namespace detail;

namespace {

constexpr double uptime_s = 1e9;

Json kernel_log(const Machine& machine) {
    std::string log = "5,0,0,-;Linux\n";
    const auto add = [&](const std::vector<Xid>& xids) {
        for (const Xid& xid : xids) {
            std::string message = xid.message.value_or("");
            std::erase(message, '\n');
            log += cat("4,0,", std::llround((uptime_s - xid.age_s.value_or(0)) * 1e6),
                       ",-;NVRM: Xid (PCI:", xid.pci_bus_id.value_or(""), "): ", xid.code, ", ",
                       message, "\n");
        }
    };
    if (!machine.evidence.other_xids) return false;
    add(*machine.evidence.other_xids);
    for (const Gpu& gpu : machine.gpus) {
        if (!gpu.parent_uuid && gpu.health && gpu.health->xids) add(*gpu.health->xids);
    }
    return log;
}

Json pci_table(const Evidence& seen) {
    if (!seen.nvidia_pci_devices) return {};
    std::string table = "0000\t80860d57\t0\n";
    const auto count = static_cast<std::size_t>(std::clamp(*seen.nvidia_pci_devices, 0, 1024));
    for (const int id : seen.nvidia_pci_ids.value_or(std::vector(count, 0x2330))) {
        std::array<char, 32> line{};
        std::snprintf(line.data(), line.size(), "0100\t10de%04x\t0\n", static_cast<unsigned>(id));
        table += line.data();
    }
    return table;
}

/// What only capture() gathers.
Json system_files(const Evidence& seen) {
    const auto present_if = [](bool present) { return present ? Json("") : Json(); };
    const auto& module = seen.kernel_module_version;
    Json files{
        {"/proc/bus/pci/devices", pci_table(seen)},
        {"/proc/driver/nvidia/version",
         module ? Json(cat("NVRM version: NVIDIA UNIX ",
                           seen.open_kernel_module == true ? "Open " : "", "Kernel Module  ",
                           *module, "\n"))
                : Json()},
        {"/proc/sys/kernel/osrelease",
         seen.in_wsl == true ? Json("5.15-microsoft-standard") : Json()},
        {"/sys/module/nvidia", present_if(seen.uvm_module_loaded.has_value())},
        {"/sys/module/nvidia_uvm", present_if(seen.uvm_module_loaded == true)},
        {"/sys/module/nvidia_peermem", present_if(seen.peermem_loaded == true)},
        {"/sys/module/ib_umad", present_if(seen.ib_umad_loaded == true)},
        {"/dev/nvidia-uvm", present_if(seen.uvm_node_present == true)},
        {"/dev/nvmap", present_if(seen.on_jetson == true)},
        {"/.dockerenv", present_if(seen.in_container == true)},
    };
    if (module && !seen.open_kernel_module && seen.in_wsl) {
        files["/proc/driver/nvidia/version"] = nullptr;
        files["/sys/module/nvidia/version"] = *module;
    }
    for (const std::string& node : seen.denied_nodes) files[node] = false;
    return files;
}

}  // namespace

Json host_files(const Machine& machine) {
    constexpr int mps_unreachable = 805;
    Json files = machine.evidence.in_container ? system_files(machine.evidence) : Json::object();
    files["/proc/uptime"] = fixed(uptime_s, 0);
    files["/dev/kmsg"] = kernel_log(machine);
    for (const Gpu& gpu : machine.gpus) {
        if (gpu.mps == true || machine.evidence.cuda_error == mps_unreachable)
            files["/tmp/nvidia-mps/control"] = "";
        if (gpu.pci_bus_id && gpu.health && gpu.health->iommu)
            files[pci_folder(*gpu.pci_bus_id) + "/iommu_group/type"] = *gpu.health->iommu;
        if (gpu.free_memory_source == "MemAvailable")
            files["/proc/meminfo"] =
                cat("MemAvailable: ", gpu.free_memory.value_or(0) >> 10U, " kB\n");
        if (gpu.cached_memory && gpu.index)
            files[cat("/sys/devices/system/node/node", first_memory_node + *gpu.index,
                      "/meminfo")] = cat("FilePages: ", *gpu.cached_memory >> 10U, " kB\n");
    }
    return files;
}

}  // namespace mrcudapy::testing
