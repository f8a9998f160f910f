#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "mrcudapy/device.hpp"
#include "mrcudapy/export.hpp"
#include "mrcudapy/host_view.hpp"

namespace mrcudapy {

namespace detail {
struct Buffer;
}

/// A cudaStream_t as an integer. 0 and 1 are the legacy default stream, 2 the per-thread one.
using Stream = std::uintptr_t;

/// A contiguous array in device memory. Copies of it share that memory, which lives as long as any
/// of them. Members that touch the device cost "use", and throw CudaError if it has been reset.
class MRCUDAPY_API DeviceArray {
public:
    /// Its contents are undefined.
    static DeviceArray empty(Shape shape, DType dtype,
                             const std::optional<Device>& device = std::nullopt);

    const Shape& shape() const noexcept;
    DType dtype() const noexcept;
    Device device() const noexcept;
    std::int64_t size() const noexcept;
    std::uint64_t nbytes() const noexcept;

    /// The address, null if size() is 0. From here on, any stream may be using the memory, so
    /// reading or reusing it first waits for the whole device.
    void* ptr() const;
    /// ptr(), once `stream` has been made to wait for our own work on the array.
    void* ptr_for(Stream stream) const;
    /// ptr(), once our own work on the array has finished.
    void* ptr_when_ready() const;

    /// `out` must have this shape and dtype. Waits for work on the array.
    void download(const MutableHostView& out) const;
    /// All elements, flat. T must match the dtype.
    template <class T>
    std::vector<T> download() const {
        std::vector<T> out(size());
        download({out.data(), dtype_of<T>(), shape(), {}, false});
        return out;
    }

    /// A new copy. It works without peer access, and never changes it.
    DeviceArray to(const Device& device) const;

    /// For the library's own use.
    explicit DeviceArray(std::shared_ptr<detail::Buffer> buffer) : buffer_(std::move(buffer)) {}
    detail::Buffer& buffer() const noexcept { return *buffer_; }
    // With no move, there is no empty state.
    DeviceArray(const DeviceArray&) = default;
    DeviceArray& operator=(const DeviceArray&) = default;

private:
    std::shared_ptr<detail::Buffer> buffer_;
};

/// Copies to a device, and returns when the data is there. Without `dtype`, float64 and int64
/// become the options' types and others stay. Converts as NumPy's astype does, but throws
/// std::overflow_error for the first value that an integer type cannot hold. Cost: use.
MRCUDAPY_API DeviceArray upload(const HostView& array,
                                const std::optional<Device>& device = std::nullopt,
                                std::optional<DType> dtype = std::nullopt);

template <std::ranges::contiguous_range Range>
DeviceArray upload(const Range& values, const std::optional<Device>& device = std::nullopt,
                   std::optional<DType> dtype = std::nullopt) {
    return upload(host_view(values), device, dtype);
}

/// Frees unused device blocks and pinned chunks, and returns the device bytes freed.
/// Cost: use, of the devices that have held arrays.
MRCUDAPY_API std::uint64_t release_cached_memory();

}  // namespace mrcudapy
