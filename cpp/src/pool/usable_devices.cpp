#include "pool/usable_devices.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "device/default_device.hpp"
#include "machine/liveness.hpp"
#include "mrcudapy/device_pool.hpp"
#include "mrcudapy/errors.hpp"
#include "placement/requirements.hpp"

namespace mrcudapy {

using namespace detail;

std::map<std::string, std::string> detail::unusable_devices(bool by_lease, bool by_health) {
    const auto leased = by_lease ? leased_by_default() : std::vector<std::string>{};
    std::map<std::string, std::string> causes;
    if (leased.empty() && !by_health) return causes;
    const Machine machine = scan();
    require_answer(machine);
    for (const Gpu& gpu : machine.gpus) {
        if (leased.empty()) {
            if (const auto faults = fault_reasons(gpu); !faults.empty())
                causes[gpu.uuid] = faults.front();
        } else if (std::ranges::count(leased, gpu.uuid) == 0) {
            causes[gpu.uuid] = "it is outside this process's lease";
        }
    }
    return causes;
}

std::vector<Device> default_devices() {
    std::vector<Device> usable;
    for (const std::string& uuid : leased_by_default()) {
        if (const Device device(uuid); std::ranges::count(usable, device) == 0)
            usable.push_back(device);
    }
    std::ranges::sort(usable, {}, &Device::ordinal);
    const int count = device_count();
    if (!usable.empty() || count == 0) return usable;
    const auto causes = unusable_devices(false, true);
    std::string message = "no GPU is healthy. To use one anyway, name it:";
    SelectionError::Reasons reasons;
    for (int ordinal = 0; ordinal < count; ++ordinal) {
        try {
            const Device device(ordinal);
            if (const auto cause = causes.find(device.uuid()); cause != causes.end()) {
                message += cat("\n  ", to_string(device), ": ", cause->second);
                reasons[device.uuid()] = {cause->second};
            } else if (device.compute_mode() != ComputeMode::prohibited) {
                usable.push_back(device);
            } else {
                message += cat("\n  ", to_string(device), " is in the prohibited compute mode");
            }
        } catch (const CudaError& error) {
            message += cat("\n  ", error.what());
        }
    }
    if (usable.empty()) throw SelectionError(message, std::move(reasons));
    return usable;
}

}  // namespace mrcudapy
