#include "placement/allowed_gpus.hpp"

#include <algorithm>
#include <cstdlib>

#include "base/identifiers.hpp"
#include "base/text.hpp"
#include "survey/machine_builder.hpp"

namespace mrcudapy::detail {
namespace {

/// Whether CUDA numbers the GPUs as `nvidia-smi` does.
bool in_pci_order(const Machine& machine) {
    const bool same_names = std::ranges::all_of(machine.gpus, [&](const Gpu& gpu) {
        return gpu.parent_uuid || gpu.name == machine.gpus[0].name;
    });
    return machine.failed.empty() && (machine.evidence.same_boards.value_or(same_names) ||
                                      machine.evidence.device_order == "PCI_BUS_ID");
}

/// The UUIDs that the mask names for certain.
std::vector<std::string> named_by_mask(const Machine& machine) {
    const auto& mask = machine.evidence.visible_devices;
    std::vector<std::string> named;
    if (mask && !looks_like_uuid(*mask) && !in_pci_order(machine)) return named;
    const std::vector<std::string> uuids = maskable_uuids(machine);
    for (const int index : read_mask(machine).indices) named.push_back(uuids[index]);
    return named;
}

}  // namespace

std::vector<Gpu> allowed_gpus(const Machine& machine) {
    std::vector<Gpu> allowed = machine.visible();
    if (allowed.empty() || machine.evidence.mask_ignored ||
        std::ranges::none_of(machine.gpus, split_by_mig))
        return allowed;
    for (const std::string& uuid : named_by_mask(machine)) {
        for (const Gpu& gpu : machine.gpus) {
            if ((gpu.uuid == uuid || gpu.parent_uuid == uuid) && !split_by_mig(gpu) &&
                std::ranges::count(allowed, gpu.uuid, &Gpu::uuid) == 0)
                allowed.push_back(gpu);
        }
    }
    return allowed;
}

std::optional<int> unmasked_number(const Gpu& gpu, const Machine& machine) {
    if (gpu.parent_uuid || !gpu.ordinal) return std::nullopt;
    const Evidence& seen = machine.evidence;
    // A GPU in MIG mode takes one number in a mask, however many ordinals its slices get.
    const bool sliced = std::ranges::any_of(
        machine.visible(), [](const Gpu& each) { return each.parent_uuid.has_value(); });
    if (!seen.mask_ignored && !sliced) {
        if (!seen.visible_devices) return gpu.ordinal;
        const auto entries = split(*seen.visible_devices, ',');
        if (!looks_like_uuid(entries[0])) {
            return static_cast<int>(
                std::strtoull(std::string(entries.at(*gpu.ordinal)).c_str(), nullptr, 10));
        }
    }
    return in_pci_order(machine) ? gpu.index : std::nullopt;
}

}  // namespace mrcudapy::detail
