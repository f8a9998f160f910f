#pragma once

#include <cuda_runtime_api.h>

#include <list>
#include <memory>

#include "queues.hpp"

// Memory, and the handles of streams and events.

namespace simulator {

struct Allocation {
    Gpu* gpu;
    std::size_t size;
    bool pinned;
    /// By cudaHostRegister, so its memory is the caller's.
    bool registered = false;
};

struct Event {
    Gpu* gpu = nullptr;
    std::vector<Point> points;
    std::shared_ptr<double> time;
    /// If it was last recorded in a capture, it stands for these nodes.
    bool captured = false;
    std::weak_ptr<Graph> capture;
    std::vector<std::size_t> nodes;
};

struct Work {
    std::map<std::byte*, Allocation, std::less<>> allocations;
    std::map<cudaStream_t, std::shared_ptr<Queue>> streams;
    std::list<std::uint64_t> stream_places;
    /// By context, and by thread for the per-thread ones.
    std::map<std::pair<const Gpu*, std::uint64_t>, std::shared_ptr<Queue>> default_streams;
    std::map<cudaEvent_t, Event> events;
    std::uint64_t last_handle = 1000;
    std::uint64_t uploaded_bytes = 0;
    int loaded_libraries = 0;
    std::vector<std::size_t> argument_sizes;
    Json last_launch;
};

Work& work();

/// Null unless all of the range lies in one allocation.
const Allocation* allocation_at(const void* address, std::size_t size);
/// Null for a handle that is unknown, or of another context.
std::shared_ptr<Queue> queue_of(cudaStream_t stream, Gpu& gpu);
void reset(Gpu& gpu);
/// Counts of live resources, for simulator_control.
Json work_report();

/// Something to queue, and the simulated time that it takes; or the error of queuing it.
struct Task {
    std::function<void()> run;
    double seconds = 0;
    int error = 0;
    /// If set, runs before `run`, and other streams may run in between.
    std::function<void()> begin;
};

int enqueue(Queue& queue, Task task);

/// Bytes or operations a second: the GPU's "rates" entry, or else a little under its peak.
double rate_of(const Gpu& gpu, const std::string& name);

/// Applies the machine's "link_faults" to a task that writes at `out`.
Task with_link_fault(Task task, const std::string& kind, const Gpu& accessor, const Gpu& peer,
                     std::byte* out);

/// Copies a launch's arguments, and gives the task that runs a built-in kernel on the host. Empty
/// for any other kernel.
Task prepare_builtin(const std::string& name, dim3 grid, dim3 block, void** args, Gpu& gpu);

/// The same for a kernel that tries a unit, which the host cannot run.
Task prepare_trial(const std::string& kernel, dim3 grid, void** args, Gpu& gpu);

}  // namespace simulator
