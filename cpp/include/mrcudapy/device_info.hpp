#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "mrcudapy/export.hpp"

// The names in this header follow MeshLib's.

namespace mrcudapy {

struct GpuCode;

/// The facts that decide whether a build can run on a device.
struct MRCUDAPY_API DeviceInfo {
    /// Newest CUDA version that the driver supports, as 1000 * major + 10 * minor.
    std::int32_t driverVersion = 0;
    /// CUDA version of the runtime, in the same form.
    std::int32_t runtimeVersion = 0;
    std::int32_t computeMajor = 0;
    std::int32_t computeMinor = 0;
    std::uint64_t totalGlobalMem = 0;
    std::string name;

    /// Whether the runtime works with this driver and compute capability. From CUDA 11 on, any
    /// driver of the runtime's major version will do, unless `strict`.
    bool fitForComputations(bool strict = false) const noexcept;
    /// The same, and whether the device is known to run at least some of `code`.
    bool fitForComputations(const GpuCode& code, bool strict = false) const;

    bool operator==(const DeviceInfo&) const = default;
};

/// Cost: describe.
MRCUDAPY_API DeviceInfo getDeviceInfo(int device = 0);

/// Whether device 0 can be described and is fit. Cost: describe.
MRCUDAPY_API bool isCudaAvailable() noexcept;

/// Device 0's free memory less 128 MiB, or 0 on any error. Cost: use.
MRCUDAPY_API std::uint64_t getCudaAvailableMemory() noexcept;

/// 80% of getCudaAvailableMemory(). Cost: use.
MRCUDAPY_API std::uint64_t getCudaSafeMemoryLimit() noexcept;

/// How many of `elementCount` elements fit in `availableBytes`.
MRCUDAPY_API std::uint64_t maxBufferSize(std::uint64_t availableBytes, std::uint64_t elementCount,
                                         std::uint64_t elementBytes);

/// How many elements fit, counting whole rows (two dimensions) or layers (three).
MRCUDAPY_API std::uint64_t maxBufferSizeAlignedByBlock(std::uint64_t availableBytes,
                                                       std::span<const std::int64_t> blockDims,
                                                       std::uint64_t elementBytes);

}  // namespace mrcudapy
