#pragma once

#include <cstdint>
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
    BlockCache blocks{device};
    StagingPool channels;

    /// Whether this is still the calling thread's current context.
    bool is_current() const;
};

/// Makes a device current for a scope.
class ActiveContext {
public:
    explicit ActiveContext(const Device& device);

    DeviceResources* operator->() const { return context_; }
    DeviceResources& operator*() const { return *context_; }

private:
    /// Not needed if the context is current already.
    std::optional<DeviceGuard> guard_;
    DeviceResources* context_;
};

/// The latest context of each device that has had one. Does not start CUDA.
std::vector<DeviceResources*> known_resources();

}  // namespace mrcudapy::detail
