#include "work.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cmath>

#include "capture.hpp"

namespace simulator {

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
        thread_local const std::uint64_t thread = ++work().last_handle;
        const bool own = stream == cudaStreamPerThread;
        auto& queue = work().default_streams[{&gpu, own ? thread : 0}];
        if (!queue) queue = new_queue(gpu, own ? Queue::blocking : Queue::legacy);
        return queue;
    }
    const auto found = work().streams.find(stream);
    return found != work().streams.end() && found->second->gpu == &gpu ? found->second : nullptr;
}

void reset(Gpu& gpu) {
    Work& w = work();
    std::erase_if(w.allocations, [&](const auto& entry) {
        return entry.second.gpu == &gpu &&
               (entry.second.registered || munmap(entry.first, entry.second.size) == 0);
    });
    std::erase_if(w.streams, [&](const auto& entry) { return entry.second->gpu == &gpu; });
    std::erase_if(w.events, [&](const auto& entry) { return entry.second.gpu == &gpu; });
    std::erase_if(w.default_streams, [&](const auto& entry) { return entry.first.first == &gpu; });
    queues().remove_if([&](const auto& queue) {
        if (queue->gpu == &gpu) queue->done += std::exchange(queue->waiting, {}).size();
        return queue->gpu == &gpu;
    });
    gpu.sticky_error = 0;
    gpu.peers.clear();
    for (Gpu& other : machine().gpus) other.peers.erase(&gpu);
    gpu.context_id = 0;
    gpu.allocated = 0;
}

int enqueue(Queue& queue, Task task) {
    if (task.error != 0) return task.error;
    if (const int error = check_legacy_use(queue)) return error;
    if (task.begin) enqueue(queue, {std::move(task.begin)});
    if (queue.capture) {
        if (queue.capture->invalidated) return cudaErrorStreamCaptureInvalidated;
        queue.capture->nodes.push_back({std::move(task.run), queue.last_nodes});
        queue.last_nodes = {queue.capture->nodes.size() - 1};
        return cudaSuccess;
    }
    push(queue, {[&queue, task = std::move(task)] {
             task.run();
             queue.clock += task.seconds;
         }});
    return cudaSuccess;
}

double rate_of(const Gpu& gpu, const std::string& name) {
    const auto attribute = [&](cudaDeviceAttr which) {
        const auto found = gpu.attributes.find(which);
        return found == gpu.attributes.end() ? 1.0 : std::max(found->second, 1);
    };
    const Json status = gpu.spec.value("status", Json::object());
    const auto link = [&](const char* key, double usual) {
        return status.contains(key) && status[key].is_number()
                   ? std::max(status[key].get<double>(), 1.0)
                   : usual;
    };
    const double major = attribute(cudaDevAttrComputeCapabilityMajor);
    const bool narrow =
        major == 7 || (major == 8 && attribute(cudaDevAttrSingleToDoublePrecisionPerfRatio) == 2);
    const double fp32 = attribute(cudaDevAttrMultiProcessorCount) * (narrow ? 64 : 128) *
                        attribute(cudaDevAttrClockRate) * 2e3;
    const double pcie =
        link("pcie_width", 16) * std::exp2(link("pcie_max_generation", 5) - 3) * 1e9;
    const double memory =
        attribute(cudaDevAttrMemoryClockRate) * attribute(cudaDevAttrGlobalMemoryBusWidth) * 125;
    const std::map<std::string, double> peaks{
        {"upload", pcie}, {"download", pcie},
        {"peer", pcie},   {"memory", std::max(memory, 1e10)},
        {"fp32", fp32},   {"fp64", fp32 / attribute(cudaDevAttrSingleToDoublePrecisionPerfRatio)}};
    return gpu.spec.value("rates", Json::object()).value(name, 0.85 * peaks.at(name)) *
           gpu.spec.value("speed", 1.0);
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
    for (const auto& queue : queues())
        queued += std::ranges::count(queue->waiting, true, &Step::is_work);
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
