#pragma once

#include <chrono>

#include "mrcudapy/export.hpp"

namespace mrcudapy {

/// A timeout. It may be infinite, but not negative.
using Seconds = std::chrono::duration<double>;

/// Names a function that the library's own waits call, on the waiting thread, at least every
/// 50 ms. If it throws, the wait ends with that exception. Python uses it to answer Ctrl-C.
MRCUDAPY_API void set_interrupt_check(void (*check)()) noexcept;

}  // namespace mrcudapy
