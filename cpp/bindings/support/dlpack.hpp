#pragma once

#include <pybind11/pybind11.h>

#include <optional>

#include "mrcudapy/kernel.hpp"

// DLPack and the CUDA Array Interface, in both directions.

namespace mrcudapy::bindings {

namespace py = pybind11;

constexpr int dlpack_cuda = 2;

/// A capsule that keeps `array` alive. `data` is its address.
py::capsule to_dlpack(const DeviceArray& array, void* data, bool versioned, bool copied);

/// Another library's device array, ready for use on `stream`; empty if `source` is none.
/// `keep` receives what must outlive the launch.
std::optional<ForeignArray> borrow_array(const py::handle& source, Stream stream, py::list& keep);

}  // namespace mrcudapy::bindings
