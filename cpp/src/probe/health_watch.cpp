#include "probe/health_watch.hpp"

#include <algorithm>
#include <array>
#include <thread>
#include <utility>

#include "driver/kernel_log.hpp"
#include "health/xid_catalogue.hpp"
#include "machine/nvml_health.hpp"
#include "machine/nvml_readings.hpp"

namespace mrcudapy::detail {

namespace {

using Card = HealthWatch::Card;

constexpr auto event_kinds = std::to_array<std::pair<unsigned long long, const char*>>({
    {nvmlEventTypeXidCriticalError, "xid"},
    {nvmlEventTypeSingleBitEccError, "ecc_corrected"},
    {nvmlEventTypeDoubleBitEccError, "ecc_uncorrected"},
    {nvmlEventTypeSingleBitEccErrorStorm, "ecc_storm"},
    {nvmlEventTypeDramRetirementEvent, "memory_retired"},
    {nvmlEventTypeDramRetirementFailure, "retirement_failed"},
    {nvmlEventTypeNonFatalPoisonError, "poison"},
    {nvmlEventTypeFatalPoisonError, "fatal_poison"},
    {nvmlEventTypeGpuUnavailableError, "unavailable"},
    {nvmlEventTypeGpuRecoveryAction, "recovery_action"},
});
/// Taken at one time, so that a storm leaves room for the rest of the work.
constexpr int max_events = 10'000;
constexpr unsigned no_instance = ~0U;

/// One kind that the GPU lacks would fail the whole registration.
nvmlReturn_t register_events(nvmlDevice_t card, nvmlEventSet_t set) {
    unsigned long long wanted = 0;
    for (const auto& [bit, name] : event_kinds) wanted |= bit;
    wanted &= NVML(nvmlDeviceGetSupportedEventTypes).read<unsigned long long>(card).value_or(0);
    return NVML(nvmlDeviceRegisterEvents)(card, wanted | nvmlEventTypeXidCriticalError, set);
}

/// An event has only the number. Whether some Xids are fatal is told in the kernel's log.
Xid xid_of(const Gpu& gpu, int code) {
    const XidKind& kind = xid_kind(code, false);
    const auto log =
        kind.if_fatal != nullptr || kind.if_not_fatal != nullptr ? KernelLog::read() : std::nullopt;
    Xid found{.code = code};
    for (const Xid& each : log ? log->xids() : std::vector<LoggedXid>{}) {
        if (each.code == code && each.pci_bus_id == gpu.pci_bus_id && each.age_s < 5 &&
            found.fatal != true)
            found = each;
    }
    found.age_s.reset();
    return found;
}

std::optional<std::uint64_t> read_energy(nvmlDevice_t card) {
    return NVML(nvmlDeviceGetTotalEnergyConsumption).read<unsigned long long>(card);
}

void read_again(Card& card) {
    GpuHealth now = read_health(card.handle);
    GpuHealth& known = *card.gpu.health;
    if (now.lost) {
        known.lost = true;
        return;
    }
    read_link_errors(card.handle, card.gpu.nvlink_count, now);
    // The rules' limits are for a short time, so they get the worst interval and not the sum.
    now.new_pcie_replays =
        std::max(known.new_pcie_replays, growth(known.pcie_replays, now.pcie_replays));
    now.new_nvlink_errors =
        std::max(known.new_nvlink_errors, growth(known.nvlink_errors, now.nvlink_errors));
    now.xids = std::move(known.xids);
    known = std::move(now);
}

/// True if it is held back for a reason that is new.
bool note_slowdown(Card& card, const std::vector<std::string>& reasons, double seconds) {
    HeldBack& held = card.seen.held_back ? *card.seen.held_back : card.seen.held_back.emplace();
    auto& all = card.gpu.last_status->throttling;
    if (!all) all.emplace();
    const std::size_t known = all->size();
    double* cause = nullptr;
    for (const std::string& reason : reasons) {
        if (reason == "power_cap") held.power_limit_s += seconds;
        const bool is_heat = reason.ends_with("_thermal");
        if (!is_heat && reason != "hardware_slowdown" && reason != "power_brake") continue;
        if (cause != &held.heat_s) cause = is_heat ? &held.heat_s : &held.hardware_s;
        if (std::ranges::count(*all, reason) == 0) all->push_back(reason);
    }
    if (cause != nullptr) *cause += seconds;
    return all->size() > known;
}

}  // namespace

HealthWatch::HealthWatch(const std::vector<Gpu>& gpus) {
    nvmlReturn_t started = start_nvml();
    if (started == NVML_SUCCESS) started = NVML(nvmlEventSetCreate)(&events_);
    for (const Gpu& gpu : gpus) {
        Card& card = cards_.emplace_back(Card{gpu, {gpu.uuid, to_string(gpu)}});
        GpuHealth& health = card.gpu.health ? *card.gpu.health : card.gpu.health.emplace();
        card.gpu.last_status.emplace();
        health.xids.reset();
        health.lost = find_nvml_handle(gpu.parent_uuid.value_or(gpu.uuid), card.handle) ==
                      NVML_ERROR_GPU_IS_LOST;
        if (card.handle == nullptr) continue;
        card.own_handle = nvml_handle(gpu.uuid);
        const auto twin = std::ranges::find(cards_, card.handle, &Card::handle);
        card.is_heard = twin->is_heard || (started == NVML_SUCCESS &&
                                           register_events(card.handle, events_) == NVML_SUCCESS);
        if (card.is_heard) {
            card.seen.events.emplace();
            health.xids.emplace();
        }
        read_link_errors(card.handle, gpu.nvlink_count, health);
        card.first = health;
        card.first_energy = read_energy(card.handle);
    }
    start_ = steady_time();
}

void HealthWatch::resume(Seconds start, std::span<const WatchedGpu> seen,
                         std::span<const std::optional<std::uint64_t>> first_energies) {
    start_ = start;
    last_sample_ = age();
    for (std::size_t i = 0; i < cards_.size(); ++i) {
        Card& card = cards_[i];
        card.seen = seen[i];
        card.first_energy = first_energies[i];
        if (card.is_heard && !card.seen.events) card.seen.events.emplace();
        if (!card.seen.events) continue;
        auto& xids = card.gpu.health->xids.emplace();
        for (const GpuEvent& event : *card.seen.events) {
            if (event.xid) xids.push_back(*event.xid);
        }
    }
}

bool HealthWatch::note(Card& card, const nvmlEventData_t& event) const {
    const auto* kind = std::ranges::find(event_kinds, event.eventType,
                                         [](const auto& each) { return each.first; });
    const bool is_anothers = card.gpu.gpu_instance_id && event.gpuInstanceId != no_instance &&
                             std::cmp_not_equal(event.gpuInstanceId, *card.gpu.gpu_instance_id);
    if (card.handle != event.device || !card.is_heard || kind == event_kinds.end() || is_anothers)
        return false;
    const bool is_xid = event.eventType == nvmlEventTypeXidCriticalError;
    // 999 is the driver's own number for one that it does not know.
    const auto code = static_cast<int>(std::min(event.eventData, 999ULL));
    auto& events = *card.seen.events;
    auto known = std::ranges::find_if(events, [&](const GpuEvent& each) {
        return each.kind == kind->second && (!is_xid || each.xid->code == code);
    });
    const bool is_new = known == events.end();
    if (is_new) {
        known = events.insert(known, {.kind = kind->second, .first_s = age().count()});
        read_again(card);
        if (is_xid) known->xid = xid_of(card.gpu, code);
        if (is_xid && code == recovery_xid)
            known->xid->recovery_action = card.gpu.health->recovery_action;
        if (is_xid) card.gpu.health->xids->push_back(*known->xid);
    }
    ++known->count;
    known->last_s = age().count();
    return is_new;
}

bool HealthWatch::listen(Seconds limit) {
    bool news = false;
    auto milliseconds = static_cast<unsigned>(limit.count() * 1e3);
    for (int i = 0; i < max_events; ++i, milliseconds = 0) {
        nvmlEventData_t event{};
        const nvmlReturn_t code = events_ != nullptr
                                      ? NVML(nvmlEventSetWait_v2)(events_, &event, milliseconds)
                                      : NVML_ERROR_UNINITIALIZED;
        if (code == NVML_ERROR_TIMEOUT) break;
        if (code == NVML_SUCCESS) {
            for (Card& card : cards_) news |= note(card, event);
            continue;
        }
        // A GPU that is lost can fail every wait, and the others' events then go unheard.
        if (!std::exchange(is_deaf_, true)) return sample() || news;
        std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds));
        break;
    }
    return news;
}

