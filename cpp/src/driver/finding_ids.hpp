#pragma once

#include <algorithm>
#include <array>
#include <stdexcept>
#include <string>
#include <string_view>

// Every id that a rule may give. Programs match on these, so one is never renamed. The stubs'
// FindingId and CheckId are made from them, and a test compares them with the manual.

namespace mrcudapy::detail {

inline constexpr auto finding_ids = std::to_array<std::string_view>({
    // CUDA does not start, or misreads its variables.
    "access_denied",
    "all_hidden",
    "bad_device_order",
    "closed_module",
    "compat_unsupported",
    "cuda_failed",
    "driver_too_old",
    "fabric_manager",
    "libcuda_mismatch",
    "mask_ignored",
    "mask_misread",
    "mask_repeats",
    "mig_without_slices",
    "module_not_loaded",
    "mps_unreachable",
    "no_answer",
    "no_device",
    "no_driver",
    "no_nvml",
    "not_ready",
    "reboot_needed",
    "stub_library",
    "uvm_missing",
    "video_group",
    "wsl_shadowed_libcuda",
    // The machine as a whole.
    "gpu_denied",
    "gpu_failed",
    "gpu_missing",
    "no_gpudirect",
    "no_imex_channel",
    "port_down",
    "slow_port",
    "switch_xid",
    "too_few_gpus",
    // One GPU.
    "ecc_errors",
    "fabric_degraded",
    "hardware_slowdown",
    "hardware_xid",
    "inforom_corrupt",
    "less_memory",
    "low_power_limit",
    "measurement_failed",
    "memory_wearing",
    "memory_worn_out",
    "narrow_pcie",
    "needs_reset",
    "nvlink_down",
    "nvlink_errors",
    "other_xid",
    "pcie_replays",
    "power_brake",
    "program_xid",
    "prohibited",
    "quarantined",
    "remap_failed",
    "repair_pending",
    "self_test_failed",
    "slow_gpu",
    "slow_multiprocessor",
    "sram_errors",
    "stuck_clock",
    "thermal_throttling",
    "unlicensed",
    "unrepairable_memory",
    // The user's code.
    "code_cannot_run",
    "code_needs_jit",
    "code_runs_in_part",
    "cpu_build",
    "files_overwritten",
    "library_mismatch",
    "library_missing",
    "library_unloadable",
    "load_uncertain",
    "no_gpu_code",
});

/// What Unchecked may name.
inline constexpr auto check_ids = std::to_array<std::string_view>({
    "clock",       "code",          "compute_mode", "cuda_start",  "driver",       "ecc",
    "fabric",      "fabric_health", "inforom",      "licence",     "measurement",  "memory_repair",
    "memory_size", "nvlink_errors", "nvlinks",      "pci_bus",     "pcie_replays", "pcie_width",
    "ports",       "power_limit",   "quarantine",   "ready_state", "recovery",     "self_test",
    "slowdown",    "spares",        "sram",         "temperature", "unrepairable", "xids",
});

/// A literal that does not compile unless `table` has it.
template <const auto& table>
class Listed {
public:
    consteval Listed(const char* id) : id_(id) {
        if (std::ranges::find(table, id_) == table.end())
            throw std::logic_error("add this id to its table");
    }

    operator std::string() const { return std::string(id_); }

private:
    std::string_view id_;
};

using FindingId = Listed<finding_ids>;
using CheckId = Listed<check_ids>;

}  // namespace mrcudapy::detail
