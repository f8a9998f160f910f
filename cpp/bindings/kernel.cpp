#include "mrcudapy/kernel.hpp"

#include "support/classes.hpp"
#include "support/dlpack.hpp"
#include "support/numpy_arrays.hpp"
#include "topics.hpp"

namespace mrcudapy::bindings {
namespace {

using Sizes = std::variant<Integer, std::vector<Integer>>;

KernelArg from_integer(const py::handle& number) {
    const auto wide = number.cast<Integer>();
    if (wide.fits<std::int64_t>()) return wide.value;
    const unsigned long long value = PyLong_AsUnsignedLongLong(number.ptr());
    if (PyErr_Occurred() == nullptr) return std::uint64_t{value};
    PyErr_Clear();
    throw std::overflow_error("the argument " + wide.text() + " needs more than 64 bits");
}

KernelArg from_python(const py::handle& value, Stream stream, py::list& keep) {
    if (py::isinstance<DeviceArray>(value)) return value.cast<const DeviceArray&>();
    if (PyBool_Check(value.ptr())) return value.cast<bool>();
    if (PyLong_Check(value.ptr())) return from_integer(value);
    if (PyFloat_Check(value.ptr())) return value.cast<double>();
    if (value.is_none()) return nullptr;
    if (py::isinstance<py::bytes>(value)) {
        const auto bytes = std::as_bytes(std::span(value.cast<std::string_view>()));
        return std::vector(bytes.begin(), bytes.end());
    }
    if (py::isinstance(value, py::module_::import("numpy").attr("generic"))) {
        const bool number = std::string_view("biuf").find(py::dtype(value.attr("dtype")).kind()) !=
                            std::string_view::npos;
        const py::object plain = value.attr(number ? "item" : "tobytes")();
        if (!py::type::handle_of(plain).is(py::type::handle_of(value)))
            return from_python(plain, stream, keep);
    }
    if (const auto array = borrow_array(value, stream, keep)) return *array;
    throw py::type_error(py::str("a kernel takes device arrays, numbers, bytes and None, not {}")
                             .format(py::type::handle_of(value).attr("__name__")));
}

std::vector<KernelArg> from_python(const py::tuple& values, Stream stream, py::list& keep) {
    std::vector<KernelArg> args;
    args.reserve(values.size());
    for (const py::handle value : values) args.push_back(from_python(value, stream, keep));
    return args;
}

Dim3 dim3_from(const Sizes& given, const std::string& name) {
    std::vector<unsigned> sizes = narrow<unsigned>(as_list(given), name);
    if (sizes.empty() || sizes.size() > 3)
        throw std::invalid_argument(name + " must have 1 to 3 sizes");
    sizes.resize(3, 1);
    return {sizes[0], sizes[1], sizes[2]};
}

/// A handle, or a stream object of PyTorch, CuPy or cuda.core.
Stream stream_from(const py::handle& stream) {
    if (stream.is_none()) return 0;
    py::object handle = py::reinterpret_borrow<py::object>(stream);
    if (py::hasattr(stream, "__cuda_stream__")) {
        handle = call_python(stream.attr("__cuda_stream__"))[py::int_(1)];
    } else if (!py::hasattr(stream, "shape")) {
        handle = py::getattr(stream, "cuda_stream", py::getattr(stream, "ptr", stream));
    }
    if (!PyLong_CheckExact(handle.ptr()))
        throw py::type_error("stream must be a CUDA stream or its handle");
    return handle.cast<Integer>().as<Stream>("stream");
}

void launch_kernel(const Kernel& self,
                   const Annotated<"collections.abc.Sequence[builtins.object]">& values,
                   const Sizes& grid, const std::optional<Sizes>& block,
                   const Annotated<"builtins.object">& stream, const Integer& shared_memory,
                   const std::optional<DeviceLike>& device) {
    if (!py::isinstance<py::tuple>(values) && !py::isinstance<py::list>(values))
        throw py::type_error("args must be a tuple or a list");
    LaunchConfig config{.grid = dim3_from(grid, "grid"),
                        .stream = stream_from(stream),
                        .shared_memory = shared_memory.as<unsigned>("shared_memory")};
    if (block) config.block = dim3_from(*block, "block");
    py::list keep;
    const py::tuple held(values);
    const auto args = from_python(held, config.stream, keep);
    const NoGil released;
    config.device = resolve(device);
    self.launch(args, config);
}

}  // namespace

void bind_kernel(py::module_& module) {
    auto cls = bind_class<Kernel>(
        module, "Kernel",
        "A __global__ function in CUDA C++, compiled by NVRTC when first launched.\n\n"
        "The source sees `default_float`, `default_int` and `default_index_type`, from the options "
        "in\n"
        "force at each launch. Arguments are checked against its real signature.");
    const auto make = [](const py::str& source, const py::str& name) {
        for (const py::handle folder : py::module_::import("sys").attr("path")) {
            if (py::isinstance<py::str>(folder)) add_package_folder(folder.cast<OsText>().bytes);
        }
        return Kernel(source, name);
    };
    cls.def(py::init(make), "source"_a, "name"_a,
            "`name` may be qualified, or a template instance. Touches nothing.")
        .def_property_readonly("source", on_self(&Kernel::source), "The CUDA C++ text.")
        .def_property_readonly("name", on_self(&Kernel::name), "The function's name.")
        .def(
            "compile",
            [](const Kernel& self, const std::optional<DeviceLike>& device) {
                return self.compile(resolve(device));
            },
            "device"_a = py::none(), Released(),
            "Compile now, and return the parameters' types. Cost: describe.")
        .def(
            "__call__",
            [](const Kernel& self, const Integer& n, const py::args& values) {
                const auto count = n.negative() ? n.as<std::uint64_t>("n")
                                                : n.as<std::uint64_t, std::overflow_error>("n");
                py::list keep;
                const auto args = from_python(values, 0, keep);
                without_gil([&] { self.cover(count, args); });
            },
            "n"_a,
            "Start at least `n` threads on the arrays' device and the legacy default stream. Cost: "
            "use.\n\n"
            "Only `args` are passed. It returns at once; a download waits for it.")
        .def("launch", launch_kernel, "args"_a, py::kw_only(), "grid"_a, "block"_a = py::none(),
             "stream"_a = py::none(), "shared_memory"_a = 0, "device"_a = py::none(),
             "Launch with an explicit shape. `stream` is a handle, or another library's stream. "
             "Cost: use.")
        .def("__repr__",
             [](const Kernel& self) { return py::str("<Kernel {!r}>").format(self.name()); });
    def_pickle(
        cls, [](const Kernel& self) { return std::pair(self.source(), self.name()); },
        [make](const py::tuple& state) { return make(state[0], state[1]); });
}

}  // namespace mrcudapy::bindings
