#include "driver/module_causes.hpp"

#include <algorithm>

#include "driver/driver_messages.hpp"
#include "driver/nvml.hpp"
#include "driver/start_findings.hpp"

namespace mrcudapy::detail {
namespace {

// NVIDIA's PCI ids rise with the generation.
constexpr int first_maxwell = 0x1340;
constexpr int first_turing = 0x1e00;
constexpr int first_blackwell = 0x2900;

constexpr const char* restart_container =
    "Restart the container: it has lost its devices, as can happen when systemd reloads on the "
    "host.";

Finding without_card(const Evidence& seen, std::string what, std::string evidence,
                     std::string remedy) {
    return cause(
        seen.kernel_module_version ? FindingId("no_device") : FindingId("module_not_loaded"),
        std::move(what), std::move(evidence), std::move(remedy));
}

Cause refused_in_log(const Evidence& seen) {
    auto logged = logged_cause(seen);
    if (!logged || !logged->id.empty()) return logged;
    return without_card(seen, logged->cause, logged->evidence, logged->remedy);
}

Cause wrong_module_for_card(const Evidence& seen) {
    if (!seen.nvidia_pci_ids || seen.nvidia_pci_ids->empty()) return std::nullopt;
    if (seen.on_jetson == true) return std::nullopt;  // Its GPU is not on the bus.
    const int newest = std::ranges::max(*seen.nvidia_pci_ids);
    if (newest >= first_blackwell && seen.open_kernel_module == false) {
        return cause("closed_module", "this GPU works only with the open kernel module",
                     cat(code_text(seen),
                         "; the card is Blackwell or later, and the closed module is loaded"),
                     use_open_module);
    }
    if (newest < first_maxwell) {
        return without_card(
            seen, "the card is too old for this driver",
            cat(code_text(seen), "; it is Kepler or older"),
            "Its last driver is 470 or older, which has no CUDA 12. Use a newer card.");
    }
    const bool dropped = seen.kernel_module_version
                             ? leading_number(*seen.kernel_module_version) >= 590
                             : seen.libcuda_supports > Version{13, 0};
    if (newest >= first_turing || (!dropped && seen.open_kernel_module != true))
        return std::nullopt;
    return without_card(seen,
                        dropped ? "the installed driver no longer supports this card"
                                : "the open kernel module does not support this card",
                        cat(versions_text(seen), "; the card is Maxwell, Pascal or Volta"),
                        use_closed_module);
}

Cause taken_by_another_driver(const Evidence& seen) {
    if (!seen.rival_driver) return std::nullopt;
    return without_card(seen, "another kernel driver has taken the card",
                        "it is bound to " + printable(*seen.rival_driver), free_the_card);
}

}  // namespace

Cause nodes_denied(const Evidence& seen) {
    // Schedulers deny other jobs' /dev/nvidiaN on purpose, so under a mask only shared nodes count.
    if (std::ranges::none_of(seen.denied_nodes, [&](const std::string& node) {
            return !seen.visible_devices || node.ends_with("ctl") || node.ends_with("uvm");
        }))
        return std::nullopt;
    return cause("access_denied", "this user may not open the GPU's device nodes",
                 cat("access is denied to ", printable(join(seen.denied_nodes))),
                 seen.in_container == true
                     ? restart_container
                     : "Add the user to the group that owns them (see `ls -l /dev/nvidia*`), then "
                       "log in again.");
}

Cause devices_withdrawn(const Evidence& seen) {
    if (seen.in_container != true || seen.control_node_present != true ||
        seen.nvml_error != NVML_ERROR_UNKNOWN)
        return std::nullopt;
    return cause("access_denied", "this container may no longer open its GPUs",
                 cat(code_text(seen), ", and NVML fails too, though the device nodes are here"),
                 restart_container);
}

Cause jetson_group(const Evidence& seen) {
    if (seen.on_jetson != true) return std::nullopt;
    return cause("video_group", "the Jetson's GPU could not be opened", code_text(seen),
                 "Add the user to the `video` group, then log in again. In Docker, use "
                 "`--runtime nvidia --group-add video`.");
}

Cause card_refused(const Evidence& seen) {
    const bool loaded = seen.kernel_module_version.has_value();
    const bool given_none =
        loaded && seen.in_container == true && seen.control_node_present == false;
    if (seen.has_working_gpu == true || given_none || seen.in_wsl == true ||
        (loaded && seen.cuda_error != cudaErrorNoDevice))
        return std::nullopt;
    for (const auto rule : {refused_in_log, wrong_module_for_card, taken_by_another_driver}) {
        if (Cause found = rule(seen)) return found;
    }
    return std::nullopt;
}

Cause module_not_loaded(const Evidence& seen) {
    if (seen.nvidia_pci_devices.value_or(0) == 0 || seen.kernel_module_version) return std::nullopt;
    const bool old = seen.nvidia_pci_ids && std::ranges::all_of(*seen.nvidia_pci_ids, [](int id) {
                         return id < first_turing;
                     });
    return cause(
        "module_not_loaded", "the nvidia kernel module is not loaded",
        cat(versions_text(seen),
            seen.driver_messages ? "" : "; the kernel log, which may say why, needs root"),
        cat("Run `sudo modprobe nvidia`. If that fails, check in this order: ",
            old ? "that the module is the closed one, which this card needs; " : "",
            "that it is built for this kernel (`dkms status`); and that Secure Boot accepts it."));
}

Cause no_device(const Evidence& seen) {
    return cause(
        "no_device", "no CUDA device found", cat("a driver is installed, but ", code_text(seen)),
        seen.in_container == true ? "Start the container with GPUs (`docker run --gpus all`)."
                                  : "Check `lspci -d 10de:` and `dmesg` for the card.");
}

Cause missing_uvm(const Evidence& seen) {
    if (seen.uvm_module_loaded != false && seen.uvm_node_present != false) return std::nullopt;
    const bool loaded = seen.uvm_module_loaded != false;
    if (Cause logged = logged_cause(seen); logged && logged->id == "uvm_missing") return logged;
    return cause("uvm_missing",
                 loaded ? "/dev/nvidia-uvm is missing" : "the nvidia_uvm module is not loaded",
                 code_text(seen),
                 loaded && seen.in_container.value_or(false)
                     ? "Pass /dev/nvidia-uvm to the container."
                     : "On the host, run `sudo nvidia-modprobe -u -c 0` to load nvidia_uvm and "
                       "make its node.");
}

Cause fabric_not_up(const Evidence& seen) {
    if (!has_nvswitch(seen)) return std::nullopt;
    return cause(
        "fabric_manager", "Fabric Manager is not running, or does not match the driver",
        versions_text(seen),
        "Install the driver's own version of nvidia-fabricmanager, and start its service.");
}

Cause not_ready(const Evidence& seen) {
    return cause(
        "not_ready", "the driver is not ready for work",
        cat(code_text(seen), "; no NVSwitch is seen on the PCI bus"),
        "The evidence does not single out a cause. In a confidential VM, attest the GPUs, or set "
        "their ready state (`nvidia-smi conf-compute -srs 1`). If they sit on an NVLink "
        "baseboard, see its state under Fabric in `nvidia-smi -q`.");
}

}  // namespace mrcudapy::detail
