#pragma once

#include <optional>
#include <string>
#include <vector>

#include "mrcudapy/export.hpp"

namespace mrcudapy {

/// One measured quantity.
struct Figure {
    double median = 0;
    /// The lowest and highest sample.
    double low = 0;
    double high = 0;
    /// What the hardware could reach in theory, if that is known.
    std::optional<double> peak;

    bool operator==(const Figure&) const = default;
};

/// What measure() found. GB is 10^9 bytes.
struct Measurement {
    std::string uuid;
    /// From and to pinned host memory.
    Figure upload_gb_s;
    Figure download_gb_s;
    /// A copy within the device, counting bytes read and bytes written.
    Figure memory_gb_s;
    Figure fp32_tflops;
    Figure fp64_tflops;
    /// Launching an empty kernel and waiting for it.
    Figure launch_latency_us;
    /// Why the figures may be low, such as another process on the GPU.
    std::vector<std::string> notes;
    /// True if the simulator gave it, and no hardware.
    bool simulated = false;

    bool operator==(const Measurement&) const = default;
};

}  // namespace mrcudapy