bool HealthWatch::sample() {
    const Seconds now = age();
    // After a longer gap, as when the machine was suspended, nobody knows what held.
    const double seconds = std::min((now - std::exchange(last_sample_, now)).count(), 10.0);
    bool news = false;
    for (Card& card : cards_) {
        if (card.handle == nullptr || card.gpu.health->lost) continue;
        if (alarms_differ(card.handle, *card.gpu.health)) {
            read_again(card);
            news = true;
        }
        WatchedGpu& seen = card.seen;
        if (const auto milliwatts = NVML(nvmlDeviceGetPowerUsage).read<unsigned>(card.handle))
            seen.peak_power_w = std::max(seen.peak_power_w.value_or(0), *milliwatts / 1e3);
        seen.peak_temperature_c = std::max(seen.peak_temperature_c, read_temperature(card.handle));
        const NvmlMemory memory =
            card.own_handle != nullptr ? read_memory(card.own_handle) : NvmlMemory{};
        card.gpu.free_memory = memory.free;
        seen.peak_memory = std::max(seen.peak_memory, growth(memory.free, memory.total));
        if (const auto reasons = read_throttling(card.handle))
            news |= note_slowdown(card, *reasons, seconds);
    }
    return news;
}

void HealthWatch::read_totals() {
    for (Card& card : cards_) {
        if (card.handle == nullptr) continue;
        read_again(card);
        if (const auto millijoules = growth(card.first_energy, read_energy(card.handle)))
            card.seen.energy_j = static_cast<double>(*millijoules) / 1e3;
    }
}

}  // namespace mrcudapy::detail
