#pragma once

#include <pybind11/pybind11.h>

// When no signature fits a call, pybind11 lists them all, and the repr of every argument. It has no
// hook for that, so each function's entry point is replaced by one that rewrites the message.

namespace mrcudapy::bindings {

/// Call it last, when every function and class of the module is bound.
void shorten_argument_errors(const pybind11::module_& module);

}  // namespace mrcudapy::bindings
