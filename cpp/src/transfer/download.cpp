#include "driver/cuda_error.hpp"
#include "memory/host_layout.hpp"
#include "memory/keep_alive.hpp"
#include "memory/ordering.hpp"
#include "mrcudapy/errors.hpp"
#include "transfer/work_split.hpp"

namespace mrcudapy {

using namespace detail;

void DeviceArray::download(const MutableHostView& out, Stream stream) const {
    if (out.dtype != dtype())
        throw TypeError(cat("out is ", dtype_info(out.dtype).name, ", but the array is ",
                            dtype_info(dtype()).name));
    if (out.shape != shape())
        throw std::invalid_argument(cat("out has shape ", shape_text(out.shape),
                                        ", but the array has ", shape_text(shape())));
    const HostLayout layout(out);
    const ActiveContext active(device());
    BufferLock lock = wait_for_turn(active, *buffer_, stream);
    if (size() == 0) return;

    const std::size_t item_size = dtype_info(dtype()).size;
    const auto action = [&] {
        return cat("download ", format_bytes(nbytes()), " from ", to_string(device()));
    };
    WorkSplit(size(), item_size)
        .stream(active, item_size, [&](const Channel& channel, WorkSplit::Share& share) {
            const auto request = [&](unsigned slot) {
                const Piece piece = share.next();
                if (!piece) return piece;
                check(cudaMemcpyAsync(
                          channel.chunk(slot), buffer_->block.data + (piece.first * item_size),
                          piece.count * item_size, cudaMemcpyDeviceToHost, channel.stream(slot)),
                      action);
                return piece;
            };
            unsigned slot = 0;
            for (Piece piece = request(slot); piece; slot ^= 1U) {
                const Piece following = request(slot ^ 1U);
                check(cudaStreamSynchronize(channel.stream(slot)), action);
                layout.scatter(out.data, piece.first, piece.count, channel.chunk(slot));
                piece = following;
            }
        });
    lock.unlock();
    release_finished();
}

}  // namespace mrcudapy
