#pragma once

#include "transfer/device_side.hpp"
#include "transfer/upload_plan.hpp"

namespace mrcudapy::detail {

/// Sends an array through pinned chunks, which several threads fill. The caller has taken its turn.
/// Returns the position of the first element that does not fit, or the count.
std::int64_t upload_staged(const DeviceSide& to, const UploadPlan& plan);

}  // namespace mrcudapy::detail
