#include "mrcudapy/machine.hpp"

#include <algorithm>

#include "machine/assembly.hpp"
#include "mrcudapy/errors.hpp"
#include "system/deadline.hpp"
#include "system/failure.hpp"
#include "system/gather.hpp"
#include "system/identifiers.hpp"

namespace mrcudapy {

using namespace detail;

std::vector<Gpu> Machine::visible() const {
    std::vector<Gpu> listed;
    std::ranges::copy_if(gpus, std::back_inserter(listed),
                         [](const Gpu& gpu) { return gpu.ordinal.has_value(); });
    std::ranges::sort(listed, {}, &Gpu::ordinal);
    return listed;
}

const Gpu& Machine::find(std::string_view id) const {
    const GpuName wanted(id);
    const auto matches = [&](const Gpu& gpu) {
        return wanted.matches(gpu.ordinal, gpu.uuid, gpu.pci_bus_id);
    };
    const auto count = std::ranges::count_if(gpus, matches);
    if (count == 1) return *std::ranges::find_if(gpus, matches);
    std::string message =
        count == 0 ? cat("there is no GPU ", in_quotes(id)) : cat(in_quotes(id), " is ambiguous");
    message +=
        cat(". ", printable(name), " has ", counted(gpus.size(), "GPU"), gpus.empty() ? "" : ":");
    for (const Gpu& gpu : gpus) message += cat("\n  ", to_string(gpu), ", ", printable(gpu.uuid));
    throw DeviceNotFoundError(cudaErrorInvalidDevice, message);
}

Machine Machine::with_results(const std::vector<Measurement>& measurements,
                              const std::optional<PeerReport>& report) const {
    Machine copy = *this;
    for (const Measurement& each : measurements)
        copy.gpus[&find(each.uuid) - gpus.data()].measurement = each;
    if (report) {
        for (const std::string& uuid : report->uuids) find(uuid);
        copy.peer_report = report;
    }
    return copy;
}

bool Machine::operator==(const Machine& other) const { return saved_fields_equal(*this, other); }

Machine scan() {
    Evidence evidence;
    gather_environment(evidence);
    Assembly assembly(read_nvml_view(), std::move(evidence));
    if (assembly.needs_cuda()) assembly.ask_cuda(Seconds(15));
    return std::move(assembly).finish();
}

Machine capture(Seconds timeout) {
    const Deadline deadline(timeout);
    Evidence evidence;
    gather_environment(evidence);
    gather_system(evidence);
    // Two processes, so that a hang in one library leaves time to ask the other.
    View nvml = ask_helper_for_view({"nvml", "", timeout / 2}, evidence).value_or(View{});
    Assembly assembly(std::move(nvml), std::move(evidence));
    assembly.ask_cuda(deadline.left());
    return std::move(assembly).finish();
}

}  // namespace mrcudapy
