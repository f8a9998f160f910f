#include "mrcudapy/diagnosis.hpp"

#include <algorithm>

namespace mrcudapy {

bool Diagnosis::ok() const {
    return std::ranges::count(findings, Severity::error, &Finding::severity) == 0;
}

}  // namespace mrcudapy
