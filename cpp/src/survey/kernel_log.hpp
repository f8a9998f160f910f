#pragma once

#include <optional>
#include <vector>

#include "mrcudapy/health.hpp"

namespace mrcudapy::detail {

/// The latest Xid of each kind at each address, since the driver was loaded or the log was cleared.
/// Empty if the log cannot be read.
std::optional<std::vector<Xid>> read_past_xids();

}  // namespace mrcudapy::detail
