#include "probe/unit_cases.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <span>

namespace mrcudapy::detail {
namespace {

Cases random_words(Random& random, unsigned count) {
    const std::size_t rows = std::size_t{count} * warp_lanes;
    Cases cases{std::vector<Words>(rows), std::vector<Words>(rows)};
    for (Words& row : cases.operands) std::ranges::generate(row.at, std::ref(random));
    return cases;
}

/// IEEE 754 rounds a fused multiply-add exactly, so every processor gives the same bits.
template <class Real>
Cases multiply_adds(Random& random, unsigned count, unsigned steps) {
    using Reals = std::array<Real, sizeof(Words) / sizeof(Real)>;
    Cases cases = random_words(random, count);
    // A long chain stays in range, and keeps its errors, if its factors are near 1.
    const int spread = steps == 1 ? 40 : 1;
    for (std::size_t row = 0; row < cases.operands.size(); ++row) {
        auto in = std::bit_cast<Reals>(cases.operands[row]);
        for (Real& each : in) {
            int ignored = 0;
            each = std::ldexp(std::isnormal(each) ? std::frexp(each, &ignored) : Real{0.75},
                              static_cast<int>(random() % (2 * spread)) - spread + 1);
        }
        Reals out = in;
        for (unsigned step = 0; step < steps; ++step) {
            for (std::size_t i = 0; i < in.size(); ++i)
                out[i] = std::fma(out[i], in[(i + 1) % in.size()], in[(i + 2) % in.size()]);
        }
        cases.operands[row] = std::bit_cast<Words>(in);
        cases.answers[row] = std::bit_cast<Words>(out);
    }
    return cases;
}

}  // namespace

Cases integer_cases(Random& random, unsigned count, unsigned steps) {
    Cases cases = random_words(random, count);
    for (std::size_t row = 0; row < cases.operands.size(); ++row) {
        const auto& in = cases.operands[row].at;
        auto& out = cases.answers[row].at;
        for (unsigned step = 0; step < steps; ++step) {
            for (unsigned i = 0; i < lane_words; ++i)
                out[i] += (std::rotl(out[i], 7) ^ in[i]) * in[(i + 1) % lane_words];
        }
    }
    return cases;
}

Cases fp32_cases(Random& random, unsigned count, unsigned steps) {
    return multiply_adds<float>(random, count, steps);
}

Cases fp64_cases(Random& random, unsigned count, unsigned steps) {
    return multiply_adds<double>(random, count, steps);
}

Cases special_cases(Random& random, unsigned count, unsigned steps) {
    Cases cases = random_words(random, count);
    if (steps > 1) return {std::move(cases.operands)};
    for (std::size_t row = 0; row < cases.operands.size(); ++row)
        cases.answers[row] = special_functions(cases.operands[row]);
    cases.tolerance = 1e-5;  // PTX promises about 1e-6.
    return cases;
}

Cases shuffle_cases(Random& random, unsigned count, unsigned steps) {
    Cases cases = random_words(random, count);
    for (std::size_t first = 0; first < cases.operands.size(); first += warp_lanes) {
        const Words* in = &cases.operands[first];
        Words* out = &cases.answers[first];
        for (unsigned turn = 0; turn < steps * lane_words; ++turn) {
            const unsigned i = turn % lane_words;
            std::array<unsigned, warp_lanes> offered{};
            for (unsigned lane = 0; lane < warp_lanes; ++lane)
                offered[lane] = out[lane].at[i] + in[lane].at[i];
            for (unsigned lane = 0; lane < warp_lanes; ++lane)
                out[lane].at[i] = offered[in[lane].at[(i + 1) % lane_words] % warp_lanes];
        }
    }
    return cases;
}

Cases atomics_cases(Random& random, unsigned count, unsigned steps) {
    Cases cases = random_words(random, count);
    for (std::size_t row = 0; row < cases.operands.size(); ++row) {
        const auto& in = cases.operands[row].at;
        unsigned contended = 0;
        for (const Words& lane : std::span(&cases.operands[row - (row % warp_lanes)], warp_lanes))
            contended += lane.at[0];
        const unsigned far = std::max(in[4] + in[5], in[6]);
        cases.answers[row] = {{in[0], in[0] + in[1], std::max(in[0] + in[1], in[2]), in[4],
                               in[4] + in[5], far, far ^ in[7], contended}};
        for (unsigned& sum : cases.answers[row].at) sum *= steps;
    }
    return cases;
}

}  // namespace mrcudapy::detail
