#pragma once

#include <cuda_runtime_api.h>

#include <deque>
#include <memory>

#include "state.hpp"

// Memory and streams. Queued work runs as late as CUDA allows: only when something waits for it.

namespace simulator {

struct Allocation {
    Gpu* gpu;
    std::size_t size;
    bool pinned;
};

struct Queue {
    Gpu* gpu = nullptr;
    std::deque<std::function<void()>> waiting;
    std::uint64_t done = 0;
    /// Simulated seconds that its work has taken.
    double clock = 0;

    void run_until(std::uint64_t count);
    void drain() { run_until(done + waiting.size()); }
};

struct Event {
    Gpu* gpu = nullptr;
    std::shared_ptr<Queue> queue;
    std::uint64_t position = 0;
    std::shared_ptr<double> time;
};

struct Work {
    std::map<std::byte*, Allocation, std::less<>> allocations;
    std::map<cudaStream_t, std::shared_ptr<Queue>> streams;
    std::map<const Gpu*, std::shared_ptr<Queue>> legacy_streams;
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
void drain(const Gpu& gpu);
void reset(Gpu& gpu);
/// Counts of live resources, for simulator_control.
Json work_report();

/// Something to queue, and the simulated time that it takes; or the error of queuing it.
struct Task {
    std::function<void()> run;
    double seconds = 0;
    int error = 0;
};

int enqueue(Queue& queue, Task task);

/// Bytes or operations a second, from the GPU's "rates" entry.
double rate_of(const Gpu& gpu, const char* name);

/// Applies the machine's "link_faults" to a task that writes at `out`.
Task with_link_fault(Task task, const std::string& kind, const Gpu& accessor, const Gpu& peer,
                     std::byte* out);

/// Copies a launch's arguments, and gives the task that runs a built-in kernel on the host. Empty
/// for any other kernel.
Task prepare_builtin(const std::string& name, dim3 grid, dim3 block, void** args, const Gpu& gpu);

}  // namespace simulator
