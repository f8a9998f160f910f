#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <variant>

#include "mrcudapy/export.hpp"

namespace mrcudapy {

/// A read-only device parameter. The names follow Raytrix's.
enum class ECudaDeviceParam : int {
    None_ = 0,
    Name,
    DeviceID,
    ComputeCapabilityMajor,
    ComputeCapabilityMinor,
    TotalGlobalMemoryMB,
    TotalConstMemoryMB,
    RegistersPerBlock,
    WarpSize,
    MemPitchMB,
    MaxThreadsPerBlock,
    DeviceOverlap,
    MultiProcessorCount,
    ComputeMode,
    MaxTex2DSizeX,
    MaxTex2DSizeY,
    MaxTex2DArraySizeX,
    MaxTex2DArraySizeY,
    ConcurrentKernels,
    TCCDriver,
    ClockFrequencyMHz,
    KernelExecTimeoutEnabled,
    PCIBusID,
};

using ParamValue = std::variant<std::string, std::int64_t, double>;

/// Which alternative of ParamValue a parameter holds.
enum class ParamType : int { text, integer, real };

struct ParamInfo {
    ECudaDeviceParam param;
    std::string_view name;
    ParamType type;
    /// Empty if the value has no unit. "MB" is 2^20 bytes.
    std::string_view unit;
    std::string_view description;
};

/// Every parameter but `None_`, in order.
MRCUDAPY_API std::span<const ParamInfo> param_table() noexcept;

/// Throws std::invalid_argument for `None_`.
MRCUDAPY_API const ParamInfo& param_info(ECudaDeviceParam param);

}  // namespace mrcudapy
