#include "probe/tensor_cases.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>

namespace mrcudapy::detail {
namespace {

struct Format {
    unsigned width;
    /// 0 for an integer.
    int exponent_bits;
    /// The bits of an operand that count, and those that a sum surely keeps.
    int precision;
    int sum_precision = 23;

    /// `value` must be exact in this format, and normal.
    std::uint64_t encode(double value) const {
        if (exponent_bits == 0) return static_cast<std::uint8_t>(static_cast<int>(value));
        const auto bits = std::bit_cast<std::uint64_t>(value);
        const unsigned mantissa_bits = width - 1 - exponent_bits;
        const std::uint64_t exponent = (bits >> 52U & 0x7FFU) + (1U << (exponent_bits - 1)) - 1024;
        return (bits >> 63U << (width - 1)) | (exponent << mantissa_bits) |
               (bits << 12U >> (64 - mantissa_bits));
    }
};

constexpr Format fp16{16, 5, 11};

/// A lane's operands as numbers. The first half are from rows, and the second from columns.
using Lane = std::array<double, 32>;
using Warp = std::array<Lane, warp_lanes>;

/// One of a lane's results after one step, by the layouts in NVIDIA's guide to PTX. `count` is the
/// number of operands in a word.
using Layout = double (*)(const Warp& warp, unsigned lane, unsigned result, unsigned count);

double dot(const double* row, const double* column, unsigned count) {
    double sum = 0;
    for (unsigned i = 0; i < count; ++i) sum += row[i] * column[i];
    return sum;
}

/// Four lanes in a row hold a row, or a column, between them.
double usual_layout(const Warp& warp, unsigned lane, unsigned result, unsigned count) {
    const unsigned column = (lane % 4 * 2) + (result % 2);
    double sum = 0;
    for (unsigned part = 0; part < 8; ++part) {
        const unsigned half = part / 4;
        sum += dot(&warp[(lane / 4 * 4) + (part % 4)][((2 * half) + (result / 2 % 2)) * count],
                   &warp[(column * 4) + (part % 4)][(4 + (result / 4 * 2) + half) * count], count);
    }
    return sum;
}

double fp64_layout(const Warp& warp, unsigned lane, unsigned result, unsigned /*count*/) {
    const unsigned column = (lane % 4 * 2) + (result % 2);
    double sum = 0;
    for (unsigned part = 0; part < 4; ++part)
        sum +=
            warp[(lane / 4 * 4) + part][result / 2] * warp[(column * 4) + part][2 + (result / 2)];
    return sum;
}

/// One lane holds a whole row and a whole column. Lanes 0 to 3 work with 16 to 19, and so on.
double volta_layout(const Warp& warp, unsigned lane, unsigned result, unsigned /*count*/) {
    const unsigned row = (lane & 0x1DU) + (result & 2U);
    const unsigned column = (lane & 0xEU) + (result & 1U) + (result / 4 * 16);
    return dot(warp[row].data(), &warp[column][8], 8);
}

/// Fills one case. Rows and columns take turns to have the more bits, of `room` in all.
void fill_case(Random& random, const Format& format, int room, bool wide_rows, Warp& warp,
               Words* words) {
    const unsigned count = 8 * sizeof(Words) / format.width;
    const int wide = std::min(format.precision, room);
    const int narrow = std::min(format.precision, room - wide);
    std::array<double, 2> scales{};
    for (unsigned lane = 0; lane < warp_lanes; ++lane) {
        if (lane % 4 == 0)
            for (double& scale : scales) scale = std::ldexp(0.25, static_cast<int>(random() % 8));
        for (unsigned i = 0; i < count; ++i) {
            const bool of_row = i < count / 2;
            const std::uint64_t range = std::uint64_t{1} << (of_row == wide_rows ? wide : narrow);
            const std::uint64_t drawn = random();
            const double whole =
                static_cast<double>(1 + (drawn / 2 % range)) * (drawn % 2 == 0 ? 1 : -1);
            warp[lane][i] = format.exponent_bits == 0
                                ? static_cast<double>(drawn % 256) - 128
                                : whole * scales[of_row ? 0 : 1] / static_cast<double>(range);
            const std::uint64_t bits = format.encode(warp[lane][i]) << (i * format.width % 32);
            unsigned* word = &words[lane].at[i * format.width / 32];
            word[0] |= static_cast<unsigned>(bits);
            if (format.width == 64) word[1] = bits >> 32U;
        }
    }
}

Cases products(Random& random, unsigned count, unsigned steps, const Format& format,
               Layout layout = usual_layout) {
    const std::size_t rows = std::size_t{count} * warp_lanes;
    Cases cases{std::vector<Words>(rows), std::vector<Words>(rows)};
    const unsigned terms = steps * 256 / format.width;
    const int room = format.sum_precision - static_cast<int>(std::bit_width(terms - 1));
    Warp warp{};
    for (std::size_t row = 0; row < rows; ++row) {
        const unsigned lane = row % warp_lanes;
        if (lane == 0)
            fill_case(random, format, room, row / warp_lanes % 2 == 0, warp, &cases.operands[row]);
        const auto result = [&](unsigned i) {
            return steps * layout(warp, lane, i, 32 / format.width);
        };
        auto& answer = cases.answers[row];
        if (format.width == 64) {
            answer = std::bit_cast<Words>(std::array{result(0), result(1), result(2), result(3)});
            continue;
        }
        for (unsigned i = 0; i < lane_words; ++i) {
            answer.at[i] = format.exponent_bits == 0
                               ? static_cast<int>(result(i))
                               : std::bit_cast<int>(static_cast<float>(result(i)));
        }
    }
    return cases;
}

}  // namespace

Cases fp16_cases(Random& random, unsigned count, unsigned steps) {
    return products(random, count, steps, fp16);
}

Cases volta_cases(Random& random, unsigned count, unsigned steps) {
    return products(random, count, steps, fp16, volta_layout);
}

Cases bf16_cases(Random& random, unsigned count, unsigned steps) {
    return products(random, count, steps, {16, 8, 8});
}

Cases tf32_cases(Random& random, unsigned count, unsigned steps) {
    return products(random, count, steps, {32, 8, 11});
}

/// Ada and Hopper keep only about 13 bits of a sum of FP8 products.
Cases fp8_cases(Random& random, unsigned count, unsigned steps) {
    return products(random, count, steps, {8, 4, 4, 12});
}

Cases int8_cases(Random& random, unsigned count, unsigned steps) {
    return products(random, count, steps, {8, 0, 8});
}

Cases tensor_fp64_cases(Random& random, unsigned count, unsigned steps) {
    return products(random, count, steps, {64, 11, 31, 52}, fp64_layout);
}

Cases inexact_fp16_cases(Random& random, unsigned count, unsigned /*steps*/) {
    Cases cases{std::vector<Words>(std::size_t{count} * warp_lanes)};
    for (Words& row : cases.operands) {
        // Two numbers in each word, with any sign and mantissa, from 0.125 to 2 in size.
        for (unsigned& word : row.at) word = (random() & 0x8FFF8FFFU) | 0x30003000U;
    }
    return cases;
}

}  // namespace mrcudapy::detail
