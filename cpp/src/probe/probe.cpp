// The caller's side of the probes.

#include "mrcudapy/probe.hpp"

#include <algorithm>

#include "base/deadline.hpp"
#include "driver/cuda_error.hpp"
#include "machine/liveness.hpp"
#include "mrcudapy/selection.hpp"
#include "os/helper_spawn.hpp"
#include "probe/measure_job.hpp"
#include "probe/verify_job.hpp"
#include "snapshot/json_codec.hpp"

namespace mrcudapy {

using namespace detail;

namespace {

constexpr std::array step_names{"copy", "kernel read", "kernel write"};
constexpr std::array step_verdicts{&PeerCheck::copy, &PeerCheck::kernel_read,
                                   &PeerCheck::kernel_write};
constexpr std::string_view bad_link_hint =
    "This is typical of an IOMMU that translates, or of PCIe ACS. Try iommu=pt, or disable ACS; "
    "until then, avoid peer access (NCCL_P2P_DISABLE=1)";

void require_usable(const Gpu& gpu, std::string_view verb) {
    require_live(gpu, verb);
    // A GPU outside the mask may be another job's.
    if (!gpu.ordinal)
        throw std::invalid_argument(cat("cannot ", verb, " ", to_string(gpu), ": ",
                                        gpu.hidden_reason.value_or("it is hidden")));
}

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
    }

    PeerReport run(Seconds timeout) && {
        while (step_ < total()) {
            announce();
            bool ready = false;
            const HelperRequest request{"verify", cat(step_, ",", gpus_.size()), timeout, true,
                                        visible_devices_value(gpus_)};
            const auto problem = run_helper(request, [&](std::string_view line) {
                if (std::exchange(ready, true)) {
                    record(from_line<PeerStep>(line), "the bytes that arrived are wrong");
                    announce();
                }
            });
            if (!problem) break;
            // If CUDA did not even start, it would not for any later step either.
            for (const int last = ready ? std::min(step_ + 1, total()) : total(); step_ < last;) {
                record({problem->timed_out ? PeerVerdict::timed_out : PeerVerdict::failed},
                       problem->text, ready);
            }
        }
        return std::move(report_);
    }

private:
    int total() const { return static_cast<int>(report_.checks.size()) * steps_per_pair; }

    void announce() const {
        if (!progress_ || step_ == total()) return;
        const PeerCheck& pair = report_.checks[step_ / steps_per_pair];
        progress_(cat(*gpus_[pair.accessor].ordinal, " to ", *gpus_[pair.peer].ordinal, ": ",
                      step_names.at(step_ % steps_per_pair)),
                  step_, total());
    }

    void record(const PeerStep& result, std::string_view problem, bool started = true) {
        const int kind = step_ % steps_per_pair;
        PeerCheck& pair = report_.checks.at(step_++ / steps_per_pair);
        pair.*step_verdicts.at(kind) = result.verdict;
        if (kind == 0)
            std::tie(pair.bandwidth_gb_s, pair.latency_us) =
                std::tie(result.bandwidth_gb_s, result.latency_us);
        if (result.verdict <= PeerVerdict::unsupported) return;
        const bool link_suspect =
            started && pair.accessor != pair.peer && result.verdict != PeerVerdict::failed;
        pair.problems.push_back(
            cat(step_names.at(kind), ": ", problem, link_suspect ? cat(". ", bad_link_hint) : ""));
    }

    const std::vector<Gpu>& gpus_;
    const Progress& progress_;
    PeerReport report_;
    int step_ = 0;
};

}  // namespace

Measurement measure(const Gpu& gpu, Seconds timeout, const Progress& progress) {
    require_usable(gpu, "measure");
    Measurement result;
    int done = 0;
    const auto problem =
        run_helper({"measure", gpu.uuid, timeout, true, gpu.uuid}, [&](std::string_view line) {
            if (line.starts_with('{')) {
                result = from_line<Measurement>(line);
            } else if (progress) {
                progress(line, done++, measure_steps);
            }
        });
    if (!problem) return result;
    const std::string message = cat("measuring ", to_string(gpu), " failed: ", problem->text);
    if (problem->code == cudaErrorMemoryAllocation) throw OutOfMemoryError(problem->code, message);
    throw CudaError(problem->timed_out ? cudaErrorTimeout : problem->code, message);
}

PeerReport verify_peers(const std::vector<Gpu>& gpus, Seconds timeout, const Progress& progress) {
    std::ignore = Deadline(timeout);
    if (gpus.empty())
        throw DeviceNotFoundError(cudaErrorNoDevice,
                                  "there is no GPU to verify. `mrcudapy doctor` says why");
    for (const Gpu& gpu : gpus) require_usable(gpu, "verify");
    return Verification(gpus, progress).run(timeout);
}

}  // namespace mrcudapy
