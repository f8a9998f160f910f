#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "mrcudapy/export.hpp"
#include "os/helper.hpp"

namespace mrcudapy::detail {

struct HelperJob {
    std::string_view name;
    void (*serve)(std::string_view argument, const Reply& reply);
};

/// What the caller has said since the last time, if anything. It does not block.
std::optional<char> word_from_caller();

/// The helper's own side.
MRCUDAPY_API int serve_helper(std::span<char*> arguments, std::span<const HelperJob> jobs);

}  // namespace mrcudapy::detail
