#include "base/deadline.hpp"
#include "driver/evidence.hpp"
#include "mrcudapy/machine.hpp"
#include "survey/machine_builder.hpp"
#include "survey/nvml_inventory.hpp"

namespace mrcudapy {

using namespace detail;

Machine scan() {
    Evidence evidence;
    gather_environment(evidence);
    MachineBuilder builder(read_nvml_inventory(), std::move(evidence));
    if (builder.needs_cuda()) builder.ask_cuda(Seconds(15));
    return std::move(builder).finish();
}

Machine scan_in_helper(Seconds timeout) {
    const Deadline deadline(timeout);
    Evidence evidence;
    gather_environment(evidence);
    Inventory nvml = ask_helper_for_inventory({"nvml", quick_inventory, timeout / 2}, evidence)
                         .value_or(Inventory{});
    MachineBuilder builder(std::move(nvml), std::move(evidence));
    if (builder.needs_cuda()) builder.ask_cuda(deadline.left());
    return std::move(builder).finish();
}

Machine capture(Seconds timeout) {
    const Deadline deadline(timeout);
    Evidence evidence;
    gather_environment(evidence);
    gather_system(evidence);
    // Two processes, so that a hang in one library leaves time to ask the other.
    Inventory nvml =
        ask_helper_for_inventory({"nvml", "", timeout / 2}, evidence).value_or(Inventory{});
    MachineBuilder builder(std::move(nvml), std::move(evidence));
    builder.ask_cuda(deadline.left());
    return std::move(builder).finish();
}

}  // namespace mrcudapy
