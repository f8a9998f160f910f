#pragma once

#include <functional>

#include "os/cpu.hpp"

namespace mrcudapy::detail {

/// Runs `work(true)` on this thread, and `work(false)` on up to `helpers` lasting threads, which
/// move to `cpus`. Helpers that are busy or late stay out, so `work(true)` must be able to do it
/// all. Returns when none is still in `work`, which must not throw.
void work_with_copy_threads(int helpers, const CpuSet& cpus, const std::function<void(bool)>& work);

}  // namespace mrcudapy::detail
