#pragma once

#include "mrcudapy/device.hpp"
#include "mrcudapy/export.hpp"

// Peer access with all of CUDA's errors kept. Device's own methods are the forgiving form.

namespace mrcudapy {

/// Throws CudaError 704 if access is already enabled. Cost: use, of both devices.
MRCUDAPY_API void enable_peer_access_strictly(const Device& accessor, const Device& peer,
                                              unsigned flags = 0);

/// Throws CudaError 705 if access is not enabled. Cost: use, of both devices.
MRCUDAPY_API void disable_peer_access_strictly(const Device& accessor, const Device& peer);

}  // namespace mrcudapy
