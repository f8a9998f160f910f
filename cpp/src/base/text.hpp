#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace mrcudapy::detail {

inline void append(std::string& out, std::string_view text) { out += text; }
template <std::integral T>
void append(std::string& out, T number) {
    out += std::to_string(number);
}

/// Joins text and integers, whatever the locale.
template <class... Parts>
std::string cat(const Parts&... parts) {
    std::string out;
    (append(out, parts), ...);
    return out;
}

template <class Range>
std::string join(const Range& items, std::string_view separator = ", ") {
    std::string out;
    bool first = true;
    for (const auto& item : items) {
        if (!first) out += separator;
        first = false;
        append(out, item);
    }
    return out;
}

/// "1 GPU", "2 GPUs"
template <std::integral T>
std::string counted(T count, std::string_view noun) {
    return cat(count, " ", noun, count == 1 ? "" : "s");
}

/// Replaces bytes that are not UTF-8 with U+FFFD. For all text from drivers and the OS.
std::string valid_utf8(std::string_view text);

/// Escapes control characters, so that foreign text in a message cannot drive a terminal.
std::string printable(std::string_view text);

/// printable(), shortened and in single quotes.
std::string in_quotes(std::string_view text);

/// Keeps empty pieces.
std::vector<std::string_view> split(std::string_view text, char separator);
std::string_view trim(std::string_view text);
std::string lower(std::string_view text);

/// Empty unless all of `text` is one unsigned number.
std::optional<std::uint64_t> parse_unsigned(std::string_view text, int base = 10);

/// The number that `text` starts with, such as 2.5 in "2.5 Gb/sec".
std::optional<double> leading_number(std::string_view text);

std::string fixed(double value, int decimals);

/// FNV-1a, which is the same in every process and every version.
std::uint64_t stable_hash(std::string_view text);

/// "1.5 GiB"
std::string format_bytes(std::uint64_t bytes);

}  // namespace mrcudapy::detail
