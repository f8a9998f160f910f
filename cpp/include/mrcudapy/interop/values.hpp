#pragma once

#include <pybind11/pybind11.h>

#include <optional>

#include "mrcudapy/gpu.hpp"
#include "mrcudapy/peer_matrix.hpp"
#include "mrcudapy/python_api.hpp"

// How a class crosses by value.

namespace mrcudapy::interop::detail {

using mrcudapy::detail::PythonClass;

inline const mrcudapy::detail::PythonApi& api() {
    if (mrcudapy::detail::python_api() == nullptr) pybind11::module_::import("mrcudapy");
    if (mrcudapy::detail::python_api() == nullptr)
        throw pybind11::import_error(
            "this module was built for another mrcudapy than Python has. Rebuild it");
    return *mrcudapy::detail::python_api();
}

/// What a caster needs, for a type that has no default constructor.
template <class T>
class Holding {
public:
    template <class U>
    using cast_op_type = pybind11::detail::movable_cast_op_type<U>;
    operator T*() { return &*value_; }
    operator T&() { return *value_; }
    operator T&&() && { return std::move(*value_); }

protected:
    std::optional<T> value_;
};

template <class T, PythonClass type>
class Caster : public Holding<T> {
public:
    bool load(pybind11::handle source, bool /*convert*/) {
        const void* found = api().unwrap(type, source.ptr());
        if (found == nullptr && PyErr_Occurred() != nullptr) throw pybind11::error_already_set();
        if (found != nullptr) this->value_ = *static_cast<const T*>(found);
        return found != nullptr;
    }

    static pybind11::handle cast(const T& value, pybind11::return_value_policy /*policy*/,
                                 pybind11::handle /*parent*/) {
        void* made = api().wrap(type, &value);
        if (made == nullptr) throw pybind11::error_already_set();
        return static_cast<PyObject*>(made);
    }
};

}  // namespace mrcudapy::interop::detail
