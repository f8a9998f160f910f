#include "mrcudapy/device_array.hpp"

#include "memory/dlpack.hpp"
#include "support/classes.hpp"
#include "support/numpy_arrays.hpp"
#include "support/stream_like.hpp"
#include "support/task_options.hpp"
#include "topics.hpp"

namespace mrcudapy::bindings {
namespace {

using ArrayClass = py::class_<DeviceArray, GilFreeHolder<DeviceArray>>;
using NdArray = Annotated<"numpy.ndarray">;
using Ignored = Annotated<"builtins.object">;
using IntPair = std::pair<int, int>;

py::tuple shape_of(const DeviceArray& array) { return py::cast(array.shape()); }

NdArray download(const DeviceArray& self, const Annotated<"numpy.ndarray | None">& out,
                 const OptionalStream& stream) {
    const Stream named = stream_from(stream);
    if (!out.is_none() && !py::isinstance<py::array>(out))
        throw py::type_error("out must be a NumPy array");
    py::array target = out.is_none() ? py::array(numpy_dtype(self.dtype()), self.shape())
                                     : py::reinterpret_borrow<py::array>(out);
    const MutableHostView view = mutable_view_of(target);
    without_gil([&] { self.download(view, named); });
    return py::object(target);
}

template <class Managed>
py::object capsule_of(Managed* managed) {
    static constexpr const char* name =
        std::is_same_v<Managed, DLManagedTensor> ? "dltensor" : "dltensor_versioned";
    return py::capsule(
        managed, name, +[](PyObject* self) {
            if (PyCapsule_IsValid(self, name) == 0) return;  // A consumer renamed it, and owns it.
            auto* unused = static_cast<Managed*>(PyCapsule_GetPointer(self, name));
            unused->deleter(unused);
        });
}

Annotated<"typing_extensions.CapsuleType"> export_dlpack(const DeviceArray& self,
                                                         const std::optional<Integer>& stream,
                                                         std::optional<IntPair> max_version,
                                                         std::optional<IntPair> dl_device,
                                                         std::optional<bool> copy) {
    if (dl_device == IntPair(kDLCPU, 0) && copy != false) {
        const py::object host = download(self, py::object(py::none()), py::object(py::none()));
        return call_python(host.attr("__dlpack__"), py::tuple(),
                           max_version ? py::dict("max_version"_a = max_version) : py::dict());
    }
    if (dl_device && dl_device != IntPair(kDLCUDA, self.device().ordinal()))
        throw py::buffer_error("the array is on " + to_string(self.device()) +
                               "; use download() or to()");
    std::optional<Stream> consumer;
    if (!stream || stream->value != -1)
        consumer = stream ? stream_from(py::int_(stream->as<Stream>("stream"))) : 0;
    const auto given = [&] { return copy == true ? self.to(self.device()) : self; };
    if (!max_version || max_version->first < 1)
        return capsule_of(without_gil([&] { return to_unversioned_dlpack(given(), consumer); }));
    DLManagedTensorVersioned* managed = without_gil([&] { return to_dlpack(given(), consumer); });
    if (copy == true) managed->flags |= DLPACK_FLAG_BITMASK_IS_COPIED;
    return capsule_of(managed);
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
            "Its address, with no wait. From then on the array counts as exported. Cost: use.")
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
              const std::optional<DeviceLike>& device, const OptionalStream& stream) {
               const Stream named = stream_from(stream);
               const DType type = dtype_from(dtype);
               const Shape sizes = narrow<std::int64_t>(as_list(shape), "shape");
               return without_gil(
                   [&] { return DeviceArray::empty(sizes, type, resolve(device), named); });
           },
           "shape"_a, "dtype"_a, "device"_a = py::none(), py::kw_only(), "stream"_a = py::none(),
           "A new array whose contents are undefined. `stream` is as for `upload`. Cost: use.")
        .def("download", download, "out"_a = py::none(), py::kw_only(), "stream"_a = py::none(),
             "Wait for work on it, then copy it into `out` or a new array. Cost: use.\n\n"
             "If it has been exported, that is all work on the device, or else just that on "
             "`stream`.")
        .def(
            "__array__",
            [](const DeviceArray&, const Ignored&, const Ignored&)->Annotated<"typing.NoReturn"> {
                throw py::type_error(
                    "a DeviceArray is not copied to the host implicitly; call its download()");
            },
            "dtype"_a = py::none(), "copy"_a = py::none())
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
             [](const DeviceArray& self) { return IntPair(kDLCUDA, self.device().ordinal()); })
        .def_property_readonly("__cuda_array_interface__", cuda_array_interface,
                               "Share the memory, once our work on it has finished. Cost: use.");

    module.def(
        "upload",
        [](const ArrayLike& source, const std::optional<DeviceLike>& device,
           const Annotated<"numpy.typing.DTypeLike | None">& dtype, const OptionalStream& stream) {
            const Stream named = stream_from(stream);
            if (py::isinstance<DeviceArray>(source))
                throw py::type_error("this array is on a device already; use its to()");
            std::optional<DType> target;
            if (!dtype.is_none()) target = dtype_from(dtype);
            const py::array array = as_array(source, target);
            const HostView view = view_of(array);
            return with_options([&] { return upload(view, resolve(device), target, named); });
        },
        "array"_a, "device"_a = py::none(), "dtype"_a = py::none(), py::kw_only(),
        "stream"_a = py::none(),
        "Copy a buffer, nested list or number to a device, and return when it is there. Cost: "
        "use.\n\n"
        "Without `dtype`, float64 and int64 become the options' types and others stay. Converts "
        "as\n"
        "NumPy's `astype`, but a value that an integer type cannot hold raises OverflowError.\n"
        "`stream` gives the device if that is None, and makes the call safe beside a graph "
        "capture.");
}

}  // namespace mrcudapy::bindings
