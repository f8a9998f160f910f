// A user's extension module.

#include <mrcudapy/interop/pybind11.hpp>
#include <mrcudapy/mrcudapy.hpp>

using namespace mrcudapy;

PYBIND11_MODULE(their_module, module) {
    interop::register_errors();
    module.attr("pybind11_major") = PYBIND11_VERSION_MAJOR;
    module.def("reversed", [](const std::vector<Device>& all) {
        return std::vector(all.rbegin(), all.rend());
    });
    module.def("renamed", [](DeviceInfo info) {
        info.name += '!';
        return info;
    });
    module.def("best_pair",
               [](const PeerMatrix& matrix) { return matrix.subset(matrix.best_group(2)); });
    module.def("open", [](int ordinal) { return Device(ordinal); });
    module.def("choose", [](int count) { select({.count = count}, Machine::example("h100")); });
}
