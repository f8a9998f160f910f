#include "probe/unit_trial.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <utility>

#include "mrcudapy/errors.hpp"

namespace mrcudapy::detail {
namespace {

constexpr unsigned single_cases = 64;
constexpr unsigned chain_cases = 8;
constexpr unsigned most_voters = 5;
constexpr Seconds launch_length{0.002};
constexpr long mismatches_kept = 8;
constexpr std::size_t rates_kept = 64;
/// A multiprocessor lags if it takes this many times the median.
constexpr double lag = 1.15;

constexpr std::size_t table_words = std::size_t{single_cases} * warp_lanes * lane_words;

}  // namespace

TrialBench::TrialBench(const Device& device)
    : TimedStream(device),
      blocks(device.multiprocessor_count()),
      // Half of it, because the large cards keep a second copy of each line.
      cache_words(std::max(device.l2_cache_size() / 8 / blocks / 32 * 32, trial_threads)),
      operands(reinterpret_cast<Words*>(allocate(table_words))),
      answers(reinterpret_cast<Words*>(allocate(table_words))),
      scratch(allocate(std::max(most_voters * table_words, std::size_t{blocks} * cache_words))),
      staging(make_pinned(most_voters * table_words * 4)),
      outcomes(make_pinned(blocks * sizeof(TrialOutcome))) {}

UnitTrial::UnitTrial(Unit unit, const TrialBench& bench, std::vector<Mismatch>& mismatches)
    : unit_(std::move(unit)), bench_(bench), mismatches_(mismatches) {
    if (unit_.skipped) return;
    try {
        kernel_.emplace(unit_.file, unit_.kernel.data());
    } catch (const CudaError& error) {
        const bool is_refused =
            error.code() == cudaErrorInvalidPtx || error.code() == cudaErrorUnsupportedPtxVersion;
        if (!is_refused || unit_.file == "units") throw;
        unit_.skipped = "the driver does not take its code";
        return;
    }
    trial_.scratch = bench.scratch;
    trial_.outcomes = reinterpret_cast<TrialOutcome*>(bench.outcomes.get());
    if (unit_.storage == Unit::Storage::cache) trial_.words = bench.cache_words;
    if (unit_.storage != Unit::Storage::shared) return;
    trial_.words = kernel_->take_all_shared_memory(bench.device()) / 4;
}

void UnitTrial::run(Random& random) {
    const std::size_t known = mismatches_.size();
    for (const unsigned steps : {1U, chain_steps}) {
        if (!kernel_ || mismatches_.size() > known) return;
        prepare(random, steps);
        for (int left = steps == 1 ? 2 : 4; left > 0; --left) {
            launch(launch_length);
            collect();
        }
    }
}

void UnitTrial::prepare(Random& random, unsigned steps) {
    pace_ = 0;
    trial_.steps = steps;
    trial_.cases = steps == 1 ? single_cases : chain_cases;
    trial_.seed = random();
    if (unit_.make_cases == nullptr) return;
    const Cases cases = unit_.make_cases(random, trial_.cases, steps);
    trial_.operands = upload(bench_.operands, cases.operands);
    voted_ = cases.answers.empty() || cases.tolerance > 0;
    trial_.answers = upload(bench_.answers, voted_ ? vote(cases) : cases.answers);
}

void UnitTrial::copy(void* to, const void* from, std::size_t rows) const {
    bench_.must(
        cudaMemcpyAsync(to, from, rows * sizeof(Words), cudaMemcpyDefault, bench_.stream()));
    bench_.finish();
}

const Words* UnitTrial::upload(Words* to, const std::vector<Words>& table) const {
    std::ranges::copy(table, reinterpret_cast<Words*>(bench_.staging.get()));
    copy(to, bench_.staging.get(), table.size());
    return to;
}

void UnitTrial::queue(unsigned blocks, const Trial& trial) const {
    std::fill_n(trial.outcomes, blocks, TrialOutcome{});
    kernel_->launch(blocks, trial_threads, bench_.stream(), trial);
}

/// The answers on which most of a few multiprocessors agree. All are then held to those.
std::vector<Words> UnitTrial::vote(const Cases& cases) {
    const unsigned voters = std::min(most_voters, bench_.blocks);
    const std::size_t rows = cases.operands.size();
    Trial ballot = trial_;
    ballot.answers = nullptr;
    ballot.rounds = ballot.cases;
    queue(voters, ballot);
    auto* const votes = reinterpret_cast<Words*>(bench_.staging.get());
    copy(votes, ballot.scratch, voters * rows);
    std::vector<Words> answers(rows);
    std::array<unsigned, most_voters> given{};
    for (std::size_t word = 0; word < rows * lane_words; ++word) {
        const auto [row, i] = std::pair(word / lane_words, word % lane_words);
        for (unsigned voter = 0; voter < voters; ++voter)
            given[voter] = votes[(voter * rows) + row].at[i];
        // What a majority gives is also the median.
        std::nth_element(given.begin(), given.begin() + (voters / 2), given.begin() + voters);
        unsigned& answer = answers[row].at[i] = given[voters / 2];
        if (cases.answers.empty()) continue;
        const unsigned near = cases.answers[row].at[i];
        if (!(std::abs(std::bit_cast<float>(answer) - std::bit_cast<float>(near)) <=
              cases.tolerance))
            answer = near;
    }
    return answers;
}

void UnitTrial::launch(Seconds length) {
    // Storage needs an even number, so that each bit is tried both ways.
    const double least = unit_.make_cases != nullptr ? trial_.cases : 2;
    trial_.rounds = static_cast<unsigned>(std::clamp(pace_ * length.count(), least, 1e7)) & ~1U;
    queue(bench_.blocks, trial_);
}

void UnitTrial::collect() {
    bench_.finish();
    const std::span<const TrialOutcome> outcomes(trial_.outcomes, bench_.blocks);
    for (const TrialOutcome& each : outcomes) {
        reached_.insert(each.multiprocessor);
        const auto is_told = [&](const Mismatch& told) {
            return told.test == unit_.name &&
                   std::cmp_equal(told.multiprocessor.value(), each.multiprocessor);
        };
        if (each.wrong == 0 || std::ranges::any_of(mismatches_, is_told) ||
            std::ranges::count(mismatches_, unit_.name, &Mismatch::test) == mismatches_kept)
            continue;
        mismatches_.push_back({.test = std::string(unit_.name),
                               .multiprocessor = static_cast<int>(each.multiprocessor),
                               .expected = static_cast<unsigned>(each.wrong >> 32U),
                               .found = static_cast<unsigned>(each.wrong)});
    }
    note_times(outcomes);
}

void UnitTrial::note_times(std::span<const TrialOutcome> outcomes) {
    std::vector<double> times;
    std::set<unsigned> places;
    double paces = 0;
    for (const TrialOutcome& each : outcomes) {
        paces += trial_.rounds /
                 times.emplace_back(std::max(static_cast<double>(each.nanoseconds), 1e3) / 1e9);
        places.insert(each.multiprocessor);
    }
    const Figure usual = summarise(times);
    const bool was_sized = std::exchange(pace_, trial_.rounds / usual.high) > 0;
    if (!was_sized || trial_.steps == 1) return;
    const double round = unit_.make_cases != nullptr ? trial_threads * trial_.steps : trial_.words;
    if (rates_.size() == rates_kept) rates_.erase(rates_.begin());
    rates_.push_back(paces * round * unit_.work / (unit_.rate_unit == "GB/s" ? 1e9 : 1e12));
    // Two blocks that share a multiprocessor, as under MPS, slow each other.
    if (!unit_.is_local || places.size() < outcomes.size()) return;
    ++timed_;
    for (std::size_t i = 0; i < times.size(); ++i) {
        if (times[i] > lag * usual.median) ++lags_[outcomes[i].multiprocessor];
    }
}

UnitResult UnitTrial::result() const {
    UnitResult result{.name = std::string(unit_.name),
                      .skipped = unit_.skipped,
                      .multiprocessors = static_cast<int>(reached_.size()),
                      .voted = voted_,
                      .rate_unit = std::string(unit_.rate_unit)};
    if (!rates_.empty()) result.rate = summarise(rates_).median;
    for (const auto& [multiprocessor, count] : lags_) {
        if (4 * count > 3 * timed_) result.lagging.push_back(static_cast<int>(multiprocessor));
    }
    return result;
}

}  // namespace mrcudapy::detail
