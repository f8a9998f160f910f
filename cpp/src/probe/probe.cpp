// The caller's side of measure() and verify_peers().

#include "mrcudapy/probe.hpp"

#include <algorithm>
#include <array>

#include "base/deadline.hpp"
#include "base/text.hpp"
#include "driver/cuda_error.hpp"
#include "machine/probe_fields.hpp"
#include "mrcudapy/errors.hpp"
#include "os/helper_spawn.hpp"
#include "os/libraries.hpp"
#include "probe/measure_job.hpp"
#include "probe/reservation.hpp"
#include "probe/verdicts.hpp"
#include "probe/verification.hpp"
#include "snapshot/json_reader.hpp"

namespace mrcudapy {

using namespace detail;

namespace {

[[noreturn]] void fail_with(const HelperProblem& problem, const std::string& message) {
    if (problem.code == cudaErrorMemoryAllocation) throw OutOfMemoryError(problem.code, message);
    throw CudaError(problem.timed_out ? cudaErrorTimeout : problem.code, message);
}

void require_free(const Reservation& held, const std::vector<Gpu>& gpus, std::string_view verb) {
    if (held.problem) fail_with(*held.problem, cat("could not ", verb, ": ", held.problem->text));
    std::string message;
    SelectionError::Reasons reasons;
    for (const Gpu& gpu : gpus) {
        if (!held.taken.contains(gpu.uuid)) continue;
        reasons[gpu.uuid] = {held.taken.at(gpu.uuid)};
        message += cat(to_string(gpu), " was left alone: ", held.taken.at(gpu.uuid), ". ");
    }
    if (!reasons.empty())
        throw SelectionError(cat(message, "Use force to ", verb, " anyway"), reasons, true);
}

/// For the end of a message.
std::string quarantine_and_tell(const Gpu& gpu, const std::string& reason) {
    const auto error = try_to_quarantine(gpu, reason);
    return error ? ". It could not be quarantined: " + *error : ". It is now quarantined";
}

}  // namespace

Measurement measure(const Gpu& gpu, Seconds timeout, const Progress& progress, bool force) {
    require_usable(gpu, "measure");
    const Reservation held({gpu}, force, timeout);
    if (!force) require_free(held, {gpu}, "measure");
    Measurement result;
    int done = 0;
    bool wrong = false;
    const auto problem =
        run_helper({"measure", gpu.uuid, timeout, true, gpu.uuid}, [&](std::string_view line) {
            if (line.starts_with('{')) {
                result = from_line<Measurement>(line);
            } else if (line == wrong_result) {
                wrong = true;
            } else if (progress) {
                progress(line, done++, measure_steps);
            }
        });
    for (const auto& [uuid, why] : held.taken)
        result.notes.push_back(why + ", whose job may have been slowed too");
    result.simulated = simulator_loaded();
    if (!problem) return result;
    fail_with(
        *problem,
        cat("measuring ", to_string(gpu), " failed: ", problem->text,
            wrong ? quarantine_and_tell(gpu, "while it was measured, " + problem->text) : ""));
}

PeerReport verify_peers(const std::vector<Gpu>& gpus, Seconds timeout, const Progress& progress,
                        bool force) {
    std::ignore = Deadline(timeout);
    if (gpus.empty())
        throw DeviceNotFoundError(cudaErrorNoDevice,
                                  "there is no GPU to verify. `mrcudapy doctor` says why");
    for (const Gpu& gpu : gpus) require_usable(gpu, "verify");
    const Reservation held(gpus, force, timeout);
    if (!force) require_free(held, gpus, "verify");
    PeerReport report = run_verification(gpus, timeout, progress);
    report.simulated = simulator_loaded();
    // Between two GPUs, wrong bytes could be the fault of either, or of the host.
    for (PeerCheck& each : report.checks) {
        const std::array verdicts{each.copy, each.kernel_read, each.kernel_write};
        if (each.accessor == each.peer && std::ranges::count(verdicts, PeerVerdict::corrupt) != 0)
            each.problems.back() +=
                quarantine_and_tell(gpus[each.peer], "it failed to verify against itself: " +
                                                         join(each.problems, "; "));
    }
    return report;
}

}  // namespace mrcudapy
