#pragma once

#include <optional>
#include <string>
#include <vector>

#include "mrcudapy/health.hpp"
#include "mrcudapy/version.hpp"

namespace mrcudapy {

/// What was observed of the driver and its surroundings, before any judgement. Empty means unknown.
struct Evidence {
    /// The values of CUDA_VISIBLE_DEVICES and CUDA_DEVICE_ORDER, if set.
    std::optional<std::string> visible_devices;
    std::optional<std::string> device_order;
    /// CUDA started in the observed process under another mask than the present one.
    bool mask_ignored = false;
    /// The result of starting CUDA, and then NVML; 0 is success.
    std::optional<int> cuda_error;
    std::optional<int> nvml_error;
    /// Why the helper gave no answer.
    std::optional<std::string> helper_problem;
    std::optional<Version> runtime_version;
    std::optional<std::string> libcuda_path;
    /// The newest CUDA that this libcuda supports.
    std::optional<Version> libcuda_supports;
    std::optional<std::string> kernel_module_version;
    std::optional<int> nvidia_pci_devices;
    std::optional<bool> in_container;
    std::optional<bool> uvm_module_loaded;
    std::optional<bool> uvm_node_present;
    /// Device nodes that exist, but that this user may not open.
    std::vector<std::string> denied_nodes;

    /// The device id of each of `nvidia_pci_devices`.
    std::optional<std::vector<int>> nvidia_pci_ids;
    std::optional<bool> open_kernel_module;
    std::optional<bool> in_wsl;
    std::optional<bool> on_jetson;
    std::optional<bool> peermem_loaded;
    std::optional<bool> ib_umad_loaded;
    /// In the kernel log, for addresses at which there is no working GPU.
    std::optional<std::vector<Xid>> other_xids;
    /// Whether the GPUs have one name, maker and top clock, so that CUDA keeps them in PCI order.
    std::optional<bool> same_boards;

    bool operator==(const Evidence&) const = default;
};

enum class Severity : int { info, warning, error };

/// One judgement of the evidence.
struct Finding {
    /// Stable, such as "no_driver". docs/diagnosis.md lists them.
    std::string id;
    Severity severity = Severity::error;
    std::string cause;
    std::string evidence;
    std::string remedy;
    /// The UUID of the GPU concerned, if it is about one.
    std::optional<std::string> gpu;

    bool operator==(const Finding&) const = default;
};

}  // namespace mrcudapy
