#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "mrcudapy/export.hpp"
#include "mrcudapy/gpu.hpp"
#include "mrcudapy/measurement.hpp"
#include "mrcudapy/peer_report.hpp"
#include "mrcudapy/waiting.hpp"

// All run in the helper, so for the caller they cost "survey". They take live, visible GPUs,
// and lease them. They leave one alone that another job uses, leases or waits for, unless `force`.
// A GPU that they find at fault is quarantined.

namespace mrcudapy {

/// Called on the calling thread before each step, with how many steps are done, of how many.
using Progress = std::function<void(std::string_view step, int done, int total)>;

/// Measures one GPU, and checks every result. Throws CudaError if it fails, gives a wrong result,
/// or spends `timeout` on one step; and SelectionError if it is left alone.
MRCUDAPY_API Measurement measure(const Gpu& gpu, Seconds timeout = default_timeout(),
                                 const Progress& progress = {}, bool force = false);

/// Tries every unit of every multiprocessor, 90% of the free memory and the host link, mostly at
/// full power, for about `seconds` and at least once. A fault is in the result. `timeout` applies
/// to each part, and progress is counted in hundredths. The data is new unless `seed` is given.
MRCUDAPY_API SelfTest self_test(const Gpu& gpu, Seconds seconds = Seconds(3), bool force = false,
                                Seconds timeout = default_timeout(), const Progress& progress = {},
                                std::optional<std::uint32_t> seed = std::nullopt);

/// The same, with all of them at full power at once. Then it tries the links between those that
/// passed.
MRCUDAPY_API std::vector<SelfTest> self_test_all(const std::vector<Gpu>& gpus,
                                                 Seconds seconds = Seconds(3), bool force = false,
                                                 Seconds timeout = default_timeout(),
                                                 const Progress& progress = {},
                                                 std::optional<std::uint32_t> seed = std::nullopt);

/// Tries every direction between `gpus`, and each against itself. A fault is a verdict, not an
/// error. `timeout` applies to each step; after a hang, the next step runs in a new helper.
/// If a GPU fails or hangs by itself, its other directions get that verdict without being tried.
/// Throws SelectionError if any is left alone.
MRCUDAPY_API PeerReport verify_peers(const std::vector<Gpu>& gpus,
                                     Seconds timeout = default_timeout(),
                                     const Progress& progress = {}, bool force = false);

}  // namespace mrcudapy
