#pragma once

#include "mrcudapy/export.hpp"

namespace mrcudapy::detail {

/// From now on, messages give a device's UUID in place of its ordinal. For the helper, whose mask
/// is its own, so that its device 0 is not its caller's.
MRCUDAPY_API void name_devices_by_uuid();

}  // namespace mrcudapy::detail
