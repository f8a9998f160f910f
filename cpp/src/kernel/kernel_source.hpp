#pragma once

#include <compare>
#include <filesystem>
#include <string>
#include <vector>

namespace mrcudapy::detail {

/// What the user gave a Kernel.
struct KernelSource {
    std::string text;
    std::string name;
    std::vector<std::string> options;
    std::vector<std::filesystem::path> include_dirs;

    auto operator<=>(const KernelSource&) const = default;
};

}  // namespace mrcudapy::detail
