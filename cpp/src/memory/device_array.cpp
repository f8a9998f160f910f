#include "mrcudapy/device_array.hpp"

#include "driver/cuda_error.hpp"
#include "memory/buffer.hpp"

namespace mrcudapy {

using namespace detail;

DeviceArray DeviceArray::empty(Shape shape, DType dtype, const std::optional<Device>& device) {
    const ActiveContext active(device ? *device : default_device());
    return DeviceArray(std::make_shared<Buffer>(active, std::move(shape), dtype));
}

const Shape& DeviceArray::shape() const noexcept { return buffer_->shape; }
DType DeviceArray::dtype() const noexcept { return buffer_->dtype; }
Device DeviceArray::device() const noexcept { return buffer_->context.device; }
std::int64_t DeviceArray::size() const noexcept { return buffer_->size; }
std::uint64_t DeviceArray::nbytes() const noexcept { return buffer_->nbytes; }

void* DeviceArray::ptr() const {
    const ActiveContext active(device());
    buffer_->require_alive(active);
    buffer_->uses |= shared;
    return buffer_->block.data;
}

void* DeviceArray::ptr_for(Stream stream) const {
    void* address = ptr();
    const DeviceGuard guard(device());
    buffer_->wait(on_other_stream);
    if ((buffer_->uses & on_legacy_stream) != 0) order_after(legacy_stream, stream, device());
    return address;
}

void* DeviceArray::ptr_when_ready() const {
    void* address = ptr();
    const DeviceGuard guard(device());
    buffer_->wait(~shared);
    return address;
}

DeviceArray DeviceArray::to(const Device& device) const {
    {
        const ActiveContext source(this->device());
        buffer_->require_alive(source);
        buffer_->wait();
    }
    const ActiveContext active(device);
    auto copy = std::make_shared<Buffer>(active, shape(), dtype());
    if (size() > 0) {
        copy->claim();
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

std::uint64_t release_cached_memory() {
    std::uint64_t bytes = 0;
    for (const DeviceResources* known : known_resources()) {
        const ActiveContext active(known->device);
        bytes += active->blocks.release();
        active->channels.release_idle();
    }
    return bytes;
}

}  // namespace mrcudapy
