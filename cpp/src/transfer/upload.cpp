#include <algorithm>
#include <charconv>

#include "driver/cuda_error.hpp"
#include "memory/buffer.hpp"
#include "memory/builtin_kernel.hpp"
#include "memory/host_layout.hpp"
#include "mrcudapy/options.hpp"
#include "transfer/convert.hpp"
#include "transfer/overflow.hpp"
#include "transfer/work_split.hpp"

namespace mrcudapy {

using namespace detail;

namespace {

/// Below this, widening on the host is quicker than launching a kernel.
constexpr std::size_t min_bytes_to_widen_on_device = 128 << 10;

DType default_dtype(DType source) {
    if (source == DType::float64) return Options::current().default_float();
    return source == DType::int64 ? Options::current().default_int() : source;
}

/// The type that crosses the link: the narrower one, so long as the host can still check ranges.
DType wire_dtype(DType source, const Buffer& target) {
    const DTypeInfo& from = dtype_info(source);
    const DTypeInfo& to = dtype_info(target.dtype);
    if (to.size <= from.size || target.nbytes < min_bytes_to_widen_on_device) return to.dtype;
    if (from.kind == 'f' && to.kind != 'f') return to.dtype;
    return from.kind == 'i' && to.kind == 'u' ? *find_dtype('u', from.size) : source;
}

class Upload {
public:
    Upload(const ActiveContext& active, const HostView& array, const Buffer& target)
        : active_(active),
          array_(array),
          layout_(array),
          target_(target),
          wire_(wire_dtype(array.dtype, target)),
          convert_(array.dtype, wire_),
          split_(target.size, host_size_) {}

    void run() {
        if (const auto channels = channels_for_all(); !channels.empty()) {
            send_from_caller(channels);
        } else {
            split_.stream(active_, wire_size_,
                          [&](const Channel& channel, WorkSplit::Share& share) {
                              send_share(channel, share);
                          });
        }
        if (split_.end() < target_.size) refuse(split_.end());
    }

private:
    /// Returns how many elements fitted.
    std::int64_t fill(Piece piece, std::byte* chunk) const {
        if (layout_.packed()) {
            return static_cast<std::int64_t>(
                convert_(static_cast<const std::byte*>(array_.data) + (piece.first * host_size_),
                         chunk, piece.count));
        }
        constexpr std::int64_t block = 2048;
        alignas(64) std::array<std::byte, block * 8> gathered;
        for (std::int64_t done = 0; done < piece.count; done += block) {
            const std::int64_t count = std::min(block, piece.count - done);
            layout_.gather(array_.data, piece.first + done, count, gathered.data());
            const auto fitted = static_cast<std::int64_t>(
                convert_(gathered.data(), chunk + (done * wire_size_), count));
            if (fitted < count) return done + fitted;
        }
        return piece.count;
    }

    /// False, and the transfer ends there, if an element does not fit.
    bool fill_or_stop(Piece piece, std::byte* chunk) {
        const std::int64_t fitted = fill(piece, chunk);
        if (fitted < piece.count) split_.stop_at(piece.first + fitted);
        return fitted == piece.count;
    }

    void must(int code) const {
        check(code, [&] {
            return cat("upload ", format_bytes(target_.nbytes), " to ", to_string(active_->device));
        });
    }

    /// Each thread converts and copies its own pieces.
    void send_share(const Channel& channel, WorkSplit::Share& share) {
        std::optional<Buffer> staging;
        if (wire_ != target_.dtype) {
            staging.emplace(active_, Shape{2 * Channel::chunk_bytes}, DType::uint8,
                            Fence::forbidden);
            staging->exports_begun = 1;  // In case an error leaves work queued.
        }
        unsigned sent = 0;
        for (; const Piece piece = share.next(); ++sent) {
            const unsigned slot = sent % 2;
            if (sent >= 2) must(cudaStreamSynchronize(channel.stream(slot)));
            if (!fill_or_stop(piece, channel.chunk(slot))) break;
            std::byte* place = target_.block.data + (piece.first * dtype_info(target_.dtype).size);
            std::byte* landing =
                staging ? staging->block.data + (slot * Channel::chunk_bytes) : place;
            must(cudaMemcpyAsync(landing, channel.chunk(slot), piece.count * wire_size_,
                                 cudaMemcpyHostToDevice, channel.stream(slot)));
            if (staging)
                widen(landing, place, static_cast<unsigned>(piece.count), channel.stream(slot));
        }
        for (unsigned slot = 0; slot < std::min(sent, 2U); ++slot)
            must(cudaStreamSynchronize(channel.stream(slot)));
        if (staging) staging->exports_begun = 0;
    }

