#pragma once

#include <compare>
#include <string>
#include <string_view>

#include "mrcudapy/export.hpp"

namespace mrcudapy {

/// A compute capability or a CUDA version. A tuple in Python.
struct Version {
    int major = 0;
    int minor = 0;

    auto operator<=>(const Version&) const = default;
};

/// "12.9"
MRCUDAPY_API std::string to_string(Version version);

/// The version of mrcudapy itself.
MRCUDAPY_API std::string_view library_version() noexcept;

}  // namespace mrcudapy
