#include "memory/buffer.hpp"

#include "driver/cuda_error.hpp"
#include "driver/runtime.hpp"
#include "memory/host_layout.hpp"

namespace mrcudapy::detail {

Buffer::Buffer(const ActiveContext& active, Shape dimensions, DType type)
    : context(*active),
      shape(std::move(dimensions)),
      dtype(type),
      size(element_count(shape, dtype)),
      nbytes(size * dtype_info(dtype).size),
      block(size > 0 ? context.blocks.allocate(nbytes) : Block{}),
      uses(block.uses) {}

Buffer::~Buffer() {
    if (block.data == nullptr || running_runtime() == nullptr) return;
    try {
        const std::vector<Block> evicted = context.blocks.put({block.data, block.size, uses});
        if (evicted.empty()) return;
        const DeviceGuard guard(context.device);
        if (context.is_current()) free_blocks(evicted);
    } catch (const std::exception&) {
        return;  // The device is unusable, or the process is ending; its memory goes with it.
    }
}

void Buffer::require_alive(const ActiveContext& active) const {
    if (&*active == &context) return;
    fail(cudaErrorContextIsDestroyed, cat("use an array on ", to_string(context.device)),
         "The device was reset after the array was made, which freed it. Upload it again");
}

void Buffer::wait(unsigned mask) const {
    const unsigned pending = uses & mask;
    if (pending == 0) return;
    check(pending == on_legacy_stream ? cudaStreamSynchronize(cudaStreamLegacy)
                                      : cudaDeviceSynchronize(),
          [&] { return cat("finish the work on ", to_string(context.device)); });
}

void Buffer::claim() {
    wait();
    uses = 0;
}

void order_after(Stream earlier, Stream stream, const Device& device) {
    if (to_cuda(earlier) == to_cuda(stream)) return;
    const auto action = [&] { return cat("make stream ", stream, " wait on ", to_string(device)); };
    const OwnedEvent event = make_event();
    check(cudaEventRecord(event.get(), to_cuda(earlier)), action);
    check(cudaStreamWaitEvent(to_cuda(stream), event.get(), 0), action);
}

}  // namespace mrcudapy::detail
