#include "memory/streams.hpp"

#include <limits>

#include "driver/cuda_error.hpp"
#include "driver/runtime.hpp"
#include "mrcudapy/errors.hpp"

namespace mrcudapy::detail {

namespace {

cudaStream_t to_cuda(Stream stream) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): other libraries pass streams as integers.
    return is_legacy(stream) ? cudaStreamLegacy : reinterpret_cast<cudaStream_t>(stream);
}

/// Empty for the default streams, which every device has.
std::optional<int> ordinal_of(Stream stream) {
    if (stream <= per_thread_stream) return std::nullopt;
    const DriverCalls& driver = runtime().driver;
    const auto action = [&] { return cat("find the device of stream ", stream); };
    CUcontext own = nullptr;
    CUcontext current = nullptr;
    check(driver.stream_context(to_cuda(stream), &own), action);
    check(driver.get_context(&current), action);
    if (own != current) driver.set_context(own);
    CUdevice ordinal = 0;
    const int code = driver.context_device(&ordinal);
    if (own != current) driver.set_context(current);
    check(code, action);
    return ordinal;
}

}  // namespace

StreamInfo inspect(Stream stream, const Device& device) {
    if (const auto ordinal = ordinal_of(stream); ordinal && ordinal != device.ordinal()) {
        throw std::invalid_argument(cat("stream ", stream, " belongs to ",
                                        to_string(Device(*ordinal)), ", not to ", to_string(device),
                                        ", where the work is"));
    }
    const auto action = [&] { return cat("use stream ", stream, " on ", to_string(device)); };
    StreamInfo info{to_cuda(stream)};
    cudaStreamCaptureStatus status{};
    unsigned long long number = 0;
    check(cudaStreamGetCaptureInfo(info.handle, &status, &number, &info.graph), action);
    if (status == cudaStreamCaptureStatusInvalidated)
        fail(cudaErrorStreamCaptureInvalidated, action());
    if (status == cudaStreamCaptureStatusActive) {
        info.capture = number;
    } else if (is_legacy(stream)) {
        info.id = std::numeric_limits<std::uint64_t>::max();  // A context has only one.
    } else {
        check(cudaStreamGetId(info.handle, &number), action);
        info.id = number;
    }
    return info;
}

void refuse_capture(const StreamInfo& stream, std::string_view action) {
    if (!stream.capture) return;
    fail(cudaErrorStreamCaptureUnsupported, action,
         "The stream is being captured into a graph, and only a launch can be. Call it outside the "
         "capture, which is unharmed");
}

Device choose_device(const std::optional<Device>& named, Stream stream) {
    if (named) return *named;
    const auto ordinal = ordinal_of(stream);
    return ordinal ? Device(*ordinal) : default_device();
}

}  // namespace mrcudapy::detail
