#include "memory/dlpack.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "memory/ordering.hpp"
#include "mrcudapy/errors.hpp"

namespace mrcudapy {

using namespace detail;

namespace {

struct Kind {
    char numpy;
    DLDataTypeCode code;
};

constexpr auto kinds =
    std::to_array<Kind>({{'i', kDLInt}, {'u', kDLUInt}, {'f', kDLFloat}, {'b', kDLBool}});

struct Foreign {
    ForeignType type;
    std::string_view name;
    DLDataTypeCode code;
    int bits;
};

constexpr auto foreign_types = std::to_array<Foreign>({
    {ForeignType::bfloat16, "bfloat16", kDLBfloat, 16},
    {ForeignType::complex64, "complex64", kDLComplex, 64},
    {ForeignType::complex128, "complex128", kDLComplex, 128},
    {ForeignType::float8_e4m3, "float8_e4m3fn", kDLFloat8_e4m3fn, 8},
    {ForeignType::float8_e5m2, "float8_e5m2", kDLFloat8_e5m2, 8},
});

/// Holds nothing of Python's, so a consumer may free it on any thread, or after Python has ended.
template <class Managed>
struct Shared {
    explicit Shared(const DeviceArray& array)
        : use(array.buffer()), shape(array.shape()), strides(shape.size(), 1) {
        for (std::size_t axis = shape.size(); axis-- > 1;)
            strides[axis - 1] = strides[axis] * shape[axis];
        const DTypeInfo& info = dtype_info(array.dtype());
        const DLDataTypeCode code = std::ranges::find(kinds, info.kind, &Kind::numpy)->code;
        managed.dl_tensor = {
            .data = array.buffer().block.data,
            .device = {kDLCUDA, array.device().ordinal()},
            .ndim = static_cast<std::int32_t>(shape.size()),
            .dtype = {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * info.size), 1},
            .shape = shape.data(),
            .strides = strides.data()};
        managed.manager_ctx = this;
        managed.deleter = [](Managed* self) { delete static_cast<Shared*>(self->manager_ctx); };
    }

    Export use;
    Shape shape;
    Shape strides;
    Managed managed{};  // NOLINT(bugprone-invalid-enum-default-initialization)
};

template <class Managed>
Managed* share(const DeviceArray& array, std::optional<Stream> consumer) {
    const ActiveContext active(array.device());
    active.require_life(array.buffer().context, "an array");
    // The protocol names this stream, not the user, so nobody has vouched for it.
    const BufferLock lock =
        consumer ? hand_over(active, array.buffer(), *consumer, Vouched::no) : BufferLock();
    return &(new Shared<Managed>(array))->managed;
}

}  // namespace

DLManagedTensorVersioned* to_dlpack(const DeviceArray& array, std::optional<Stream> consumer) {
    auto* managed = share<DLManagedTensorVersioned>(array, consumer);
    managed->version = {1, 0};  // Nothing later is needed, and more consumers take it.
    return managed;
}

DLManagedTensor* to_unversioned_dlpack(const DeviceArray& array, std::optional<Stream> consumer) {
    return share<DLManagedTensor>(array, consumer);
}

ForeignArray from_dlpack(DLManagedTensorVersioned* tensor, Stream stream) {
    if (tensor == nullptr) throw std::invalid_argument("the DLPack tensor is null");
    std::shared_ptr<void> owner(tensor, [](DLManagedTensorVersioned* self) {
        if (self->deleter != nullptr) self->deleter(self);
    });
    ForeignArray array = describe_tensor(*tensor);
    array.stream = stream;
    array.owner = std::move(owner);
    return array;
}

namespace detail {

void require_on_cuda(int type) {
    if (type != kDLCUDA && type != kDLCUDAManaged)
        throw TypeError("this array is not on a CUDA device; upload() it first");
}

bool is_capturing(Stream stream) {
    const ActiveContext active(choose_device(std::nullopt, stream));
    return inspect(stream, active->device).capture.has_value();
}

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

ForeignArray describe_tensor(const DLTensor& tensor) {
    require_on_cuda(tensor.device.device_type);
    const auto ndim = static_cast<std::size_t>(tensor.ndim);
    const std::uint64_t count = contiguous_count(
        {tensor.shape, ndim}, {tensor.strides, tensor.strides != nullptr ? ndim : 0}, 1);
    const auto [code, bits, lanes] = tensor.dtype;
    ForeignArray array{.data = static_cast<std::byte*>(tensor.data) + tensor.byte_offset,
                       .nbytes = count * bits * lanes / 8};
    if (lanes != 1) return array;
    for (const Kind& kind : kinds) {
        if (kind.code == code) array.dtype = find_dtype(kind.numpy, bits / 8);
    }
    for (const Foreign& each : foreign_types) {
        if (each.code == code && each.bits == bits) array.foreign_type = each.type;
    }
    return array;
}

ForeignArray describe_tensor(const DLManagedTensorVersioned& managed) {
    if (managed.version.major != DLPACK_MAJOR_VERSION)
        throw TypeError("the array is of a newer DLPack than 1.x");
    ForeignArray array = describe_tensor(managed.dl_tensor);
    array.read_only = (managed.flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0;
    return array;
}

ForeignType find_foreign_type(std::string_view name) noexcept {
    const auto* found = std::ranges::find(foreign_types, name, &Foreign::name);
    return found == foreign_types.end() ? ForeignType::other : found->type;
}

std::string_view name_of(ForeignType type) noexcept {
    const auto* found = std::ranges::find(foreign_types, type, &Foreign::type);
    return found == foreign_types.end() ? "another type" : found->name;
}

}  // namespace detail

}  // namespace mrcudapy
