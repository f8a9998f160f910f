#include "transfer/device_side.hpp"

#include "driver/cuda_error.hpp"
#include "memory/shapes.hpp"
#include "mrcudapy/errors.hpp"

namespace mrcudapy::detail {

DeviceSide::DeviceSide(const AnyArray& array, Stream stream, bool wait, const char* verb)
    : array_(array),
      active_(choose_device(array.device(), stream)),
      data_(static_cast<std::byte*>(array.address())),
      nbytes_(array.ours() != nullptr ? array.ours()->nbytes() : array.theirs()->nbytes),
      stream_(stream),
      wait_(wait),
      verb_(verb) {
    if (!wait && stream == no_stream) refuse_not_to_wait("a stream");
    if (array.ours() != nullptr)
        active_.require_life(array.ours()->view().buffer->context, "an array");
    if (!is_legacy(stream)) refuse_capture(inspect(stream, active_->device), verb);
}

void DeviceSide::must(int code) const {
    check(code, [&] {
        return cat(verb_, " ", format_bytes(nbytes_), *verb_ == 'u' ? " to " : " from ",
                   to_string(active_->device));
    });
}

BufferLock DeviceSide::take_turn() const {
    if (array_.ours() != nullptr)
        return wait_for_turn(active_, *array_.ours()->view().buffer, stream_);
    // A library that names no stream has ordered itself before the call's, or the legacy one.
    const Stream theirs = array_.theirs()->stream.value_or(stream_);
    wait_for_stream(active_, theirs);
    if (theirs != stream_) wait_for_named_stream();
    return {};
}

void DeviceSide::wait_for_named_stream() const {
    if (stream_ != no_stream) wait_for_stream(active_, stream_);
}

void DeviceSide::run_queued(const void* host, const std::shared_ptr<void>& owner, Buffer* scratch,
                            const std::function<void(cudaStream_t)>& queue) const {
    if (stream_ == no_stream) {  // The legacy stream would bring in unrelated work.
        const BufferLock lock = take_turn();
        const auto channel = active_->channels.borrow();
        queue(channel->stream(0));
        return must(cudaStreamSynchronize(channel->stream(0)));
    }
    const ForeignArray kept{
        .data = const_cast<void*>(host), .nbytes = nbytes_, .owner = owner, .synchronous = wait_};
    std::vector<Buffer*> ours;
    std::vector<const ForeignArray*> theirs{&kept};
    if (scratch != nullptr) ours.push_back(scratch);
    if (array_.ours() != nullptr) ours.push_back(array_.ours()->view().buffer.get());
    if (array_.theirs() != nullptr) theirs.push_back(array_.theirs());
    QueuedWork work(active_, stream_, std::move(ours), std::move(theirs));
    try {
        queue(work.stream());
    } catch (...) {
        cudaStreamSynchronize(work.stream());  // Part of it may be queued.
        throw;
    }
    work.queued();
}

void DeviceSide::refuse_not_to_wait(std::string_view reason) const {
    throw std::invalid_argument(cat("to ", verb_, " with wait=False needs ", reason));
}

void require_shape(const Shape& out, const Shape& array) {
    if (out == array) return;
    throw std::invalid_argument(
        cat("out has shape ", shape_text(out), ", but the array has ", shape_text(array)));
}

void refuse_types(const ElementType& out, const ElementType& array) {
    throw TypeError(cat("out is ", out.name(), ", but the array is ", array.name(),
                        out.name() == array.name() ? " with other fields" : ""));
}

}  // namespace mrcudapy::detail
