#include "watch/watch_job.hpp"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <ctime>

#include "base/deadline.hpp"
#include "base/text.hpp"
#include "driver/finding_ids.hpp"
#include "health/rules.hpp"
#include "machine/nvml_readings.hpp"
#include "os/helper_serve.hpp"
#include "os/process.hpp"
#include "placement/requirements.hpp"
#include "probe/health_watch.hpp"
#include "snapshot/json_reader.hpp"
#include "snapshot/json_writer.hpp"
#include "watch/watch_fields.hpp"

namespace mrcudapy::detail {
namespace {

/// The driver's wait cannot be interrupted, so the end of a job is noticed only this often.
constexpr Seconds listening_time{0.2};
/// An Xid comes up to 25 ms after the error that the job saw.
constexpr Seconds lingering_time{0.15};
constexpr Seconds report_interval{5};
constexpr Seconds totals_interval{60};
/// Samples are a second apart, or further if they would take more of a core than this.
constexpr double sampling_share = 0.003;

std::vector<Finding> findings_of(const Gpu& gpu) {
    Machine alone{.gpus = {gpu}};
    alone.gpus[0].parent_uuid.reset();  // Or its faults would be left to its parent.
    Diagnosis diagnosis;
    judge_gpus(alone, diagnosis);
    return std::move(diagnosis.findings);
}

class JobWatch {
public:
    explicit JobWatch(const WatchOrder& order) : health(order.gpus) {
        for (const Gpu& gpu : order.gpus)
            std::ranges::move(findings_of(gpu), std::back_inserter(old_));
        if (const auto& earlier = order.earlier) {
            health.resume(Seconds(earlier->start_s), earlier->report.gpus, earlier->first_energies);
            news_ = earlier->report.findings;
            return;
        }
        health.sample();
        for (HealthWatch::Card& card : health.cards()) {
            const bool in_use = std::ranges::count(order.in_use, card.gpu.uuid) != 0;
            look_for_strangers(card, in_use);
            // A container is not shown the processes of another.
            card.seen.shared |= card.gpu.process_count == 0 && !in_use && card.gpu.free_memory &&
                                !is_idle(card.gpu);
        }
    }

    void look_for_strangers() {
        for (HealthWatch::Card& card : health.cards()) look_for_strangers(card, true);
    }

    WatchProgress progress() {
        WatchProgress progress{{.seconds = health.age().count()}, health.start().count()};
        WatchReport& report = progress.report;
        for (const HealthWatch::Card& card : health.cards()) {
            report.gpus.push_back(card.seen);
            progress.first_energies.push_back(card.first_energy);
            for (Finding& finding : findings_of(card.gpu)) keep(std::move(finding));
            if (const auto why = why_unheard(card))
                report.unchecked.push_back({CheckId("xids"), *why, card.gpu.uuid});
            for (const Unchecked& each : card.gpu.health->unread) {
                if (each.check == "ecc" || each.check == "recovery")
                    report.unchecked.push_back({each.check, each.reason, card.gpu.uuid});
            }
        }
        report.findings = news_;
        std::ranges::stable_sort(report.findings, std::greater{}, &Finding::severity);
        return progress;
    }

    HealthWatch health;

private:
    /// In a container the driver may give the host's numbers, and then only their count tells.
    static void look_for_strangers(HealthWatch::Card& card, bool job_may_use_it) {
        if (card.seen.shared || card.own_handle == nullptr) return;
        const auto pids = read_processes(card.own_handle, false);
        if (!pids) return;
        card.gpu.process_count = pids->size();
        if (pids->size() == 1 && job_may_use_it && has_own_pid_numbers()) return;
        card.seen.shared = std::ranges::any_of(*pids, [&](const GpuProcess& each) {
            if (nearest_ancestor(cat(each.pid),
                                 [](const std::string& pid) { return pid == cat(getppid()); }))
                return false;
            // One of the job's own may have ended since it was listed.
            const auto again = read_processes(card.own_handle, false);
            return again && std::ranges::count(*again, each.pid, &GpuProcess::pid) != 0;
        });
    }

    std::optional<std::string> why_unheard(const HealthWatch::Card& card) const {
        if (!card.is_heard) return "the driver does not give its events";
        if (health.is_deaf()) return "the driver failed to give its events";
        if (card.gpu.parent_uuid && geteuid() != 0)
            return "only root gets the events of a MIG slice";
        return std::nullopt;
    }

    /// A finding stands even if its cause goes away.
    void keep(Finding finding) {
        const auto is_like = [&](const Finding& other) {
            return other.id == finding.id && other.gpu == finding.gpu;
        };
        const auto old = std::ranges::find_if(old_, is_like);
        if (old != old_.end() && old->evidence == finding.evidence) return;
        const auto known = std::ranges::find_if(news_, is_like);
        if (known == news_.end()) {
            news_.push_back(std::move(finding));
        } else if (finding.severity >= known->severity) {
            *known = std::move(finding);
        }
    }

    std::vector<Finding> old_;
    std::vector<Finding> news_;
};

Seconds cpu_time() { return Seconds(static_cast<double>(std::clock()) / CLOCKS_PER_SEC); }

}  // namespace

void serve_watch(std::string_view argument, const Reply& reply) {
    // A scheduler signals every process of a job. This one ends with its caller.
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, nullptr);
    JobWatch watch(from_line<WatchOrder>(argument));
    Deadline sample(Seconds(1));
    Deadline totals(totals_interval);
    Deadline report(Seconds(0));
    std::optional<char> outcome;
    for (bool news = false; !outcome; outcome = word_from_caller()) {
        if (totals.passed()) {
            watch.health.read_totals();
            totals = Deadline(totals_interval);
        }
        if (sample.passed()) {
            const Seconds before = cpu_time();
            news |= watch.health.sample();
            watch.look_for_strangers();
            sample = Deadline(
                std::clamp((cpu_time() - before) / sampling_share, Seconds(1), Seconds(5)));
        }
        if (news || report.passed()) {
            reply(to_line(watch.progress()));
            report = Deadline(report_interval);
        }
        news = watch.health.listen(listening_time);
        if (news) watch.look_for_strangers();
    }
    const Deadline end(outcome == job_failed ? lingering_time : Seconds(0));
    do {
        watch.health.listen(end.left());
    } while (end.left() > std::chrono::milliseconds(1));
    watch.health.sample();
    watch.health.read_totals();
    watch.look_for_strangers();
    reply(to_line(watch.progress()));
}

const Type& describe(Of<WatchProgress>) {
    using enum Privacy;
    using T = WatchProgress;
    static constexpr Field fields[] = {
        field<&T::report>("report", kept),
        field<&T::start_s>("start_s", kept),
        field<&T::first_energies>("first_energies", kept),
    };
    return record<fields>;
}

const Type& describe(Of<WatchOrder>) {
    using enum Privacy;
    using T = WatchOrder;
    static constexpr Field fields[] = {
        field<&T::gpus>("gpus", kept),
        field<&T::in_use>("in_use", scrubbed),
        field<&T::earlier>("earlier", kept),
    };
    return record<fields>;
}

}  // namespace mrcudapy::detail
