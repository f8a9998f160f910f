#pragma once

#include <vector>

#include "mrcudapy/evidence.hpp"
#include "mrcudapy/export.hpp"
#include "mrcudapy/machine.hpp"

namespace mrcudapy {

struct MRCUDAPY_API Diagnosis {
    /// Most severe first.
    std::vector<Finding> findings;

    /// Whether no finding is an error.
    bool ok() const;

    bool operator==(const Diagnosis&) const = default;
};

/// Judges a record, and touches nothing.
MRCUDAPY_API Diagnosis diagnose(const Machine& machine);

/// Judges capture(timeout). It only reads. Cost: survey.
MRCUDAPY_API Diagnosis diagnose(Seconds timeout = Seconds(30));

}  // namespace mrcudapy
