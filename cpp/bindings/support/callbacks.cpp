#include "support/callbacks.hpp"

#include "support/gil.hpp"

namespace mrcudapy::bindings {
namespace {

constexpr int out_of_memory = 2;

/// Gives a pool's thread one Python thread state for its whole life, so that threading.local and
/// other libraries' current streams last from job to job.
class LastingThreadState {
public:
    LastingThreadState() {
        take_gil_or_park([] { PyGILState_Ensure(); });
        state_ = PyEval_SaveThread();
    }
    ~LastingThreadState() {
        if (Py_IsInitialized() == 0) return;
        take_gil_or_park([this] {
            PyEval_RestoreThread(state_);
            PyGILState_Release(PyGILState_UNLOCKED);
        });
    }
    LastingThreadState(const LastingThreadState&) = delete;
    LastingThreadState& operator=(const LastingThreadState&) = delete;

private:
    PyThreadState* state_;
};

/// Throws `exception` as the C++ error that it stands for, by which the pool judges a failed tile.
[[noreturn]] void throw_as_cpp(const py::object& exception) {
    const py::module_ package = py::module_::import("mrcudapy");
    if (py::isinstance(exception, package.attr("RetryTile")))
        throw Thrown<RetryTile>(share(exception));
    // By name, so that PyTorch's and CuPy's count without being imported.
    for (const py::handle base : py::type::handle_of(exception).attr("__mro__")) {
        if (py::str("OutOfMemoryError").equal(base.attr("__name__")))
            throw Thrown<OutOfMemoryError>(share(exception), out_of_memory);
    }
    if (py::detail::make_caster<int> code; py::isinstance(exception, package.attr("CudaError")) &&
                                           code.load(exception.attr("code"), false))
        throw Thrown<CudaError>(share(exception), py::detail::cast_op<int>(code));
    throw Thrown<std::runtime_error>(share(exception));
}

}  // namespace

SharedObject share_callable(const py::object& function) {
    if (PyCallable_Check(function.ptr()) == 0)
        throw py::type_error(py::str("fn must be callable, not {!r}").format(function));
    return share(function);
}

void call_on_worker(const SharedObject& function, const std::function<py::tuple()>& arguments,
                    const std::function<void(py::object)>& keep) {
    if (Py_IsInitialized() == 0) throw std::runtime_error("Python is shutting down");
    static thread_local const LastingThreadState lasting;
    const Gil gil;
    try {
        py::tuple values = arguments();
        py::object result = call_python(py::reinterpret_borrow<py::object>(function.get()), values);
        if (keep) keep(result);
        drop_python(std::move(result));
        drop_python(std::move(values));
    } catch (const py::error_already_set& error) {
        if (error.trace()) PyException_SetTraceback(error.value().ptr(), error.trace().ptr());
        throw_as_cpp(error.value());
    }
}

}  // namespace mrcudapy::bindings
