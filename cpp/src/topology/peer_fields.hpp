#pragma once

#include <array>

#include "base/fields.hpp"
#include "mrcudapy/peer_link.hpp"

namespace mrcudapy::detail {

template <>
struct EnumNames<LinkPath> {
    using enum LinkPath;
    static constexpr auto list = std::to_array<EnumName<LinkPath>>({
        {self, "self"},
        {nvlink, "nvlink"},
        {pix, "pix"},
        {pxb, "pxb"},
        {phb, "phb"},
        {node, "node"},
        {sys, "sys"},
    });
};

template <>
struct Fields<PeerLink> {
    using T = PeerLink;
    static constexpr std::tuple list{
        field("access", &T::access, "Whether the accessor could reach the peer's memory."),
        field("atomics", &T::atomics, "Whether atomic operations work over the link."),
        field("array_access", &T::array_access, "Whether CUDA arrays can be reached over it."),
        field("rank", &T::rank, "CUDA's relative performance rank of the link."),
        field("path", &T::path, "What lies between the two GPUs."),
        field("nvlink_count", &T::nvlink_count, "Active NVLinks, direct or through switches."),
    };
};

}  // namespace mrcudapy::detail
