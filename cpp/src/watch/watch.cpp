// The caller's side of a watch. A thread of its own reads the helper's reports.

#include "mrcudapy/watch.hpp"

#include <poll.h>
#include <pthread.h>

#include <algorithm>
#include <condition_variable>
#include <csignal>
#include <mutex>
#include <thread>

#include "base/deadline.hpp"
#include "base/text.hpp"
#include "device/default_device.hpp"
#include "driver/finding_ids.hpp"
#include "driver/nvml.hpp"
#include "machine/liveness.hpp"
#include "mrcudapy/errors.hpp"
#include "mrcudapy/lease.hpp"
#include "os/conversation.hpp"
#include "os/libraries.hpp"
#include "os/process.hpp"
#include "snapshot/json_reader.hpp"
#include "snapshot/json_writer.hpp"
#include "survey/cuda_inventory.hpp"
#include "watch/blame.hpp"
#include "watch/watch_fields.hpp"
#include "watch/watch_job.hpp"

namespace mrcudapy {

using namespace detail;

namespace {

/// Between the starts of two helpers, in case each one crashes.
constexpr std::chrono::seconds restart_interval{1};

/// Only what the helper needs, because a command's length is limited.
WatchOrder order_for(const std::vector<Gpu>& gpus) {
    WatchOrder order;
    for (Gpu gpu : gpus) {
        if (has_context_on(gpu.uuid)) order.in_use.push_back(gpu.uuid);
        if (gpu.health) gpu.health->xids.reset();
        gpu.nics.clear();
        gpu.attributes.reset();
        gpu.cpu_affinity.reset();
        gpu.last_status.reset();
        gpu.processes.reset();
        gpu.quarantine_history.reset();
        gpu.self_test.reset();
        order.gpus.push_back(std::move(gpu));
    }
    return order;
}

/// Why the job may have meant a GPU that is not among the visible ones.
std::optional<std::string> why_incomplete(const Machine& machine) {
    if (machine.evidence.helper_problem) return machine.evidence.helper_problem;
    const bool mask_is_met =
        environment_variable("CUDA_VISIBLE_DEVICES") && machine.mask_notes.empty();
    for (const FailedGpu& each : machine.failed) {
        if (!mask_is_met && each.nvml_error != NVML_ERROR_NO_PERMISSION)
            return cat("the GPU in place ", each.position,
                       " did not answer even before the job: ", each.error);
    }
    if (machine.visible().empty()) return "there is no GPU to watch. `mrcudapy doctor` says why";
    return std::nullopt;
}

}  // namespace

class Watch::State : public std::enable_shared_from_this<State> {
public:
    State(const std::optional<std::vector<Gpu>>& gpus, OnFault on_fault, Seconds timeout)
        : on_fault_(std::move(on_fault)), timeout_(timeout), starting_(timeout) {
        if (gpus) {
            gpus_ = *gpus;
        } else {
            const Machine machine = scan_in_helper(timeout);
            gpus_ = within_lease(machine.visible());
            if (leased_by_default().empty()) unheard_ = why_incomplete(machine);
        }
        if (gpus && gpus->empty()) unheard_ = "there is no GPU to watch";
        for (const Gpu& gpu : gpus_) {
            require_live(gpu, "watch");
            seen_.report.gpus.push_back({gpu.uuid, to_string(gpu)});
        }
        require_distinct(gpus_);
        ended_ = gpus_.empty();
    }

    void start() {
        if (ended_) return;
        // Signals are for the job's own threads.
        sigset_t all;
        sigset_t before;
        sigfillset(&all);
        pthread_sigmask(SIG_BLOCK, &all, &before);
        const std::unique_ptr<sigset_t, void (*)(sigset_t*)> restore(
            &before, [](sigset_t* mask) { pthread_sigmask(SIG_SETMASK, mask, nullptr); });
        std::thread([self = shared_from_this(), order = order_for(gpus_)] {
            self->read(order);
        }).detach();
    }

    void wait_for_start() {
        wait_for(starting_, [this] { return listening_; });
    }

    WatchReport report() {
        // A fork may have copied the mutex while it was held.
        if (!is_ours())
            return {.blame = Blame::unknown,
                    .evidence = {"only the process that began the watch has its report"}};
        const std::scoped_lock lock(mutex_);
        return final_ ? *final_ : so_far();
    }

    WatchReport finish(bool failed) {
        if (!is_ours()) return report();
        if (calling_back == this)
            throw std::logic_error("a watch cannot be finished from its own on_fault");
        const std::scoped_lock one_at_a_time(finishing_);
        std::unique_lock lock(mutex_);
        if (final_) return *final_;
        outcome_ = failed ? job_failed : job_succeeded;
        if (helper_ != nullptr) helper_->say(*outcome_);
        changed_.notify_all();
        lock.unlock();
        const bool answered = wait_for(Deadline(timeout_), [] { return false; });
        lock.lock();
        wait_interruptibly(changed_, lock, [this] { return ended_ && calls_ == 0; });
        WatchReport report = so_far();
        lock.unlock();
        if (failed && report.blame != Blame::hardware)
            blame_failure(report, gpus_, answered ? std::optional(timeout_) : std::nullopt);
        lock.lock();
        return final_.emplace(std::move(report));
    }

    void abandon() {
        if (!is_ours()) return;
        std::unique_lock lock(mutex_);
        abandoned_ = true;
        if (helper_ != nullptr) helper_->hang_up();
        changed_.notify_all();
        if (calling_back != this) changed_.wait(lock, [this] { return ended_ && calls_ == 0; });
    }

private:
    bool is_ours() const { return generation_ == fork_generation(); }

