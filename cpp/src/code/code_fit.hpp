#pragma once

#include <string>
#include <vector>

#include "mrcudapy/gpu_code.hpp"

namespace mrcudapy::detail {

struct FitReason {
    std::string observation;
    /// Empty if there is nothing to suggest.
    std::string remedy;

    bool operator==(const FitReason&) const = default;
    std::string text() const { return remedy.empty() ? observation : observation + ": " + remedy; }
};

/// A CodeFit whose reasons are still in their parts.
struct ExplainedFit {
    Coverage coverage = Coverage::no_code;
    bool needs_jit = false;
    std::vector<FitReason> reasons;
    std::uint64_t units = 0;
    std::uint64_t runnable_units = 0;

    CodeFit worded() const;
};

ExplainedFit explain_fit(const GpuCode& code, Version capability, std::optional<Version> driver);
ExplainedFit explain_fit(const GpuCode& code, const Gpu& gpu);

}  // namespace mrcudapy::detail
