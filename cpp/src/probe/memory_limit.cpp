#include "probe/memory_limit.hpp"

namespace mrcudapy::detail {

[[gnu::weak]] std::uint64_t probe_memory_limit() { return UINT64_MAX; }

}  // namespace mrcudapy::detail
