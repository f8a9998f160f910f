#include "memory/buffer.hpp"

#include "driver/runtime.hpp"
#include "memory/host_layout.hpp"
#include "memory/release_scope.hpp"

namespace mrcudapy::detail {

Buffer::Buffer(const ActiveContext& active, Shape dimensions, DType type, Fence fence)
    : context(*active),
      shape(std::move(dimensions)),
      dtype(type),
      size(element_count(shape, dtype)),
      nbytes(size * dtype_info(dtype).size),
      block(size > 0 ? context.blocks.allocate(nbytes, fence) : Block{}) {}

Buffer::~Buffer() {
    if (block.data == nullptr || running_runtime() == nullptr) return;
    try {
        const std::vector<Block> evicted =
            context.blocks.put({block.data, block.size, last_use, exported()});
        if (evicted.empty()) return;
        release_ours([&] {
            const ActiveContext active(context.device);
            if (&*active == &context) free_blocks(evicted);
        });
    } catch (const std::exception&) {
        return;  // The device is unusable, or the process is ending; its memory goes with it.
    }
}

std::shared_ptr<Buffer> Buffer::make(const ActiveContext& active, Shape shape, DType dtype,
                                     Stream stream) {
    return std::make_shared<Buffer>(active, std::move(shape), dtype,
                                    stream == no_stream ? Fence::allowed : Fence::forbidden);
}

}  // namespace mrcudapy::detail
