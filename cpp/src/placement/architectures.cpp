#include "placement/architectures.hpp"

#include <algorithm>
#include <array>
#include <stdexcept>

#include "base/text.hpp"

namespace mrcudapy::detail {
namespace {

/// Jetson and DRIVE chips share neither binaries nor a family with their neighbours.
bool is_tegra(Version capability) {
    constexpr auto chips =
        std::to_array<Version>({{3, 2}, {5, 3}, {6, 2}, {7, 2}, {8, 7}, {10, 1}, {11, 0}});
    return std::ranges::count(chips, capability) != 0;
}

}  // namespace

Architecture::Architecture(std::string_view name) : ptx(name.starts_with("compute_")) {
    std::string_view digits = ptx || name.starts_with("sm_") ? name.substr(name.find('_') + 1) : "";
    if (digits.ends_with('a') || digits.ends_with('f')) {
        suffix = digits.back();
        digits.remove_suffix(1);
    }
    const auto number = parse_unsigned(digits).value_or(0);
    if (number < 10 || number > 999) {
        throw std::invalid_argument(cat("architectures: ", in_quotes(name),
                                        " is not like sm_80, sm_90a, sm_100f or compute_90"));
    }
    target = {static_cast<int>(number / 10), static_cast<int>(number % 10)};
}

bool Architecture::runs_on(Version device) const {
    if (device == target) return true;
    if (device < target || suffix == 'a') return false;
    if (ptx && suffix == 0) return true;
    return device.major == target.major && !is_tegra(device) && !is_tegra(target);
}

}  // namespace mrcudapy::detail
