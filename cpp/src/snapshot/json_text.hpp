#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "mrcudapy/export.hpp"

namespace mrcudapy::detail {

/// For reading: its look-ups stay fast however many keys a file has.
using JsonIn = nlohmann::json;
/// For writing: it keeps keys in the order of the field tables.
using JsonOut = nlohmann::ordered_json;

/// Takes UTF-8, or UTF-16 with a byte-order mark.
std::string decode_text(std::string_view bytes);

/// Takes what decode_text() does. Throws SnapshotError, naming the place, for bad
/// syntax, a repeated key, or nesting deeper than 32.
JsonIn parse_json(std::string_view bytes);

MRCUDAPY_API std::string one_line(const JsonOut& value);

/// Indented, with each list of plain values on one line.
std::string pretty(const JsonOut& value);

}  // namespace mrcudapy::detail
