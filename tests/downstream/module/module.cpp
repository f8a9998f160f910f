// A user's extension module.

#include <mrcudapy/interop/pybind11.hpp>
#include <mrcudapy/mrcudapy.hpp>

using namespace mrcudapy;
using interop::DeviceSpan;
using interop::NamedStream;
using namespace pybind11::literals;

namespace {

struct Vec3 {
    using value_type = float;
    float x, y, z;
};

struct alignas(16) Wide {
    std::array<int, 4> values;
};

template <class T>
pybind11::tuple describe(const DeviceSpan<T>& span) {
    return pybind11::make_tuple(std::vector(span.shape().begin(), span.shape().end()),
                                span.size_bytes(), span.device(), span.stream());
}

std::uintptr_t address(const void* data) { return reinterpret_cast<std::uintptr_t>(data); }

void bind_spans(pybind11::module_& module) {
    // `launch` stands for the module's own kernel.
    module.def(
        "step",
        [](const DeviceSpan<int>& out, const DeviceSpan<const int>& source,
           const pybind11::function& launch, NamedStream /*stream*/) {
            launch(address(out.data()), address(source.data()), out.stream());
        },
        "out"_a, "source"_a, "launch"_a, "stream"_a = pybind11::none());
    module.def("points", describe<const Vec3>, "points"_a);
    module.def("wide", describe<Wide>);
    module.def(
        "size_of", [](const DeviceSpan<float>& /*values*/, double /*by*/) { return 4; }, "values"_a,
        "by"_a);
    module.def(
        "size_of", [](const DeviceSpan<double>& /*values*/, double /*by*/) { return 8; },
        "values"_a, "by"_a);
    module.def(
        "streams",
        [](const std::vector<DeviceSpan<const int>>& all,
           const std::optional<DeviceSpan<int>>& more) {
            std::vector<Stream> streams;
            streams.reserve(all.size() + 1);
            for (const auto& each : all) streams.push_back(each.stream());
            if (more) streams.push_back(more->stream());
            return streams;
        },
        "all"_a, "more"_a = pybind11::none(), pybind11::call_guard<pybind11::gil_scoped_release>());
    module.def("keep", [](const DeviceSpan<int>& span) {
        return pybind11::cpp_function([span] { return span.stream(); });
    });
    module.def("cast",
               [](const pybind11::object& array) { return array.cast<DeviceSpan<int>>().size(); });
    module.def("first_row", [](const DeviceArray& array) { return array[0]; });
    module.def("same_ints", [](const interop::TypedArray<int>& array) { return array; });
    module.def("same_device", [](const interop::AnyDevice& device) -> Device { return device; });
    module.def(
        "writes", [](const DeviceSpan<int>&, const DeviceSpan<const int>&) { return true; }, "a"_a,
        "b"_a);
    module.def(
        "writes", [](const DeviceSpan<const int>&, const DeviceSpan<const int>&) { return false; },
        "a"_a, "b"_a);
    module.def(
        "writes", [](const DeviceSpan<float>&, const DeviceSpan<const float>&) { return true; },
        "a"_a, "b"_a);
    module.def(
        "after_args", [](const pybind11::args&, const DeviceSpan<int>&, const DeviceSpan<int>&) {},
        "first"_a, "second"_a);
    module.def("equals", [](int, const DeviceSpan<int>&) { return true; }, pybind11::is_operator());
    module.def("with_kept", [](const DeviceSpan<int>& out, const DeviceArray& kept,
                               const pybind11::function& before, const pybind11::function& launch) {
        before();
        const ArrayUse use({kept});
        launch(address(out.data()), address(AnyArray(kept).address()), use.stream());
    });
    module.def("same_gpu", [](const Gpu& gpu) { return gpu; });
}

}  // namespace

PYBIND11_MODULE(their_module, module) {
    interop::register_errors();
    bind_spans(module);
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
