#pragma once

#include "device/device_fields.hpp"
#include "machine/health_fields.hpp"
#include "machine/probe_fields.hpp"
#include "mrcudapy/machine.hpp"
#include "mrcudapy/visibility.hpp"

// These names are snapshot keys and Python properties. A field added later goes last, and must be
// optional or an added_field(), so that older snapshots still load.

namespace mrcudapy::detail {

template <>
struct Fields<GpuProcess> {
    using T = GpuProcess;
    static constexpr std::tuple list{
        field("pid", &T::pid, "Process id. In a container it may be the host's."),
        field("name", &T::name, "Its program."),
        field("used_memory", &T::used_memory, "Device memory that it holds, in bytes."),
    };
};

template <>
struct Fields<GpuStatus> {
    using T = GpuStatus;
    static constexpr std::tuple list{
        field("load_percent", &T::load_percent, "Share of recent time in which a kernel ran."),
        field("memory_load_percent", &T::memory_load_percent, "The same for memory traffic."),
        field("free_memory", &T::free_memory, "Free bytes."),
        field("temperature_c", &T::temperature_c, "Temperature of the chip."),
        field("power_w", &T::power_w, "Power drawn."),
        field("power_limit_w", &T::power_limit_w, "The limit in force."),
        field("clock_mhz", &T::clock_mhz, "Multiprocessor clock."),
        field("max_clock_mhz", &T::max_clock_mhz, "Its maximum."),
        field("memory_clock_mhz", &T::memory_clock_mhz, "Memory clock."),
        field("throttling", &T::throttling,
              "Why clocks are held down: 'idle', 'power_cap', 'hardware_thermal'..."),
        field("pcie_generation", &T::pcie_generation, "PCIe generation now. It drops at idle."),
        field("pcie_max_generation", &T::pcie_max_generation, "The most that card and slot allow."),
        field("pcie_width", &T::pcie_width, "PCIe lanes now."),
        field("pcie_max_width", &T::pcie_max_width, "The most lanes possible."),
        field("ecc_corrected", &T::ecc_corrected, "Corrected errors since the driver loaded."),
        field("ecc_uncorrected", &T::ecc_uncorrected, "Uncorrected errors since then."),
        field("processes", &T::processes, "Compute processes. A container may not see them all."),
    };
};

/// Format 1.0 has only this sentence for `mig_enabled`, so its readers need it word for word.
constexpr const char* mig_mode_reason = "in MIG mode, so CUDA sees only its slices";

template <>
struct Fields<Gpu> {
    using T = Gpu;
    static constexpr std::tuple list{
        field("uuid", &T::uuid, "'GPU-...' or 'MIG-...'."),
        field("name", &T::name, "Product name."),
        field("compute_capability", &T::compute_capability, "(major, minor)."),
        field("ordinal", &T::ordinal, "CUDA's number for it where it was scanned, unless hidden."),
        field("hidden_reason", &T::hidden_reason, "Why it has no ordinal, for people to read."),
        field("index", &T::index, "`nvidia-smi`'s number for it. A slice has its parent's."),
        field("pci_bus_id", &T::pci_bus_id, "PCI address, such as '0000:3B:00.0'."),
        field("parent_uuid", &T::parent_uuid, "For a MIG slice, the GPU that it is part of."),
        field("cuda_version", &T::cuda_version, "The newest CUDA that its driver supports."),
        field("total_memory", &T::total_memory, "Bytes. Equals `Device.total_memory`."),
        field("free_memory", &T::free_memory, "Free bytes when it was scanned."),
        field("free_memory_source", &T::free_memory_source,
              "'NVML', or 'MemAvailable' if it shares the host's memory."),
        field("compute_mode", &T::compute_mode, "Who may create a context."),
        field("process_count", &T::process_count,
              "Compute processes. A container may see fewer than there are."),
        field("numa_node", &T::numa_node, "The nearest NUMA node."),
        field("cpu_affinity", &T::cpu_affinity, "The nearest CPUs."),
        field("nvlink_count", &T::nvlink_count, "Active NVLinks."),
        field("last_status", &T::last_status, "The readings that `capture()` took."),
        field("attributes", &T::attributes, "CUDA's attributes, which `capture()` reads."),
        field("measurement", &T::measurement, "Set by `Machine.with_results`."),
        field("live", &T::live, "False if it came from a snapshot.", false),
        field("mig_enabled", &T::mig_enabled,
              "Whether it is in MIG mode, in which CUDA sees only its slices. None for a slice."),
        added_field("health", &T::health, "The readings that `faults` judges."),
        added_field("nics", &T::nics, "RDMA adapters, nearest first."),
        field("measurement_error", &T::measurement_error,
              "Why it could not be measured. Set by `with_results`."),
        added_field("self_test", &T::self_test, "Set by `Machine.with_results`."),
        field("gpu_instance_id", &T::gpu_instance_id,
              "For a MIG slice. Slices of one parent with the same id share their memory."),
        field("mps", &T::mps, "Whether the process that scanned reaches it through MPS."),
        field("cached_memory", &T::cached_memory,
              "The bytes of its used memory that are the host's page cache, as on Grace."),
    };

