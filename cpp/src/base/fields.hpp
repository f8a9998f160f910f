#pragma once

#include <concepts>
#include <optional>
#include <string_view>
#include <tuple>
#include <vector>

// A record's fields are listed once. The list drives snapshots, Python properties, repr and pickle.

namespace mrcudapy::detail {

template <class Owner, class T, bool is_added = false>
struct Field {
    using Type = T;
    static constexpr bool added = is_added;
    const char* name;
    T Owner::* member;
    const char* doc;
    /// If false, snapshots and equality pass over it.
    bool saved;
};

template <class Owner, class T>
constexpr Field<Owner, T> field(const char* name, T Owner::* member, const char* doc,
                                bool saved = true) {
    return {name, member, doc, saved};
}

/// For a field that joins a released record and is not optional. Older snapshots may lack it, and
/// it is pickled as plain data, since an older version may lack its class.
template <class Owner, class T>
constexpr Field<Owner, T, true> added_field(const char* name, T Owner::* member, const char* doc) {
    return {name, member, doc, true};
}

template <class T>
concept Optional = std::same_as<T, std::optional<typename T::value_type>>;

template <class T>
concept Vector = std::same_as<T, std::vector<typename T::value_type>>;

/// Specialise with `static constexpr std::tuple list{field(...), ...}`, and with
/// `static void migrate(T&)` if a new field can be worked out for older snapshots and pickles.
template <class T>
struct Fields;

template <class T>
concept Record = requires { Fields<T>::list; };

template <Record T, class Visit>
void for_each_field(const Visit& visit) {
    std::apply([&](const auto&... each) { (visit(each), ...); }, Fields<T>::list);
}

template <Record T>
void migrate(T& value) {
    if constexpr (requires { Fields<T>::migrate(value); }) Fields<T>::migrate(value);
}

template <Record T>
bool saved_fields_equal(const T& a, const T& b) {
    bool equal = true;
    for_each_field<T>([&](const auto& each) {
        equal = equal && (!each.saved || a.*each.member == b.*each.member);
    });
    return equal;
}

template <class Enum>
struct EnumName {
    Enum value;
    std::string_view name;
    /// For a value added to an enum that format 1.0 holds, whose readers refuse a new word: the old
    /// word that is written in its place, or "" for null. The true one goes under "exact".
    const char* stand_in = nullptr;
};

/// Specialise with `list`, an array of EnumName. Snapshots use these names as they
/// are, and Python in capitals.
template <class Enum>
struct EnumNames;

}  // namespace mrcudapy::detail
