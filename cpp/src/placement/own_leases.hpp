#pragma once

#include <string>
#include <vector>

// The leases that this process holds.

namespace mrcudapy::detail {

/// `lease` is any address that stands for it.
void remember_lease(const void* lease, const std::vector<std::string>& uuids);
void forget_lease(const void* lease);

/// The GPUs of the leases that the calling thread took.
std::vector<std::string> leased_by_this_thread();

}  // namespace mrcudapy::detail
