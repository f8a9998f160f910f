#pragma once

#include "pattern.hpp"

// What the memory test's kernels and the host must agree on.

namespace mrcudapy::detail {

/// A wrong word goes in slot `index % wrong_slots`, as its index above what it held.
constexpr unsigned wrong_slots = 8;
constexpr unsigned long long empty_slot = ~0ULL;
constexpr unsigned words_per_thread = 4;

}  // namespace mrcudapy::detail
