#include "mrcudapy/peer_access.hpp"

#include "driver/cuda_error.hpp"
#include "driver/runtime.hpp"
#include "mrcudapy/device_guard.hpp"
#include "mrcudapy/errors.hpp"

namespace mrcudapy {

using namespace detail;

namespace {

std::string action(std::string_view verb, const Device& accessor, const Device& peer) {
    return cat(verb, " peer access from ", to_string(accessor), " to ", to_string(peer));
}

}  // namespace

void enable_peer_access_strictly(const Device& accessor, const Device& peer, unsigned flags) {
    const DeviceGuard guard(accessor);
    const int code = cudaDeviceEnablePeerAccess(peer.ordinal(), flags);
    if (code == cudaSuccess) return;
    std::string_view advice;
    if (code == cudaErrorInvalidDevice) advice = advice_for(cudaErrorPeerAccessUnsupported);
    if (code == cudaErrorInvalidValue && flags != 0) advice = "The flags must be 0";
    fail(code, action("enable", accessor, peer), advice);
}

void disable_peer_access_strictly(const Device& accessor, const Device& peer) {
    const DeviceGuard guard(accessor);
    check(cudaDeviceDisablePeerAccess(peer.ordinal()),
          [&] { return action("disable", accessor, peer); });
}

bool Device::can_access_peer(const Device& peer) const {
    runtime();
    int possible = 0;
    check(cudaDeviceCanAccessPeer(&possible, ordinal(), peer.ordinal()),
          [&] { return action("query", *this, peer); });
    return possible != 0;
}

void Device::enable_peer_access(const Device& peer) const {
    // Asking first spares two contexts when the answer is no.
    if (!can_access_peer(peer)) fail(cudaErrorPeerAccessUnsupported, action("enable", *this, peer));
    try {
        enable_peer_access_strictly(*this, peer);
    } catch (const CudaError& error) {
        if (error.code() != cudaErrorPeerAccessAlreadyEnabled) throw;
    }
}

void Device::disable_peer_access(const Device& peer) const {
    if (!can_access_peer(peer)) return;
    try {
        disable_peer_access_strictly(*this, peer);
    } catch (const CudaError& error) {
        if (error.code() != cudaErrorPeerAccessNotEnabled) throw;
    }
}

}  // namespace mrcudapy
