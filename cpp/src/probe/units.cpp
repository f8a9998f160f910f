#include "probe/units.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "driver/runtime.hpp"
#include "probe/tensor_cases.hpp"

namespace mrcudapy::detail {
namespace {

constexpr Version volta{7, 0};
constexpr Version turing{7, 5};
constexpr Version ampere{8, 0};

/// A step of `MULTIPLY` gives each lane 8 sums of `depth` products.
constexpr double tensor_work(int depth) { return 2.0 * 8 * depth; }

Unit from(Version first, Version card, Unit unit) {
    if (card < first) unit.skipped = cat("it needs compute capability ", to_string(first));
    return unit;
}

Unit tensor_fp16(Version card) {
    if (card < turing)
        return from(volta, card,
                    {"tensor_fp16", "tensor_sm70", volta_cases, tensor_work(8), "TFLOP/s"});
    return {"tensor_fp16", card < ampere ? "tensor_sm75" : "tensor_sm80", fp16_cases,
            tensor_work(16), "TFLOP/s"};
}

Unit tensor_fp64(const Device& device) {
    Unit unit{"tensor_fp64", "tensor_sm80", tensor_fp64_cases, tensor_work(4) / 2, "TFLOP/s"};
    if (device.attribute(Attribute::single_to_double_precision_perf_ratio) > 2)
        unit.skipped = "this card's tensor cores lack FP64";
    return from(ampere, device.compute_capability(), unit);
}

Unit tensor_fp8(Version card) {
    Unit unit{"tensor_fp8", "tensor_sm89", fp8_cases, tensor_work(32), "TFLOP/s"};
    if (card == Version{9, 0}) {
        unit.file = "tensor_sm90a";
    } else if (card.major == 10 || card.major == 11) {
        // There, the portable instruction would only try the FP16 multipliers again.
        unit.skipped = "on this card it needs tcgen05 instructions, which the test lacks";
    } else if (runtime().driver_version < 12040) {
        unit.skipped = "it needs driver 550";
    }
    return from({8, 9}, card, unit);
}

/// The smallest Turing chips take the instructions, and run them slowly on other units.
bool lacks_tensor_cores(const Device& device) {
    constexpr std::array models{"GTX 16", "MX4",   "MX5",    " T400",  " T500",
                                " T550",  " T600", " T1000", " T1200", " T2000"};
    return device.compute_capability() == turing &&
           std::ranges::any_of(models, [&](const char* model) {
               return device.name().find(model) != std::string::npos;
           });
}

Unit fp32() { return {"fp32", "units", fp32_cases, 16, "TFLOP/s"}; }

}  // namespace

std::vector<Unit> units_of(const Device& device) {
    using enum Unit::Storage;
    const Version card = device.compute_capability();
    std::vector<Unit> units{
        {"integer", "units", integer_cases, 32, "TOP/s"},
        fp32(),
        {"fp64", "units", fp64_cases, 8, "TFLOP/s"},
        {"special", "units", special_cases, 8, "TOP/s"},
        {"shuffle", "units", shuffle_cases, 8, "TOP/s"},
        {"atomics", "units", atomics_cases, 12, "TOP/s", false},
        {"shared_memory", "units", nullptr, 8, "GB/s", true, shared},
        {"l2_cache", "units", nullptr, 8, "GB/s", false, cache},
        tensor_fp16(card),
        from(ampere, card, {"tensor_bf16", "tensor_sm80", bf16_cases, tensor_work(16), "TFLOP/s"}),
        from(ampere, card, {"tensor_tf32", "tensor_sm80", tf32_cases, tensor_work(8), "TFLOP/s"}),
        tensor_fp64(device),
        from(turing, card,
             {"tensor_int8", card < ampere ? "tensor_sm75" : "tensor_sm80", int8_cases,
              tensor_work(32), "TOP/s"}),
        tensor_fp8(card),
    };
    for (Unit& unit : units) {
        if (unit.file != "units" && lacks_tensor_cores(device))
            unit.skipped = "this card has no tensor cores";
    }
    return units;
}

Unit full_load_of(const Device& device) {
    const Version card = device.compute_capability();
    const bool has_tensor_cores = card >= volta && !lacks_tensor_cores(device);
    Unit unit = has_tensor_cores ? tensor_fp16(card) : fp32();
    unit.name = "full_load";
    if (has_tensor_cores) unit.make_cases = inexact_fp16_cases;
    unit.is_local = false;  // The memory test takes some of its time.
    return unit;
}

}  // namespace mrcudapy::detail
