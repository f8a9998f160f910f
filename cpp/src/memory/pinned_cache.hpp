#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "memory/device_resources.hpp"

// The memory of PinnedArrays. Pinning is slow, so dropped blocks are kept for new arrays.
//
// It is our own mapping, registered with CUDA. cudaHostAlloc's is several times slower to get, and
// would vanish under a live NumPy array when the device is reset or the runtime unloads.

namespace mrcudapy::detail {

/// Any thread may drop the result. Throws OutOfMemoryError beyond the limit.
std::shared_ptr<void> take_pinned(const ActiveContext& active, std::size_t nbytes);

/// Frees cached blocks that are over the new limit. Empty means the default.
void store_pinned_limit(std::optional<std::uint64_t> nbytes);

void release_cached_pinned();

}  // namespace mrcudapy::detail
