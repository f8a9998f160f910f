#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "memory/block_cache.hpp"
#include "memory/staging_pool.hpp"
#include "mrcudapy/device_guard.hpp"

namespace mrcudapy::detail {

/// What we keep in one life of a device's primary context. If another library resets the device,
/// the driver has freed it all, so it is abandoned and a new one begins. Never destroyed.
struct DeviceResources {
    DeviceResources(const Device& owner, std::uint64_t life, const DeviceResources* before)
        : device(owner), id(life), previous(before) {}

    Device device;
    std::uint64_t id;
    /// The one before the last reset.
    const DeviceResources* previous;
    EventPool events;
    BlockCache blocks{device, events};
    StagingPool channels;

    /// The dynamic shared memory that each kernel has been allowed. It only rises, so that no
    /// thread lowers it just before another launches.
    std::map<cudaKernel_t, unsigned> shared_memory;
    std::mutex shared_memory_mutex;
};

/// Makes a device current for a scope, and the calls in it safe beside a capture.
class ActiveContext {
public:
    explicit ActiveContext(const Device& device);

    DeviceResources* operator->() const { return context_; }
    DeviceResources& operator*() const { return *context_; }

    /// Throws CudaError if the device was reset since `thing`, such as "an array", was made.
    void require_life(const DeviceResources& made_in, std::string_view thing) const;

private:
    /// Not needed if the context is current already.
    std::optional<DeviceGuard> guard_;
    DeviceResources* context_;
    std::optional<BesideCaptures> beside_captures_;
};

/// The latest context of each device that has had one. Does not start CUDA.
std::vector<DeviceResources*> known_resources();

}  // namespace mrcudapy::detail
