#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "mrcudapy/export.hpp"

namespace mrcudapy {

/// What the driver makes of a value of CUDA_VISIBLE_DEVICES.
struct Visibility {
    /// Positions in the list of UUIDs, in the order of the ordinals they get.
    std::vector<int> indices;
    /// What starting CUDA returns: 0, 100 (no device) or 101 (a repeat).
    int error_code = 0;
    /// One for each entry that is ignored or misread.
    std::vector<std::string> notes;

    bool operator==(const Visibility&) const = default;
};

/// `value` is empty if the variable is not set. `uuids` lists every GPU, in CUDA's order.
MRCUDAPY_API Visibility parse_visible_devices(std::optional<std::string_view> value,
                                              const std::vector<std::string>& uuids);

}  // namespace mrcudapy
