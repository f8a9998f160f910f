#include "health/probe_rules.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>

#include "base/text.hpp"
#include "health/xids.hpp"

namespace mrcudapy::detail {

namespace {

std::string hex(std::uint64_t value) {
    std::array<char, 16> digits{};
    return cat("0x", std::string(digits.begin(),
                                 std::to_chars(digits.begin(), digits.end(), value, 16).ptr));
}

std::string bit_text(std::uint32_t wrong) {
    return std::has_single_bit(wrong) ? cat(" (bit ", std::countr_zero(wrong), ")")
                                      : cat(" (", std::popcount(wrong), " bits differ)");
}

std::string mismatch_text(const Mismatch& wrong) {
    return cat(printable(wrong.test),
               wrong.multiprocessor ? cat(" on multiprocessor ", *wrong.multiprocessor) : "",
               wrong.address ? " at " + hex(*wrong.address) : "", " gave ", hex(wrong.found),
               ", not ", hex(wrong.expected), bit_text(wrong.found ^ wrong.expected));
}

}  // namespace

std::string failure_text(const SelfTest& test) {
    constexpr std::size_t shown = 4;
    std::vector<std::string> seen;
    for (std::size_t i = 0; i < std::min(test.mismatches.size(), shown); ++i)
        seen.push_back(mismatch_text(test.mismatches[i]));
    if (test.mismatches.size() > shown)
        seen.push_back(cat("and ", test.mismatches.size() - shown, " more"));
    if (!test.mismatches.empty() && test.seed) seen.push_back(cat("the seed was ", *test.seed));
    if (!test.peer_problems.empty())
        seen.push_back(cat(printable(test.peer_problems.front()),
                           test.peer_problems.size() > 1
                               ? cat("; and ", test.peer_problems.size() - 1, " more on its links")
                               : ""));
    if (test.xids && !test.xids->empty()) seen.push_back(xid_text(*test.xids));
    if (test.new_ecc_errors > 0)
        seen.push_back(counted(*test.new_ecc_errors, "new uncorrected ECC error"));
    if (test.error) seen.push_back(printable(*test.error));
    return join(seen, "; ");
}

Judgement judge_self_test(const Subject& it) {
    const auto& test = it.gpu.self_test;
    if (!test || test->ok()) return {};
    if (test->skipped) return unknown(*test->skipped);
    if (!test->peer_problems.empty())
        return found("self_test_failed", Severity::error, "failed on a link to another GPU",
                     failure_text(*test),
                     "It passed by itself. `mrcudapy verify` shows each link.");
    const bool blamed = test->faulty || !test->mismatches.empty() || test->new_ecc_errors > 0U;
    return found(
        "self_test_failed", Severity::error, "failed its self-test", failure_text(*test),
        blamed ? "Drain it, and test it again after a reset. Replace it if it fails twice."
               : "The test did not finish, and the card may be sound. Cure what stopped it, and "
                 "test it again.");
}

Judgement judge_self_test_watch(const Subject& it) {
    const auto& test = it.gpu.self_test;
    if (!test || !test->ok()) return {};
    std::vector<std::string> blind;
    if (!test->xids) blind.emplace_back("Xids");
    if (!test->new_ecc_errors) blind.emplace_back("ECC errors");
    if (!test->slowdown) blind.emplace_back("slowdown");
    const auto& attributes = it.gpu.attributes;
    if (attributes && attributes->contains(Attribute::multiprocessor_count) &&
        test->multiprocessors < attributes->at(Attribute::multiprocessor_count))
        blind.emplace_back("some multiprocessors");
    return blind.empty() ? Judgement{}
                         : unknown(cat("the self-test could not watch ", join(blind)));
}

Judgement judge_quarantine(const Subject& it) {
    const auto& [now, history] = std::tie(it.gpu.quarantine, it.gpu.quarantine_history);
    if (!now && history) return {};
    if (!now) return unknown(it.gpu.live ? "" : "this record does not tell");
    const std::size_t cleared =
        history ? std::ranges::count_if(
                      *history, [](const Quarantine& each) { return each.cleared_at.has_value(); })
                : 0;
    return found("quarantined", Severity::error, "is quarantined",
                 cat(printable(now->reason), "; by ", printable(now->by),
                     cleared > 0 ? cat("; cleared ", counted(cleared, "time"), " before") : ""),
                 "Once it has been repaired, run `mrcudapy quarantine clear GPU`. Replace it if it "
                 "fails again.");
}

Judgement judge_measurement(const Subject& it) {
    if (!it.gpu.measurement_error) return {};
    return found("measurement_failed", Severity::error, "could not be measured",
                 printable(*it.gpu.measurement_error),
                 "Run `mrcudapy doctor --deep` there while it is idle.");
}

}  // namespace mrcudapy::detail
