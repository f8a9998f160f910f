#include "support/numpy_arrays.hpp"

#include <pybind11/stl.h>

#include "mrcudapy/options.hpp"
#include "support/gil.hpp"
#include "transfer/overflow.hpp"

namespace mrcudapy::bindings {
namespace {

using namespace py::literals;

DType checked(const py::dtype& dtype) {
    if (const auto known = find_dtype(dtype.kind(), dtype.itemsize())) return *known;
    throw py::type_error(
        py::str("a device array holds bool, integers, float16, float32 or float64, not {}")
            .format(dtype));
}

/// NumPy makes floats or objects of a list whose integers no one type holds. Those that the target
/// cannot hold are refused here, and the rest are converted exactly.
py::array from_wide_integers(const py::module_& numpy, const py::handle& source, py::array guess,
                             std::optional<DType>& target) {
    const py::object objects = numpy.attr("asarray")(source, "dtype"_a = "O");
    const py::object numbers = py::module_::import("numbers");
    bool integers = true;
    for (const py::handle item : objects.attr("flat")) {
        if (!py::isinstance(item, numbers.attr("Real"))) return guess;
        integers = integers && py::isinstance(item, numbers.attr("Integral"));
    }
    if (!target)
        target = integers ? Options::current().default_int() : Options::current().default_float();
    const DTypeInfo& info = dtype_info(*target);
    if (info.kind != 'i' && info.kind != 'u') return objects.attr("astype")("float64");
    const py::object limits = numpy.attr("iinfo")(info.name);
    for (const py::handle entry : numpy.attr("ndenumerate")(objects)) {
        const py::tuple index = entry[py::int_(0)];
        const py::object value = entry[py::int_(1)];
        if (value >= limits.attr("min") && value <= limits.attr("max")) continue;
        detail::refuse_element(std::string(py::str(value)), index.cast<Shape>(), *target);
    }
    return objects.attr("astype")(info.name);
}

}  // namespace

DType dtype_from(const py::handle& like) {
    if (like.is_none()) throw py::type_error("a dtype is needed, not None");
    return checked(py::dtype::from_args(py::reinterpret_borrow<py::object>(like)));
}

py::dtype numpy_dtype(DType dtype) { return py::dtype(std::string(dtype_info(dtype).name)); }

HostView view_of(const py::array& array) {
    const py::dtype dtype = array.dtype();
    return {array.data(),
            checked(dtype),
            {array.shape(), array.shape() + array.ndim()},
            {array.strides(), array.strides() + array.ndim()},
            dtype.byteorder() == '>'};
}

MutableHostView mutable_view_of(py::array& array) {
    if (!array.writeable()) throw std::invalid_argument("out is read-only");
    HostView view = view_of(array);
    return {array.mutable_data(), view.dtype, std::move(view.shape), std::move(view.strides),
            view.byte_swapped};
}

py::array as_array(const py::handle& source, std::optional<DType>& target) {
    if (py::isinstance<py::array>(source)) {
        if (py::hasattr(source, "mask"))
            throw py::type_error("a masked array would lose its mask; upload its filled()");
        return py::reinterpret_borrow<py::array>(source);
    }
    const py::module_ numpy = py::module_::import("numpy");
    if (py::isinstance<py::bytes>(source)) return numpy.attr("frombuffer")(source, "uint8");
    py::array array = call_python(numpy.attr("asarray"), py::make_tuple(source));
    if (PyObject_CheckBuffer(source.ptr()) != 0 || py::hasattr(source, "__array__") ||
        array.size() == 0)
        return array;
    const char kind = array.dtype().kind();
    const bool wide = kind == 'O' || ((kind == 'f' || kind == 'u') && array.itemsize() == 8 &&
                                      array.attr("max")() >= py::float_(0x1p63));
    return wide ? from_wide_integers(numpy, source, array, target) : array;
}

}  // namespace mrcudapy::bindings
