#include "support/dlpack.hpp"

#include <memory>

#include "mrcudapy/device_guard.hpp"
#include "support/casters.hpp"
#include "support/gil.hpp"
#include "support/numpy_arrays.hpp"

namespace mrcudapy::bindings {
namespace {

using namespace py::literals;

// The structs of the DLPack specification, version 1.0.

struct Tensor {
    void* data;
    std::int32_t device_type;
    std::int32_t device_id;
    std::int32_t ndim;
    std::uint8_t code;
    std::uint8_t bits;
    std::uint16_t lanes;
    const std::int64_t* shape;
    const std::int64_t* strides;
    std::uint64_t byte_offset;
};

struct Managed {
    static constexpr const char* name = "dltensor";
    Tensor tensor;
    void* owner;
    void (*deleter)(Managed*);
};

struct Versioned {
    static constexpr const char* name = "dltensor_versioned";
    std::uint32_t major = 1;
    std::uint32_t minor = 0;
    void* owner;
    void (*deleter)(Versioned*);
    std::uint64_t flags;
    Tensor tensor;
};

constexpr int dlpack_managed = 13;
constexpr std::uint64_t read_only_flag = 1;
constexpr std::uint64_t copied_flag = 2;
/// NumPy's kind for each DLPack type code.
constexpr std::string_view kinds = "iuf---b";

/// In elements.
Shape contiguous_strides(std::span<const std::int64_t> shape) {
    Shape strides(shape.size(), 1);
    for (std::size_t axis = shape.size(); axis-- > 1;)
        strides[axis - 1] = strides[axis] * shape[axis];
    return strides;
}

template <class Header>
py::capsule make_capsule(const DeviceArray& array, void* data, Header header) {
    // Nothing of Python's is held, so a consumer may free it on any thread, or after Python ends.
    struct Owner {
        Header header;
        DeviceArray array;
        Shape strides;
    };
    std::unique_ptr<Owner> owner(new Owner{header, array, contiguous_strides(array.shape())});
    const DTypeInfo& info = dtype_info(array.dtype());
    owner->header.tensor = {data,
                            dlpack_cuda,
                            array.device().ordinal(),
                            static_cast<std::int32_t>(array.shape().size()),
                            static_cast<std::uint8_t>(kinds.find(info.kind)),
                            static_cast<std::uint8_t>(8 * info.size),
                            1,
                            array.shape().data(),
                            owner->strides.data(),
                            0};
    owner->header.owner = owner.get();
    owner->header.deleter = [](Header* self) { delete static_cast<Owner*>(self->owner); };
    py::capsule capsule(
        &owner->header, Header::name, +[](PyObject* self) {
            if (PyCapsule_IsValid(self, Header::name) == 0)
                return;  // A consumer renamed it, and owns it.
            auto* unused = static_cast<Header*>(PyCapsule_GetPointer(self, Header::name));
            unused->deleter(unused);
        });
    std::ignore = owner.release();
    return capsule;
}

/// `strides` are in units of `step` elements; empty means contiguous.
std::uint64_t contiguous_count(std::span<const std::int64_t> shape,
                               std::span<const std::int64_t> strides, std::int64_t step) {
    std::uint64_t count = 1;
    bool packed = strides.empty() || strides.size() == shape.size();
    for (std::size_t axis = shape.size(); axis-- > 0; count *= shape[axis]) {
        packed = packed && (strides.empty() || shape[axis] == 1 ||
                            std::cmp_equal(strides[axis], count * step));
    }
    if (!packed && count != 0)
        throw std::invalid_argument("a kernel's array must be contiguous, in C order");
    return count;
}

ForeignArray from_tensor(const Tensor& tensor, bool read_only) {
    const auto ndim = static_cast<std::size_t>(tensor.ndim);
    const std::uint64_t count = contiguous_count(
        {tensor.shape, ndim}, {tensor.strides, tensor.strides != nullptr ? ndim : 0}, 1);
    const char kind = tensor.code < kinds.size() && tensor.lanes == 1 ? kinds[tensor.code] : '-';
    return {static_cast<std::byte*>(tensor.data) + tensor.byte_offset,
            find_dtype(kind, tensor.bits / 8), count * tensor.bits * tensor.lanes / 8, read_only};
}

ForeignArray borrow_by_dlpack(const py::handle& source, Stream stream, py::list& keep) {
    const auto [type, ordinal] =
        call_python(source.attr("__dlpack_device__")).cast<std::pair<int, int>>();
    if (type != dlpack_cuda && type != dlpack_managed)
        throw py::type_error("this array is not on a CUDA device; upload() it first");
    // Producers order the stream on the current device, and PyTorch refuses any other.
    std::optional<DeviceGuard> guard;
    without_gil([&guard, id = ordinal] { guard.emplace(Device(id)); });
    const py::dict keywords("stream"_a = std::max<Stream>(stream, 1));
    py::object capsule;
    try {
        capsule = call_python(source.attr("__dlpack__"), py::tuple(),
                              py::dict(**keywords, "max_version"_a = py::make_tuple(1, 0)));
    } catch (const py::error_already_set& error) {
        if (!error.matches(PyExc_TypeError)) throw;
        capsule = call_python(source.attr("__dlpack__"), py::tuple(), keywords);
    }
    keep.append(capsule);
    if (PyCapsule_IsValid(capsule.ptr(), Managed::name) != 0) {
        return from_tensor(
            static_cast<Managed*>(PyCapsule_GetPointer(capsule.ptr(), Managed::name))->tensor,
            false);
    }
    const auto* header =
        static_cast<Versioned*>(PyCapsule_GetPointer(capsule.ptr(), Versioned::name));
    if (header == nullptr) throw py::error_already_set();
    if (header->major != 1) throw py::buffer_error("the array is of a newer DLPack than 1.x");
    return from_tensor(header->tensor, (header->flags & read_only_flag) != 0);
}

ForeignArray borrow_by_interface(const py::dict& interface) {
    const auto given = [&](const char* key) {
        return interface.contains(key) && !interface[key].is_none();
    };
    if (given("mask")) throw py::type_error("a kernel cannot take a masked array");
    const py::dtype dtype = py::dtype::from_args(interface["typestr"]);
    const auto [address, read_only] = interface["data"].cast<std::pair<std::uintptr_t, bool>>();
    const std::uint64_t count = contiguous_count(
        interface["shape"].cast<Shape>(),
        given("strides") ? interface["strides"].cast<Shape>() : Shape{}, dtype.itemsize());
    return {.data = reinterpret_cast<void*>(address),  // NOLINT(performance-no-int-to-ptr)
            .dtype = dtype.byteorder() == '>' ? std::nullopt
                                              : find_dtype(dtype.kind(), dtype.itemsize()),
            .nbytes = count * dtype.itemsize(),
            .read_only = read_only,
            .stream =
                given("stream") ? std::optional(interface["stream"].cast<Stream>()) : std::nullopt};
}

}  // namespace

py::capsule to_dlpack(const DeviceArray& array, void* data, bool versioned, bool copied) {
    return versioned ? make_capsule(array, data, Versioned{.flags = copied ? copied_flag : 0})
                     : make_capsule(array, data, Managed{});
}

std::optional<ForeignArray> borrow_array(const py::handle& source, Stream stream, py::list& keep) {
    if (py::hasattr(source, "__dlpack__")) return borrow_by_dlpack(source, stream, keep);
    const py::object interface = python_attribute(source, "__cuda_array_interface__");
    if (interface.is_none()) return std::nullopt;
    return borrow_by_interface(interface);
}

}  // namespace mrcudapy::bindings
