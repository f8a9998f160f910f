#pragma once

#include <cstddef>
#include <optional>

#include "mrcudapy/device.hpp"
#include "mrcudapy/foreign_array.hpp"

// What CUDA knows of memory that we did not allocate. Neither call needs a context.

namespace mrcudapy::detail {

/// Empty if any device could be meant: no elements, managed or pinned memory. Throws TypeError if
/// CUDA does not know the address.
std::optional<Device> home_of(const ForeignArray& array);

/// Whether all of a range lies in one piece of pinned memory, whoever pinned it.
bool is_pinned(const void* start, std::size_t nbytes);

}  // namespace mrcudapy::detail
