#pragma once

#include "mrcudapy/requirements.hpp"

namespace mrcudapy::detail {

bool is_idle(const Gpu& gpu);
/// Whether only one process can use it. Under MPS that process is the server, which takes any
/// number.
bool is_exclusive(const Gpu& gpu);

/// Such as "2 GPUs, 20.0 GiB free, idle". It is one line, and under 250 bytes.
std::string describe(const Requirements& need, int share);

}  // namespace mrcudapy::detail
