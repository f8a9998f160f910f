#pragma once

#include <string_view>
#include <tuple>

// A record's fields are listed once. The list drives snapshots, Python properties, repr and pickle.

namespace mrcudapy::detail {

template <class Owner, class T>
struct Field {
    using Type = T;
    const char* name;
    T Owner::* member;
    const char* doc;
};

template <class Owner, class T>
constexpr Field<Owner, T> field(const char* name, T Owner::* member, const char* doc) {
    return {name, member, doc};
}

/// Specialise with `static constexpr std::tuple list{field(...), ...}`.
template <class T>
struct Fields;

template <class T>
concept Record = requires { Fields<T>::list; };

template <Record T, class Visit>
void for_each_field(const Visit& visit) {
    std::apply([&](const auto&... each) { (visit(each), ...); }, Fields<T>::list);
}

template <class Enum>
struct EnumName {
    Enum value;
    std::string_view name;
};

/// Specialise with `list`, an array of EnumName. Snapshots use these names as they
/// are, and Python in capitals.
template <class Enum>
struct EnumNames;

}  // namespace mrcudapy::detail
