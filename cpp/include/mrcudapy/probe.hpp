#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "mrcudapy/export.hpp"
#include "mrcudapy/gpu.hpp"
#include "mrcudapy/measurement.hpp"
#include "mrcudapy/peer_report.hpp"
#include "mrcudapy/waiting.hpp"

// Both run in the helper, so for the caller they cost "survey". They take live, visible GPUs.

namespace mrcudapy {

/// Called on the calling thread before each step, with how many steps are done, of how many.
using Progress = std::function<void(std::string_view step, int done, int total)>;

/// Measures one GPU, and checks every result. Throws CudaError if it fails, gives a wrong result,
/// or spends `timeout` on one step.
MRCUDAPY_API Measurement measure(const Gpu& gpu, Seconds timeout = Seconds(30),
                                 const Progress& progress = {});

/// Tries every direction between `gpus`, and each against itself. A fault is a verdict, not an
/// error. `timeout` applies to each step; after a hang, the next step runs in a new helper.
MRCUDAPY_API PeerReport verify_peers(const std::vector<Gpu>& gpus, Seconds timeout = Seconds(30),
                                     const Progress& progress = {});

}  // namespace mrcudapy
