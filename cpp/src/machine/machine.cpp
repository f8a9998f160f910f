#include "mrcudapy/machine.hpp"

#include <algorithm>

#include "base/identifiers.hpp"
#include "driver/cuda_error.hpp"
#include "machine/machine_fields.hpp"
#include "mrcudapy/errors.hpp"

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

}  // namespace mrcudapy
