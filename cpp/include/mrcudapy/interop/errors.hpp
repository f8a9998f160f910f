#pragma once

#include <pybind11/pybind11.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <type_traits>

#include "mrcudapy/errors.hpp"

namespace mrcudapy::interop {
namespace detail {

template <class Error>
void raise_as(const char* class_name, const Error& error) {
    namespace py = pybind11;
    const char* text = error.what();
    const py::object type = py::module_::import("mrcudapy").attr(class_name);
    const py::object instance = type(py::reinterpret_steal<py::object>(
        PyUnicode_DecodeUTF8(text, static_cast<Py_ssize_t>(std::strlen(text)), "replace")));
    if constexpr (std::is_base_of_v<CudaError, Error>) {
        instance.attr("code") = error.code();
        instance.attr("name") = error.name();
    } else if constexpr (std::is_same_v<CompileError, Error>) {
        instance.attr("log") = error.log();
    } else if constexpr (std::is_same_v<SelectionError, Error>) {
        const py::dict by_uuid;
        for (const auto& [uuid, reasons] : error.reasons()) {
            py::list list;
            for (const std::string& reason : reasons) list.append(reason);
            by_uuid[py::str(uuid)] = list;
        }
        instance.attr("reasons") = by_uuid;
        instance.attr("waiting_can_help") = error.waiting_can_help();
    }
    PyErr_SetObject(type.ptr(), instance.ptr());
}

}  // namespace detail

/// Call it in PYBIND11_MODULE: our C++ errors then leave that module as our Python errors, and
/// std::filesystem::filesystem_error as OSError.
inline void register_errors() {
    pybind11::register_local_exception_translator([](std::exception_ptr thrown) {
        try {
            std::rethrow_exception(std::move(thrown));
        } catch (const DeviceNotFoundError& error) {
            detail::raise_as("DeviceNotFoundError", error);
        } catch (const OutOfMemoryError& error) {
            detail::raise_as("OutOfMemoryError", error);
        } catch (const CudaError& error) {
            detail::raise_as("CudaError", error);
        } catch (const CompileError& error) {
            detail::raise_as("CompileError", error);
        } catch (const SelectionError& error) {
            detail::raise_as("SelectionError", error);
        } catch (const SnapshotError& error) {
            detail::raise_as("SnapshotError", error);
        } catch (const RetryTile& error) {
            detail::raise_as("RetryTile", error);
        } catch (const TypeError& error) {
            PyErr_SetString(PyExc_TypeError, error.what());
        } catch (const FileError& error) {
            const auto path = pybind11::reinterpret_steal<pybind11::object>(
                PyUnicode_DecodeFSDefault(error.path1().c_str()));
            // Made now, or Python 3.10 would match it as a bare OSError, and not as its subclass.
            const pybind11::object instance =
                pybind11::handle(PyExc_OSError)(error.code().value(), error.cause(), path);
            PyErr_SetObject(pybind11::type::handle_of(instance).ptr(), instance.ptr());
        } catch (const std::filesystem::filesystem_error& error) {
            errno = error.code().value();
            PyErr_SetFromErrnoWithFilename(PyExc_OSError, error.path1().c_str());
        }
    });
}

}  // namespace mrcudapy::interop
