#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "mrcudapy/export.hpp"

namespace mrcudapy {

/// A check that could not be made.
struct Unchecked {
    /// Stable, such as "ecc". docs/health.md lists them.
    std::string check;
    std::string reason;
    /// The UUID of the GPU concerned, if it is about one.
    std::optional<std::string> gpu;

    bool operator==(const Unchecked&) const = default;
};

/// An error that the driver reported, by NVIDIA's number for it.
struct MRCUDAPY_API Xid {
    int code = 0;
    std::optional<std::string> pci_bus_id;
    /// Seconds between its latest report and the reading.
    std::optional<double> age_s;
    /// The kernel log's own words.
    std::optional<std::string> message;

    // What its line says, if it does.
    std::optional<int> gpu_instance;
    std::optional<bool> fatal;
    /// The number of an earlier Xid.
    std::optional<int> caused_by;
    /// As in GpuHealth.
    std::optional<std::string> recovery_action;
    /// It is an NVSwitch's "SXid", whose numbers are their own.
    bool of_switch = false;

    /// Empty for one that we do not know.
    std::optional<std::string_view> name() const;
    /// What it usually points to: "hardware", which includes firmware, or "program". Empty if it
    /// does not say.
    std::optional<std::string_view> blame() const;
    /// "none", "restart_program", "check", "reset" or "reboot".
    std::string_view action() const;
    /// Whether the GPU is unfit until it has been reset.
    bool is_fault() const { return action() == "reset" || action() == "reboot"; }

    bool operator==(const Xid&) const = default;
};

/// What the driver reports of a GPU's health, before any judgement. Empty means unknown. A MIG
/// slice has its parent's.
struct GpuHealth {
    /// Whether any reading was answered with "fallen off the bus".
    bool lost = false;
    /// What the driver asks for: "none", "reset", "reboot", "drain_p2p", "drain_and_reset",
    /// "recover_imex", "bus_reset", "system_reboot" or "other".
    std::optional<std::string> recovery_action;

    /// Ampere and later replace bad rows of memory; earlier GPUs retire pages.
    std::optional<int> remapped_correctable;
    std::optional<int> remapped_uncorrectable;
    std::optional<bool> remap_pending;
    std::optional<bool> remap_failed;
    std::optional<int> retired_pages;
    std::optional<bool> retirement_pending;
    /// Since the driver was loaded.
    std::optional<std::uint64_t> ecc_uncorrected;
    std::optional<bool> sram_threshold_exceeded;
    std::optional<bool> unrepairable_memory;
    /// A spare memory channel, or a spare group of multiprocessors, takes over at the next reset.
    std::optional<bool> channel_repair_pending;
    std::optional<bool> tpc_repair_pending;

    /// "absent", "not_started", "in_progress" or "completed"; and then NVML's code for how it went.
    std::optional<std::string> fabric_state;
    std::optional<int> fabric_error;
    /// GPUs with the same cluster and clique can reach each other over NVLink, across machines.
    std::optional<std::string> fabric_cluster;
    std::optional<std::int64_t> fabric_clique;
    /// Any of "degraded_bandwidth", "route_recovery", "unhealthy_route", "timeout_recovery" and
    /// "misconfigured"; and the driver's summary, if that is "unhealthy" or "limited".
    std::optional<std::vector<std::string>> fabric_problems;

    /// "none", "passthrough", "vgpu", "host_vgpu", "host_vsga" or "other".
    std::optional<std::string> virtualization;
    /// Known only for a vGPU.
    std::optional<bool> licensed;
    /// Whether confidential computing is on; and only then, whether the GPUs accept work.
    std::optional<bool> confidential;
    std::optional<bool> ready;

    std::optional<int> pci_device_id;
    /// The board and its maker.
    std::optional<std::int64_t> pci_subsystem_id;
    /// The type of its IOMMU group. One that starts with "DMA" translates.
    std::optional<std::string> iommu;

    /// The latest of each kind since the driver was loaded.
    std::optional<std::vector<Xid>> xids;

    // From here to `unread`, only capture() fills them.

    /// Totals. NVLink's counts replays and recoveries.
    std::optional<std::uint64_t> pcie_replays;
    std::optional<std::uint64_t> nvlink_errors;

    std::optional<double> power_limit_w;
    std::optional<double> default_power_limit_w;
    /// As on its label. The GPUs of one board share it.
    std::optional<std::string> serial;
    std::optional<std::string> vbios_version;
    std::optional<std::string> inforom_version;
    std::optional<std::string> gsp_version;
    std::optional<bool> inforom_valid;
    /// How far the totals rose while it watched.
    std::optional<std::uint64_t> new_pcie_replays;
    std::optional<std::uint64_t> new_nvlink_errors;

    /// Why readings are missing.
    std::vector<Unchecked> unread;

    bool operator==(const GpuHealth&) const = default;
};

/// The seconds for which a GPU's clocks were held down, by cause, as far as samples showed.
struct HeldBack {
    /// By its power limit, which is normal under load.
    double power_limit_s = 0;
    double heat_s = 0;
    /// By the power brake, or by the hardware for a reason that it did not give.
    double hardware_s = 0;

    bool operator==(const HeldBack&) const = default;
};

/// Why a GPU is, or was, kept out of selection. Times are in seconds since 1970.
struct Quarantine {
    std::string reason;
    double since = 0;
    /// The user.
    std::string by;
    /// Empty while it stands.
    std::optional<double> cleared_at;
    std::optional<std::string> cleared_by;

    bool operator==(const Quarantine&) const = default;
};

}  // namespace mrcudapy
