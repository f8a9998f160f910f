#include "device/derived_facts.hpp"

#include <limits>

#include "mrcudapy/lanes.hpp"

namespace mrcudapy::detail {
namespace {

std::optional<double> total_lanes(const AttributeSource& source,
                                  decltype(fp32_lanes_per_sm)& lanes_per_sm) {
    const auto major = source(Attribute::compute_capability_major);
    const auto minor = source(Attribute::compute_capability_minor);
    const auto count = nonzero(source, Attribute::multiprocessor_count);
    if (!major || !minor || !count) return std::nullopt;
    const auto lanes = lanes_per_sm(*major, *minor);
    if (!lanes) return std::nullopt;
    return static_cast<double>(*lanes) * *count;
}

std::optional<double> peak_tflops(const AttributeSource& source, std::optional<double> lanes) {
    const auto clock = megahertz(source, Attribute::clock_rate);
    if (!lanes || !clock) return std::nullopt;
    return 2 * *lanes * *clock / 1e6;  // A fused multiply-add counts twice.
}

}  // namespace

std::optional<int> nonzero(const AttributeSource& source, Attribute attribute) {
    const auto value = source(attribute);
    return value > 0 ? value : std::nullopt;
}

std::optional<double> megahertz(const AttributeSource& source, Attribute clock) {
    const auto kilohertz = nonzero(source, clock);
    if (!kilohertz) return std::nullopt;
    return *kilohertz / 1000.0;
}

std::optional<int> cuda_cores(const AttributeSource& source) {
    const auto lanes = total_lanes(source, fp32_lanes_per_sm);
    if (!lanes || *lanes > std::numeric_limits<int>::max()) return std::nullopt;
    return static_cast<int>(*lanes);
}

std::optional<double> peak_bandwidth_gb_s(const AttributeSource& source) {
    // Integrated GPUs report clocks that give nonsense: 13 MHz on Tegra X1, double on GB10.
    if (nonzero(source, Attribute::integrated)) return std::nullopt;
    const auto clock = megahertz(source, Attribute::memory_clock_rate);
    const auto bits = nonzero(source, Attribute::global_memory_bus_width);
    if (!clock || !bits) return std::nullopt;
    return 2 * *clock * *bits / 8 / 1e3;  // Two transfers a cycle.
}

std::optional<double> peak_fp32_tflops(const AttributeSource& source) {
    return peak_tflops(source, total_lanes(source, fp32_lanes_per_sm));
}

std::optional<double> peak_fp64_tflops(const AttributeSource& source) {
    // Cards of one capability differ, so the card's own word comes before our table.
    const auto ratio = nonzero(source, Attribute::single_to_double_precision_perf_ratio);
    if (const auto fp32 = peak_fp32_tflops(source); fp32 && ratio) return *fp32 / *ratio;
    return peak_tflops(source, total_lanes(source, fp64_lanes_per_sm));
}

}  // namespace mrcudapy::detail
