#include "mrcudapy/selection.hpp"

#include <algorithm>
#include <cstdlib>
#include <tuple>

#include "base/identifiers.hpp"
#include "base/text.hpp"
#include "mrcudapy/errors.hpp"
#include "placement/selection.hpp"

namespace mrcudapy {

using namespace detail;

namespace {

struct Candidate {
    const Gpu* gpu;
    /// In the machine's peer matrix; past its end for a MIG slice that CUDA does not list.
    int position;
    /// Holders, then whether it is busy. Links are compared only within the tiers that are needed.
    std::pair<std::size_t, bool> tier;
    /// Counts only among busy GPUs; idle ones keep CUDA's order.
    std::uint64_t free_memory;
};

/// Empty if too few fit, or no group has the peer access that is needed.
std::vector<Gpu> best_of(std::vector<Candidate> candidates, const PeerMatrix& peers,
                         const Requirements& need) {
    std::ranges::sort(candidates, [](const Candidate& a, const Candidate& b) {
        return std::tie(a.tier, b.free_memory, a.position, a.gpu) <
               std::tie(b.tier, a.free_memory, b.position, b.gpu);
    });
    if (need.count == 1 && !candidates.empty()) return {*candidates.front().gpu};
    std::vector<int> positions;
    for (auto next = candidates.begin(); next != candidates.end();) {
        const auto tier = next->tier;
        for (; next != candidates.end() && next->tier == tier; ++next)
            positions.push_back(next->position);
        if (std::ssize(positions) < need.count) continue;
        std::vector<int> group = peers.subset(positions).best_group(need.count);
        for (int& member : group) member = positions[member];
        std::ranges::sort(group);
        if (need.peer_access &&
            peers.subset(group).pair_count() < need.count * (need.count - 1) / 2)
            continue;
        std::vector<Gpu> chosen;
        chosen.reserve(group.size());
        for (const int position : group)
            chosen.push_back(*std::ranges::find(candidates, position, &Candidate::position)->gpu);
        return chosen;
    }
    return {};
}

[[noreturn]] void refuse(const Requirements& need, const Machine& machine, std::size_t fit,
                         SelectionError::Reasons reasons) {
    const bool enough = std::cmp_greater_equal(fit, need.count);
    std::string message = enough ? cat("no ", need.count, " of the ", fit,
                                       " GPUs that fit have peer access to each other")
                                 : cat(counted(need.count, "GPU"), " wanted, but ", fit, " of ",
                                       machine.gpus.size(), fit == 1 ? " fits" : " fit");
    if (machine.gpus.empty()) message += ". `mrcudapy doctor` says why there are none";
    for (const Gpu& gpu : machine.gpus) {
        if (enough && !reasons.contains(gpu.uuid))
            reasons[gpu.uuid] = {"it lacks peer access to enough of the others"};
        message += cat("\n  ", to_string(gpu), ": ",
                       reasons.contains(gpu.uuid) ? join(reasons[gpu.uuid], "; ") : "fits");
    }
    for (const FailedGpu& gpu : machine.failed)
        message += cat("\n  position ", gpu.position, ": ", printable(gpu.error));
    throw SelectionError(message, std::move(reasons));
}

/// CUDA's number for a GPU when no mask is set, if that can be known.
std::optional<int> unmasked_number(const Gpu& gpu, const Machine& machine) {
    if (gpu.parent_uuid || !gpu.ordinal) return std::nullopt;
    const Evidence& seen = machine.evidence;
    if (!seen.mask_ignored) {
        if (!seen.visible_devices) return gpu.ordinal;
        const auto entries = split(*seen.visible_devices, ',');
        if (!looks_like_uuid(entries[0])) {
            return static_cast<int>(
                std::strtoull(std::string(entries.at(*gpu.ordinal)).c_str(), nullptr, 10));
        }
    }
    const bool alike =
        std::ranges::all_of(machine.gpus, [&](const Gpu& other) { return other.name == gpu.name; });
    return machine.failed.empty() && (alike || seen.device_order == "PCI_BUS_ID") ? gpu.index
                                                                                  : std::nullopt;
}

void require_distinct(const std::vector<Gpu>& gpus) {
    for (const Gpu& gpu : gpus) {
        if (std::ranges::count(gpus, gpu.uuid, &Gpu::uuid) > 1)
            throw std::invalid_argument(to_string(gpu) + " is listed twice");
    }
}

}  // namespace

std::vector<Gpu> detail::choose(const Requirements& need, const Machine& machine,
                                const LockFolder* folder, int share) {
    need.validate();
    const std::vector<int>& ordinals = machine.peers.ordinals();
    std::vector<Candidate> candidates;
    SelectionError::Reasons rejected;
    // With no mask CUDA lists few slices, but any one of them works once a mask names it.
    const bool any_slice = need.count == 1 && !machine.evidence.visible_devices &&
                           !machine.evidence.mask_ignored && !ordinals.empty();
    for (const Gpu& recorded : machine.gpus) {
        Gpu gpu = recorded;
        if (any_slice && gpu.parent_uuid && !gpu.ordinal) gpu.ordinal = -1;
        const Occupancy holds =
            folder != nullptr && gpu.ordinal ? read_occupancy(*folder, gpu.uuid) : Occupancy{};
        Requirements asked = need;
        if (holds.inherited) {  // What uses it is this very job.
            asked.idle = false;
            gpu.compute_mode.reset();
            gpu.free_memory = gpu.total_memory;
        }
        std::vector<std::string> reasons = check(gpu, asked).reasons;
        if (!holds.admits(share_on(gpu, share)))
            reasons.push_back("leased by " + holders_text(holds));
        if (!reasons.empty()) {
            rejected[gpu.uuid] = std::move(reasons);
            continue;
        }
        const bool busy = !is_idle(gpu);
        candidates.push_back(
            {&recorded,
             static_cast<int>(std::ranges::find(ordinals, gpu.ordinal) - ordinals.begin()),
             {holds.marks.size(), busy},
             busy ? gpu.free_memory.value_or(0) : 0});
    }
    std::vector<Gpu> chosen = best_of(candidates, machine.peers, need);
    if (chosen.empty()) refuse(need, machine, candidates.size(), std::move(rejected));
    return chosen;
}

std::vector<Gpu> select(const Requirements& need, const Machine& machine) {
    if (!machine.live) return choose(need, machine, nullptr, 1);
    const LockFolder folder(false);
    return choose(need, machine, &folder, 1);
}

std::vector<Gpu> select(const Requirements& need) { return select(need, scan()); }

std::string visible_devices_value(const std::vector<Gpu>& gpus) {
    require_distinct(gpus);
    std::vector<std::string> uuids(gpus.size());
    std::ranges::transform(gpus, uuids.begin(), &Gpu::uuid);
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
