#pragma once

#include <functional>

#include "mrcudapy/export.hpp"

namespace mrcudapy::detail {

using ReleaseScope = void (*)(const std::function<void()>& release);

/// Names a function through which other libraries' arrays are dropped, many at a time. Python takes
/// the GIL there: once for each array, a busy interpreter would let only 200 go in a second.
MRCUDAPY_API void set_release_scope(ReleaseScope scope) noexcept;

void in_release_scope(const std::function<void()>& release);

}  // namespace mrcudapy::detail
