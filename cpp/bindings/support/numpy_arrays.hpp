#pragma once

#include <pybind11/numpy.h>

#include <optional>

#include "mrcudapy/host_view.hpp"
#include "support/annotated.hpp"

// Between NumPy's types and ours. NumPy is imported on first use.

namespace mrcudapy::bindings {

namespace py = pybind11;

using DTypeLike = Annotated<"numpy.typing.DTypeLike">;
using ArrayLike = Annotated<"numpy.typing.ArrayLike">;

/// Throws TypeError for a type that DType lacks.
DType dtype_from(const py::handle& like);
py::dtype numpy_dtype(DType dtype);

HostView view_of(const py::array& array);
MutableHostView mutable_view_of(py::array& array);

/// `source` as an array, copied only if it is not one already. `target` is the dtype asked for.
py::array as_array(const py::handle& source, std::optional<DType>& target);

}  // namespace mrcudapy::bindings
