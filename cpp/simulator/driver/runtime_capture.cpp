// The runtime's captures and graphs.

#include "capture.hpp"
#include "runtime.hpp"
#include "work.hpp"

using namespace simulator;

namespace {

thread_local cudaStreamCaptureMode thread_mode = cudaStreamCaptureModeGlobal;

/// By the handle of a graph, or of an instance of one.
std::map<const void*, std::shared_ptr<Graph>>& graphs() {
    static auto& all = *new std::map<const void*, std::shared_ptr<Graph>>;
    return all;
}

/// Runs the last node that can run first, so that a missing edge shows.
void replay(const Graph& graph) {
    std::vector<bool> done(graph.nodes.size());
    const std::function<void(std::size_t)> run = [&](std::size_t node) {
        if (done[node]) return;
        done[node] = true;
        for (const std::size_t earlier : graph.nodes[node].after) run(earlier);
        graph.nodes[node].run();
    };
    for (std::size_t node = done.size(); node-- > 0;) run(node);
}

}  // namespace

int simulator::invalidate(Graph& graph, int error) {
    graph.invalidated = true;
    return error;
}

int simulator::check_unsafe_call() {
    if (thread_mode == cudaStreamCaptureModeRelaxed) return 0;
    for (const auto& queue : queues()) {
        const Graph* graph = queue->capture.get();
        if (graph == nullptr || graph->mode == cudaStreamCaptureModeRelaxed) continue;
        if (graph->thread == std::this_thread::get_id() ||
            (graph->mode == cudaStreamCaptureModeGlobal &&
             thread_mode == cudaStreamCaptureModeGlobal))
            return invalidate(*queue->capture, cudaErrorStreamCaptureUnsupported);
    }
    return 0;
}

int simulator::check_context_call(const Gpu& gpu) {
    int error = 0;
    for (const auto& queue : queues()) {
        if (queue->gpu == &gpu && queue->capture)
            error = invalidate(*queue->capture, cudaErrorStreamCaptureUnsupported);
    }
    return error;
}

Graph* simulator::implicit_capture(const Queue& queue) {
    for (const auto& other : queues()) {
        if (queue.kind == Queue::legacy && other->kind == Queue::blocking &&
            other->gpu == queue.gpu && other->capture)
            return other->capture.get();
    }
    return nullptr;
}

int simulator::check_legacy_use(const Queue& queue) {
    Graph* graph = implicit_capture(queue);
    return graph == nullptr ? 0 : invalidate(*graph, cudaErrorStreamCaptureImplicit);
}

cudaStreamCaptureMode simulator::exchange_thread_mode(cudaStreamCaptureMode mode) {
    return std::exchange(thread_mode, mode);
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
    // Like most of the runtime's calls, and unlike the driver's, it takes a context.
    return cleanup(__func__, [&](Gpu&) {
        *mode = exchange_thread_mode(*mode);
        return cudaSuccess;
    });
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
    return on_stream(__func__, stream, [&](Queue& queue) {
        if (queue.kind == Queue::legacy) return cudaErrorStreamCaptureUnsupported;
        if (queue.capture) return cudaErrorIllegalState;
        queue.capture = std::make_shared<Graph>(Graph{.id = ++work().last_handle, .mode = mode});
        graphs()[queue.capture.get()] = queue.capture;
        return cudaSuccess;
    });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* pGraph) {
    return on_stream(__func__, stream, [&](Queue& queue) {
        const std::shared_ptr<Graph> graph = queue.capture;
        if (!graph) return cudaErrorIllegalState;
        for (const auto& each : queues()) {
            if (each->capture != graph) continue;
            each->capture = nullptr;
            each->last_nodes.clear();
        }
        *pGraph = graph->invalidated ? nullptr : reinterpret_cast<cudaGraph_t>(graph.get());
        if (graph->invalidated) graphs().erase(graph.get());
        return graph->invalidated ? cudaErrorStreamCaptureInvalidated : cudaSuccess;
    });
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream,
                                     cudaStreamCaptureStatus* captureStatus_out,
                                     unsigned long long* id_out, cudaGraph_t* graph_out,
                                     const cudaGraphNode_t** /*dependencies_out*/,
#if CUDART_VERSION >= 13000
                                     const cudaGraphEdgeData** /*edgeData_out*/,
#endif
                                     size_t* /*numDependencies_out*/) {
    return in_context("cudaStreamGetCaptureInfo", [&](Gpu& gpu) {
        const auto queue = queue_of(stream, gpu);
        if (!queue) return cudaErrorInvalidResourceHandle;
        if (implicit_capture(*queue) != nullptr) return cudaErrorStreamCaptureImplicit;
        Graph* graph = queue->capture.get();
        *captureStatus_out = graph == nullptr     ? cudaStreamCaptureStatusNone
                             : graph->invalidated ? cudaStreamCaptureStatusInvalidated
                                                  : cudaStreamCaptureStatusActive;
        if (*captureStatus_out != cudaStreamCaptureStatusActive) return cudaSuccess;
        if (id_out != nullptr) *id_out = graph->id;
        if (graph_out != nullptr) *graph_out = reinterpret_cast<cudaGraph_t>(graph);
        return cudaSuccess;
    });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* pGraphExec, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {
    return call(__func__, [&] {
        const auto copy = std::make_shared<Graph>(*graphs().at(graph));
        *pGraphExec = reinterpret_cast<cudaGraphExec_t>(copy.get());
        graphs()[copy.get()] = copy;
        return cudaSuccess;
    });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graphExec, cudaStream_t stream) {
    return on_stream(__func__, stream, [&](Queue& queue) {
        return enqueue(queue, {[graph = graphs().at(graphExec)] { replay(*graph); }});
    });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
    return call(__func__,
                [&] { return graphs().erase(graph) == 1 ? cudaSuccess : cudaErrorInvalidValue; });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graphExec) {
    return cudaGraphDestroy(reinterpret_cast<cudaGraph_t>(graphExec));
}

// A user object's handle is its creator's one reference.

cudaError_t cudaUserObjectCreate(cudaUserObject_t* object_out, void* ptr, cudaHostFn_t destroy,
                                 unsigned /*initialRefcount*/, unsigned /*flags*/) {
    return call(__func__, [&] {
        *object_out = reinterpret_cast<cudaUserObject_t>(new std::shared_ptr<void>(ptr, destroy));
        return cudaSuccess;
    });
}

cudaError_t cudaUserObjectRelease(cudaUserObject_t object, unsigned /*count*/) {
    const std::scoped_lock lock(mutex());
    delete reinterpret_cast<std::shared_ptr<void>*>(object);
    return cudaSuccess;
}

cudaError_t cudaGraphRetainUserObject(cudaGraph_t graph, cudaUserObject_t object, unsigned count,
                                      unsigned flags) {
    return call(__func__, [&] {
        graphs().at(graph)->user_objects.push_back(
            *reinterpret_cast<std::shared_ptr<void>*>(object));
        return flags == cudaGraphUserObjectMove ? cudaUserObjectRelease(object, count)
                                                : cudaSuccess;
    });
}
