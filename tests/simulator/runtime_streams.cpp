// The runtime's streams and events.

#include <bit>

#include "runtime.hpp"
#include "work.hpp"

using namespace simulator;

namespace {

cudaError_t on_stream(const char* name, cudaStream_t stream,
                      const std::function<int(const std::shared_ptr<Queue>&)>& body) {
    return in_context(name, [&](Gpu& gpu) -> int {
        const auto queue = queue_of(stream, gpu);
        return queue ? body(queue) : cudaErrorInvalidResourceHandle;
    });
}

void complete(const Event& event) {
    if (event.queue) event.queue->run_until(event.position);
}

}  // namespace

cudaError_t cudaDeviceSynchronize() {
    return in_context(__func__, [](Gpu& gpu) {
        drain(gpu);
        return cudaSuccess;
    });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* pStream, unsigned /*flags*/) {
    return in_context(__func__, [&](Gpu& gpu) {
        *pStream = std::bit_cast<cudaStream_t>(++work().last_handle);
        work().streams[*pStream] = std::make_shared<Queue>(Queue{&gpu});
        return cudaSuccess;
    });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    return cleanup(__func__, [&](Gpu&) {
        work().streams.at(stream)->drain();
        work().streams.erase(stream);
        return cudaSuccess;
    });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    return on_stream(__func__, stream, [](const auto& queue) {
        queue->drain();
        return cudaSuccess;
    });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
    return on_stream(__func__, stream, [&](const auto& queue) {
        queue->waiting.emplace_back([awaited = work().events.at(event)] { complete(awaited); });
        return cudaSuccess;
    });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
    return in_context(__func__, [&](Gpu& gpu) {
        *event = std::bit_cast<cudaEvent_t>(++work().last_handle);
        work().events[*event] = {&gpu};
        return cudaSuccess;
    });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
    return cleanup(__func__, [&](Gpu&) {
        return work().events.erase(event) == 1 ? cudaSuccess : cudaErrorInvalidResourceHandle;
    });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    return on_stream(__func__, stream, [&](const auto& queue) {
        if (work().events.at(event).gpu != queue->gpu) return cudaErrorInvalidResourceHandle;
        const auto time = std::make_shared<double>();
        queue->waiting.emplace_back([time, raw = queue.get()] { *time = raw->clock; });
        work().events[event] = {queue->gpu, queue, queue->done + queue->waiting.size(), time};
        return cudaSuccess;
    });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
    return call(__func__, [&] {
        complete(work().events.at(event));
        return cudaSuccess;
    });
}

cudaError_t cudaEventElapsedTime(float* ms, cudaEvent_t start, cudaEvent_t end) {
    return call(__func__, [&] {
        const Event& last = work().events.at(end);
        if (last.queue->done < last.position) return cudaErrorNotReady;
        *ms = static_cast<float>((*last.time - *work().events.at(start).time) * 1e3);
        return cudaSuccess;
    });
}
