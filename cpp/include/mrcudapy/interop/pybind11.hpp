#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <optional>

#include "mrcudapy/interop/errors.hpp"
#include "mrcudapy/peer_matrix.hpp"

// Lets another pybind11 module take and return Device, DeviceInfo and PeerMatrix, by value. It goes
// through the Python API, so that module's pybind11 need not be our version.

namespace mrcudapy::interop::detail {

namespace py = pybind11;

inline py::object python_class(const char* name) {
    return py::module_::import("mrcudapy").attr(name);
}

/// Builds an object as unpickling does.
inline py::object from_state(const char* class_name, const py::object& state) {
    const py::object type = python_class(class_name);
    py::object instance = type.attr("__new__")(type);
    instance.attr("__setstate__")(py::make_tuple(state, py::dict()));
    return instance;
}

template <class T>
struct Conversion;

template <>
struct Conversion<Device> {
    static constexpr const char* name = "Device";
    static Device from_python(const py::handle& source) {
        return Device(source.attr("ordinal").cast<int>());
    }
    static py::object to_python(const Device& device) {
        return python_class(name)(device.ordinal());
    }
};

template <>
struct Conversion<DeviceInfo> {
    static constexpr const char* name = "DeviceInfo";

    static DeviceInfo from_python(const py::handle& source) {
        const auto number = [&](const char* field) { return source.attr(field).cast<int>(); };
        return {number("driverVersion"),
                number("runtimeVersion"),
                number("computeMajor"),
                number("computeMinor"),
                source.attr("totalGlobalMem").cast<std::uint64_t>(),
                source.attr("name").cast<std::string>()};
    }

    static py::object to_python(const DeviceInfo& info) {
        return python_class(name)(info.driverVersion, info.runtimeVersion, info.computeMajor,
                                  info.computeMinor, info.totalGlobalMem, info.name);
    }
};

template <>
struct Conversion<PeerMatrix> {
    static constexpr const char* name = "PeerMatrix";

    static PeerMatrix from_python(const py::handle& source) {
        auto ordinals = source.attr("ordinals").cast<std::vector<int>>();
        std::vector<PeerLink> links(ordinals.size() * ordinals.size());
        for (std::size_t i = 0; i < links.size(); ++i) {
            const py::object link = source.attr("link")(i / ordinals.size(), i % ordinals.size());
            links[i].access = link.attr("access").cast<bool>();
            links[i].atomics = link.attr("atomics").cast<std::optional<bool>>();
            links[i].array_access = link.attr("array_access").cast<std::optional<bool>>();
            links[i].rank = link.attr("rank").cast<std::optional<int>>();
            if (const auto label = link.attr("label").cast<std::optional<std::string>>())
                links[i].set_label(*label);
        }
        return {std::move(ordinals), std::move(links)};
    }

    static py::object to_python(const PeerMatrix& matrix) {
        py::list links;
        for (const PeerLink& link : matrix.links()) {
            const py::dict state;
            state["access"] = link.access;
            state["atomics"] = link.atomics;
            state["array_access"] = link.array_access;
            state["rank"] = link.rank;
            state["nvlink_count"] = link.nvlink_count;
            if (link.path) state["path"] = python_class("LinkPath")(static_cast<int>(*link.path));
            links.append(from_state("PeerLink", state));
        }
        return from_state(name, py::make_tuple(matrix.ordinals(), links));
    }
};

template <class T>
class Caster {
public:
    bool load(py::handle source, bool /*convert*/) {
        if (py::isinstance(source, python_class(Conversion<T>::name)))
            value_ = Conversion<T>::from_python(source);
        return value_.has_value();
    }

    static py::handle cast(const T& value, py::return_value_policy /*policy*/,
                           py::handle /*parent*/) {
        return Conversion<T>::to_python(value).release();
    }

    template <class U>
    using cast_op_type = py::detail::movable_cast_op_type<U>;
    operator T*() { return &*value_; }
    operator T&() { return *value_; }
    operator T&&() && { return std::move(*value_); }

private:
    std::optional<T> value_;
};

}  // namespace mrcudapy::interop::detail

namespace pybind11::detail {

template <>
struct type_caster<mrcudapy::Device> : mrcudapy::interop::detail::Caster<mrcudapy::Device> {
    static constexpr auto name = const_name("mrcudapy.Device");
};

template <>
struct type_caster<mrcudapy::DeviceInfo> : mrcudapy::interop::detail::Caster<mrcudapy::DeviceInfo> {
    static constexpr auto name = const_name("mrcudapy.DeviceInfo");
};

template <>
struct type_caster<mrcudapy::PeerMatrix> : mrcudapy::interop::detail::Caster<mrcudapy::PeerMatrix> {
    static constexpr auto name = const_name("mrcudapy.PeerMatrix");
};

}  // namespace pybind11::detail
