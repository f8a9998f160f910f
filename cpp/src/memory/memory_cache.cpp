#include "mrcudapy/memory_cache.hpp"

#include <utility>

#include "memory/device_resources.hpp"
#include "memory/pinned_cache.hpp"

namespace mrcudapy {

using namespace detail;

MemoryCacheInfo memory_cache_info(const std::optional<Device>& device) {
    const Device chosen = choose_device(device, no_stream);
    MemoryCacheInfo info{.limit = cache_limit(chosen)};
    for (const DeviceResources* known : known_resources()) {
        if (known->device == chosen) info.cached = known->blocks.cached();
    }
    return info;
}

void set_memory_cache_limit(std::optional<std::uint64_t> nbytes) {
    store_cache_limit(nbytes);
    for (const DeviceResources* known : known_resources()) {
        const ActiveContext active(known->device);
        free_blocks(active->blocks.shrink_to(cache_limit(known->device)));
    }
}

void set_pinned_memory_limit(std::optional<std::uint64_t> nbytes) { store_pinned_limit(nbytes); }

std::uint64_t release_cached_memory() {
    release_cached_pinned();
    std::uint64_t bytes = 0;
    for (const DeviceResources* known : known_resources()) {
        const ActiveContext active(known->device);
        std::vector<Block> blocks = active->blocks.shrink_to(0);
        for (const Block& block : blocks) bytes += block.size;
        free_blocks(std::exchange(blocks, {}));
        active->channels.release_idle();
        active->events.release_idle();
    }
    return bytes;
}

}  // namespace mrcudapy
