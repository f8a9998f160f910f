#pragma once

#include <array>

#include "base/fields.hpp"
#include "mrcudapy/device.hpp"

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
struct Fields<MemoryInfo> {
    static constexpr std::tuple list{
        field("free", &MemoryInfo::free, "Free bytes."),
        field("total", &MemoryInfo::total, "All bytes."),
    };
};

}  // namespace mrcudapy::detail
