#include "support/wrong_arguments.hpp"

#include "support/gil.hpp"

namespace mrcudapy::bindings {
namespace {

namespace py = pybind11;

struct Pybind11 : py::cpp_function {
    using py::cpp_function::dispatcher;
};

void reword(PyObject* const* values, Py_ssize_t count, PyObject* keywords) {
    py::error_already_set error;
    try {
        if (std::string(py::str(error.value())).find("(): incompatible ") != std::string::npos) {
            const py::tuple names =
                keywords != nullptr ? py::reinterpret_borrow<py::tuple>(keywords) : py::tuple();
            py::list given;
            for (std::size_t i = 0; i < count + names.size(); ++i)
                given.append(py::handle(values[i]));
            call_python(py::module_::import("mrcudapy._arguments").attr("reword"),
                        py::make_tuple(error.value(), given, names));
        }
    } catch (const py::error_already_set&) {  // NOLINT(bugprone-empty-catch): the long one will do.
    }
    error.restore();
}

PyObject* dispatch(PyObject* self, PyObject* const* values, Py_ssize_t count, PyObject* keywords) {
    PyObject* result = Pybind11::dispatcher(self, values, count, keywords);
    if (result == nullptr && PyErr_Occurred() == PyExc_TypeError) reword(values, count, keywords);
    return result;
}

template <class Function>
PyCFunction as_method(Function* function) {
    return reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(function));
}

void redirect(const py::handle& member) {
    const py::object setter = py::getattr(member, "fset", member);
    const py::object function = py::getattr(setter, "__func__", setter);
    if (!PyCFunction_Check(function.ptr())) return;
    PyMethodDef& method = *reinterpret_cast<PyCFunctionObject*>(function.ptr())->m_ml;
    if (method.ml_meth == as_method(Pybind11::dispatcher) &&
        method.ml_flags == (METH_FASTCALL | METH_KEYWORDS))
        method.ml_meth = as_method(dispatch);
}

}  // namespace

void shorten_argument_errors(const py::module_& module) {
    for (const auto& [name, value] : py::dict(module.attr("__dict__"))) {
        if (PyCFunction_Check(value.ptr())) redirect(value);
        if (!PyType_Check(value.ptr())) continue;
        for (const py::handle member : value.attr("__dict__").attr("values")()) redirect(member);
    }
}

}  // namespace mrcudapy::bindings
