#include "mrcudapy/errors.hpp"

#include <cstring>
#include <filesystem>
#include <string>

#include "callbacks.hpp"
#include "casters.hpp"
#include "gil.hpp"
#include "mrcudapy/waiting.hpp"
#include "topics.hpp"

namespace mrcudapy::bindings {
namespace {

/// The Python class for a C++ error. Never released, because errors can be raised during exit.
template <class Error>
py::handle python_class;

/// `defaults` become class attributes. Instances keep theirs in __dict__, so they pickle.
template <class Error>
py::handle define(py::module_& module, const std::string& name, const py::tuple& bases,
                  const char* doc, const py::dict& defaults = {}) {
    python_class<Error> =
        PyErr_NewExceptionWithDoc(("mrcudapy." + name).c_str(), doc, bases.ptr(), defaults.ptr());
    if (!python_class<Error>) throw py::error_already_set();
    module.attr(name.c_str()) = python_class<Error>;
    return python_class<Error>;
}

template <class Error>
void raise(const Error& error) {
    const char* text = error.what();
    const py::object instance = python_class<Error>(py::reinterpret_steal<py::object>(
        PyUnicode_DecodeUTF8(text, static_cast<Py_ssize_t>(std::strlen(text)), "replace")));
    if constexpr (std::is_base_of_v<CudaError, Error>) {
        instance.attr("code") = error.code();
        instance.attr("name") = error.name();
    }
    if constexpr (std::is_same_v<CompileError, Error>) instance.attr("log") = error.log();
    if constexpr (std::is_same_v<SelectionError, Error>) instance.attr("reasons") = error.reasons();
    py::set_error(python_class<Error>, instance);
}

void translate(std::exception_ptr thrown) {
    try {
        std::rethrow_exception(std::move(thrown));
    } catch (const WorkerError& error) {
        py::set_error(py::type::handle_of(error.exception.get()), error.exception.get());
    } catch (const SelectionError& error) {
        raise(error);
    } catch (const DeviceNotFoundError& error) {
        raise(error);
    } catch (const OutOfMemoryError& error) {
        raise(error);
    } catch (const CudaError& error) {
        raise(error);
    } catch (const CompileError& error) {
        raise(error);
    } catch (const TypeError& error) {
        py::set_error(PyExc_TypeError, error.what());
    } catch (const SnapshotError& error) {
        raise(error);
    } catch (const std::filesystem::filesystem_error& error) {
        errno = error.code().value();
        PyErr_SetFromErrnoWithFilename(PyExc_OSError, error.path1().c_str());
    }
}

void check_signals() {
    // Only a thread that Python knows can be the one that handles signals.
    if (Py_IsInitialized() == 0 || PyGILState_GetThisThreadState() == nullptr) return;
    const Gil held;
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

}  // namespace

void bind_errors(py::module_& module) {
    using namespace py::literals;
    const auto bases = [](auto... types) { return py::make_tuple(py::handle(types)...); };
    const py::handle cuda =
        define<CudaError>(module, "CudaError", bases(PyExc_RuntimeError),
                          "CUDA failed. `code` is the cudaError_t value and `name` its name.",
                          py::dict("code"_a = 999, "name"_a = "cudaErrorUnknown"));
    define<DeviceNotFoundError>(module, "DeviceNotFoundError", bases(cuda, PyExc_LookupError),
                                "The device asked for does not exist, or there is no driver.");
    define<OutOfMemoryError>(module, "OutOfMemoryError", bases(cuda, PyExc_MemoryError),
                             "The device, or pinned host memory, is full.");
    define<SnapshotError>(
        module, "SnapshotError", bases(PyExc_ValueError),
        "A snapshot is malformed, or was asked for something that needs the live machine.");
    define<CompileError>(module, "CompileError", bases(PyExc_RuntimeError),
                         "A kernel could not be compiled. `log` is the compiler's output.",
                         py::dict("log"_a = ""));
    define<SelectionError>(module, "SelectionError", bases(PyExc_RuntimeError),
                           "No set of GPUs meets the requirements. `reasons` says why, by UUID.",
                           py::dict("reasons"_a = py::dict()));
    define<RetryTile>(module, "RetryTile", bases(PyExc_RuntimeError),
                      "Raise it in a tile's function to have the tile tried on another device.");
    py::register_local_exception_translator(translate);
    set_interrupt_check(check_signals);
}

}  // namespace mrcudapy::bindings
