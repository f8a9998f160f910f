#include "probe/reservation.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "machine/liveness.hpp"
#include "placement/lease_protocol.hpp"
#include "placement/memory_use.hpp"
#include "placement/queue.hpp"
#include "placement/requirements.hpp"
#include "snapshot/json_reader.hpp"
#include "survey/inventory.hpp"

namespace mrcudapy::detail {
namespace {

/// Gives the reason if it is another job's.
std::optional<std::string> hold_if_free(const LockFolder& folder, const Line& line,
                                        const Gpu& gpu) {
    const auto waiter = line.claimant(gpu.uuid);
    if (waiter && holds_on(folder, gpu.uuid).empty())
        return cat("pid ", waiter->pid, " is ahead in the queue for it");
    const Occupancy others = try_hold_alone(folder, gpu.uuid);
    if (others.marks.empty()) return std::nullopt;
    return "it is leased by " + holders_text(others);
}

std::optional<std::string> why_in_use(const Gpu& gpu) {
    if (is_idle(gpu) || is_used_only_here(gpu)) return std::nullopt;
    if (!gpu.free_memory && !gpu.process_count)
        return "it cannot be told whether another job is using it";
    return "another job is using it";
}

}  // namespace

void require_usable(const Gpu& gpu, std::string_view verb) {
    require_live(gpu, verb);
    // A GPU outside the mask may be another job's.
    if (!gpu.ordinal)
        throw std::invalid_argument(cat("cannot ", verb, " ", to_string(gpu), ": ",
                                        gpu.hidden_reason.value_or("it is hidden")));
}

Reservation::Reservation(const std::vector<Gpu>& gpus, bool force, Seconds timeout) {
    Inventory now;
    if (!force) {
        problem = run_helper({"nvml", quick_inventory, timeout},
                             [&](std::string_view line) { now = from_line<Inventory>(line); });
        if (problem) return;
    }
    const LockFolder::Turn turn(folder_, Seconds(0.25));
    const Line line(folder_, nullptr);
    for (const Gpu& gpu : gpus) {
        auto why = hold_if_free(folder_, line, gpu);
        const auto fresh = std::ranges::find(now.gpus, gpu.uuid, &Gpu::uuid);
        if (!why && !force) why = why_in_use(fresh != now.gpus.end() ? *fresh : Gpu{});
        if (why) taken[gpu.uuid] = std::move(*why);
    }
}

/// Closing alone would leave the marks with a child that was forked meanwhile.
Reservation::~Reservation() { folder_.clear_own_marks(); }

}  // namespace mrcudapy::detail
