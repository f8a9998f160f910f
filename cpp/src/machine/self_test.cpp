#include "mrcudapy/self_test.hpp"

#include <algorithm>

namespace mrcudapy {

bool SelfTest::ok() const {
    return !skipped && !error && passes > 0 && mismatches.empty() && peer_problems.empty() &&
           (!xids || std::ranges::none_of(*xids, &Xid::is_fault)) &&
           new_ecc_errors.value_or(0) == 0;
}

// GPUs that are tested at once may share their way to the host.
bool SelfTest::is_comparable(const UnitResult& unit) const {
    return unit.rate && ok() && !shared && unit.name != "upload" && unit.name != "download";
}

}  // namespace mrcudapy
