#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "mrcudapy/version.hpp"

// Argument types. pybind11 answers a value that it cannot convert with a list of signatures. These
// accept more, and hold no Python object, so the function can release the GIL and then name the
// fault.

namespace mrcudapy::bindings {

namespace py = pybind11;

/// Any Python integer, so that one out of range gets an error that names it. Needs no GIL.
struct Integer {
    std::int64_t value = 0;
    /// Set in place of `value` if the number needs more than 64 bits.
    std::string huge;
    /// Set in place of `value` for a float or a string: what it was, and what to pass instead.
    std::string mistake;

    std::string text() const { return huge.empty() ? std::to_string(value) : huge; }

    bool negative() const { return huge.empty() ? value < 0 : huge.starts_with('-'); }

    template <class T>
    bool fits() const {
        return huge.empty() && mistake.empty() && std::in_range<T>(value);
    }

    template <class T, class Error = std::invalid_argument>
    T as(const std::string& name) const {
        if (fits<T>()) return static_cast<T>(value);
        if (!mistake.empty()) throw py::type_error(name + " must be an int, not " + mistake);
        throw Error(name +
                    (std::is_unsigned_v<T> && negative() ? " must not be negative: "
                                                         : " is out of range: ") +
                    text());
    }
};

template <class T>
std::vector<T> narrow(const std::vector<Integer>& numbers, const std::string& name) {
    std::vector<T> out;
    out.reserve(numbers.size());
    for (const Integer& number : numbers) out.push_back(number.as<T>(name));
    return out;
}

/// A shape, or one number that stands for one.
using Sizes = std::variant<Integer, std::vector<Integer>>;

inline std::vector<Integer> as_list(const Sizes& numbers) {
    if (const auto* one = std::get_if<Integer>(&numbers)) return {*one};
    return std::get<1>(numbers);
}

/// One string would otherwise be taken letter by letter.
template <class T>
std::vector<T> list_from(const py::handle& given, const char* name, const char* example) {
    if (py::detail::make_caster<std::vector<T>> list; list.load(given, true))
        return py::detail::cast_op<std::vector<T>&&>(std::move(list));
    throw py::type_error(
        py::str("{} must be a list, such as [{!r}], not {!r}").format(name, example, given));
}

/// Text that may hold undecodable bytes, as `os.environ` and `sys.argv` do.
struct OsText {
    std::string bytes;
};

}  // namespace mrcudapy::bindings

namespace pybind11::detail {

template <>
struct type_caster<mrcudapy::bindings::Integer> {
    PYBIND11_TYPE_CASTER(mrcudapy::bindings::Integer, const_name("int"));

    bool load(handle source, bool convert) {
        if (convert && (PyFloat_Check(source.ptr()) || PyUnicode_Check(source.ptr()))) {
            value.mistake = repr(source);
            if (PyFloat_Check(source.ptr())) value.mistake += "; put it in int()";
            return true;
        }
        const auto number = reinterpret_steal<object>(PyNumber_Index(source.ptr()));
        if (!number) {
            PyErr_Clear();
            // NumPy's booleans, unlike Python's, are not integers.
            make_caster<bool> flag;
            if (!flag.load(source, false)) return false;
            value.value = cast_op<bool>(flag) ? 1 : 0;
            return true;
        }
        int overflow = 0;
        value.value = PyLong_AsLongLongAndOverflow(number.ptr(), &overflow);
        if (overflow == 0) return true;
        // Python refuses to print very long integers.
        const bool printable = number.attr("bit_length")().cast<std::size_t>() <= 256;
        value.huge = printable ? std::string(str(number))
                               : std::string(overflow < 0 ? "-" : "") + "10^77 or more";
        return true;
    }
};

template <>
struct type_caster<mrcudapy::bindings::OsText> {
    PYBIND11_TYPE_CASTER(mrcudapy::bindings::OsText, const_name("str"));

    bool load(handle source, bool /*convert*/) {
        if (!isinstance<str>(source)) return false;
        const auto encoded = reinterpret_steal<bytes>(PyUnicode_EncodeFSDefault(source.ptr()));
        if (!encoded) throw error_already_set();
        value.bytes = encoded;
        return true;
    }

    static handle cast(const mrcudapy::bindings::OsText& source, return_value_policy /*policy*/,
                       handle /*parent*/) {
        return PyUnicode_DecodeFSDefaultAndSize(source.bytes.data(), std::ssize(source.bytes));
    }
};

template <>
struct type_caster<mrcudapy::Version> {
    PYBIND11_TYPE_CASTER(mrcudapy::Version, const_name("tuple[int, int]"));

    bool load(handle source, bool /*convert*/) {
        make_caster<std::pair<int, int>> pair;
        if (isinstance<bytes>(source) || !pair.load(source, false)) return false;
        std::tie(value.major, value.minor) = cast_op<std::pair<int, int>>(pair);
        return true;
    }

    static handle cast(mrcudapy::Version source, return_value_policy /*policy*/,
                       handle /*parent*/) {
        return pybind11::make_tuple(source.major, source.minor).release();
    }
};

}  // namespace pybind11::detail
