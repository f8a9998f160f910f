#include "mrcudapy/device_array.hpp"

#include "driver/cuda_error.hpp"
#include "memory/ordering.hpp"

namespace mrcudapy {

using namespace detail;

DeviceArray DeviceArray::empty(Shape shape, DType dtype, const std::optional<Device>& device,
                               Stream stream) {
    const ActiveContext active(choose_device(device, stream));
    if (!is_legacy(stream)) inspect(stream, active->device);
    return DeviceArray(Buffer::make(active, std::move(shape), dtype, stream));
}

const Shape& DeviceArray::shape() const noexcept { return buffer_->shape; }
DType DeviceArray::dtype() const noexcept { return buffer_->dtype; }
Device DeviceArray::device() const noexcept { return buffer_->context.device; }
std::int64_t DeviceArray::size() const noexcept { return buffer_->size; }
std::uint64_t DeviceArray::nbytes() const noexcept { return buffer_->nbytes; }

void* DeviceArray::ptr() const {
    ActiveContext(device()).require_life(buffer_->context, "an array");
    ++buffer_->exports_begun;
    return buffer_->block.data;
}

void* DeviceArray::ptr_for(Stream stream) const {
    const ActiveContext active(device());
    const BufferLock lock = hand_over(active, *buffer_, stream, Vouched{stream != no_stream});
    return ptr();
}

void* DeviceArray::ptr_when_ready() const {
    const ActiveContext active(device());
    const BufferLock lock = wait_for_turn(active, *buffer_, no_stream);
    return ptr();
}

DeviceArray DeviceArray::to(const Device& device) const {
    const BufferLock lock = wait_for_turn(ActiveContext(this->device()), *buffer_, no_stream);
    const ActiveContext active(device);
    auto copy = Buffer::make(active, shape(), dtype(), no_stream);
    if (size() > 0) {
        const auto action = [&] {
            return cat("copy ", format_bytes(nbytes()), " from ", to_string(this->device()), " to ",
                       to_string(device));
        };
        const auto channel = active->channels.borrow();
        check(cudaMemcpyPeerAsync(copy->block.data, device.ordinal(), buffer_->block.data,
                                  this->device().ordinal(), nbytes(), channel->stream(0)),
              action);
        check(cudaStreamSynchronize(channel->stream(0)), action);
    }
    return DeviceArray(std::move(copy));
}

}  // namespace mrcudapy
