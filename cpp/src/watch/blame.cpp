#include "watch/blame.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "base/deadline.hpp"
#include "base/text.hpp"
#include "health/probe_rules.hpp"
#include "health/xids.hpp"
#include "mrcudapy/probe.hpp"
#include "probe/verdicts.hpp"

namespace mrcudapy::detail {
namespace {

/// The processes of a job that has just failed take a moment to leave its GPUs.
constexpr Seconds leaving_time{2};
constexpr Seconds test_time{3};

std::string sentence(const Finding& finding) { return cat(finding.cause, ": ", finding.evidence); }

/// Those with which a job's work was stopped. Xid 45 only tells that the job was killed.
std::vector<Xid> stopping_xids(const WatchedGpu& seen) {
    constexpr int channel_stopped = 43;
    std::vector<Xid> xids;
    for (const GpuEvent& event : seen.events.value_or(std::vector<GpuEvent>{})) {
        if (event.xid && (event.xid->action() != "none" || event.xid->code == channel_stopped))
            xids.push_back(*event.xid);
    }
    return xids;
}

std::string reported(const WatchedGpu& seen, const std::vector<Xid>& xids) {
    return cat(seen.name, " reported ", xid_text(xids));
}

/// That a GPU reported the Xids which stopped the job, and what else is so.
std::string stopped_and(const WatchedGpu& seen, std::string_view more) {
    return cat(reported(seen, stopping_xids(seen)), ", and ", more);
}

WatchedGpu& seen_of(WatchReport& report, const std::string& uuid) {
    return *std::ranges::find(report.gpus, uuid, &WatchedGpu::uuid);
}

void blame_card(WatchReport& report, WatchedGpu& seen,
                const std::optional<std::string>& quarantine_error) {
    report.blame = Blame::hardware;
    seen.faulty = true;
    seen.quarantine_error = quarantine_error;
}

/// Why the failure cannot be put down to the program, whatever a self-test would say.
std::vector<std::string> doubts_of(const WatchReport& report, const std::vector<Gpu>& gpus) {
    std::vector<std::string> doubts;
    for (const Unchecked& each : report.unchecked) {
        const auto seen = std::ranges::find(report.gpus, each.gpu, &WatchedGpu::uuid);
        if (each.check == "xids")
            doubts.push_back(cat(seen != report.gpus.end() ? seen->name + ": " : "", each.reason));
    }
    for (const Finding& each : report.findings) {
        // Bad memory that waits to be replaced has harmed no job.
        if (each.id == "hardware_xid" ||
            (each.severity == Severity::error && each.id != "repair_pending"))
            doubts.push_back(sentence(each));
    }
    for (std::size_t i = 0; i < gpus.size(); ++i) {
        for (const Finding& old : gpus[i].faults())
            doubts.push_back("since before the job, " + sentence(old));
        const auto xids = stopping_xids(report.gpus[i]);
        for (const Xid& xid : xids) {
            if (xid.action() == "check" && xid.blame() != "hardware")
                doubts.push_back(reported(report.gpus[i], {xid}));
        }
        if (!xids.empty() && report.gpus[i].shared)
            doubts.push_back(stopped_and(report.gpus[i], "another process was using it too"));
    }
    return doubts;
}

/// An illegal access is usually a bug, but a bad card makes the same Xids. Adds to `doubts` each
/// GPU that could not be tested.
void test_suspects(WatchReport& report, const std::vector<Gpu>& gpus, Seconds timeout,
                   std::vector<std::string>& doubts) {
    std::vector<Gpu> suspects;
    for (const Gpu& gpu : gpus) {
        const WatchedGpu& seen = seen_of(report, gpu.uuid);
        if (seen.shared || stopping_xids(seen).empty()) continue;
        if (gpu.ordinal) suspects.push_back(gpu);
        if (!gpu.ordinal) doubts.push_back(stopped_and(seen, "is hidden, so it cannot be tested"));
    }
    for (const Deadline patience(std::min(leaving_time, timeout)); !suspects.empty();) {
        for (SelfTest& test : self_test_all(suspects, test_time, false, timeout))
            seen_of(report, test.uuid).self_test = std::move(test);
        std::erase_if(suspects, [&](const Gpu& gpu) {
            return patience.passed() || !seen_of(report, gpu.uuid).self_test->skipped;
        });
        if (!suspects.empty()) sleep_interruptibly(leaving_time / 10);
    }
    for (WatchedGpu& seen : report.gpus) {
        if (!seen.self_test) continue;
        const SelfTest& test = *seen.self_test;
        if (test.faulty) {
            blame_card(report, seen, test.quarantine_error);
            report.evidence.push_back(
                stopped_and(seen, "then failed its self-test: " + failure_text(test)));
        } else if (test.ok()) {
            report.evidence.push_back(stopped_and(seen, "then passed its self-test"));
        } else {
            doubts.push_back(stopped_and(seen, "its self-test gave no verdict: " +
                                                   test.skipped.value_or(failure_text(test))));
        }
    }
}

}  // namespace

bool is_fault_of_the_card(const Finding& finding) {
    constexpr std::array ids{"gpu_failed",  "needs_reset",  "hardware_xid",       "ecc_errors",
                             "sram_errors", "remap_failed", "unrepairable_memory"};
    return finding.severity == Severity::error && std::ranges::count(ids, finding.id) != 0;
}

CardFault quarantine_for(const Finding& finding, const std::vector<Gpu>& gpus) {
    const Gpu& gpu = *std::ranges::find(gpus, finding.gpu, &Gpu::uuid);
    return {finding, try_to_quarantine(gpu, "it failed under a job: " + finding.evidence)};
}

void blame_hardware(WatchReport& report, const CardFault& fault) {
    report.evidence.push_back(sentence(fault.finding));
    blame_card(report, seen_of(report, fault.finding.gpu.value()), fault.quarantine_error);
}

void blame_failure(WatchReport& report, const std::vector<Gpu>& gpus,
                   std::optional<Seconds> timeout) {
    // The job cannot have run, if every one of its GPUs was out of action before it began.
    std::vector<Finding> outages;
    for (const Gpu& gpu : gpus) {
        const std::vector<Finding> faults = gpu.faults();
        const auto outage = std::ranges::find_if(faults, [](const Finding& each) {
            return each.id == "gpu_failed" || each.id == "needs_reset";
        });
        if (outage != faults.end()) outages.push_back(*outage);
    }
    if (!gpus.empty() && outages.size() == gpus.size()) {
        for (const Finding& outage : outages) blame_hardware(report, quarantine_for(outage, gpus));
        return;
    }
    std::vector<std::string> doubts = doubts_of(report, gpus);
    if (timeout) test_suspects(report, gpus, *timeout, doubts);
    if (report.blame == Blame::hardware) return;
    report.blame = doubts.empty() ? Blame::program : Blame::unknown;
    std::ranges::move(doubts, std::back_inserter(report.evidence));
    if (report.evidence.empty()) report.evidence = {"its GPUs gave no sign of a fault"};
}

}  // namespace mrcudapy::detail
