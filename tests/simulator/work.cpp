#include "work.hpp"

#include <sys/mman.h>
#include <unistd.h>

namespace simulator {

void Queue::run_until(std::uint64_t count) {
    while (done < count && !waiting.empty()) {
        const auto next = std::move(waiting.front());
        waiting.pop_front();
        ++done;
        next();
    }
}

Work& work() {
    static Work& all = *new Work;
    return all;
}

const Allocation* allocation_at(const void* address, std::size_t size) {
    const auto* start = static_cast<const std::byte*>(address);
    auto found = work().allocations.upper_bound(start);
    if (found == work().allocations.begin()) return nullptr;
    --found;
    return start + size <= found->first + found->second.size ? &found->second : nullptr;
}

std::shared_ptr<Queue> queue_of(cudaStream_t stream, Gpu& gpu) {
    if (reinterpret_cast<std::uintptr_t>(stream) <= 2) {
        auto& legacy = work().legacy_streams[&gpu];
        if (!legacy) legacy = std::make_shared<Queue>(Queue{&gpu});
        return legacy;
    }
    const auto found = work().streams.find(stream);
    return found != work().streams.end() && found->second->gpu == &gpu ? found->second : nullptr;
}

void drain(const Gpu& gpu) {
    for (const auto& [handle, queue] : work().streams) {
        if (queue->gpu == &gpu) queue->drain();
    }
    if (work().legacy_streams.contains(&gpu)) work().legacy_streams[&gpu]->drain();
}

void reset(Gpu& gpu) {
    Work& w = work();
    std::erase_if(w.allocations, [&](const auto& entry) {
        return entry.second.gpu == &gpu && munmap(entry.first, entry.second.size) == 0;
    });
    std::erase_if(w.streams, [&](const auto& entry) { return entry.second->gpu == &gpu; });
    std::erase_if(w.events, [&](const auto& entry) { return entry.second.gpu == &gpu; });
    w.legacy_streams.erase(&gpu);
    gpu.peers.clear();
    for (Gpu& other : machine().gpus) other.peers.erase(&gpu);
    gpu.context_id = 0;
    gpu.allocated = 0;
}

int enqueue(Queue& queue, Task task) {
    if (task.error != 0) return task.error;
    queue.waiting.emplace_back([&queue, task = std::move(task)] {
        task.run();
        queue.clock += task.seconds;
    });
    return cudaSuccess;
}

double rate_of(const Gpu& gpu, const char* name) {
    return gpu.spec.value("rates", Json::object()).value(name, 1e9);
}

Task with_link_fault(Task task, const std::string& kind, const Gpu& accessor, const Gpu& peer,
                     std::byte* out) {
    for (Json& fault : machine().spec["link_faults"]) {
        if (fault["kind"] != kind || fault["from"] != accessor.index || fault["to"] != peer.index)
            continue;
        fault["seen"] = fault.value("seen", 0) + 1;
        if (fault["seen"] <= fault.value("after", 0)) continue;
        const std::string effect = fault["effect"];
        if (effect == "error") task.error = cudaErrorLaunchFailure;
        if (effect == "vanish") task.run = [] {};
        if (effect == "hang") task.run = pause;
        if (effect == "corrupt") {
            task.run = [run = task.run, out] {
                run();
                out[1] ^= std::byte{4};
            };
        }
    }
    return task;
}

Json work_report() {
    const Work& w = work();
    std::uint64_t pinned = 0;
    std::uint64_t device = 0;
    for (const auto& [address, each] : w.allocations) (each.pinned ? pinned : device) += each.size;
    std::size_t queued = 0;
    for (const auto& [handle, queue] : w.streams) queued += queue->waiting.size();
    for (const auto& [gpu, queue] : w.legacy_streams) queued += queue->waiting.size();
    return {
        {"live",
         {{"device_bytes", device},
          {"pinned_bytes", pinned},
          {"streams", w.streams.size()},
          {"events", w.events.size()}}},
        {"queued", queued},
        {"uploaded_bytes", w.uploaded_bytes},
        {"loaded_libraries", w.loaded_libraries},
        {"last_launch", w.last_launch},
    };
}

}  // namespace simulator
