#include "mrcudapy/device_array.hpp"

#include "driver/cuda_error.hpp"
#include "memory/ordering.hpp"
#include "memory/shapes.hpp"

namespace mrcudapy {

using namespace detail;

namespace {

DeviceArray part_of(const ArrayView& whole, std::int64_t first, Shape shape) {
    const std::int64_t size = element_count(shape, whole.type.size());
    std::byte* data = size == 0 ? nullptr : whole.data + (first * whole.type.size());
    return DeviceArray(std::make_shared<ArrayView>(
        ArrayView{whole.buffer, data, std::move(shape), whole.type, size}));
}

}  // namespace

DeviceArray DeviceArray::empty(Shape shape, DType dtype, const std::optional<Device>& device,
                               Stream stream) {
    return empty(std::move(shape), ElementType(dtype), device, stream);
}

DeviceArray DeviceArray::empty(Shape shape, const ElementType& type,
                               const std::optional<Device>& device, Stream stream) {
    const ActiveContext active(choose_device(device, stream));
    if (!is_legacy(stream)) inspect(stream, active->device);
    return new_array(active, std::move(shape), type, stream);
}

const Shape& DeviceArray::shape() const noexcept { return view_->shape; }
DType DeviceArray::dtype() const noexcept { return view_->type.dtype(); }
const ElementType& DeviceArray::element_type() const noexcept { return view_->type; }
Device DeviceArray::device() const noexcept { return view_->buffer->context.device; }
std::int64_t DeviceArray::size() const noexcept { return view_->size; }
std::uint64_t DeviceArray::nbytes() const noexcept { return size() * view_->type.size(); }

DeviceArray DeviceArray::operator[](std::int64_t index) const {
    Shape rest = shape();
    if (!rest.empty() && (index < 0 || index >= rest[0]))
        throw std::out_of_range(cat("index ", index, " is not within shape ", shape_text(rest)));
    const std::int64_t first = cut_rows(rest, index, index + 1);
    rest.erase(rest.begin());
    return part_of(*view_, first, std::move(rest));
}

DeviceArray DeviceArray::slice(std::int64_t begin, std::int64_t end) const {
    Shape rest = shape();
    const std::int64_t first = cut_rows(rest, begin, end);
    return part_of(*view_, first, std::move(rest));
}

DeviceArray DeviceArray::reshape(Shape shape) const {
    return part_of(*view_, 0, reshaped(view_->shape, std::move(shape)));
}

void* DeviceArray::ptr() const {
    ActiveContext(device()).require_life(view_->buffer->context, "an array");
    ++view_->buffer->exports_begun;
    return view_->data;
}

void* DeviceArray::ptr_for(Stream stream) const {
    const ActiveContext active(device());
    const BufferLock lock = hand_over(active, *view_->buffer, stream, Vouched{stream != no_stream});
    return ptr();
}

void* DeviceArray::ptr_when_ready() const {
    const ActiveContext active(device());
    const BufferLock lock = wait_for_turn(active, *view_->buffer, no_stream);
    return ptr();
}

DeviceArray DeviceArray::to(const Device& device) const {
    const BufferLock lock = wait_for_turn(ActiveContext(this->device()), *view_->buffer, no_stream);
    const ActiveContext active(device);
    const DeviceArray copy = new_array(active, shape(), element_type(), no_stream);
    if (size() > 0) {
        const auto action = [&] {
            return cat("copy ", format_bytes(nbytes()), " from ", to_string(this->device()), " to ",
                       to_string(device));
        };
        const auto channel = active->channels.borrow();
        check(cudaMemcpyPeerAsync(copy.view_->data, device.ordinal(), view_->data,
                                  this->device().ordinal(), nbytes(), channel->stream(0)),
              action);
        check(cudaStreamSynchronize(channel->stream(0)), action);
    }
    return copy;
}

}  // namespace mrcudapy
