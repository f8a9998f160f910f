#pragma once

#include "mrcudapy/requirements.hpp"

namespace mrcudapy::detail {

bool is_idle(const Gpu& gpu);
bool is_exclusive(const Gpu& gpu);

}  // namespace mrcudapy::detail
