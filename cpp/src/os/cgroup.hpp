#pragma once

#include <cstdint>

// Limits that a container or a scheduler has put on this process, in either version of cgroups.

namespace mrcudapy::detail {

/// In whole CPUs, and at least 1. CPU_SETSIZE if there is none.
int cpu_quota();

/// The bytes of memory that this process may use: the machine's, if there is no lower limit.
std::uint64_t memory_allowance();

}  // namespace mrcudapy::detail
