// The caller's side of the self-test.

#include <algorithm>
#include <cmath>
#include <random>

#include "base/deadline.hpp"
#include "base/text.hpp"
#include "health/probe_rules.hpp"
#include "machine/liveness.hpp"
#include "mrcudapy/probe.hpp"
#include "os/libraries.hpp"
#include "probe/reservation.hpp"
#include "probe/self_test_job.hpp"
#include "probe/verdicts.hpp"
#include "probe/verification.hpp"
#include "snapshot/json_reader.hpp"
#include "snapshot/json_writer.hpp"
#include "survey/inventory.hpp"

namespace mrcudapy {

using namespace detail;

namespace {

/// More than any part of the self-test takes on a healthy GPU: it grows with the memory.
Seconds longest_part(const Gpu& gpu) {
    constexpr std::uint64_t bytes_a_second = 10'000'000'000;
    return Seconds(std::clamp<std::uint64_t>(gpu.total_memory.value_or(0) / bytes_a_second, 3, 30));
}

/// If it does not, every GPU stalls, and the one that was being tested may be sound.
bool driver_answers(Seconds timeout) {
    return !run_helper({"nvml", quick_inventory, std::min(timeout, Seconds(5))},
                       [](std::string_view) {});
}

struct Testee {
    const Gpu& gpu;
    SelfTest& result;
    bool began = false;

    void conclude(const std::optional<HelperProblem>& problem, Seconds timeout) const {
        // A helper that was killed says nothing of the GPU, but one that hung in mid-test does.
        const bool stalled = began && problem && problem->timed_out && !result.faulty;
        if (stalled && timeout < longest_part(gpu)) {
            result.skipped = cat("a timeout of ", fixed(timeout.count(), 1),
                                 " s is too short to tell a slow test from a hang. Allow at least ",
                                 fixed(longest_part(gpu).count(), 0), " s");
            return;
        }
        if (problem && !result.error) result.error = problem->text;
        result.faulty = result.faulty || (stalled && driver_answers(timeout));
        if (result.faulty)
            result.quarantine_error =
                try_to_quarantine(gpu, "it failed its self-test: " + failure_text(result));
    }
};

void test_together(std::vector<Testee>& testees, Seconds seconds, Seconds timeout,
                   const Progress& progress) {
    std::vector<HelperRequest> requests;
    requests.reserve(testees.size());
    for (const auto& [gpu, result, began] : testees) {
        const SelfTestOrder order{gpu.uuid, seconds.count(), result.seed.value()};
        requests.push_back({"self_test", to_line(order), timeout, true, gpu.uuid});
    }
    const Deadline end(seconds);
    const auto tell = [&](std::string_view step) {
        const double left = end.passed() ? 0 : end.left() / seconds;
        if (progress) progress(step, std::min(99, static_cast<int>(100 * (1 - left))), 100);
    };
    run_helpers(
        requests,
        [&](std::size_t position, std::string_view line) {
            if (line.starts_with('{')) {
                testees[position].result = from_line<SelfTest>(line);
                return;
            }
            testees[position].began = true;
            tell(line);
        },
        // At once, so that a burn-in that is interrupted later does not lose a fault.
        [&](std::size_t position, const std::optional<HelperProblem>& problem) {
            testees[position].conclude(problem, timeout);
            const auto& [gpu, result, began] = testees[position];
            if (result.faulty && end.left() > Seconds(5))
                tell(cat("failed: ", to_string(gpu), ": ", failure_text(result)));
        });
}

/// MIG slices have no links.
void try_links(const std::vector<Testee>& testees, Seconds timeout, const Progress& progress) {
    std::vector<Gpu> gpus;
    std::vector<SelfTest*> results;
    for (const Testee& each : testees) {
        if (!each.result.ok() || each.gpu.parent_uuid) continue;
        gpus.push_back(each.gpu);
        results.push_back(&each.result);
    }
    if (gpus.size() < 2) return;
    const PeerReport report = run_verification(gpus, timeout, [&](std::string_view, int, int) {
        if (progress) progress("links", 99, 100);
    });
    for (const PeerCheck& check : report.checks) {
        if (check.accessor != check.peer)
            results[check.accessor]->peers.push_back(gpus[check.peer].uuid);
        for (const std::string& problem : check.problems)
            results[check.accessor]->peer_problems.push_back(
                check.accessor == check.peer
                    ? problem
                    : cat("to ", to_string(gpus[check.peer]), ", ", problem));
    }
}

}  // namespace

std::vector<SelfTest> self_test_all(const std::vector<Gpu>& gpus, Seconds seconds, bool force,
                                    Seconds timeout, const Progress& progress,
                                    std::optional<std::uint32_t> seed) {
    if (!std::isfinite(seconds.count()) || seconds.count() < 0)
        throw std::invalid_argument("seconds must be a finite number, and not negative");
    std::ignore = Deadline(timeout);
    for (const Gpu& gpu : gpus) require_usable(gpu, "test");
    require_distinct(gpus);
    if (!seed) seed = std::random_device()();
    const Reservation held(gpus, force, timeout);
    std::vector<SelfTest> results(gpus.size());
    std::vector<Testee> testees;
    for (std::size_t i = 0; i < gpus.size(); ++i) {
        results[i] = {.uuid = gpus[i].uuid, .seed = seed};
        if (held.problem) {
            results[i].error = held.problem->text;
        } else if (held.taken.contains(gpus[i].uuid) && !force) {
            results[i].skipped = held.taken.at(gpus[i].uuid);
        } else {
            testees.push_back({gpus[i], results[i]});
        }
    }
    test_together(testees, seconds, timeout, progress);
    try_links(testees, timeout, progress);
    for (SelfTest& result : results) result.simulated = simulator_loaded();
    return results;
}

SelfTest self_test(const Gpu& gpu, Seconds seconds, bool force, Seconds timeout,
                   const Progress& progress, std::optional<std::uint32_t> seed) {
    return self_test_all({gpu}, seconds, force, timeout, progress, seed).front();
}

}  // namespace mrcudapy
