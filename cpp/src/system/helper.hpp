#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "mrcudapy/export.hpp"
#include "mrcudapy/waiting.hpp"

// The helper is a small program beside the library. It makes the driver calls that would start
// CUDA in the caller, or might hang it, and answers in lines of text on descriptor 3.

namespace mrcudapy::detail {

using Reply = std::function<void(std::string_view line)>;

struct HelperRequest {
    std::string job;
    std::string argument;
    Seconds timeout;
    /// If set, the timeout starts again with each line.
    bool timeout_per_line = false;
    /// If set, replaces CUDA_VISIBLE_DEVICES; "" unsets it.
    std::optional<std::string> mask;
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

struct HelperJob {
    std::string_view name;
    void (*serve)(std::string_view argument, const Reply& reply);
};

/// The helper's own side.
MRCUDAPY_API int serve_helper(std::span<char*> arguments, std::span<const HelperJob> jobs);

}  // namespace mrcudapy::detail
