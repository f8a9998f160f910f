#pragma once

#include <cstdint>

namespace mrcudapy::detail {

/// The most of a GPU's memory that a probe may use. There is no limit, but the simulated library
/// links its own definition, because a simulated GPU's memory is the host's.
std::uint64_t probe_memory_limit();

}  // namespace mrcudapy::detail