    WatchReport so_far() const {
        WatchReport report = seen_.report;
        report.simulated = simulator_loaded();
        for (const CardFault& fault : faults_) blame_hardware(report, fault);
        if (unheard_) report.unchecked.push_back({CheckId("xids"), *unheard_});
        return report;
    }

    /// Until `ready`, or the helper's end. If neither comes in time, it gives the helper up.
    bool wait_for(Deadline deadline, const std::function<bool()>& ready) {
        for (;; check_interrupt()) {
            std::unique_lock lock(mutex_);
            if (deadline.wait_a_slice([&](Seconds slice) {
                    return changed_.wait_for(lock, slice, [&] { return ended_ || ready(); });
                }))
                return true;
            if (!deadline.passed()) continue;
            unheard_ = cat("the driver gave no answer in ", fixed(timeout_.count(), 1), " s");
            abandoned_ = true;
            if (helper_ != nullptr) helper_->hang_up();
            return false;
        }
    }

    /// The helper dies with the thread that started it, so that is this one.
    void read(WatchOrder order) {
        pthread_setname_np(pthread_self(), "mrcudapy-watch");
        std::unique_lock lock(mutex_, std::defer_lock);
        // A new helper has missed some events, but it finds the faults that they left.
        for (bool is_last = false;;) {
            const auto next_start = std::chrono::steady_clock::now() + restart_interval;
            const auto problem = converse({"watch", to_line(order), Seconds::max()});
            lock.lock();
            if (problem && !abandoned_) unheard_ = problem;
            if (!problem || !listening_ || is_last) break;
            changed_.wait_until(lock, next_start, [this] { return outcome_ || abandoned_; });
            if (abandoned_) break;
            is_last = outcome_.has_value();
            order.earlier = seen_;
            lock.unlock();
        }
        ended_ = true;
        changed_.notify_all();
    }

    /// Gives the reason if the helper does not come to its proper end.
    std::optional<std::string> converse(const HelperRequest& request) {
        Conversation helper(request);
        const auto share = [&](Conversation* talk) {
            const std::scoped_lock lock(mutex_);
            helper_ = talk;
            if (outcome_) helper.say(*outcome_);
            if (abandoned_) helper.hang_up();
        };
        share(&helper);
        try {
            for (const Deadline clock{Seconds::max()}; !helper.ended;) {
                pollfd socket{helper.descriptor(), POLLIN, 0};
                poll(&socket, 1, 5000);
                helper.listen(
                    clock, [this](std::string_view line) { take(from_line<WatchProgress>(line)); });
            }
        } catch (const std::exception& error) {
            helper.problem = HelperProblem{error.what()};
        }
        share(nullptr);
        return helper.problem ? std::optional(helper.problem->text) : std::nullopt;
    }

    void take(const WatchProgress& progress) {
        std::unique_lock lock(mutex_);
        seen_ = progress;
        listening_ = true;
        changed_.notify_all();
        for (const Finding& finding : progress.report.findings) {
            const auto is_same_gpu = [&](const CardFault& known) {
                return known.finding.gpu == finding.gpu;
            };
            if (!is_fault_of_the_card(finding) || std::ranges::any_of(faults_, is_same_gpu))
                continue;
            faults_.push_back({finding});
            if (on_fault_) call_back(finding);
            // Only this thread changes the faults, and it writes to the disk without the lock.
            lock.unlock();
            CardFault fault = quarantine_for(finding, gpus_);
            lock.lock();
            faults_.back() = std::move(fault);
        }
    }

    /// On a thread of its own, so that neither a slow disk nor a long checkpoint delays the other.
    void call_back(const Finding& fault) {
        std::thread([self = shared_from_this(), fault] {
            calling_back = self.get();
            {
                const std::scoped_lock one_at_a_time(self->calling_);
                self->on_fault_(fault);
            }
            const std::scoped_lock lock(self->mutex_);
            --self->calls_;
            self->changed_.notify_all();
        }).detach();
        ++calls_;
    }

    static inline thread_local const State* calling_back = nullptr;

    const OnFault on_fault_;
    const Seconds timeout_;
    const Deadline starting_;
    const unsigned generation_ = fork_generation();
    std::vector<Gpu> gpus_;
    std::mutex finishing_;
    std::mutex calling_;

    /// Guards the rest.
    std::mutex mutex_;
    std::condition_variable changed_;
    Conversation* helper_ = nullptr;
    std::optional<char> outcome_;
    bool listening_ = false;
    bool abandoned_ = false;
    bool ended_ = false;
    /// Of `on_fault`, that have not returned.
    int calls_ = 0;
    /// The helper's latest.
    WatchProgress seen_;
    /// The first of each GPU.
    std::vector<CardFault> faults_;
    /// Why events may have been missed.
    std::optional<std::string> unheard_;
    std::optional<WatchReport> final_;
};

Watch::Watch(const std::optional<std::vector<Gpu>>& gpus, OnFault on_fault, Seconds timeout) {
    // The threads own the state too, so the last of the Watch's own references ends the watch.
    const auto state = std::make_shared<State>(gpus, std::move(on_fault), timeout);
    state->start();
    state_ = {state.get(), [state](State* same) { same->abandon(); }};
    state->wait_for_start();
}

Watch::Watch(Watch&&) noexcept = default;
Watch& Watch::operator=(Watch&&) noexcept = default;
Watch::~Watch() = default;

WatchReport Watch::report() const { return state_->report(); }
WatchReport Watch::finish(bool failed) const { return state_->finish(failed); }

Watch watch(const std::optional<std::vector<Gpu>>& gpus, OnFault on_fault, Seconds timeout) {
    return Watch(gpus, std::move(on_fault), timeout);
}

}  // namespace mrcudapy
