#pragma once

#include <functional>

#include "memory/ordering.hpp"
#include "mrcudapy/transfer.hpp"

namespace mrcudapy::detail {

/// The device array of one transfer, ours or another library's. It keeps the device current, and
/// the transfer in order with the array's other uses.
class DeviceSide {
public:
    /// `verb` is "upload" or "download". Throws if `stream` or `wait` cannot be used.
    DeviceSide(const AnyArray& array, Stream stream, bool wait, const char* verb);

    const ActiveContext& active() const { return active_; }
    std::byte* data() const { return data_; }
    std::size_t nbytes() const { return nbytes_; }
    Stream stream() const { return stream_; }
    bool waits() const { return wait_; }

    /// Throws CudaError unless `code` is success.
    void must(int code) const;

    /// For a transfer that the host's threads make. Waits for the array's earlier uses, and later
    /// ones wait for the result to be dropped.
    [[nodiscard]] BufferLock take_turn() const;

    /// Waits for the work on the stream, if one was named.
    void wait_for_named_stream() const;

    /// For a transfer that the driver makes alone: `queue` puts it on the stream that it is given,
    /// and may use `scratch`. If nothing waits for it, `owner` is kept until it has ended.
    void run_queued(const void* host, const std::shared_ptr<void>& owner, Buffer* scratch,
                    const std::function<void(cudaStream_t)>& queue) const;

    /// For `wait` false, where the host would have to take part.
    [[noreturn]] void refuse_not_to_wait(std::string_view reason) const;

private:
    const AnyArray& array_;
    const ActiveContext active_;
    std::byte* data_;
    std::size_t nbytes_;
    Stream stream_;
    bool wait_;
    const char* verb_;
};

/// Throws unless `out` has the other's shape.
void require_shape(const Shape& out, const Shape& array);

/// Throws TypeError. `out` and `array` differ, and no conversion is made between them.
[[noreturn]] void refuse_types(const ElementType& out, const ElementType& array);

}  // namespace mrcudapy::detail
