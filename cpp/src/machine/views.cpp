// Passing views between the helper and its caller.

#include "machine/views.hpp"

#include "machine/json_codec.hpp"

namespace mrcudapy::detail {

void serve_nvml_view(std::string_view /*argument*/, const Reply& reply) {
    View view = read_nvml_view();
    reply(to_line(view));
    for (Gpu& gpu : view.gpus) gpu.last_status = gpu.status();
    reply(to_line(view));
}

void serve_cuda_view(std::string_view /*argument*/, const Reply& reply) {
    reply(to_line(read_cuda_view()));
}

std::optional<View> ask_helper_for_view(const HelperRequest& request, Evidence& evidence) {
    std::optional<View> view;
    std::optional<HelperProblem> problem;
    try {
        problem = run_helper(request, [&](std::string_view line) { view = from_line<View>(line); });
    } catch (const SnapshotError& error) {
        problem = HelperProblem{cat("the helper's answer made no sense: ", error.what())};
    }
    if (problem && !evidence.helper_problem) {
        evidence.helper_problem =
            cat("asking ", request.job == "nvml" ? "NVML" : "CUDA", ": ", problem->text);
    }
    return view;
}

}  // namespace mrcudapy::detail
