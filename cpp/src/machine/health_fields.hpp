#pragma once

#include "base/fields.hpp"
#include "mrcudapy/health.hpp"
#include "mrcudapy/nic.hpp"
#include "mrcudapy/self_test.hpp"
#include "topology/peer_fields.hpp"

// The rule of machine_fields.hpp applies.

namespace mrcudapy::detail {

template <>
struct Fields<Unchecked> {
    using T = Unchecked;
    static constexpr std::tuple list{
        field("check", &T::check, "Stable, such as 'ecc'."),
        field("reason", &T::reason, "Why it could not be made."),
        field("gpu", &T::gpu, "The UUID of the GPU concerned, if it is about one."),
    };
};

template <>
struct Fields<Xid> {
    using T = Xid;
    static constexpr std::tuple list{
        field("code", &T::code, "NVIDIA's number for it."),
        field("pci_bus_id", &T::pci_bus_id, "Where it arose."),
        field("age_s", &T::age_s, "Seconds between its latest report and the reading."),
        field("message", &T::message, "The kernel log's own words."),
    };
};

template <>
struct Fields<GpuHealth> {
    using T = GpuHealth;
    static constexpr std::tuple list{
        field("lost", &T::lost, "Whether any reading was answered with 'fallen off the bus'."),
        field("recovery_action", &T::recovery_action,
              "What the driver asks for: 'none', 'reset', 'reboot', 'drain_and_reset'..."),
        field("remapped_correctable", &T::remapped_correctable,
              "Rows of memory replaced after corrected errors."),
        field("remapped_uncorrectable", &T::remapped_uncorrectable,
              "Rows replaced after uncorrected ones."),
        field("remap_pending", &T::remap_pending, "Whether a replacement awaits a reset."),
        field("remap_failed", &T::remap_failed, "Whether one has ever failed."),
        field("retired_pages", &T::retired_pages, "Pages taken out of use, before Ampere."),
        field("retirement_pending", &T::retirement_pending, "Whether one awaits a reset."),
        field("ecc_uncorrected", &T::ecc_uncorrected,
              "Uncorrected errors since the driver was loaded."),
        field("sram_threshold_exceeded", &T::sram_threshold_exceeded,
              "Whether its caches have had too many errors."),
        field("fabric_state", &T::fabric_state,
              "'absent', 'not_started', 'in_progress' or 'completed'."),
        field("fabric_error", &T::fabric_error,
              "Once completed, NVML's code for how it went; 0 is success."),
        field("fabric_cluster", &T::fabric_cluster,
              "With the clique, says which GPUs share NVLink across machines."),
        field("fabric_clique", &T::fabric_clique, "Its part of that cluster."),
        field("pci_device_id", &T::pci_device_id, "The model's number on the PCI bus."),
        field("iommu", &T::iommu,
              "The type of its IOMMU group. One that starts with 'DMA' translates."),
        field("xids", &T::xids, "The latest of each kind since the driver was loaded."),
        field("pcie_replays", &T::pcie_replays,
              "PCIe packets sent again. Only `capture()` reads it, and those below."),
        field("nvlink_errors", &T::nvlink_errors, "NVLink replays and recoveries, in all."),
        field("power_limit_w", &T::power_limit_w, "The limit in force."),
        field("default_power_limit_w", &T::default_power_limit_w,
              "The limit that it was made with."),
        field("virtualization", &T::virtualization, "'none', 'passthrough', 'vgpu'..."),
        field("vbios_version", &T::vbios_version, "The version of its VBIOS."),
        field("inforom_version", &T::inforom_version, "The version of its InfoROM image."),
        field("gsp_version", &T::gsp_version, "The version of its GSP firmware."),
        field("inforom_valid", &T::inforom_valid, "Whether its InfoROM's checksum is right."),
        field("new_pcie_replays", &T::new_pcie_replays,
              "How far that total rose while `capture()` watched."),
        field("new_nvlink_errors", &T::new_nvlink_errors, "The same for NVLink."),
        field("unread", &T::unread, "Why readings are missing."),
    };
};

template <>
struct Fields<Nic> {
    using T = Nic;
    static constexpr std::tuple list{
        field("name", &T::name, "Such as 'mlx5_0'."),
        field("port", &T::port, "Its number on the adapter."),
        field("path", &T::path, "From the GPU, in `Gpu.nics`."),
        field("state", &T::state,
              "'active', 'down', 'init' or 'armed'; 'disabled' if it is switched off."),
        field("rate_gbit_s", &T::rate_gbit_s, "Its speed in gigabits a second."),
        field("link_layer", &T::link_layer, "'InfiniBand' or 'Ethernet'."),
        field("board_id", &T::board_id, "The same for adapters of one model."),
        field("pci_bus_id", &T::pci_bus_id, "PCI address."),
        field("numa_node", &T::numa_node, "The nearest NUMA node."),
    };
};

template <>
struct Fields<Mismatch> {
    using T = Mismatch;
    static constexpr std::tuple list{
        field("test", &T::test, "'memory', 'download', 'upload', 'integer', 'fp32' or 'fp64'."),
        field("address", &T::address, "The helper's virtual address, for the first three."),
        field("multiprocessor", &T::multiprocessor, "Which one was wrong, for the others."),
        field("expected", &T::expected, "The right 32 bits."),
        field("found", &T::found, "What was there."),
    };
};

template <>
struct Fields<SelfTest> {
    using T = SelfTest;
    static constexpr std::tuple list{
        field("uuid", &T::uuid, "The GPU."),
        field("skipped", &T::skipped, "Why it did not run."),
        field("error", &T::error, "Why it did not finish."),
        field("seconds", &T::seconds, "How long it ran."),
        field("passes", &T::passes,
              "Each covers memory, arithmetic and the host link, with new data."),
        field("memory_bytes", &T::memory_bytes, "How much memory each pass covered."),
        field("multiprocessors", &T::multiprocessors, "How many ran the arithmetic."),
        field("link_bytes", &T::link_bytes, "Sent over the host link, both ways together."),
        field("mismatches", &T::mismatches,
              "The first few wrong words, and one for each multiprocessor."),
        field("xids", &T::xids, "Those that arose while it ran."),
        field("new_ecc_errors", &T::new_ecc_errors, "Uncorrected errors that arose."),
        field("new_pcie_replays", &T::new_pcie_replays, "PCIe replays that arose."),
        field("new_nvlink_errors", &T::new_nvlink_errors, "NVLink errors that arose."),
        field("slowdown", &T::slowdown, "Reasons for which the hardware held its clocks down."),
        added_field("simulated", &T::simulated, "True if the simulator gave it, and no hardware."),
    };
};

}  // namespace mrcudapy::detail
