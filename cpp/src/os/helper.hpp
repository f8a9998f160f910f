#pragma once

#include <functional>
#include <string_view>

// The helper is a small program beside the library. It makes the driver calls that would start
// CUDA in the caller, or might hang it, and answers in lines of text on descriptor 3.

namespace mrcudapy::detail {

using Reply = std::function<void(std::string_view line)>;

/// A reply that returns once every helper that was started with this one has sent it, or has ended.
constexpr std::string_view wait_for_the_others = "?";

}  // namespace mrcudapy::detail
