#include "schema.hpp"

#include <algorithm>

#include "base/identifiers.hpp"
#include "base/text.hpp"

namespace mrcudapy::testing {

using namespace detail;

namespace {

struct Scalar {
    std::string_view kind;
    std::string_view wording;
    bool (*test)(const Json&);
};

std::string text_in(const Json& value) {
    return value.is_string() ? value.get<std::string>() : "?";
}

constexpr auto scalars = std::to_array<Scalar>({
    {"text", "text", [](const Json& v) { return v.is_string(); }},
    {"flag", "true or false", [](const Json& v) { return v.is_boolean(); }},
    {"integer", "a whole number", [](const Json& v) { return v.is_number_integer(); }},
    {"count", "a whole number from 0",
     [](const Json& v) { return v.is_number_integer() && v >= 0; }},
    {"number", "a number above 0", [](const Json& v) { return v.is_number() && v > 0; }},
    {"uuid", "a UUID", [](const Json& v) { return uuid_digits(text_in(v)).size() == 32; }},
    {"label", "a link such as NV18 or PIX",
     [](const Json& v) { return is_link_label(text_in(v)); }},
    {"cpus", "a list of CPUs such as 0-15,32",
     [](const Json& v) { return is_cpu_list(text_in(v)); }},
    {"address", "a PCI address such as 0000:18:00.0",
     [](const Json& v) {
         return lower(normal_pci_address(text_in(v)).value_or("")) == lower(text_in(v));
     }},
    {"unit", "a unit of the self-test, such as fp32 or tensor_bf16",
     [](const Json& v) { return is_unit(text_in(v)); }},
    {"hex", "pairs of hexadecimal digits",
     [](const Json& v) {
         return lower(text_in(v)).find_first_not_of("0123456789abcdef") == std::string::npos;
     }},
});

[[noreturn]] void refuse_at(const std::string& place, std::string_view problem) {
    throw std::invalid_argument(cat(place, place.empty() ? "" : ": ", problem));
}

[[noreturn]] void refuse_kind(const Json& value, std::string_view wanted,
                              const std::string& place) {
    refuse_at(place,
              cat("it must be ", wanted, ", not ", printable(one_line(value).substr(0, 60))));
}

void require_keys(const Json& value, const Json& keys, const std::string& place) {
    if (!value.is_object()) refuse_kind(value, "an object", place);
    std::vector<std::string> known;
    for (const auto& [key, kind] : keys.items()) {
        known.push_back(key.substr(0, key.find('!')));
        if (key.ends_with('!') && value.value(known.back(), Json()).is_null())
            refuse_at(place, cat("it needs the key '", known.back(), "'"));
    }
    for (const auto& [key, item] : value.items()) {
        const std::string entry = keys.contains("*")         ? "*"
                                  : keys.contains(key + "!") ? key + "!"
                                                             : key;
        if (!keys.contains(entry)) refuse_at(place, no_such("key", key, known));
        if (!item.is_null())
            require_kind(item, keys[entry], cat(place, place.empty() ? "" : ".", printable(key)));
    }
}

}  // namespace

void require_kind(const Json& value, const Json& kind, const std::string& place) {
    if (kind.is_object()) return require_keys(value, kind, place);
    if (kind.is_array()) {
        if (!value.is_array()) refuse_kind(value, "a list", place);
        for (std::size_t i = 0; i < value.size(); ++i)
            require_kind(value[i], kind[0], cat(place, "[", i, "]"));
        return;
    }
    std::vector<std::string> wanted;
    for (const std::string_view choice : split(kind.get_ref<const std::string&>(), '|')) {
        const auto* scalar = std::ranges::find(scalars, choice, &Scalar::kind);
        if (table("schema").contains(choice)) {
            if (value.is_object()) return require_keys(value, table("schema")[choice], place);
            wanted.emplace_back("an object");
        } else if (scalar != scalars.end()) {
            if (scalar->test(value)) return;
            wanted.emplace_back(scalar->wording);
        } else {
            if (text_in(value) == choice) return;
            wanted.push_back(cat("\"", choice, "\""));
        }
    }
    refuse_kind(value, join(wanted, " or "), place);
}

bool is_unit(std::string_view name) {
    constexpr std::string_view units =
        "integer fp32 fp64 special shuffle atomics shared_memory l2_cache tensor_fp16 tensor_bf16 "
        "tensor_tf32 tensor_fp64 tensor_int8 tensor_fp8 full_load";
    return std::ranges::count(split(units, ' '), name) != 0;
}

bool is_cpu_list(std::string_view text) {
    return text.empty() || std::ranges::all_of(split(text, ','), [](std::string_view range) {
               const auto ends = split(range, '-');
               const auto first = parse_unsigned(ends.front());
               return ends.size() <= 2 && first && first <= parse_unsigned(ends.back());
           });
}

bool is_link_label(std::string_view text) {
    if (text.starts_with("NV")) {
        const auto count = parse_unsigned(text.substr(2));
        return count >= 1U && count <= 64U;
    }
    return std::ranges::count(std::array{"X", "PIX", "PXB", "PHB", "NODE", "SYS"}, text) != 0;
}

}  // namespace mrcudapy::testing
