#pragma once

#include <pybind11/pybind11.h>

#include <functional>
#include <memory>

#include "mrcudapy/errors.hpp"

// Running Python code on a pool's threads.

namespace mrcudapy::bindings {

namespace py = pybind11;

/// A Python object that any thread may copy or drop, with or without the GIL.
using SharedObject = std::shared_ptr<PyObject>;

SharedObject share(py::object object);

/// A worker's Python exception, with its traceback, on its way to the caller.
struct WorkerError {
    SharedObject exception;
};

/// `Base` is RetryTile for one that another device may not meet.
template <class Base>
struct Thrown : WorkerError, Base {
    explicit Thrown(SharedObject raised)
        : WorkerError{std::move(raised)}, Base("a worker raised") {}
};

/// Calls `function(*arguments())` with the GIL, and passes its result to `keep`, if given.
/// Throws a WorkerError.
void call_on_worker(const SharedObject& function, const std::function<py::tuple()>& arguments,
                    const std::function<void(py::object)>& keep = {});

/// Throws TypeError unless `function` is callable.
SharedObject share_callable(const py::object& function);

}  // namespace mrcudapy::bindings
