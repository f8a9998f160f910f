#include "probe/verification.hpp"

#include <algorithm>
#include <deque>
#include <utility>

#include "base/text.hpp"
#include "mrcudapy/selection.hpp"
#include "os/helper_spawn.hpp"
#include "probe/verify_job.hpp"
#include "snapshot/json_reader.hpp"

namespace mrcudapy::detail {

namespace {

constexpr std::array step_names{"copy", "kernel read", "kernel write"};
constexpr std::array step_verdicts{&PeerCheck::copy, &PeerCheck::kernel_read,
                                   &PeerCheck::kernel_write};
constexpr std::string_view bad_link_hint =
    "This is typical of an IOMMU that translates, or of PCIe ACS. Try iommu=pt, or disable ACS; "
    "until then, avoid peer access (NCCL_P2P_DISABLE=1)";

/// Fills in a report, step by step.
class Verification {
public:
    Verification(const std::vector<Gpu>& gpus, const Progress& progress)
        : gpus_(gpus), progress_(progress) {
        for (int accessor = 0; accessor < std::ssize(gpus); ++accessor) {
            report_.uuids.push_back(gpus[accessor].uuid);
            for (int peer = 0; peer < std::ssize(gpus); ++peer)
                report_.checks.push_back({accessor, peer});
        }
        for (int step = 0; step < total(); ++step) waiting_.push_back(step);
        // Each GPU by itself first, so that a broken one is not taken for a broken link.
        std::ranges::stable_partition(
            waiting_, [&](int step) { return pair_of(step).accessor == pair_of(step).peer; });
    }

    PeerReport run(Seconds timeout) && {
        while (!waiting_.empty()) {
            announce();
            bool ready = false;
            const HelperRequest request{"verify", cat(gpus_.size(), ",", join(waiting_, ",")),
                                        timeout, true, visible_devices_value(gpus_)};
            const auto problem = run_helper(request, [&](std::string_view line) {
                if (!std::exchange(ready, true)) return;
                record(waiting_.at(0), from_line<PeerStep>(line),
                       "the bytes that arrived are wrong", true);
                waiting_.pop_front();
                announce();
            });
            if (!problem || waiting_.empty()) break;
            give_up(*problem, ready);
        }
        return std::move(report_);
    }

private:
    int total() const { return static_cast<int>(report_.checks.size()) * steps_per_pair; }
    PeerCheck& pair_of(int step) { return report_.checks.at(step / steps_per_pair); }

    void announce() {
        if (!progress_ || waiting_.empty()) return;
        const PeerCheck& pair = pair_of(waiting_.front());
        progress_(cat(*gpus_[pair.accessor].ordinal, " to ", *gpus_[pair.peer].ordinal, ": ",
                      step_names.at(waiting_.front() % steps_per_pair)),
                  total() - static_cast<int>(waiting_.size()), total());
    }

    /// Fails the step that was running, and those that would fail in the same way: all of them if
    /// CUDA did not start, and all of a GPU's if it failed by itself.
    void give_up(const HelperProblem& problem, bool started) {
        const int running = waiting_.front();
        const int gpu = pair_of(running).accessor;
        const bool alone = gpu == pair_of(running).peer;
        std::erase_if(waiting_, [&](int step) {
            const bool doomed =
                !started || step == running ||
                (alone && (pair_of(step).accessor == gpu || pair_of(step).peer == gpu));
            if (doomed) {
                record(step, {problem.timed_out ? PeerVerdict::timed_out : PeerVerdict::failed},
                       started && alone
                           ? cat(to_string(gpus_[gpu]), " fails by itself: ", problem.text)
                           : problem.text,
                       started && !alone);
            }
            return doomed;
        });
    }

    void record(int step, const PeerStep& result, std::string_view problem, bool tried) {
        const int kind = step % steps_per_pair;
        PeerCheck& pair = pair_of(step);
        pair.*step_verdicts.at(kind) = result.verdict;
        if (kind == 0)
            std::tie(pair.bandwidth_gb_s, pair.latency_us) =
                std::tie(result.bandwidth_gb_s, result.latency_us);
        if (result.verdict <= PeerVerdict::unsupported) return;
        const bool link_suspect = tried && result.verdict != PeerVerdict::failed &&
                                  report_.at(pair.accessor, pair.accessor).ok() &&
                                  report_.at(pair.peer, pair.peer).ok();
        pair.problems.push_back(
            cat(step_names.at(kind), ": ", problem, link_suspect ? cat(". ", bad_link_hint) : ""));
    }

    const std::vector<Gpu>& gpus_;
    const Progress& progress_;
    PeerReport report_;
    std::deque<int> waiting_;
};

}  // namespace

PeerReport run_verification(const std::vector<Gpu>& gpus, Seconds timeout,
                            const Progress& progress) {
    return Verification(gpus, progress).run(timeout);
}

}  // namespace mrcudapy::detail
