#pragma once

#include <string>
#include <vector>

#include "mrcudapy/health.hpp"

namespace mrcudapy::detail {

/// Each one's number, name, blame, age and message.
std::string xid_text(const std::vector<Xid>& xids);

}  // namespace mrcudapy::detail
