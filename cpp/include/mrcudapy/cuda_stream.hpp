#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "mrcudapy/device.hpp"
#include "mrcudapy/export.hpp"

namespace mrcudapy {

/// A cudaStream_t as an integer. 1 is the legacy default stream, and 2 the per-thread one. 0 names
/// no stream, so the legacy one is used; docs/streams.md says what naming one changes.
using Stream = std::uintptr_t;

/// A stream that does not wait for the legacy default one. Copies of it share the stream, which
/// ends with the last of them; work that is queued then still runs.
class MRCUDAPY_API CudaStream {
public:
    /// On `device`, else the current one, else 0. Cost: use.
    explicit CudaStream(const std::optional<Device>& device = std::nullopt);
    // With no move, there is no empty state.
    CudaStream(const CudaStream&) = default;
    CudaStream& operator=(const CudaStream&) = default;

    Device device() const noexcept;

    /// Throws CudaError if the device has been reset. Cost: use.
    Stream handle() const;
    operator Stream() const { return handle(); }

    /// Waits for all that is queued on it. Cost: use.
    void synchronize() const;

private:
    struct State;
    std::shared_ptr<const State> state_;
};

}  // namespace mrcudapy
