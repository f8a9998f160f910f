#pragma once

#include <optional>
#include <span>
#include <string>

#include "mrcudapy/waiting.hpp"
#include "os/helper.hpp"

namespace mrcudapy::detail {

struct HelperRequest {
    std::string job;
    std::string argument;
    Seconds timeout;
    /// If set, the timeout starts again with each line.
    bool timeout_per_line = false;
    /// If set, replaces CUDA_VISIBLE_DEVICES; "" unsets it.
    std::optional<std::string> mask;
    /// Called once if half of the timeout has passed. The job runs on meanwhile.
    std::function<void()> at_half_time;
};

struct HelperProblem {
    std::string text;
    bool timed_out = false;
    /// The cudaError_t value, if CUDA gave one.
    int code = 999;
};

/// Runs one job, passing each whole line to `on_line`. The helper is gone when this returns or
/// throws. Its absence, crash, error or hang is the result; empty means that it finished.
std::optional<HelperProblem> run_helper(const HelperRequest& request, const Reply& on_line);

/// Runs several jobs at once, each in a helper of its own. Both callbacks get the job's position.
void run_helpers(
    std::span<const HelperRequest> requests,
    const std::function<void(std::size_t, std::string_view)>& on_line,
    const std::function<void(std::size_t, const std::optional<HelperProblem>&)>& on_end);

}  // namespace mrcudapy::detail
