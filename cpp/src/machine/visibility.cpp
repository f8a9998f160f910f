// The driver's rules for CUDA_VISIBLE_DEVICES, as driver 580 shows them. docs/machine.md has them.

#include "mrcudapy/visibility.hpp"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "base/identifiers.hpp"
#include "driver/cuda_error.hpp"

namespace mrcudapy {

using namespace detail;

namespace {

using Uuids = std::vector<std::string>;

/// The GPU that an entry names, if any. The note completes "'entry' ...".
struct Reading {
    std::optional<int> index;
    std::string note;
};

std::string why_not_a_number(std::string_view entry) {
    if (trim(entry).empty()) return "is empty";
    if (looks_like_uuid(entry)) return "is a UUID in a list of numbers";
    if (entry.find_first_of("\"'[(") == 0)
        return "starts with a quote or bracket, which CUDA does not strip";
    if (lower(entry) == "all") return "has no meaning to CUDA; unset the variable to see every GPU";
    if (!uuid_digits(trim(entry)).empty())
        return "is not a UUID as CUDA spells it: 'GPU-' comes first, in capitals";
    return "is neither a number nor a UUID";
}

Reading read_number(std::string_view entry, const Uuids& uuids) {
    const std::string text(entry);
    char* end = nullptr;
    const unsigned long long wide = std::strtoull(text.c_str(), &end, 10);
    if (end == text.c_str()) return {.note = why_not_a_number(entry)};
    const auto number = static_cast<std::uint32_t>(wide);
    if (number >= uuids.size()) {
        if (trim(entry).starts_with('-')) return {.note = "is negative"};
        std::string note = cat("is out of range: there ", uuids.size() == 1 ? "is " : "are ",
                               counted(uuids.size(), "GPU"), ", numbered from 0");
        if (!uuids.empty())
            note += cat(". Containers renumber GPUs; a UUID such as ", printable(uuids[0]),
                        " always holds");
        return {.note = note};
    }
    Reading reading{static_cast<int>(number)};
    const std::string_view rest = trim(end);
    if (rest.starts_with('-')) {
        reading.note = cat("is not a range: it means GPU ", number, " alone");
    } else if (!rest.empty()) {
        reading.note = cat("means GPU ", number,
                           " alone: it is not a range or a list, and only commas separate entries");
    } else if (wide != number) {
        reading.note = cat("is cut to 32 bits, so it means GPU ", number);
    }
    return reading;
}

Reading read_uuid(std::string_view entry, const Uuids& uuids) {
    if (!looks_like_uuid(entry)) {
        return {.note = trim(entry).empty()
                            ? "is empty"
                            : "does not start with 'GPU-' or 'MIG-', in a list of UUIDs"};
    }
    std::string_view rest = entry.substr(4);
    if (rest.empty()) return {.note = "has no digits"};
    std::string digits;
    for (; !rest.empty() && digits.size() < 32; rest.remove_prefix(1)) {
        if (rest.front() != '-') digits += rest.front();
    }
    digits = lower(digits);
    Reading reading;
    Uuids matches;
    for (std::size_t i = 0; i < uuids.size(); ++i) {
        if (!uuid_digits(uuids[i]).starts_with(digits)) continue;
        reading.index = static_cast<int>(i);
        matches.push_back(uuids[i]);
    }
    if (matches.empty()) return {.note = "matches no GPU here"};
    if (matches.size() > 1)
        return {.note = cat("is ambiguous: it matches ", printable(join(matches)))};
    if (!trim(rest).empty())
        reading.note = cat("ends with ", in_quotes(rest), ", which is ignored");
    return reading;
}

Visibility read_list(std::string_view value, const Uuids& uuids) {
    Visibility result;
    auto entries = split(value, ',');
    if (entries.size() > 1 && entries.back().empty()) entries.pop_back();
    const auto read = looks_like_uuid(entries.front()) ? read_uuid : read_number;
    bool ended = false;
    for (const std::string_view entry : entries) {
        const auto note = [&](std::string_view text) {
            result.notes.push_back(cat(in_quotes(entry), " ", text));
        };
        if (ended) {
            note("is ignored, because an earlier entry ended the list");
            continue;
        }
        const Reading reading = read(entry, uuids);
        if (!reading.note.empty()) note(reading.note);
        if (!reading.index) {
            ended = true;
        } else if (std::ranges::count(result.indices, *reading.index) != 0) {
            note("repeats an earlier entry, so CUDA refuses the whole list");
            result.error_code = cudaErrorInvalidDevice;
            result.indices.clear();
            ended = true;
        } else {
            result.indices.push_back(*reading.index);
        }
    }
    return result;
}

}  // namespace

Visibility parse_visible_devices(std::optional<std::string_view> value, const Uuids& uuids) {
    Visibility result;
    if (value) {
        result = read_list(value->substr(0, value->find('\0')), uuids);
    } else {
        result.indices.resize(uuids.size());
        std::iota(result.indices.begin(), result.indices.end(), 0);
    }
    if (result.indices.empty() && result.error_code == 0) result.error_code = cudaErrorNoDevice;
    return result;
}

}  // namespace mrcudapy
