// The self-test's trials of units. A sound unit finds nothing wrong, so nothing is worked out here:
// this gives each multiprocessor's time, and the faults that the machine file plants.

#include "probe/kernels/trial.hpp"
#include "work.hpp"

namespace simulator {
namespace {

using namespace mrcudapy::detail;

/// The last bit of one lane's first result.
constexpr unsigned bad_lane = 17;

bool is_bad(const Gpu& gpu, const std::string& unit, unsigned multiprocessor) {
    if (gpu.spec.value("wrong_arithmetic", false)) return unit == "fp32";
    const bool has_fault = gpu.spec.contains("bad_multiprocessor") || gpu.spec.contains("bad_unit");
    return has_fault && gpu.spec.value("bad_unit", "fp32") == unit &&
           gpu.spec.value("bad_multiprocessor", 0U) == multiprocessor;
}

void cast_vote(const Trial& trial, unsigned block, bool bad) {
    const unsigned rows = trial.cases * warp_lanes;
    Words* table = reinterpret_cast<Words*>(trial.scratch) + (std::size_t{block} * rows);
    std::transform(trial.operands, trial.operands + rows, table, special_functions);
    if (bad) table[bad_lane].at[0] ^= 1U;
}

double seconds_of(const Trial& trial, const std::string& unit, Gpu& gpu) {
    const double steps = trial.words > 0 ? trial.words : trial_threads * trial.steps;
    return 16 * steps * trial.rounds * gpu.attributes[cudaDevAttrMultiProcessorCount] /
           rate_of(gpu, unit == "fp64" ? "fp64" : "fp32");
}

}  // namespace

Task prepare_trial(const std::string& kernel, dim3 grid, void** args, Gpu& gpu) {
    const Trial trial = *static_cast<Trial*>(args[0]);
    // Full load borrows a unit's kernel, and is the only work with chains of this length.
    const std::string unit = trial.steps == load_steps ? "full_load" : kernel;
    const double seconds = seconds_of(trial, unit, gpu);
    const auto run = [=, &gpu] {
        for (unsigned block = 0; block < grid.x; ++block) {
            const bool lags = gpu.spec.value("slow_multiprocessor", ~0U) == block;
            const bool bad = is_bad(gpu, unit, block);
            TrialOutcome& outcome = trial.outcomes[block];
            outcome = {0, static_cast<unsigned long long>(seconds * (lags ? 1.5e9 : 1e9)), block};
            if (trial.words == 0 && trial.answers == nullptr) {
                cast_vote(trial, block, bad);
            } else if (bad) {
                const unsigned long long right = trial.words > 0
                                                     ? pattern_word(bad_lane, trial.seed)
                                                     : trial.answers[bad_lane].at[0];
                outcome.wrong = (right << 32U) | (right ^ 1U);
            }
        }
    };
    return {run, seconds};
}

}  // namespace simulator
