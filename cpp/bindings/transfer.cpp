#include "support/classes.hpp"
#include "support/lease_warning.hpp"
#include "support/numpy_arrays.hpp"
#include "support/stream_like.hpp"
#include "support/task_options.hpp"
#include "support/transfers.hpp"
#include "topics.hpp"

namespace mrcudapy::bindings {
namespace {

/// With `out`, these can only repeat what it says.
void require_agreement(const AnyArray& out, const std::optional<DeviceLike>& device,
                       const std::optional<ElementType>& type) {
    if (type && !type->matches(out.element_type()))
        throw py::type_error("dtype is " + type->name() + ", but out is " +
                             out.element_type().name());
    if (const auto home = device ? out.device() : std::nullopt; home && *home != device->resolve())
        throw std::invalid_argument("device is " + to_string(device->resolve()) +
                                    ", but out is on " + to_string(*home));
}

Annotated<"DeviceArray | CudaArray"> upload_from(
    const ArrayLike& source, const std::optional<DeviceLike>& device,
    const Annotated<"numpy.typing.DTypeLike | None">& dtype,
    const Annotated<"CudaArray | None">& out, const OptionalStream& stream, bool wait) {
    const Stream named = stream_from(stream);
    if (py::isinstance<DeviceArray>(source))
        throw py::type_error("this array is on a device already; use its to()");
    const auto asked = dtype.is_none() ? std::nullopt : std::optional(element_type_from(dtype));
    const auto given = out.is_none() ? std::nullopt : std::optional(any_array(out, named, "out"));
    const auto type = given ? given->element_type() : asked;
    std::optional<DType> target = type ? std::optional(type->dtype()) : std::nullopt;
    const HostArray array = as_array(source, target);
    HostView view = array.view(!wait);
    if (given) {
        without_gil([&] {
            require_agreement(*given, device, asked);
            upload(view, *given, named, wait);
        });
        return py::object(out);
    }
    if (target == DType::record && !type->matches(array.type))
        throw py::type_error(
            "records are only stored. Make a NumPy array of that dtype, and upload it");
    if (target == DType::record) view.record = type;
    if (!device && stream.is_none()) warn_if_default_is_unleased("upload");
    return py::cast(
        with_options([&] { return upload(view, resolve(device), target, named, wait); }));
}

}  // namespace

void bind_transfer(py::module_& module) {
    module.def(
        "upload", upload_from, "array"_a, "device"_a = py::none(), "dtype"_a = py::none(),
        py::kw_only(), "out"_a = py::none(), "stream"_a = py::none(), "wait"_a = true,
        "Copy a buffer, nested list or number to a device. Cost: use.\n\n"
        "Without `dtype`, int64 becomes int32, or whatever the options say, and so may float64\n"
        "change. Converts as NumPy's `astype`, but a value that an integer type cannot hold "
        "raises\n"
        "OverflowError. `out` is any library's contiguous device array of the same shape. It "
        "gives\n"
        "the dtype and the device, and is returned.\n\n"
        "When it returns, the source may be changed. With `wait=False` it returns at once, and "
        "the\n"
        "copy takes its turn on `stream`; that needs pinned memory.");
    module.def(
        "download",
        [](const Annotated<"CudaArray[_Scalar]">& array, const Annotated<"HostArray | None">& out,
           const OptionalStream& stream, bool pinned, bool wait)
            ->Annotated<"numpy.ndarray"> {
                const Stream named = stream_from(stream);
                return download_to(any_array(array, named, "array"), out, named, pinned, wait);
            },
        "array"_a, "out"_a = py::none(), py::kw_only(), "stream"_a = py::none(), "pinned"_a = false,
        "wait"_a = true,
        "Copy any library's contiguous device array into `out`, or a new NumPy array. Cost: "
        "use.\n\n"
        "It comes after the work on the array, and on `stream`. `out` has the same shape and "
        "dtype,\n"
        "and is returned. With `pinned=True` the new array is pinned, which is quicker. With\n"
        "`wait=False` it returns at once, and the data is there once `stream` has been\n"
        "synchronized; that needs pinned memory.");
    module.def(
        "pinned_empty",
        [](const Sizes& shape, const DTypeLike& dtype, const std::optional<DeviceLike>& device)
            ->Annotated<"numpy.ndarray"> {
                const ElementType type = element_type_from(dtype);
                const py::dtype made = numpy_dtype(type);
                const Shape sizes = narrow<std::int64_t>(as_list(shape), "shape");
                if (!device) warn_if_default_is_unleased("pinned_empty");
                return py::object(to_numpy(
                    without_gil([&] { return PinnedArray(sizes, type, resolve(device)); }), made));
            },
        "shape"_a, "dtype"_a, "device"_a = py::none(),
        "A NumPy array in pinned memory, whose contents are undefined. Cost: use.\n\n"
        "Every device reads and writes it directly. `device`, or else the current one, pins it.\n"
        "Raises OutOfMemoryError beyond `set_pinned_memory_limit`.");
}

}  // namespace mrcudapy::bindings
