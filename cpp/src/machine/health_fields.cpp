#include "machine/health_fields.hpp"

namespace mrcudapy::detail {

using enum Privacy;

const Type& describe(Of<Unchecked>) {
    using T = Unchecked;
    static constexpr Field fields[] = {
        field<&T::check>("check", kept, "Stable, such as 'ecc'."),
        field<&T::reason>("reason", scrubbed, "Why it could not be made."),
        field<&T::gpu>("gpu", scrubbed, "The UUID of the GPU concerned, if it is about one."),
    };
    return record<fields>;
}

const Type& describe(Of<Xid>) {
    using T = Xid;
    static constexpr Field fields[] = {
        field<&T::code>("code", kept, "NVIDIA's number for it."),
        field<&T::pci_bus_id>("pci_bus_id", kept, "Where it arose."),
        field<&T::age_s>("age_s", kept, "Seconds between its latest report and the reading."),
        field<&T::message>("message", dropped, "The kernel log's own words."),
        field<&T::gpu_instance>("gpu_instance", kept, "The MIG instance that its line names."),
        field<&T::fatal>("fatal", kept, "Whether its line calls it fatal, if it says."),
        field<&T::caused_by>("caused_by", kept,
                             "The number of an earlier Xid that its line blames."),
        field<&T::recovery_action>("recovery_action", kept,
                                   "What its line asks for, as in `GpuHealth`."),
        field<&T::of_switch>("of_switch", kept,
                             "It is an NVSwitch's SXid, whose numbers are their own.",
                             Stored::in_newer_files),
    };
    return record<fields>;
}

const Type& describe(Of<GpuHealth>) {
    using T = GpuHealth;
    static constexpr Field fields[] = {
        field<&T::lost>("lost", kept,
                        "Whether any reading was answered with 'fallen off the bus'."),
        field<&T::recovery_action>(
            "recovery_action", kept,
            "What the driver asks for: 'none', 'reset', 'reboot', 'drain_and_reset'..."),
        field<&T::remapped_correctable>("remapped_correctable", kept,
                                        "Rows of memory replaced after corrected errors."),
        field<&T::remapped_uncorrectable>("remapped_uncorrectable", kept,
                                          "Rows replaced after uncorrected ones."),
        field<&T::remap_pending>("remap_pending", kept, "Whether a replacement awaits a reset."),
        field<&T::remap_failed>("remap_failed", kept, "Whether one has ever failed."),
        field<&T::retired_pages>("retired_pages", kept, "Pages taken out of use, before Ampere."),
        field<&T::retirement_pending>("retirement_pending", kept, "Whether one awaits a reset."),
        field<&T::ecc_uncorrected>("ecc_uncorrected", kept,
                                   "Uncorrected errors since the driver was loaded."),
        field<&T::sram_threshold_exceeded>("sram_threshold_exceeded", kept,
                                           "Whether its caches have had too many errors."),
        field<&T::unrepairable_memory>("unrepairable_memory", kept,
                                       "Whether it has bad memory for which no spare is left."),
        field<&T::channel_repair_pending>(
            "channel_repair_pending", kept,
            "Whether a spare memory channel takes over at the next reset."),
        field<&T::tpc_repair_pending>("tpc_repair_pending", kept,
                                      "The same for a group of multiprocessors."),
        field<&T::fabric_state>("fabric_state", kept,
                                "'absent', 'not_started', 'in_progress' or 'completed'."),
        field<&T::fabric_error>("fabric_error", kept,
                                "Once completed, NVML's code for how it went; 0 is success."),
        field<&T::fabric_cluster>("fabric_cluster", cluster,
                                  "With the clique, says which GPUs share NVLink across machines."),
        field<&T::fabric_clique>("fabric_clique", kept, "Its part of that cluster."),
        field<&T::fabric_problems>(
            "fabric_problems", kept,
            "Such as 'degraded_bandwidth', 'unhealthy_route' or 'misconfigured'."),
        field<&T::virtualization>("virtualization", kept, "'none', 'passthrough', 'vgpu'..."),
        field<&T::licensed>("licensed", kept, "Whether a vGPU has its licence."),
        field<&T::confidential>("confidential", kept, "Whether confidential computing is on."),
        field<&T::ready>("ready", kept, "If it is, whether the GPUs accept work."),
        field<&T::pci_subsystem_id>("pci_subsystem_id", kept, "The board and its maker."),
        field<&T::pci_device_id>("pci_device_id", kept, "The model's number on the PCI bus."),
        field<&T::iommu>("iommu", kept,
                         "The type of its IOMMU group. One that starts with 'DMA' translates."),
        field<&T::xids>("xids", kept, "The latest of each kind since the driver was loaded."),
        field<&T::pcie_replays>(
            "pcie_replays", kept,
            "PCIe packets sent again. Only `capture()` reads it, and those below."),
        field<&T::nvlink_errors>("nvlink_errors", kept, "NVLink replays and recoveries, in all."),
        field<&T::power_limit_w>("power_limit_w", kept, "The limit in force."),
        field<&T::default_power_limit_w>("default_power_limit_w", kept,
                                         "The limit that it was made with."),
        field<&T::serial>("serial", dropped, "As on its label. The GPUs of one board share it."),
        field<&T::vbios_version>("vbios_version", kept, "The version of its VBIOS."),
        field<&T::inforom_version>("inforom_version", kept, "The version of its InfoROM image."),
        field<&T::gsp_version>("gsp_version", kept, "The version of its GSP firmware."),
        field<&T::inforom_valid>("inforom_valid", kept, "Whether its InfoROM's checksum is right."),
        field<&T::new_pcie_replays>("new_pcie_replays", kept,
                                    "How far that total rose while `capture()` watched."),
        field<&T::new_nvlink_errors>("new_nvlink_errors", kept, "The same for NVLink."),
        field<&T::unread>("unread", kept, "Why readings are missing."),
    };
    return record<fields>;
}

const Type& describe(Of<Quarantine>) {
    using T = Quarantine;
    static constexpr Field fields[] = {
        field<&T::reason>("reason", dropped, "What was wrong, in somebody's own words."),
        field<&T::since>("since", kept, "When it began, as `time.time()`."),
        field<&T::by>("by", dropped, "The user who made it, or who ran the test that did."),
        field<&T::cleared_at>("cleared_at", kept, "When it was cleared. None while it stands."),
        field<&T::cleared_by>("cleared_by", dropped, "The user who cleared it."),
    };
    return record<fields>;
}

const Type& describe(Of<Nic>) {
    using T = Nic;
    static constexpr Field fields[] = {
        field<&T::name>("name", kept, "Such as 'mlx5_0'."),
        field<&T::port>("port", kept, "Its number on the adapter."),
        field<&T::path>("path", kept, "From the GPU, in `Gpu.nics`."),
        field<&T::state>("state", kept,
                         "'active', 'down', 'init' or 'armed'; 'disabled' if it is switched off."),
        field<&T::rate_gbit_s>("rate_gbit_s", kept, "Its speed in gigabits a second."),
        field<&T::link_layer>("link_layer", kept, "'InfiniBand' or 'Ethernet'."),
        field<&T::board_id>("board_id", kept, "The same for adapters of one model."),
        field<&T::pci_bus_id>("pci_bus_id", kept, "PCI address."),
        field<&T::numa_node>("numa_node", kept, "The nearest NUMA node."),
    };
    return record<fields>;
}

const Type& describe(Of<Mismatch>) {
    using T = Mismatch;
    static constexpr Field fields[] = {
        field<&T::test>("test", kept,
                        "The name of a `UnitResult`, such as 'tensor_bf16' or 'memory'."),
        field<&T::address>("address", kept,
                           "The helper's virtual address, for memory and the host link."),
        field<&T::multiprocessor>("multiprocessor", kept, "Which one was wrong, for the others."),
        field<&T::expected>("expected", kept, "The right 32 bits."),
        field<&T::found>("found", kept, "What was there."),
    };
    return record<fields>;
}

const Type& describe(Of<HeldBack>) {
    using T = HeldBack;
    static constexpr Field fields[] = {
        field<&T::power_limit_s>("power_limit_s", kept,
                                 "By its power limit, which is normal under load."),
        field<&T::heat_s>("heat_s", kept, "By heat."),
        field<&T::hardware_s>("hardware_s", kept,
                              "By the power brake, or by the hardware for no stated reason."),
    };
    return record<fields>;
}

const Type& describe(Of<UnitResult>) {
    using T = UnitResult;
    static constexpr Field fields[] = {
        field<&T::name>("name", kept, "Such as 'tensor_bf16'."),
        field<&T::skipped>("skipped", kept, "Why this card or driver did not allow it."),
        field<&T::multiprocessors>("multiprocessors", kept,
                                   "How many ran it; 0 for memory and the host link."),
        field<&T::voted>("voted", kept, "Whether the multiprocessors voted on the right answer."),
        field<&T::rate>("rate", kept, "What it sustained."),
        field<&T::rate_unit>("rate_unit", kept, "'TFLOP/s', 'TOP/s' or 'GB/s'."),
        field<&T::lagging>("lagging", kept,
                           "Multiprocessors that were steadily slower than the rest."),
    };
    return record<fields>;
}

const Type& describe(Of<SelfTest>) {
    using T = SelfTest;
    static constexpr Field fields[] = {
        field<&T::uuid>("uuid", scrubbed, "The GPU."),
        field<&T::skipped>("skipped", scrubbed, "Why it did not run."),
        field<&T::error>("error", scrubbed, "Why it did not finish."),
        field<&T::seconds>("seconds", kept, "How long it ran."),
        field<&T::passes>("passes", kept, "Each covers every part, with new data."),
        field<&T::memory_bytes>("memory_bytes", kept, "How much memory each pass covered."),
        field<&T::multiprocessors>("multiprocessors", kept, "How many ran every unit."),
        field<&T::link_bytes>("link_bytes", kept, "Sent over the host link, both ways together."),
        field<&T::mismatches>("mismatches", kept, "The first few wrong words of each part."),
        field<&T::xids>("xids", kept, "Those that arose while it ran."),
        field<&T::new_ecc_errors>("new_ecc_errors", kept, "Uncorrected errors that arose."),
        field<&T::new_pcie_replays>("new_pcie_replays", kept, "PCIe replays that arose."),
        field<&T::new_nvlink_errors>("new_nvlink_errors", kept, "NVLink errors that arose."),
        field<&T::slowdown>("slowdown", kept,
                            "Reasons for which the hardware held its clocks down."),
        field<&T::simulated>("simulated", kept, "True if the simulator gave it, and no hardware.",
                             Stored::in_newer_files),
        field<&T::faulty>(
            "faulty", kept,
            "Whether it failed through a fault of the GPU, which is then quarantined.",
            Stored::in_newer_files),
        field<&T::quarantine_error>("quarantine_error", scrubbed,
                                    "Why that quarantine could not be written."),
        field<&T::seed>("seed", kept, "Given to `self_test`, it repeats this run's data."),
        field<&T::units>("units", kept, "Each part, with its rate or why it was left out.",
                         Stored::in_newer_files),
        field<&T::power_w>("power_w", kept, "The mean under full load."),
        field<&T::clock_mhz>("clock_mhz", kept, "The mean under full load."),
        field<&T::temperature_c>("temperature_c", kept, "The highest."),
        field<&T::held_back>("held_back", kept, "For how long its clocks were held down."),
        field<&T::shared>("shared", kept,
                          "Whether another process may have been computing on it, so that its "
                          "speed is not judged.",
                          Stored::in_newer_files),
        field<&T::peers>("peers", scrubbed, "The UUIDs of the GPUs to which its links were tried.",
                         Stored::in_newer_files),
        field<&T::peer_problems>("peer_problems", scrubbed, "What went wrong on those links.",
                                 Stored::in_newer_files),
    };
    return record<fields>;
}

}  // namespace mrcudapy::detail
