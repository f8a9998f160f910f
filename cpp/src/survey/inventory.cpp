// Passing inventories between the helper and its caller.

#include "survey/inventory.hpp"

#include "snapshot/json_codec.hpp"
#include "survey/cuda_inventory.hpp"
#include "survey/nvml_inventory.hpp"

namespace mrcudapy::detail {

void serve_nvml_inventory(std::string_view argument, const Reply& reply) {
    const auto send = [&](const Inventory& known) { reply(to_line(known)); };
    Inventory inventory = read_nvml_inventory(send);
    send(inventory);
    if (argument != quick_inventory) add_slow_readings(inventory, [&] { send(inventory); });
}

void serve_cuda_inventory(std::string_view /*argument*/, const Reply& reply) {
    reply(to_line(read_cuda_inventory()));
}

std::optional<Inventory> ask_helper_for_inventory(const HelperRequest& request,
                                                  Evidence& evidence) {
    std::optional<Inventory> inventory;
    std::optional<HelperProblem> problem;
    try {
        problem = run_helper(
            request, [&](std::string_view line) { inventory = from_line<Inventory>(line); });
    } catch (const SnapshotError& error) {
        problem = HelperProblem{cat("the helper's answer made no sense: ", error.what())};
    }
    if (problem && !evidence.helper_problem) {
        evidence.helper_problem =
            cat("asking ", request.job == "nvml" ? "NVML" : "CUDA", ": ", problem->text);
    }
    return inventory;
}

}  // namespace mrcudapy::detail
