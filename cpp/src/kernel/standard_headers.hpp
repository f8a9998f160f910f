#pragma once

#include <span>
#include <string_view>

namespace mrcudapy::detail {

struct Header {
    const char* name;
    const char* text;
};

/// NVRTC has no C library. These stand in for the few of its headers that kernels often include.
std::span<const Header> standard_headers();

/// Whether a failed compilation's log names one of <stdint.h>'s types, which nvcc predeclares.
bool misses_fixed_width_types(std::string_view log);

}  // namespace mrcudapy::detail
