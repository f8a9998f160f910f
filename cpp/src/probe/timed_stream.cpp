#include "probe/timed_stream.hpp"

#include <algorithm>
#include <random>

#include "driver/cuda_error.hpp"

namespace mrcudapy::detail {

TimedStream::TimedStream(const Device& device) : TimedStream(device, DeviceGuard(device)) {}

TimedStream::TimedStream(const Device& device, const DeviceGuard& /*current*/) : device_(device) {}

void TimedStream::must(int code) const {
    check(code,
          [&] { return cat("probe ", printable(device_.name()), " (", device_.uuid(), ")"); });
}

unsigned* TimedStream::allocate(std::size_t words) const {
    const DeviceGuard guard(device_);
    void* address = nullptr;
    must(cudaMalloc(&address, 4 * words));
    return static_cast<unsigned*>(address);
}

void TimedStream::finish() const {
    const DeviceGuard guard(device_);
    must(cudaStreamSynchronize(stream()));
}

bool TimedStream::is_idle() const {
    const DeviceGuard guard(device_);
    return cudaStreamQuery(stream()) != cudaErrorNotReady;
}

double TimedStream::time(const std::function<void()>& queue) const {
    const DeviceGuard guard(device_);
    static const BuiltinKernel gate("probe", "gate");
    auto* open = reinterpret_cast<volatile unsigned*>(flag_.get());
    *open = 0;
    gate.launch(1, 1, stream(), open);
    must(cudaEventRecord(start_.get(), stream()));
    queue();
    must(cudaEventRecord(stop_.get(), stream()));
    *open = 1;
    must(cudaEventSynchronize(stop_.get()));
    float milliseconds = 0;
    must(cudaEventElapsedTime(&milliseconds, start_.get(), stop_.get()));
    return std::max(milliseconds / 1e3, 1e-9);
}

Figure TimedStream::rate(double amount, const std::function<void()>& queue) const {
    {
        // Outside the gate: loading a kernel waits for the device.
        const DeviceGuard guard(device_);
        queue();
        finish();
    }
    std::vector<double> samples(5);
    for (double& sample : samples) sample = amount / time(queue);
    return summarise(std::move(samples));
}

void TimedStream::fill(unsigned* words, unsigned count, unsigned seed) const {
    const DeviceGuard guard(device_);
    static const BuiltinKernel kernel("probe", "fill_pattern");
    kernel.launch(blocks_for(count), block_size, stream(), words, count, seed);
    finish();
}

bool TimedStream::matches(const unsigned* words, unsigned count, unsigned seed) const {
    const DeviceGuard guard(device_);
    static const BuiltinKernel kernel("probe", "find_mismatch");
    auto* found = reinterpret_cast<unsigned*>(flag_.get());
    *found = 0;
    kernel.launch(blocks_for(count), block_size, stream(), words, count, seed, found);
    finish();
    return *found == 0;
}

Figure summarise(std::vector<double> samples) {
    std::ranges::sort(samples);
    return {samples[samples.size() / 2], samples.front(), samples.back()};
}

unsigned fresh_seed() {
    static unsigned last = std::random_device()();
    return ++last;
}

}  // namespace mrcudapy::detail
