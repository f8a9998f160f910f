#pragma once

#include <memory>
#include <span>
#include <stdexcept>

#include "mrcudapy/any_array.hpp"

namespace mrcudapy::interop {

namespace detail {

/// What the spans of one call share. Set only while the bound function runs.
struct SpanPlace {
    Stream stream = 0;
    std::optional<Device> device;
};

}  // namespace detail

/// A parameter of a bound function, which takes our array or another library's with no copy. The
/// array must be contiguous, aligned and of type T, and writable unless T is const. A struct with a
/// `value_type`, such as std::array<float, 3>, also takes the last axis of an array of that type.
///
/// Work that the function queues on stream() has its place in the order of the array's uses, and
/// the memory outlives it. All spans of one call have the same stream and device.
template <class T>
    requires Element<std::remove_const_t<T>>
class DeviceSpan {
public:
    /// A device address. Null if it is empty.
    T* data() const noexcept { return static_cast<T*>(array_.address()); }
    std::size_t size() const noexcept { return size_; }
    std::size_t size_bytes() const noexcept { return size_ * sizeof(T); }
    bool empty() const noexcept { return size_ == 0; }
    std::span<const std::int64_t> shape() const noexcept { return {array_.shape().data(), rank_}; }

    /// A cudaStream_t. These two throw std::logic_error once the call has returned.
    Stream stream() const { return place().stream; }
    Device device() const { return *place().device; }

    /// For the library's own use.
    DeviceSpan(AnyArray array, std::size_t rank, std::shared_ptr<const detail::SpanPlace> place)
        : array_(std::move(array)), rank_(rank), place_(std::move(place)) {
        for (const std::int64_t size : shape()) size_ *= static_cast<std::size_t>(size);
    }

private:
    const detail::SpanPlace& place() const {
        if (!place_->device)
            throw std::logic_error("a DeviceSpan can be used only during the call that took it");
        return *place_;
    }

    AnyArray array_;
    std::size_t rank_;
    std::size_t size_ = 1;
    std::shared_ptr<const detail::SpanPlace> place_;
};

/// A parameter that lets the caller name the stream of the call's spans. It takes what `stream=`
/// takes, and None, for which `handle` is 0.
struct NamedStream {
    Stream handle = 0;
};

}  // namespace mrcudapy::interop
