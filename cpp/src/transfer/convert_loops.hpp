#pragma once

#include <bit>
#include <cstring>
#include <limits>
#include <utility>

#include "transfer/convert.hpp"

// Branch-free loops, which the compiler vectorises for whichever instruction set inlines them.

namespace mrcudapy::detail {

/// NumPy's bool: any byte but 0 is true.
enum class Flag : std::uint8_t {};
/// A float32 rounded to odd, so that rounding it again to float16 equals rounding once.
enum class OddFloat : std::uint32_t {};

template <class To, class From>
[[gnu::always_inline]] inline bool holds(From value) {
    using Limits = std::numeric_limits<To>;
    if constexpr (!std::is_integral_v<To>) {
        return true;
    } else if constexpr (std::is_integral_v<From>) {
        return std::in_range<To>(value);
    } else {
        // Fractions are cut off, so the bounds lie one beyond the limits. Both of these are exact.
        constexpr auto lowest = static_cast<From>(Limits::min());
        constexpr auto beyond = static_cast<From>(To{1} << (Limits::digits - 1)) * 2;
        return ((value > lowest - 1) | (value == lowest)) & (value < beyond);
    }
}

template <class To, class From>
[[gnu::always_inline]] inline To cast_value(From value) {
    if constexpr (std::is_same_v<To, Flag>) {
        return Flag{value != 0};
    } else if constexpr (std::is_same_v<To, OddFloat>) {
        constexpr std::uint64_t dropped = (std::uint64_t{1} << 29U) - 1;
        const auto bits = std::bit_cast<std::uint64_t>(value);
        const std::uint64_t odd = (bits | ((bits & dropped) + dropped)) & ~dropped;
        return std::bit_cast<OddFloat>(static_cast<float>(std::bit_cast<double>(odd)));
    } else {
        return static_cast<To>(value);  // NOLINT(bugprone-signed-char-misuse): int8 is a number.
    }
}

template <class From, class To>
[[gnu::always_inline]] inline bool convert_loop(const std::byte* __restrict in,
                                                std::byte* __restrict out, std::size_t count) {
    unsigned misfits = 0;
    for (std::size_t i = 0; i < count; ++i) {
        From stored;
        std::memcpy(&stored, in + (i * sizeof(From)), sizeof(From));
        auto value = [&] {
            if constexpr (std::is_same_v<From, Flag>) {
                return static_cast<std::uint8_t>(stored != Flag{});
            } else {
                return stored;
            }
        }();
        const bool fits = holds<To>(value);
        misfits |= fits ? 0U : 1U;
        if constexpr (std::is_floating_point_v<From>) value = fits ? value : 0;
        const To result = cast_value<To>(value);
        std::memcpy(out + (i * sizeof(To)), &result, sizeof(To));
    }
    return misfits == 0;
}

}  // namespace mrcudapy::detail
