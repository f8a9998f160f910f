#include "memory/buffer.hpp"

#include "driver/runtime.hpp"
#include "memory/release_scope.hpp"
#include "memory/shapes.hpp"

namespace mrcudapy::detail {

Buffer::Buffer(const ActiveContext& active, std::size_t nbytes, Fence fence)
    : context(*active), block(nbytes > 0 ? context.blocks.allocate(nbytes, fence) : Block{}) {}

Buffer::Buffer(const ActiveContext& active, std::size_t nbytes, Stream stream)
    : context(*active),
      block(context.blocks.allocate_on(
          stream == no_stream ? std::nullopt : inspect(stream, context.device).id, nbytes)),
      last_use(block.last_use) {}

Buffer::~Buffer() {
    if (block.data == nullptr || running_runtime() == nullptr) return;
    try {
        const std::vector<Block> evicted =
            context.blocks.put({block.data, block.size, last_use, exported()});
        if (evicted.empty()) return;
        wait_unlocked([&] {
            const ActiveContext active(context.device);
            if (&*active == &context) free_blocks(evicted);
        });
    } catch (const std::exception&) {
        return;  // The device is unusable, or the process is ending; its memory goes with it.
    }
}

DeviceArray new_array(const ActiveContext& active, Shape shape, const ElementType& type,
                      Stream stream) {
    const std::int64_t size = element_count(shape, type.size());
    const auto buffer = std::make_shared<Buffer>(
        active, size * type.size(), stream == no_stream ? Fence::allowed : Fence::forbidden);
    return DeviceArray(std::make_shared<ArrayView>(
        ArrayView{buffer, buffer->block.data, std::move(shape), type, size}));
}

}  // namespace mrcudapy::detail
