#include "kernel/submission.hpp"

namespace mrcudapy::detail {

[[gnu::weak]] int submit(const Submission& launch) { return launch.to_cuda(); }

}  // namespace mrcudapy::detail
