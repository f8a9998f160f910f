#include "health/speed_rules.hpp"

#include <algorithm>
#include <map>

#include "base/text.hpp"

namespace mrcudapy::detail {
namespace {

/// Healthy cards of one model differ by several percent at their power limit.
constexpr double slow_share = 0.85;
/// Of its peak. The test reaches about 0.6, so this takes a clock of a third of the maximum.
constexpr double crawling_share = 0.2;

std::optional<double> tested_rate(const Gpu& gpu, const std::string& name) {
    if (!gpu.self_test) return std::nullopt;
    const auto unit = std::ranges::find(gpu.self_test->units, name, &UnitResult::name);
    return unit != gpu.self_test->units.end() && gpu.self_test->is_comparable(*unit) ? unit->rate
                                                                                     : std::nullopt;
}

/// Not a median: one fault of a baseboard can slow most of them.
double siblings_best(const Subject& it, const std::string& name) {
    double best = 0;
    for (const Gpu* sibling : it.siblings)
        best = std::max(best, tested_rate(*sibling, name).value_or(0));
    return best;
}

std::string load_text(const SelfTest& test) {
    if (!test.clock_mhz || !test.power_w) return "";
    return cat(". Under full load it ran at ", fixed(*test.clock_mhz, 0), " MHz and ",
               fixed(*test.power_w, 0), " W");
}

}  // namespace

Judgement judge_lag(const Subject& it) {
    if (!it.gpu.self_test || it.gpu.self_test->shared) return {};
    std::map<int, std::vector<std::string>> units;
    for (const UnitResult& unit : it.gpu.self_test->units) {
        for (const int each : unit.lagging) units[each].push_back(printable(unit.name));
    }
    if (units.empty()) return {};
    std::vector<int> numbers;
    numbers.reserve(units.size());
    for (const auto& [number, names] : units) numbers.push_back(number);
    return found(
        "slow_multiprocessor", Severity::warning,
        units.size() == 1 ? "has a multiprocessor that lags" : "has multiprocessors that lag",
        cat(units.size() == 1 ? "multiprocessor " : "multiprocessors ", join(numbers),
            " took over 15% longer than the rest, in ", join(units.begin()->second)),
        "A kernel ends with its slowest part. Test it again after a reset, and replace it if it "
        "still lags.");
}

Judgement judge_speed(const Subject& it) {
    const auto& test = it.gpu.self_test;
    if (!test || !test->ok()) return {};
    if (test->shared)
        return unknown(
            "its speed was not judged, because another process may have been computing on it");
    // A slice has a share of a card, and a vGPU a share of its time.
    if (it.gpu.parent_uuid || it.health.virtualization == "vgpu") return {};
    std::multimap<double, std::string> shortfalls;
    for (const UnitResult& unit : test->units) {
        const auto rate = tested_rate(it.gpu, unit.name);
        if (!rate) continue;
        const auto below = [&](double share, double wanted, const char* whose) {
            if (*rate >= share * wanted) return false;
            shortfalls.emplace(*rate / wanted,
                               printable(cat(unit.name, " gave ", fixed(*rate, *rate < 10 ? 2 : 0),
                                             " ", unit.rate_unit, ", which is ",
                                             fixed(100 * *rate / wanted, 0), "% of ", whose)));
            return true;
        };
        if (!below(slow_share, siblings_best(it, unit.name), "its best sibling's") &&
            unit.name == "fp32")
            below(crawling_share, it.gpu.peak_fp32_tflops().value_or(0), "its peak");
    }
    if (shortfalls.empty()) return {};
    const std::size_t more = shortfalls.size() - 1;
    return found("slow_gpu", Severity::warning, "is slow",
                 cat(shortfalls.begin()->second,
                     more > 0 ? cat(", and ", counted(more, "other part"), " fell short too") : "",
                     load_text(*test)),
                 "Check its cooling, its power limit and whether its clocks are locked. A job on "
                 "several GPUs runs at the pace of the slowest.");
}

}  // namespace mrcudapy::detail
