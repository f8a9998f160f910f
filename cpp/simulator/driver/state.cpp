#include "state.hpp"

#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <thread>

#include "visibility.hpp"
#include "xids.hpp"

namespace simulator {
namespace {

std::atomic<bool> in_use = false;

std::array<long, 4> stamp_of(const std::string& path) {
    struct stat facts{};
    stat(path.c_str(), &facts);
    return {static_cast<long>(facts.st_ino), facts.st_size, facts.st_mtim.tv_sec,
            facts.st_mtim.tv_nsec};
}

Json read_description() {
    const char* path = std::getenv("MRCUDAPY_MACHINE");
    Json description = Json::parse(std::ifstream(path != nullptr ? path : ""), nullptr, false);
    if (description.contains("attribute_numbers")) return description;
    if (path != nullptr)
        std::fprintf(stderr, "mrcudapy: the simulation that set MRCUDAPY_MACHINE has ended\n");
    return {{"driver", {{"cuda", 0}}}, {"gpus", Json::array()}};
}

/// Gives each attribute under CUDA's number for it.
void describe(Gpu& gpu, Json spec, const Json& numbers) {
    gpu.spec = std::move(spec);
    for (const auto& [name, value] : gpu.spec.at("attributes").items())
        gpu.attributes[numbers.at(name)] = value;
    const std::string address = gpu.text("pci");
    const std::size_t bus = address.find(':') + 1;
    gpu.attributes[cudaDevAttrPciDomainId] = std::stoi(address, nullptr, 16);
    gpu.attributes[cudaDevAttrPciBusId] = std::stoi(address.substr(bus), nullptr, 16);
    gpu.attributes[cudaDevAttrPciDeviceId] = std::stoi(address.substr(bus + 3), nullptr, 16);
}

Machine* load() {
    in_use = true;
    const char* path = std::getenv("MRCUDAPY_MACHINE");
    auto* loaded = new Machine{.path = path != nullptr ? path : ""};
    loaded->stamp = stamp_of(loaded->path);
    loaded->spec = read_description();
    const auto add = [loaded](const Json& spec, int index, bool is_slice) {
        describe(loaded->gpus.emplace_back(Gpu{.index = index, .is_slice = is_slice}), spec,
                 loaded->spec.at("attribute_numbers"));
    };
    for (const Json& entry : loaded->spec.at("gpus"))
        add(entry, static_cast<int>(loaded->gpus.size()), false);
    for (const Gpu& parent : std::vector(loaded->gpus)) {
        int instance = 0;
        int room = 0;
        for (const Json& entry : parent.spec.value("slices", Json::array())) {
            Json spec = parent.spec;
            spec.merge_patch({{"slices", nullptr}, {"nvml", nullptr}});
            spec.merge_patch(entry);
            add(spec, parent.index, true);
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

void Machine::catch_up() {
    if (const auto now = stamp_of(path); std::exchange(stamp, now) != now) {
        const Json later = Json::parse(std::ifstream(path), nullptr, false);
        if (later.contains("attribute_numbers") && later["gpus"].size() == spec["gpus"].size()) {
            spec["faults"] = later.value("faults", Json());
            for (Gpu& gpu : gpus) {
                if (!gpu.is_slice)
                    describe(gpu, later["gpus"][gpu.index], spec["attribute_numbers"]);
            }
        }
    }
    for (Gpu& gpu : gpus) {
        if (!gpu.is_slice) raise_xids(*this, gpu);
    }
}

int Machine::between(const char* matrix, const Gpu& a, const Gpu& b, int usual) const {
    return spec.contains(matrix) ? spec[matrix][a.index][b.index].get<int>() : usual;
}

bool Machine::access(const Gpu& accessor, const Gpu& peer) const {
    if (accessor.is_slice || peer.is_slice || &accessor == &peer) return false;
    return between("access", accessor, peer, link(accessor, peer).starts_with("NV") ? 1 : 0) == 1;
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
    machine().catch_up();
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
    if (machine().gpus[gpu.index].spec.contains("broken")) return cudaErrorDevicesUnavailable;
    const int mode = gpu.attributes[cudaDevAttrComputeMode];
    // Under MPS the one process is the server, which takes any number of clients.
    const bool mps =
        machine().spec.value("files", Json::object()).contains("/tmp/nvidia-mps/control");
    if (mode == cudaComputeModeProhibited ||
        (mode == cudaComputeModeExclusiveProcess &&
         !gpu.spec.value("processes", Json::array()).empty() && !mps)) {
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
        if (machine().gpus[gpu.index].lost()) return int{cudaErrorUnknown};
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
    static void* const library = [] {
        Dl_info own{};
        dladdr(&in_use, &own);
        return dlopen(std::filesystem::path(own.dli_fname).replace_filename("libcuda.so.1").c_str(),
                      RTLD_NOW);
    }();
    return library;
}

}  // namespace simulator

bool simulator_in_use() { return simulator::in_use; }
