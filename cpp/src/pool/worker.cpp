#include "pool/worker.hpp"

#include <stdexcept>

#include "driver/runtime.hpp"

namespace mrcudapy {

const CudaStream& Worker::stream() const {
    if (!own_stream) throw std::logic_error("only a pool's worker has a stream");
    detail::runtime();
    const std::scoped_lock lock(own_stream->mutex);
    return own_stream->stream ? *own_stream->stream : own_stream->stream.emplace(device);
}

}  // namespace mrcudapy
