#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "mrcudapy/evidence.hpp"
#include "mrcudapy/health.hpp"
#include "mrcudapy/self_test.hpp"

namespace mrcudapy {

/// Whose fault it was. docs/watching.md has the rules.
enum class Blame : int { none, program, hardware, unknown };

/// All of a GPU's events of one kind.
struct GpuEvent {
    /// "xid", "ecc_corrected", "ecc_uncorrected", "ecc_storm", "memory_retired",
    /// "retirement_failed", "poison", "fatal_poison", "unavailable" or "recovery_action".
    std::string kind;
    std::optional<Xid> xid;
    std::uint64_t count = 0;
    /// Seconds since the watch began.
    double first_s = 0;
    double last_s = 0;

    bool operator==(const GpuEvent&) const = default;
};

/// What a watch saw of one GPU. Empty means unknown. A MIG slice has its parent's readings, but its
/// own memory.
struct WatchedGpu {
    std::string uuid;
    /// For people, such as "GPU 0 (NVIDIA H100 80GB HBM3)".
    std::string name;
    std::optional<std::vector<GpuEvent>> events;
    std::optional<double> energy_j;
    std::optional<double> peak_power_w;
    std::optional<int> peak_temperature_c;
    /// Bytes in use, by all processes.
    std::optional<std::uint64_t> peak_memory;
    std::optional<HeldBack> held_back;
    /// Whether a process outside the job was seen to use it.
    bool shared = false;
    /// Whether it is blamed, and so quarantined.
    bool faulty = false;
    /// Why that quarantine could not be written.
    std::optional<std::string> quarantine_error;
    /// Run after the job, if the job failed with an error that could be either side's.
    std::optional<SelfTest> self_test;

    bool operator==(const WatchedGpu&) const = default;
};

struct WatchReport {
    Blame blame = Blame::none;
    /// The reasons for that blame, for people.
    std::vector<std::string> evidence;
    /// What the health rules say of the changes, most severe first.
    std::vector<Finding> findings;
    /// What could not be watched.
    std::vector<Unchecked> unchecked;
    std::vector<WatchedGpu> gpus;
    double seconds = 0;
    /// True if the simulator gave it, and no hardware.
    bool simulated = false;

    bool operator==(const WatchReport&) const = default;
};

}  // namespace mrcudapy
