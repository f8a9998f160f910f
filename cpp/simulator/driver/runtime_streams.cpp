// The runtime's streams and events.

#include <bit>

#include "capture.hpp"
#include "runtime.hpp"
#include "work.hpp"

using namespace simulator;

namespace {

/// For a call that asks about, or waits for, an event.
cudaError_t on_event(const char* name, cudaEvent_t handle,
                     const std::function<int(const Event&)>& body) {
    return in_context(name, [&](Gpu&) -> int {
        const auto found = work().events.find(handle);
        if (found == work().events.end()) return cudaErrorInvalidResourceHandle;
        const Event& event = found->second;
        if (event.captured) {
            const auto graph = event.capture.lock();
            return graph ? invalidate(*graph, cudaErrorCapturedEvent) : cudaErrorInvalidValue;
        }
        const int error = check_unsafe_call();
        return error != 0 ? error : body(event);
    });
}

int wait_in_capture(Queue& queue, const Event& event) {
    const auto graph = event.capture.lock();
    if (queue.capture && queue.capture != graph)
        return invalidate(*queue.capture, event.captured ? cudaErrorStreamCaptureMerge
                                                         : cudaErrorStreamCaptureIsolation);
    const bool going_on = graph && std::ranges::count(queues(), graph, &Queue::capture) != 0;
    if (!going_on) return cudaErrorInvalidValue;
    if (queue.kind == Queue::legacy) return invalidate(*graph, cudaErrorStreamCaptureImplicit);
    queue.capture = graph;  // The stream joins it.
    queue.last_nodes.insert(queue.last_nodes.end(), event.nodes.begin(), event.nodes.end());
    return cudaSuccess;
}

}  // namespace

cudaError_t cudaDeviceSynchronize() {
    return in_context(__func__, [](Gpu& gpu) {
        if (const int error = check_context_call(gpu)) return error;
        drain(gpu);
        return gpu.sticky_error;
    });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* pStream, unsigned flags) {
    return in_context(__func__, [&](Gpu& gpu) {
        // A handle is an address, and the allocator gives the last one freed again.
        std::list<std::uint64_t>& places = work().stream_places;
        auto place = std::ranges::find_if(places, [](std::uint64_t& each) {
            return !work().streams.contains(reinterpret_cast<cudaStream_t>(&each));
        });
        if (place == places.end()) place = places.emplace(place);
        *pStream = reinterpret_cast<cudaStream_t>(&*place);
        work().streams[*pStream] =
            new_queue(gpu, flags == cudaStreamNonBlocking ? Queue::non_blocking : Queue::blocking);
        return cudaSuccess;
    });
}

/// Returns at once. What is queued still runs.
cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    return cleanup(__func__, [&](Gpu&) {
        return work().streams.erase(stream) == 1 ? cudaSuccess : cudaErrorInvalidResourceHandle;
    });
}

cudaError_t cudaStreamGetId(cudaStream_t hStream, unsigned long long* streamId) {
    return on_stream(__func__, hStream, [&](Queue& queue) -> int {
        if (queue.capture) return invalidate(*queue.capture, cudaErrorStreamCaptureUnsupported);
        *streamId = queue.id;
        return cudaSuccess;
    });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    return on_stream(__func__, stream, [](Queue& queue) {
        if (queue.capture) return invalidate(*queue.capture, cudaErrorStreamCaptureUnsupported);
        if (const int error = check_unsafe_call()) return error;
        push(queue, {.is_work = false});
        complete(queue.end());
        return queue.gpu->sticky_error;
    });
}

/// Only the self-test asks, over and over until it is done.
cudaError_t cudaStreamQuery(cudaStream_t stream) { return cudaStreamSynchronize(stream); }

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
    return on_stream(__func__, stream, [&](Queue& queue) -> int {
        const Event& awaited = work().events.at(event);
        if (queue.capture || awaited.captured) return wait_in_capture(queue, awaited);
        push(queue, {.after = awaited.points, .is_work = false});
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
    return on_stream(__func__, stream, [&](Queue& queue) {
        Event& recorded = work().events.at(event);
        if (recorded.gpu != queue.gpu) return cudaErrorInvalidResourceHandle;
        if (queue.capture) {
            recorded = {.gpu = queue.gpu,
                        .captured = true,
                        .capture = queue.capture,
                        .nodes = queue.last_nodes};
            return cudaSuccess;
        }
        const auto time = std::make_shared<double>();
        push(queue, {.run = [time, &queue] { *time = queue.clock; }, .is_work = false});
        recorded = {queue.gpu, {queue.end()}, time};
        return cudaSuccess;
    });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
    return on_event(__func__, event, [](const Event& asked) -> int {
        let_time_pass();
        return std::ranges::all_of(asked.points, &Point::reached) ? asked.gpu->sticky_error
                                                                  : cudaErrorNotReady;
    });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
    return on_event(__func__, event, [](const Event& awaited) {
        std::ranges::for_each(awaited.points, complete);
        return awaited.gpu->sticky_error;
    });
}

cudaError_t cudaEventElapsedTime(float* ms, cudaEvent_t start, cudaEvent_t end) {
    return on_event(__func__, end, [&](const Event& last) {
        if (!std::ranges::all_of(last.points, &Point::reached)) return cudaErrorNotReady;
        *ms = static_cast<float>((*last.time - *work().events.at(start).time) * 1e3);
        return cudaSuccess;
    });
}
