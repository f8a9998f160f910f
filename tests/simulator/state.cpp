#include "state.hpp"

#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <fstream>
#include <thread>

#include "visibility.hpp"

namespace simulator {
namespace {

Json read_json(const std::string& name, const std::string& folder) {
    std::ifstream file(name.starts_with('/') ? name : MACHINES_DIR + folder + name + ".json");
    Json own = Json::parse(file);
    if (!own.contains("base")) return own;
    Json merged = read_json(own["base"], folder);
    merged.merge_patch(own);
    return merged;
}

Gpu make_gpu(Json spec, int index, bool is_slice) {
    static const Json numbers = read_json("attribute_numbers", "/models/");
    Gpu gpu{.spec = std::move(spec), .index = index, .is_slice = is_slice};
    for (const auto& [name, value] : gpu.spec.at("attributes").items()) {
        gpu.attributes[numbers.at(name)] = value;
    }
    const std::string address = gpu.text("pci");
    gpu.attributes[cudaDevAttrPciDomainId] = std::stoi(address.substr(0, 4), nullptr, 16);
    gpu.attributes[cudaDevAttrPciBusId] = std::stoi(address.substr(5, 2), nullptr, 16);
    gpu.attributes[cudaDevAttrPciDeviceId] = std::stoi(address.substr(8, 2), nullptr, 16);
    return gpu;
}

Machine* load() {
    const char* name = std::getenv("SIMULATOR_MACHINE");
    auto* loaded = new Machine{.spec = read_json(name != nullptr ? name : "no_driver", "/")};
    for (const Json& entry : loaded->spec.at("gpus")) {
        Json spec = read_json(entry.at("model"), "/models/");
        spec.merge_patch(entry);
        loaded->gpus.push_back(make_gpu(spec, static_cast<int>(loaded->gpus.size()), false));
    }
    for (const Gpu& parent : std::vector(loaded->gpus)) {
        int instance = 0;
        int room = 0;
        for (const Json& entry : parent.spec.value("slices", Json::array())) {
            Json spec = parent.spec;
            spec.merge_patch({{"slices", nullptr}, {"nvml", nullptr}});
            spec.merge_patch(entry);
            loaded->gpus.push_back(make_gpu(spec, parent.index, true));
            // "2c.3g.71gb" takes two of the three compute slices of a GPU instance.
            const std::string profile = spec.value("name", "");
            const std::size_t mark = profile.find("c.");
            const bool part = mark != std::string::npos && mark > 0 && mark + 2 < profile.size();
            const int taken = part ? profile[mark - 1] - '0' : 0;
            if (!part || taken > room) {
                ++instance;
                room = part ? profile[mark + 2] - '0' : 0;
            }
            room -= taken;
            loaded->gpus.back().gpu_instance = spec.value("gpu_instance", instance);
        }
    }
    return loaded;
}

int start(Machine& m) {
    if (m.cuda_version() / 1000 < CUDART_VERSION / 1000) return cudaErrorInsufficientDriver;
    driver_library();
    if (const int error = m.spec.at("driver").value("error", 0)) return error;
    return choose_visible(m);
}

/// The fault planted in this call, or an empty object.
Json due_fault(const std::string& name) {
    Machine& m = machine();
    ++m.calls[name];
    for (Json& fault : m.spec["faults"]) {
        if (fault.value("call", name) != name) continue;
        const int seen = fault.value("seen", 0) + 1;
        fault["seen"] = seen;
        if (fault.value("nth", seen) == seen) return fault;
    }
    return Json::object();
}

}  // namespace

std::uint64_t Gpu::free_memory() const {
    constexpr std::uint64_t context_bytes = std::uint64_t{526} << 20U;
    const std::uint64_t used = spec.value("used_memory", std::uint64_t{0}) + allocated +
                               (context_id != 0 ? context_bytes : 0);
    return total_memory() - std::min(used, total_memory());
}

bool Machine::access(const Gpu& accessor, const Gpu& peer) const {
    if (accessor.is_slice || peer.is_slice || &accessor == &peer) return false;
    if (spec.contains("access")) return spec["access"][accessor.index][peer.index] == 1;
    return link(accessor, peer).starts_with("NV");
}

std::string Machine::link(const Gpu& a, const Gpu& b) const {
    return spec.contains("links") ? spec["links"][a.index][b.index] : Json("PHB");
}

std::recursive_mutex& mutex() {
    static std::recursive_mutex* lock = [] {
        pthread_atfork([] { lock->lock(); }, [] { lock->unlock(); },
                       [] { new (lock) std::recursive_mutex; });
        return new std::recursive_mutex;
    }();
    return *lock;
}

Machine& machine() {
    static Machine* const loaded = load();
    return *loaded;
}

Gpu*& current() {
    thread_local Gpu* context = nullptr;
    return context;
}

int enter(const char* name, const std::function<int()>& body) {
    std::unique_lock lock(mutex());
    const Json fault = due_fault(name);
    if (fault.contains("signal")) std::raise(fault["signal"]);
    if (fault.contains("print")) std::puts(fault["print"].get<std::string>().c_str());
    if (fault.contains("sleep")) {
        lock.unlock();
        std::this_thread::sleep_for(std::chrono::duration<double>(fault["sleep"].get<double>()));
        lock.lock();
    }
    return fault.contains("error") ? fault["error"].get<int>() : body();
}

int enter_cuda(const char* name, const std::function<int()>& body) {
    return enter(name, [&]() -> int {
        Machine& m = machine();
        if (m.started_in == 0) {
            m.start_error = start(m);
            m.started_in = getpid();
        }
        if (m.start_error != 0) return m.start_error;
        return m.started_in == getpid() ? body() : cudaErrorInitializationError;
    });
}

Gpu* device(int ordinal) {
    const auto& visible = machine().visible;
    return ordinal >= 0 && ordinal < std::ssize(visible) ? visible[ordinal] : nullptr;
}

int retain(Gpu& gpu) {
    static std::uint64_t last_id = 0;
    if (gpu.context_id != 0) return cudaSuccess;
    const int mode = gpu.attributes[cudaDevAttrComputeMode];
    // Under MPS the one process is the server, which takes any number of clients.
    const bool mps =
        machine().spec.value("files", Json::object()).contains("/tmp/nvidia-mps/control");
    if (mode == cudaComputeModeProhibited ||
        (mode == cudaComputeModeExclusiveProcess && gpu.spec.contains("processes") && !mps)) {
        return cudaErrorDevicesUnavailable;
    }
    gpu.context_id = ++last_id;
    gpu.limits = {{cudaLimitStackSize, 1024},
                  {cudaLimitMallocHeapSize, 8U << 20U},
                  {cudaLimitPrintfFifoSize, 1U << 20U}};
    return cudaSuccess;
}

int enter_context(const char* name, const std::function<int(Gpu&)>& body) {
    return enter_cuda(name, [&] {
        Gpu& gpu = current() != nullptr ? *current() : *device(0);
        if (const int error = retain(gpu)) return error;
        current() = &gpu;
        return body(gpu);
    });
}

std::string digits_of(const std::string& uuid) {
    std::string digits;
    for (const char c : uuid.substr(uuid.starts_with("GPU-") || uuid.starts_with("MIG-") ? 4 : 0)) {
        if (c != '-' && digits.size() < 32) digits += static_cast<char>(std::tolower(c));
    }
    return digits;
}

void copy_uuid(const Gpu& gpu, char* bytes) {
    const std::string digits = digits_of(gpu.text("uuid"));
    for (std::size_t i = 0; i < 16; ++i) {
        bytes[i] = static_cast<char>(std::stoi(digits.substr(2 * i, 2), nullptr, 16));
    }
}

void copy_name(const Gpu& gpu, char* out, std::size_t size) {
    const std::string hex = gpu.spec.value("name_hex", "");
    std::string name = hex.empty() ? gpu.text("name") : "";
    for (std::size_t i = 0; i < hex.size(); i += 2) {
        name += static_cast<char>(std::stoi(hex.substr(i, 2), nullptr, 16));
    }
    std::snprintf(out, size, "%s", name.c_str());
}

void* driver_library() {
    static void* const library = dlopen(SIMULATOR_DIR "/libcuda.so.1", RTLD_NOW);
    return library;
}

}  // namespace simulator
