#pragma once

#include <thread>

#include "queues.hpp"

// Stream capture, after the CUDA programming guide's "Prohibited and Unhandled Operations" and the
// reference for cudaThreadExchangeStreamCaptureMode. The error codes are those of driver 580.

namespace simulator {

struct Graph {
    struct Node {
        std::function<void()> run;
        std::vector<std::size_t> after;
    };

    std::vector<Node> nodes;
    std::vector<std::shared_ptr<void>> user_objects;

    std::uint64_t id = 0;
    cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
    std::thread::id thread = std::this_thread::get_id();
    bool invalidated = false;
};

/// Sets the calling thread's mode, and returns the old one.
cudaStreamCaptureMode exchange_thread_mode(cudaStreamCaptureMode mode);

/// Ends the capture's chances, and returns `error`.
int invalidate(Graph& graph, int error);

/// Each of these gives 0, or the error of a call that a capture forbids, which it invalidates.
/// For allocating, freeing, querying and waiting, unless the thread's mode is relaxed.
int check_unsafe_call();
/// For a call on all of a context's streams.
int check_context_call(const Gpu& gpu);
/// For any call on a stream: the legacy one would have to wait for a blocking stream's capture.
int check_legacy_use(const Queue& queue);

/// The capture that check_legacy_use() would invalidate, or null.
Graph* implicit_capture(const Queue& queue);

}  // namespace simulator
