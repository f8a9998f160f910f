#pragma once

#include <cuda_runtime_api.h>
#include <deque>
#include <list>
#include <memory>

#include "state.hpp"

// When queued work runs. By default that is as late as CUDA allows: only when something waits for
// it. With a "seed" in the machine file, it runs in a random order that respects only the waits.

namespace simulator {

struct Queue;
struct Graph;

/// The moment at which the first `count` steps of a queue have run.
struct Point {
    std::shared_ptr<Queue> queue;
    std::uint64_t count = 0;

    bool reached() const;
};

struct Step {
    std::function<void()> run;
    std::vector<Point> after;
    /// False for an event's record or wait, which takes no time.
    bool is_work = true;
};

/// A stream.
struct Queue : std::enable_shared_from_this<Queue> {
    enum Kind { legacy, blocking, non_blocking };

    Gpu* gpu = nullptr;
    Kind kind = non_blocking;
    /// Never used again, unlike a handle.
    std::uint64_t id = 0;
    std::deque<Step> waiting;
    std::uint64_t done = 0;
    /// Simulated seconds that its work has taken.
    double clock = 0;
    /// While it is being captured: the graph, and the nodes that its next one follows.
    std::shared_ptr<Graph> capture;
    std::vector<std::size_t> last_nodes;

    Point end() { return {shared_from_this(), done + waiting.size()}; }
};

std::shared_ptr<Queue> new_queue(Gpu& gpu, Queue::Kind kind);

/// Those that have a handle, or still have work.
std::list<std::shared_ptr<Queue>>& queues();

/// Adds a step, with the legacy stream's implicit waits.
void push(Queue& queue, Step step);

/// Runs work until `point` is reached.
void complete(const Point& point);
void drain(const Gpu& gpu);

/// Lets the device get on for a moment.
void let_time_pass();

}  // namespace simulator
