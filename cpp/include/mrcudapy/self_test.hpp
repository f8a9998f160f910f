#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "mrcudapy/export.hpp"
#include "mrcudapy/health.hpp"

namespace mrcudapy {

/// A 32-bit word that was wrong.
struct Mismatch {
    /// The name of a UnitResult, such as "tensor_bf16" or "memory".
    std::string test;
    /// The helper's virtual address, for memory and the host link. The driver does not tell the
    /// physical one.
    std::optional<std::uint64_t> address;
    /// For the others.
    std::optional<int> multiprocessor;
    std::uint32_t expected = 0;
    std::uint32_t found = 0;

    bool operator==(const Mismatch&) const = default;
};

/// How one part of a GPU fared. docs/self-test.md lists them.
struct UnitResult {
    std::string name;
    /// Why this card or driver did not allow it.
    std::optional<std::string> skipped;
    /// How many ran it. It is 0 for memory and the host link.
    int multiprocessors = 0;
    /// Whether the multiprocessors voted on the right answer, where the CPU cannot give it.
    bool voted = false;
    /// What it sustained, in "TFLOP/s", "TOP/s" or "GB/s".
    std::optional<double> rate;
    std::string rate_unit;
    /// Multiprocessors that were steadily slower than the rest.
    std::vector<int> lagging;

    bool operator==(const UnitResult&) const = default;
};

/// What self_test() covered, and found.
struct MRCUDAPY_API SelfTest {
    std::string uuid;
    /// Why it did not run.
    std::optional<std::string> skipped;
    /// Why it did not finish.
    std::optional<std::string> error;

    double seconds = 0;
    /// Each covers every part, with new data.
    int passes = 0;
    std::uint64_t memory_bytes = 0;
    int multiprocessors = 0;
    std::uint64_t link_bytes = 0;

    /// The first few of each part. The test ends with the pass that finds any.
    std::vector<Mismatch> mismatches;

    /// What arose while it ran. Empty means unknown.
    std::optional<std::vector<Xid>> xids;
    std::optional<std::uint64_t> new_ecc_errors;
    std::optional<std::uint64_t> new_pcie_replays;
    std::optional<std::uint64_t> new_nvlink_errors;
    /// Those of GpuStatus::throttling that mean trouble.
    std::optional<std::vector<std::string>> slowdown;
    /// True if the simulator gave it, and no hardware.
    bool simulated = false;
    /// Whether it failed through a fault of the GPU, which is then quarantined.
    bool faulty = false;
    /// Why that quarantine could not be written.
    std::optional<std::string> quarantine_error;

    /// Given to self_test(), it repeats this run's data.
    std::optional<std::uint32_t> seed;
    std::vector<UnitResult> units;
    /// Means under full load, and the highest temperature.
    std::optional<double> power_w;
    std::optional<double> clock_mhz;
    std::optional<int> temperature_c;
    std::optional<HeldBack> held_back;
    /// Whether another process may have been computing on it. Its speed is then not judged.
    bool shared = false;
    /// The UUIDs of the GPUs that were tested with it, to which its links were tried.
    std::vector<std::string> peers;
    /// What went wrong on those links. Either end may be at fault, so neither is quarantined.
    std::vector<std::string> peer_problems;

    /// Whether it ran to its end with no mismatch, bad link, new ECC error, or Xid that is a fault.
    bool ok() const;
    explicit operator bool() const { return ok(); }

    /// Whether this part's rate says something of the GPU alone, so that others' can be set beside
    /// it.
    bool is_comparable(const UnitResult& unit) const;

    bool operator==(const SelfTest&) const = default;
};

}  // namespace mrcudapy
