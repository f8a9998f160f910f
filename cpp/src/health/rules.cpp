#include "health/rules.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "health/clock_rules.hpp"
#include "health/hardware_rules.hpp"
#include "health/link_rules.hpp"
#include "health/memory_rules.hpp"
#include "health/probe_rules.hpp"
#include "health/sibling_rules.hpp"
#include "health/speed_rules.hpp"

namespace mrcudapy {

using namespace detail;

namespace {

struct Rule {
    CheckId check;
    Judgement (*judge)(const Subject&);
    /// Whether a MIG slice has its own answer, beside its parent's.
    bool for_slices = false;
};

constexpr auto rules = std::to_array<Rule>({
    {"driver", judge_driver},
    {"quarantine", judge_quarantine},
    {"recovery", judge_recovery},
    {"memory_repair", judge_memory_repair},
    {"unrepairable", judge_unrepairable},
    {"spares", judge_spares},
    {"ecc", judge_ecc},
    {"sram", judge_sram},
    {"fabric", judge_fabric},
    {"fabric_health", judge_fabric_health},
    {"licence", judge_licence},
    {"ready_state", judge_ready_state},
    {"xids", judge_xids},
    {"xids", judge_switch_xids},
    {"inforom", judge_inforom},
    {"compute_mode", judge_compute_mode},
    {"pcie_width", judge_pcie_width},
    {"pcie_replays", judge_pcie_replays},
    {"nvlinks", judge_nvlinks},
    {"nvlink_errors", judge_nvlink_errors},
    {"temperature", judge_temperature},
    {"slowdown", judge_slowdown},
    {"clock", judge_clock},
    {"power_limit", judge_power_limit},
    {"memory_size", judge_memory_size},
    {"self_test", judge_self_test, true},
    {"self_test", judge_self_test_watch, true},
    {"self_test", judge_lag, true},
    {"self_test", judge_speed, true},
    {"measurement", judge_measurement, true},
});

std::string why_unknown(const Gpu& gpu, const std::string& check) {
    if (!gpu.health)
        return gpu.live ? "NVML gave no readings for it" : "NVML's readings are not in this record";
    const auto found = std::ranges::find(gpu.health->unread, check, &Unchecked::check);
    if (found != gpu.health->unread.end()) return found->reason;
    if (!gpu.live) return "its reading is not in this record";
    return gpu.last_status ? "the driver gave no reading" : "only capture() reads it";
}

void judge(const Gpu& gpu, const std::vector<const Gpu*>& siblings, const Evidence& evidence,
           bool slices_own, Diagnosis& diagnosis) {
    static const GpuHealth& no_health = *new GpuHealth;
    static const GpuStatus& no_status = *new GpuStatus;
    const Subject subject{gpu, gpu.health ? *gpu.health : no_health,
                          gpu.last_status ? *gpu.last_status : no_status, siblings, evidence};
    for (const Rule& rule : rules) {
        if (slices_own && !rule.for_slices) continue;
        Judgement answer = rule.judge(subject);
        if (answer.unknown) {
            diagnosis.unchecked.push_back(
                {rule.check, answer.reason.empty() ? why_unknown(gpu, rule.check) : answer.reason,
                 gpu.uuid});
        }
        if (!answer.finding) continue;
        answer.finding->cause = cat(to_string(gpu), " ", answer.finding->cause);
        answer.finding->gpu = gpu.uuid;
        diagnosis.findings.push_back(std::move(*answer.finding));
    }
}

}  // namespace

std::vector<Finding> Gpu::faults() const {
    Diagnosis diagnosis;
    judge(*this, {}, {}, false, diagnosis);
    std::erase_if(diagnosis.findings,
                  [](const Finding& finding) { return finding.severity != Severity::error; });
    return std::move(diagnosis.findings);
}

void detail::judge_gpus(const Machine& machine, Diagnosis& diagnosis) {
    // Makers sell one name on several chips and boards.
    const auto board_of = [](const Gpu& gpu) {
        return std::tuple(std::string_view(gpu.name),
                          gpu.health ? gpu.health->pci_device_id : std::nullopt,
                          gpu.health ? gpu.health->pci_subsystem_id : std::nullopt);
    };
    std::map<decltype(board_of(Gpu{})), std::vector<const Gpu*>> by_board;
    for (const Gpu& gpu : machine.gpus) {
        if (!gpu.parent_uuid) by_board[board_of(gpu)].push_back(&gpu);
    }
    for (const Gpu& gpu : machine.gpus)
        judge(gpu, by_board[board_of(gpu)], machine.evidence, gpu.parent_uuid.has_value(),
              diagnosis);
}

}  // namespace mrcudapy
