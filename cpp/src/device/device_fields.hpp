#pragma once

#include <array>

#include "mrcudapy/device.hpp"
#include "mrcudapy/peer_link.hpp"
#include "system/fields.hpp"

namespace mrcudapy::detail {

template <>
struct EnumNames<ComputeMode> {
    using enum ComputeMode;
    static constexpr auto list = std::to_array<EnumName<ComputeMode>>({
        {default_mode, "default"},
        {exclusive_thread, "exclusive_thread"},
        {prohibited, "prohibited"},
        {exclusive_process, "exclusive_process"},
    });
};

template <>
struct EnumNames<CacheConfig> {
    using enum CacheConfig;
    static constexpr auto list = std::to_array<EnumName<CacheConfig>>({
        {prefer_none, "prefer_none"},
        {prefer_shared, "prefer_shared"},
        {prefer_l1, "prefer_l1"},
        {prefer_equal, "prefer_equal"},
    });
};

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
struct Fields<MemoryInfo> {
    static constexpr std::tuple list{
        field("free", &MemoryInfo::free, "Free bytes."),
        field("total", &MemoryInfo::total, "All bytes."),
    };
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
