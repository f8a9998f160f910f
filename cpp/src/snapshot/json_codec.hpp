#pragma once

#include <cmath>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "base/text.hpp"
#include "machine/machine_fields.hpp"
#include "mrcudapy/errors.hpp"
#include "snapshot/json_text.hpp"

// Records to and from JSON, driven by their field tables.

namespace mrcudapy::detail {

/// A place in a document. It becomes text only in an error.
struct Place {
    const Place* parent = nullptr;
    std::string_view key;
    std::size_t index = 0;
    /// Whether the document's format may have words that we do not know.
    bool open_vocabulary = false;
    /// Whether "exact" has a meaning in the document's format.
    bool has_exact = true;

    Place operator/(std::string_view name) const {
        return {this, name, 0, open_vocabulary, has_exact};
    }
    Place operator[](std::size_t position) const {
        return {this, {}, position, open_vocabulary, has_exact};
    }
    std::string text() const;
    /// Both throw SnapshotError.
    [[noreturn]] void fail(std::string_view problem) const;
    [[noreturn]] void expected(std::string_view what, const JsonIn& found) const;
};

MRCUDAPY_API JsonOut encode(const Version& version);
MRCUDAPY_API JsonOut encode(const std::map<Attribute, int>& attributes);
MRCUDAPY_API JsonOut encode(const PeerMatrix& matrix);
void decode(const JsonIn& json, bool& value, const Place& place);
void decode(const JsonIn& json, double& value, const Place& place);
void decode(const JsonIn& json, std::string& value, const Place& place);
void decode(const JsonIn& json, Version& version, const Place& place);
void decode(const JsonIn& json, std::map<Attribute, int>& attributes, const Place& place);
void decode(const JsonIn& json, PeerMatrix& matrix, const Place& place);

/// Null unless `value` is an enum's, with a stand-in.
template <class T>
const char* stand_in_for(const T& value) {
    if constexpr (Optional<T>) {
        if (value) return stand_in_for(*value);
    } else if constexpr (std::is_enum_v<T>) {
        for (const auto& each : EnumNames<T>::list) {
            if (each.value == value) return each.stand_in;
        }
    }
    return nullptr;
}

template <class T>
JsonOut encode(const T& value) {
    if constexpr (Optional<T>) {
        return value ? encode(*value) : JsonOut();
    } else if constexpr (Vector<T>) {
        JsonOut list = JsonOut::array();
        for (const auto& item : value) list.push_back(encode(item));
        return list;
    } else if constexpr (std::is_enum_v<T>) {
        for (const auto& each : EnumNames<T>::list) {
            if (each.value == value) return each.name;
        }
        return {};
    } else if constexpr (Record<T>) {
        JsonOut object = JsonOut::object();
        for_each_field<T>([&](const auto& each) {
            if (!each.saved) return;
            object[each.name] = encode(value.*each.member);
            if (const char* old_word = stand_in_for(value.*each.member)) {
                object["exact"][each.name] = encode(value.*each.member);
                object[each.name] = *old_word != '\0' ? JsonOut(old_word) : JsonOut();
            }
        });
        return object;
    } else {
        return value;
    }
}

template <std::integral T>
T decode_integer(const JsonIn& json, const Place& place) {
    if (json.is_number_unsigned()) {
        if (std::in_range<T>(json.get<std::uint64_t>())) return json.get<T>();
    } else if (json.is_number()) {
        // Some tools rewrite 8 as 8.0.
        const auto real = json.get<double>();
        if (std::abs(real) <= 0x1p53 && real == std::floor(real) &&
            std::in_range<T>(static_cast<std::int64_t>(real)))
            return static_cast<T>(real);
    }
    place.expected(cat("a whole number from ", std::numeric_limits<T>::min(), " to ",
                       std::numeric_limits<T>::max()),
                   json);
}

/// Empty for a word that a later version may have added.
template <class Enum>
std::optional<Enum> decode_enum(const JsonIn& json, const Place& place) {
    std::vector<std::string_view> names;
    for (const auto& each : EnumNames<Enum>::list) {
        if (json.is_string() && json.get_ref<const std::string&>() == each.name) return each.value;
        names.push_back(each.name);
    }
    if (json.is_string() && place.open_vocabulary) return std::nullopt;
    place.expected(cat("one of ", join(names)), json);
}

template <class T>
void decode(const JsonIn& json, T& value, const Place& place);

/// Sets an enum field from "exact". False if that has no word for it that we know.
template <class T>
bool decode_exact(const JsonIn& object, const char* name, T& value, const Place& place) {
    if constexpr (Optional<T>) {
        if constexpr (std::is_enum_v<typename T::value_type>) {
            typename T::value_type word{};
            if (!decode_exact(object, name, word, place)) return false;
            value = word;
            return true;
        }
    } else if constexpr (std::is_enum_v<T>) {
        const auto exact = object.find("exact");
        if (!place.has_exact || exact == object.end() || !exact->contains(name)) return false;
        const Place above = place / "exact";
        const auto word = decode_enum<T>(exact->at(name), above / name);
        if (word) value = *word;
        return word.has_value();
    }
    return false;
}

/// An optional field may be absent.
template <class T>
void decode_field(const JsonIn& object, const char* name, T& value, const Place& place) {
    if (!object.is_object()) place.expected("an object", object);
    if (decode_exact(object, name, value, place)) return;
    if (const auto found = object.find(name); found != object.end()) {
        decode(*found, value, place / name);
    } else if (!Optional<T>) {
        (place / name).fail("is missing");
    }
}

template <class T>
void decode(const JsonIn& json, T& value, const Place& place) {
    if constexpr (Optional<T>) {
        if (json.is_null()) return;
        if constexpr (std::is_enum_v<typename T::value_type>) {
            value = decode_enum<typename T::value_type>(json, place);
        } else {
            decode(json, value.emplace(), place);
        }
    } else if constexpr (Vector<T>) {
        if (!json.is_array()) place.expected("a list", json);
        for (std::size_t i = 0; i < json.size(); ++i)
            decode(json[i], value.emplace_back(), place[i]);
    } else if constexpr (std::is_enum_v<T>) {
        value = decode_enum<T>(json, place).value_or(T::unknown);
    } else if constexpr (Record<T>) {
        for_each_field<T>([&](const auto& each) {
            if (each.saved && (!each.added || json.contains(each.name)))
                decode_field(json, each.name, value.*each.member, place);
        });
        migrate(value);
    } else {
        value = decode_integer<T>(json, place);
    }
}

/// For the helper's pipe.
template <class T>
std::string to_line(const T& value) {
    return one_line(encode(value));
}

template <class T>
T from_line(std::string_view line) {
    T value{};
    decode(parse_json(line), value, Place{});
    return value;
}

}  // namespace mrcudapy::detail
