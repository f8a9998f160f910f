#include <mrcudapy/interop/pybind11.hpp>

#include "blur.hpp"

using mrcudapy::interop::DeviceSpan;
using mrcudapy::interop::NamedStream;
using namespace pybind11::literals;

namespace {

// The spans have been checked, their device is current, and their stream is ready for our work.
void blur(const DeviceSpan<const float>& values, const DeviceSpan<float>& out, int radius,
          NamedStream /*stream*/) {
    if (out.size() != values.size() || (!out.empty() && out.data() == values.data()))
        throw std::invalid_argument("out must be another array, with as many elements");
    if (radius < 0) throw std::invalid_argument("radius must not be negative");
    queue_blur(values.data(), out.data(), out.size(), radius, out.stream());
}

}  // namespace

PYBIND11_MODULE(_native, module) {
    mrcudapy::interop::register_errors();
    module.def("blur", blur, "values"_a, "out"_a, "radius"_a = 1, pybind11::kw_only(),
               "stream"_a = pybind11::none(),
               "Fill `out` with the mean of each value and `radius` neighbours on either side.");
    module.def(
        "length", [](const DeviceSpan<const float>& values) { return values.size(); }, "values"_a,
        "The number of elements.");
}
