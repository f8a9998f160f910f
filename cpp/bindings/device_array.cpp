#include "mrcudapy/device_array.hpp"

#include "support/classes.hpp"
#include "support/dlpack.hpp"
#include "support/numpy_arrays.hpp"
#include "topics.hpp"

namespace mrcudapy::bindings {
namespace {

using ArrayClass = py::class_<DeviceArray, GilFreeHolder<DeviceArray>>;
using NdArray = Annotated<"numpy.ndarray">;
using IntPair = std::pair<int, int>;

py::tuple shape_of(const DeviceArray& array) { return py::cast(array.shape()); }

NdArray download(const DeviceArray& self, const Annotated<"numpy.ndarray | None">& out) {
    if (!out.is_none() && !py::isinstance<py::array>(out))
        throw py::type_error("out must be a NumPy array");
    py::array target = out.is_none() ? py::array(numpy_dtype(self.dtype()), self.shape())
                                     : py::reinterpret_borrow<py::array>(out);
    const MutableHostView view = mutable_view_of(target);
    without_gil([&] { self.download(view); });
    return py::object(target);
}

Annotated<"typing_extensions.CapsuleType"> export_dlpack(const DeviceArray& self,
                                                         const std::optional<Integer>& stream,
                                                         std::optional<IntPair> max_version,
                                                         std::optional<IntPair> dl_device,
                                                         std::optional<bool> copy) {
    if (dl_device && dl_device != IntPair(dlpack_cuda, self.device().ordinal())) {
        throw py::buffer_error("the array is on " + to_string(self.device()) +
                               "; use download() or to()");
    }
    const bool ordered = !stream || stream->value != -1;
    const Stream consumer = stream && ordered ? stream->as<Stream>("stream") : 1;
    const auto [array, data] = without_gil([&] {
        const DeviceArray given = copy.value_or(false) ? self.to(self.device()) : self;
        return std::pair(given, ordered ? given.ptr_for(consumer) : given.ptr());
    });
    return py::object(
        to_dlpack(array, data, max_version && max_version->first >= 1, copy.value_or(false)));
}

Annotated<"dict[str, builtins.object]"> cuda_array_interface(const DeviceArray& self) {
    // Some consumers ignore "stream", so the data is ready before they see it.
    const auto address =
        reinterpret_cast<std::uintptr_t>(without_gil([&] { return self.ptr_when_ready(); }));
    return py::object(py::dict("version"_a = 3, "shape"_a = shape_of(self),
                               "typestr"_a = numpy_dtype(self.dtype()).attr("str"),
                               "data"_a = py::make_tuple(address, false), "strides"_a = py::none(),
                               "stream"_a = py::none()));
}

void bind_properties(ArrayClass& cls) {
    cls.def_property_readonly(
           "shape", [](const DeviceArray& self)->Annotated<"tuple[int, ...]"> {
               return py::object(shape_of(self));
           },
           "Its dimensions.")
        .def_property_readonly(
            "dtype", [](const DeviceArray& self)->Annotated<"numpy.dtype[numpy.generic]"> {
                return py::object(numpy_dtype(self.dtype()));
            },
            "Its element type.")
        .def_property_readonly(
            "ndim", [](const DeviceArray& self) { return self.shape().size(); },
            "The number of dimensions.")
        .def_property_readonly("size", on_self(&DeviceArray::size), "The number of elements.")
        .def_property_readonly("nbytes", on_self(&DeviceArray::nbytes), "Its size in bytes.")
        .def_property_readonly("device", on_self(&DeviceArray::device), "Where it is.")
        .def_property_readonly(
            "ptr",
            py::cpp_function(
                [](const DeviceArray& self) {
                    return reinterpret_cast<std::uintptr_t>(self.ptr());
                },
                Released()),
            "Its address. Once read, a download or reuse waits for the whole device. Cost: use.")
        .def("__len__",
             [](const DeviceArray& self) {
                 if (self.shape().empty()) throw py::type_error("a 0-d array has no length");
                 return self.shape().front();
             })
        .def("__bool__", [](const DeviceArray&) { return true; })
        .def("__repr__", [](const DeviceArray& self) {
            return py::str("<DeviceArray {} {} on device {}>")
                .format(shape_of(self), dtype_info(self.dtype()).name, self.device().ordinal());
        });
}

}  // namespace

void bind_device_array(py::module_& module) {
    auto cls = bind_class<DeviceArray, GilFreeHolder<DeviceArray>>(
        module, "DeviceArray",
        "A contiguous array in device memory, with no arithmetic.\n\nPyTorch, CuPy and JAX take it "
        "with no copy, through `from_dlpack`.");
    bind_properties(cls);
    cls.def_static(
           "empty",
           [](const std::variant<Integer, std::vector<Integer>>& shape, const DTypeLike& dtype,
              const std::optional<DeviceLike>& device) {
               const DType type = dtype_from(dtype);
               const Shape sizes = narrow<std::int64_t>(as_list(shape), "shape");
               return without_gil([&] { return DeviceArray::empty(sizes, type, resolve(device)); });
           },
           "shape"_a, "dtype"_a, "device"_a = py::none(),
           "A new array whose contents are undefined. Cost: use.")
        .def("download", download, "out"_a = py::none(),
             "Wait for work on it, then copy it into `out` or a new array. Cost: use.")
        .def(
            "to",
            [](const DeviceArray& self, const DeviceLike& device) {
                return self.to(device.resolve());
            },
            "device"_a, Released(),
            "A new copy on `device`. Works without peer access, and never changes it. Cost: use.")
        .def("__dlpack__", export_dlpack, py::kw_only(), "stream"_a = py::none(),
             "max_version"_a = py::none(), "dl_device"_a = py::none(), "copy"_a = py::none(),
             "Share the memory, with `stream` ordered after our work. Cost: use.")
        .def("__dlpack_device__",
             [](const DeviceArray& self) { return IntPair(dlpack_cuda, self.device().ordinal()); })
        .def_property_readonly("__cuda_array_interface__", cuda_array_interface,
                               "Share the memory, once our work on it has finished. Cost: use.");

    module.def(
        "upload",
        [](const ArrayLike& source, const std::optional<DeviceLike>& device,
           const Annotated<"numpy.typing.DTypeLike | None">& dtype) {
            if (py::isinstance<DeviceArray>(source))
                throw py::type_error("this array is on a device already; use its to()");
            std::optional<DType> target;
            if (!dtype.is_none()) target = dtype_from(dtype);
            const py::array array = as_array(source, target);
            const HostView view = view_of(array);
            return without_gil([&] { return upload(view, resolve(device), target); });
        },
        "array"_a, "device"_a = py::none(), "dtype"_a = py::none(),
        "Copy a buffer, nested list or number to a device, and return when it is there. Cost: "
        "use.\n\n"
        "Without `dtype`, float64 and int64 become the options' types and others stay. Converts "
        "as\n"
        "NumPy's `astype`, but a value that an integer type cannot hold raises OverflowError.");
    module.def("release_cached_memory", release_cached_memory, Released(),
               "Free unused device blocks and pinned chunks, and return the device bytes freed. "
               "Cost: use.");
}

}  // namespace mrcudapy::bindings