    static void migrate(Gpu& gpu) {
        if (!gpu.mig_enabled && gpu.hidden_reason == mig_mode_reason) gpu.mig_enabled = true;
    }
};

template <>
struct Fields<FailedGpu> {
    using T = FailedGpu;
    static constexpr std::tuple list{
        field("position", &T::position, "Its place in the driver's list."),
        field("error", &T::error, "What the driver said."),
        field("uuid", &T::uuid, "Its UUID, if that much could be read."),
        field("nvml_error", &T::nvml_error, "NVML's code. 4 means that this user may not open it."),
    };
};

template <>
struct Fields<Evidence> {
    using T = Evidence;
    static constexpr std::tuple list{
        field("visible_devices", &T::visible_devices, "CUDA_VISIBLE_DEVICES, if set."),
        field("device_order", &T::device_order, "CUDA_DEVICE_ORDER, if set."),
        field("mask_ignored", &T::mask_ignored, "CUDA had started under another mask."),
        field("cuda_error", &T::cuda_error, "The result of starting CUDA; 0 is success."),
        field("nvml_error", &T::nvml_error, "The result of starting NVML; 0 is success."),
        field("helper_problem", &T::helper_problem, "Why the helper gave no answer."),
        field("runtime_version", &T::runtime_version, "The CUDA runtime that was tried."),
        field("libcuda_path", &T::libcuda_path, "The libcuda that was loaded."),
        field("libcuda_supports", &T::libcuda_supports, "The newest CUDA that it supports."),
        field("kernel_module_version", &T::kernel_module_version, "Of the nvidia module."),
        field("nvidia_pci_devices", &T::nvidia_pci_devices, "NVIDIA devices on the PCI bus."),
        field("in_container", &T::in_container, "Whether this is a container."),
        field("uvm_module_loaded", &T::uvm_module_loaded, "Whether nvidia_uvm is loaded."),
        field("uvm_node_present", &T::uvm_node_present, "Whether /dev/nvidia-uvm exists."),
        field("denied_nodes", &T::denied_nodes, "Device nodes that this user may not open."),
        field("nvidia_pci_ids", &T::nvidia_pci_ids,
              "The device id of each NVIDIA device on the bus."),
        field("open_kernel_module", &T::open_kernel_module, "Whether the module is the open one."),
        field("in_wsl", &T::in_wsl, "Whether this is Windows' Linux subsystem."),
        field("on_jetson", &T::on_jetson, "Whether this is a Jetson."),
        field("peermem_loaded", &T::peermem_loaded, "Whether nvidia_peermem is loaded."),
        field("ib_umad_loaded", &T::ib_umad_loaded, "Whether ib_umad is loaded."),
        added_field("other_xids", &T::other_xids,
                    "In the kernel log, where there is no working GPU."),
        field("same_boards", &T::same_boards,
              "Whether the GPUs have one name, maker and top clock, so CUDA keeps their order."),
    };
};

template <>
struct Fields<Machine> {
    using T = Machine;
    static constexpr std::tuple list{
        field("name", &T::name, "The host name, unless changed."),
        field("description", &T::description,
              "For an example: what was recorded, and what was filled in."),
        field("taken_at", &T::taken_at, "UTC, as '2026-01-31T12:00:00Z'."),
        field("driver_version", &T::driver_version, "Such as '580.178.04'."),
        field("cuda_version", &T::cuda_version, "The newest CUDA that the driver supports."),
        field("gpus", &T::gpus, "All working GPUs and MIG slices, hidden ones too."),
        field("failed", &T::failed, "GPUs that do not answer."),
        field("peers", &T::peers, "Access and links, over `visible`."),
        field("mask_notes", &T::mask_notes,
              "Parts of CUDA_VISIBLE_DEVICES that CUDA ignores or misreads."),
        field("evidence", &T::evidence, "What `diagnose` judges. `capture()` fills most of it."),
        field("peer_report", &T::peer_report, "Set by `with_results`."),
        field("live", &T::live, "False if it came from a snapshot.", false),
        added_field("nics", &T::nics, "RDMA adapters, by name."),
        field("source", &T::source, "The file that it was read from.", false),
        added_field(
            "simulated", &T::simulated,
            "True if it, or a result in it, came from the simulator and not from hardware."),
    };
};

template <>
struct Fields<Visibility> {
    using T = Visibility;
    static constexpr std::tuple list{
        field("indices", &T::indices, "Positions in `uuids`, in the order of their ordinals."),
        field("error_code", &T::error_code, "What starting CUDA returns: 0, 100 or 101."),
        field("notes", &T::notes, "One for each entry that is ignored or misread."),
    };
};

}  // namespace mrcudapy::detail
