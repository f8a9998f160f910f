#pragma once

#include <pybind11/native_enum.h>
#include <pybind11/pybind11.h>

#include <string>
#include <vector>

#include "base/fields.hpp"
#include "support/casters.hpp"
#include "support/device_like.hpp"
#include "support/gil.hpp"

// What every bound class, record and enum has in common. bind_class closes the two ways in which
// plain pybind11 can crash Python: an instance whose __init__ never ran, and old pickle protocols.
// bind_record and bind_enum read the tables of base/fields.hpp, so a new field needs no binding.

namespace mrcudapy::bindings {

using namespace pybind11::literals;

/// Makes uninitialised instances raise, and pickling safe under every protocol.
void harden(const py::object& cls);

/// Lets `cls[...]` be written at run time.
void make_generic(const py::object& cls);

/// "Name(a=1, b=2)", from attributes of `self`.
py::str repr_of(const py::handle& self, const std::vector<const char*>& names);

std::string type_name_of(const py::handle& value);

std::string capitals(std::string_view name);

template <class T, class... Options>
py::class_<T, Options...> bind_class(py::module_& module, const char* name, const char* doc,
                                     const auto&... extra) {
    py::class_<T, Options...> cls(module, name, doc, extra...);
    harden(cls);
    return cls;
}

/// Takes `self` by reference. A bare member pointer would let None through as a null `this`.
template <class T, class Result, class... Args>
auto on_self(Result (T::*member)(Args...) const) {
    return [member](const T& self, Args... args) -> Result { return (self.*member)(args...); };
}

/// The Python object of a method's `self`.
template <class T>
py::object object_of(const T& self) {
    return py::cast(&self, py::return_value_policy::reference);
}

/// A property that may block.
template <class T, class Result>
py::cpp_function released(Result (T::*member)() const) {
    return py::cpp_function(on_self(member), Released());
}

template <class T, class... Options>
void def_equality(py::class_<T, Options...>& cls) {
    cls.def(
        "__eq__",
        [](const T& self, const py::object& other) -> py::object {
            if (py::isinstance<T>(other)) return py::bool_(self == other.cast<const T&>());
            return py::reinterpret_borrow<py::object>(Py_NotImplemented);
        },
        py::pos_only(), "other"_a);
}

/// Pickle and copy, through `save(const T&) -> py::object` and `load(py::object) -> T`.
/// A subclass's own attributes travel too.
template <class T, class... Options, class Save, class Load>
void def_pickle(py::class_<T, Options...>& cls, Save save, Load load) {
    cls.def(py::pickle(
        [save](const py::object& self) -> py::tuple {
            if (!py::isinstance<T>(self)) throw py::type_error("self is of another class");
            return py::make_tuple(save(self.cast<const T&>()),
                                  py::getattr(self, "__dict__", py::dict()));
        },
        [load](const py::tuple& state) {
            return std::pair(load(py::object(state[0])), py::dict(state[1]));
        }));
}

/// A value with each record in it as a dict, and back.
template <class T>
py::object to_plain(const T& value) {
    if constexpr (detail::Record<T>) {
        py::dict fields;
        detail::for_each_field<T>(
            [&](const auto& field) { fields[field.name] = to_plain(value.*field.member); });
        return fields;
    } else if constexpr (detail::Optional<T>) {
        return value ? to_plain(*value) : py::none();
    } else if constexpr (detail::Vector<T>) {
        py::list items;
        for (const auto& item : value) items.append(to_plain(item));
        return items;
    } else {
        return py::cast(value);
    }
}

template <class T>
void from_plain(const py::object& plain, T& value) {
    if constexpr (detail::Record<T>) {
        detail::for_each_field<T>([&](const auto& field) {
            if (plain.contains(field.name)) from_plain(plain[field.name], value.*field.member);
        });
    } else if constexpr (detail::Optional<T>) {
        if (!plain.is_none()) from_plain(plain, value.emplace());
    } else if constexpr (detail::Vector<T>) {
        for (const py::handle item : plain)
            from_plain(py::reinterpret_borrow<py::object>(item), value.emplace_back());
    } else {
        value = plain.cast<T>();
    }
}

/// Equality and pickle, from the record's table of fields.
template <detail::Record T>
void def_value(py::class_<T>& cls) {
    def_equality(cls);
    def_pickle(
        cls,
        [](const T& self) {
            py::dict state;
            detail::for_each_field<T>([&]<class F>(const F& field) {
                if constexpr (F::added) {
                    state[field.name] = to_plain(self.*field.member);
                } else {
                    state[field.name] = py::cast(self.*field.member, py::return_value_policy::copy);
                }
            });
            return state;
        },
        [](const py::dict& state) {
            T value{};
            detail::for_each_field<T>([&]<class F>(const F& field) {
                if (!state.contains(field.name)) return;
                if constexpr (F::added) {
                    from_plain(state[field.name], value.*field.member);
                } else {
                    value.*field.member = state[field.name].template cast<typename F::Type>();
                }
            });
            detail::migrate(value);
            return value;
        });
}

/// A read-only value class. Its repr shows the fields in `shown`, or all of them.
template <detail::Record T>
py::class_<T> bind_record(py::module_& module, const char* name, const char* doc,
                          std::vector<const char*> shown = {}) {
    auto cls = bind_class<T>(module, name, doc);
    std::vector<const char*> names;
    detail::for_each_field<T>([&](const auto& field) {
        cls.def_property_readonly(
            field.name, [member = field.member](const T& self) { return self.*member; }, field.doc);
        names.push_back(field.name);
    });
    cls.attr("__match_args__") = py::tuple(py::cast(names));
    if (shown.empty()) shown = std::move(names);
    cls.def("__repr__", [shown](const py::handle& self) { return repr_of(self, shown); });
    def_value(cls);
    return cls;
}

template <class Enum>
void bind_enum(py::module_& module, const char* name, const char* base, const char* doc) {
    py::native_enum<Enum> type(module, name, base, doc);
    for (const auto& each : detail::EnumNames<Enum>::list) {
        type.value(capitals(each.name).c_str(), each.value);
    }
    type.finalize();
}

}  // namespace mrcudapy::bindings
