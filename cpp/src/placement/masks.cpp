// Values for CUDA_VISIBLE_DEVICES.

#include <algorithm>

#include "base/identifiers.hpp"
#include "base/text.hpp"
#include "machine/liveness.hpp"
#include "mrcudapy/selection.hpp"
#include "placement/allowed_gpus.hpp"

namespace mrcudapy {

using namespace detail;

std::string visible_devices_value(const std::vector<Gpu>& gpus) {
    require_distinct(gpus);
    std::vector<std::string> uuids(gpus.size());
    std::ranges::transform(gpus, uuids.begin(),
                           [](const Gpu& gpu) { return with_uuid_marker(gpu.uuid); });
    return join(uuids, ",");
}

std::string visible_devices_indices(const std::vector<Gpu>& gpus, const Machine& machine) {
    require_distinct(gpus);
    std::vector<int> numbers;
    for (const Gpu& gpu : gpus) {
        const auto number = unmasked_number(machine.find(gpu.uuid), machine);
        if (!number) {
            throw std::invalid_argument(
                cat("CUDA's number for ", to_string(gpu), " is not certain. Use UUIDs",
                    gpu.parent_uuid ? ", which alone can name a MIG slice"
                                    : ", or set CUDA_DEVICE_ORDER=PCI_BUS_ID"));
        }
        numbers.push_back(*number);
    }
    return join(numbers, ",");
}

}  // namespace mrcudapy
