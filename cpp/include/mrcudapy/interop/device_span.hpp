#pragma once

#include <memory>
#include <span>
#include <stdexcept>

#include "mrcudapy/any_array.hpp"
#include "mrcudapy/errors.hpp"

namespace mrcudapy::interop {

namespace detail {

/// What the spans of one call share. Set only while the bound function runs.
struct SpanPlace {
    Stream stream = 0;
    std::optional<Device> device;
};

}  // namespace detail

/// Says that a struct is several numbers of one `type`. Specialize it for a struct, such as float3,
/// that has no `value_type`.
template <class T>
struct PartsOf {};

template <class T>
    requires std::is_arithmetic_v<typename T::value_type>
struct PartsOf<T> {
    using type = T::value_type;
};

/// A parameter of a bound function, which takes our array or another library's with no copy. The
/// array must be contiguous, aligned and of type T, and writable unless T is const. A struct that
/// has PartsOf, such as std::array<float, 3>, also takes the last axis of an array of that type.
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

/// A result or parameter that shows as `DeviceArray[T]` in a signature. Throws TypeError for
/// another dtype.
template <Element T>
class TypedArray : public DeviceArray {
public:
    TypedArray(const DeviceArray& array) : DeviceArray(array) {
        if (!element_type().matches(ElementType::of<T>()))
            throw TypeError("the array must hold " + ElementType::of<T>().name() + ", not " +
                            element_type().name());
    }
};

/// A parameter that takes any name of a device, as our own functions do.
struct AnyDevice : Device {};

}  // namespace mrcudapy::interop
