#pragma once

#include <cuda_runtime_api.h>
#include <cstdint>
#include <optional>
#include <string_view>

#include "driver/runtime.hpp"
#include "mrcudapy/cuda_stream.hpp"

namespace mrcudapy::detail {

constexpr Stream no_stream = 0;
constexpr Stream legacy_stream = 1;
constexpr Stream per_thread_stream = 2;

inline bool is_legacy(Stream stream) { return stream <= legacy_stream; }

/// What a handle means at this moment, on this thread. The handle's value identifies nothing: each
/// thread has its own stream 2, and a new stream may get a destroyed one's address.
struct StreamInfo {
    cudaStream_t handle = nullptr;
    /// Unique in the process. Empty during a capture, which asking for it would end.
    std::optional<std::uint64_t> id;
    std::optional<std::uint64_t> capture;
    cudaGraph_t graph = nullptr;
};

/// With `device` current. Throws std::invalid_argument for another device's stream, and CudaError
/// for one that cannot be used now.
StreamInfo inspect(Stream stream, const Device& device);

/// Throws CudaError if `stream` is being captured. `action` completes "could not ...".
void refuse_capture(const StreamInfo& stream, std::string_view action);

/// `named`, else the stream's device, else the current one, else 0. Creates no context.
Device choose_device(const std::optional<Device>& named, Stream stream);

/// By default, a capture on any thread makes this one's allocations and waits fail, and they end
/// it. Ours never concern the captured work, so this lifts that rule for a scope.
class BesideCaptures {
public:
    BesideCaptures() { driver_.exchange_capture_mode(&mode_); }
    ~BesideCaptures() { driver_.exchange_capture_mode(&mode_); }
    BesideCaptures(const BesideCaptures&) = delete;
    BesideCaptures& operator=(const BesideCaptures&) = delete;

private:
    const DriverCalls& driver_ = runtime().driver;
    CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

}  // namespace mrcudapy::detail
