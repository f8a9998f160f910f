#include "probe/health_watch.hpp"

#include <algorithm>

#include "machine/nvml_health.hpp"
#include "machine/nvml_readings.hpp"

namespace mrcudapy::detail {

namespace {

constexpr int max_events = 64;

bool means_trouble(const std::string& reason) {
    return reason.ends_with("_thermal") || reason == "hardware_slowdown" || reason == "power_brake";
}

}  // namespace

HealthWatch::HealthWatch(const Gpu& gpu)
    : card_(nvml_handle(gpu.parent_uuid.value_or(gpu.uuid))),
      nvlink_count_(gpu.nvlink_count),
      before_(gpu.health.value_or(GpuHealth{})) {
    if (card_ == nullptr) return;
    read_link_errors(card_, nvlink_count_, before_);
    if (NVML(nvmlEventSetCreate)(&events_) != NVML_SUCCESS ||
        NVML(nvmlDeviceRegisterEvents)(card_, nvmlEventTypeXidCriticalError, events_) !=
            NVML_SUCCESS)
        events_ = nullptr;
}

void HealthWatch::report(SelfTest& result) const {
    if (card_ == nullptr) return;
    GpuHealth now = read_health(card_);
    read_link_errors(card_, nvlink_count_, now);
    result.new_ecc_errors = growth(before_.ecc_uncorrected, now.ecc_uncorrected);
    result.new_pcie_replays = growth(before_.pcie_replays, now.pcie_replays);
    result.new_nvlink_errors = growth(before_.nvlink_errors, now.nvlink_errors);
    if (const auto reasons = read_throttling(card_)) {
        auto& seen = result.slowdown ? *result.slowdown : result.slowdown.emplace();
        for (const std::string& reason : *reasons) {
            if (means_trouble(reason) && std::ranges::count(seen, reason) == 0)
                seen.push_back(reason);
        }
    }
    for (int i = 0; events_ != nullptr && i < max_events; ++i) {
        nvmlEventData_t event{};
        const nvmlReturn_t code = NVML(nvmlEventSetWait_v2)(events_, &event, 0U);
        if (code != NVML_SUCCESS && code != NVML_ERROR_TIMEOUT) return;
        auto& xids = result.xids ? *result.xids : result.xids.emplace();
        if (code == NVML_ERROR_TIMEOUT) return;
        const Xid xid{.code = static_cast<int>(event.eventData)};
        // A program's Xid is another job's, unless our own work failed.
        if ((result.error || xid.blame() != "program") && std::ranges::count(xids, xid) == 0)
            xids.push_back(xid);
    }
}

}  // namespace mrcudapy::detail