    /// Enough to hold the whole array, if it is of middling size and they are free; else none.
    std::vector<StagingPool::Borrowed> channels_for_all() const {
        const std::size_t needed = 1 + ((target_.nbytes - 1) / (2 * Channel::chunk_bytes));
        std::vector<StagingPool::Borrowed> channels;
        if (split_.threads() == 1 || wire_ != target_.dtype ||
            needed > StagingPool::max_channels / 2)
            return channels;
        while (channels.size() < needed) {
            if (!channels.emplace_back(active_->channels.try_borrow())) return {};
        }
        return channels;
    }

    /// All threads convert, but the caller alone copies, each chunk as it fills. In so short a
    /// transfer, threads would spend longer queuing for the driver than converting.
    void send_from_caller(const std::vector<StagingPool::Borrowed>& channels) {
        const auto per_chunk = static_cast<std::int64_t>(Channel::chunk_bytes / wire_size_);
        const auto chunk = [&](std::int64_t index) {
            return channels[index / 2]->chunk(index % 2);
        };
        std::array<std::atomic<std::int64_t>, StagingPool::max_channels> filled{};
        std::int64_t sent = 0;
        const auto send_full_chunks = [&] {
            for (; sent * per_chunk < target_.size; ++sent) {
                const std::int64_t count = std::min(per_chunk, target_.size - (sent * per_chunk));
                if (filled[sent] < count) return;
                must(cudaMemcpyAsync(target_.block.data + (sent * Channel::chunk_bytes),
                                     chunk(sent), count * wire_size_, cudaMemcpyHostToDevice,
                                     channels[sent / 2]->stream(0)));
            }
        };
        split_.run(per_chunk / 16, [&](WorkSplit::Share& share) {
            while (const Piece piece = share.next()) {
                const std::int64_t index = piece.first / per_chunk;
                if (fill_or_stop(piece, chunk(index) + (piece.first % per_chunk * wire_size_)))
                    filled[index] += piece.count;
                if (share.is_callers()) send_full_chunks();
            }
        });
        send_full_chunks();
        for (const auto& channel : channels) must(cudaStreamSynchronize(channel->stream(0)));
    }

    void widen(const void* in, void* out, unsigned count, cudaStream_t stream) const {
        static const BuiltinKernel kernel("widen", "widen");
        kernel.launch((count + 255) / 256, 256, stream, in, static_cast<int>(wire_), out,
                      static_cast<int>(target_.dtype), count);
    }

    std::string value_text(std::int64_t position) const {
        std::array<std::byte, 8> item{};
        layout_.gather(array_.data, position, 1, item.data());
        const auto as = [&]<class T>(T value) {
            Converter(array_.dtype, dtype_of<T>())(item.data(),
                                                   reinterpret_cast<std::byte*>(&value), 1);
            std::array<char, 32> text{};
            return std::string(text.begin(), std::to_chars(text.begin(), text.end(), value).ptr);
        };
        const char kind = dtype_info(array_.dtype).kind;
        if (kind == 'f') return as(0.0);
        return kind == 'i' ? as(std::int64_t{}) : as(std::uint64_t{});
    }

    [[noreturn]] void refuse(std::int64_t position) const {
        Shape index = array_.shape;
        std::int64_t rest = position;
        for (std::size_t axis = index.size(); axis-- > 0; rest /= array_.shape[axis])
            index[axis] = rest % array_.shape[axis];
        refuse_element(value_text(position), index, target_.dtype);
    }

    const ActiveContext& active_;
    const HostView& array_;
    const HostLayout layout_;
    const Buffer& target_;
    const DType wire_;
    const std::size_t host_size_ = dtype_info(array_.dtype).size;
    const std::size_t wire_size_ = dtype_info(wire_).size;
    const Converter convert_;
    WorkSplit split_;
};

}  // namespace

DeviceArray upload(const HostView& array, const std::optional<Device>& device,
                   std::optional<DType> dtype, Stream stream) {
    const ActiveContext active(choose_device(device, stream));
    if (!is_legacy(stream)) refuse_capture(inspect(stream, active->device), "upload");
    auto buffer =
        Buffer::make(active, array.shape, dtype ? *dtype : default_dtype(array.dtype), stream);
    if (buffer->size > 0) Upload(active, array, *buffer).run();
    return DeviceArray(std::move(buffer));
}

}  // namespace mrcudapy
