#pragma once

#include "catalogue.hpp"

namespace mrcudapy::testing {

/// Throws std::invalid_argument, naming the place, unless `value` is of a kind in schema.json.
///
/// There, a list holds the kind of its items, `a|b` is a choice of kinds or words, `*` is any key,
/// and `!` ends a key that must be given. Any other key may be null, which takes it from the base.
void require_kind(const Json& value, const Json& kind, const std::string& place = "");

/// Such as "NV18" or "PIX".
/// Whether the self-test tries a unit of this name on each multiprocessor.
bool is_unit(std::string_view name);
bool is_link_label(std::string_view text);

/// Such as "0-15,32".
bool is_cpu_list(std::string_view text);

}  // namespace mrcudapy::testing
