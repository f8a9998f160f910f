#include "mrcudapy/self_test.hpp"

namespace mrcudapy {

bool SelfTest::ok() const {
    return !skipped && !error && passes > 0 && mismatches.empty() && (!xids || xids->empty()) &&
           new_ecc_errors.value_or(0) == 0;
}

}  // namespace mrcudapy
