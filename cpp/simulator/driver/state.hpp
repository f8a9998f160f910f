#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <nlohmann/json.hpp>
#include <set>
#include <string>
#include <vector>

// The simulated machine. It is read from the file that ../testing/ has checked and completed.

namespace simulator {

using Json = nlohmann::json;

/// A GPU or a MIG slice. A device's primary context is identified with its address.
struct Gpu {
    /// Its entry in the machine file, over its model's.
    Json spec;
    /// Position of the physical GPU in the machine file.
    int index = 0;
    bool is_slice = false;
    /// Slices of one GPU with the same number are compute instances of one GPU instance.
    int gpu_instance = 0;
    std::map<int, int> attributes;
    /// 0 while it has no context.
    std::uint64_t context_id = 0;
    std::set<const Gpu*> peers;
    std::map<int, std::size_t> limits;
    int cache_config = 0;
    std::uint64_t allocated = 0;
    /// Once a kernel has failed, every call in the context gives its error.
    int sticky_error = 0;
    /// Its Xids so far, and the positions in its "xids" from which they came.
    std::vector<unsigned> raised;
    std::set<std::size_t> raised_entries;

    std::string text(const char* key) const { return spec.at(key).get<std::string>(); }
    std::uint64_t total_memory() const { return spec.at("total_memory").get<std::uint64_t>(); }
    std::uint64_t free_memory() const;
    bool lost() const { return spec.value("lost", false); }
    /// CUDA does not list it.
    bool out_of_reach() const { return lost() || spec.contains("closed"); }
};

struct Machine {
    Json spec;
    /// Physical GPUs in PCI order, then slices.
    std::vector<Gpu> gpus;
    std::vector<Gpu*> visible;
    /// The process in which CUDA started, or 0.
    int started_in = 0;
    int start_error = 0;
    std::map<std::string, int> calls;

    /// The file, and its inode, size and time when it was read.
    std::string path;
    std::array<long, 4> stamp{};

    /// Takes the faults that any process has added to the file, and the Xids that are due.
    void catch_up();

    int cuda_version() const { return spec.at("driver").at("cuda").get<int>(); }
    bool access(const Gpu& accessor, const Gpu& peer) const;
    std::string link(const Gpu& a, const Gpu& b) const;
    /// An entry of one of the optional matrices.
    int between(const char* matrix, const Gpu& a, const Gpu& b, int usual) const;
};

/// Guards the machine.
std::recursive_mutex& mutex();
/// Loaded from $MRCUDAPY_MACHINE on first use.
Machine& machine();
/// The calling thread's context.
Gpu*& current();

/// Counts a call, applies the faults planted in it, then runs `body` under the lock.
int enter(const char* name, const std::function<int()>& body);
/// enter(), for a call that starts CUDA and fails as a real start does.
int enter_cuda(const char* name, const std::function<int()>& body);

/// Null if out of range.
Gpu* device(int ordinal);
/// Gives `gpu` its primary context.
int retain(Gpu& gpu);
/// enter_cuda(), for a call that needs a context. Like the runtime, it takes device 0's if the
/// thread has none.
int enter_context(const char* name, const std::function<int(Gpu&)>& body);

/// Of a UUID or the start of one, in lower case.
std::string digits_of(const std::string& uuid);
void copy_uuid(const Gpu& gpu, char* bytes);
/// A "name_hex" entry stands in for a name that JSON cannot hold.
void copy_name(const Gpu& gpu, char* out, std::size_t size);

/// The stand-in for libcuda.so.1, loaded on first use as the real runtime loads the real one.
void* driver_library();

}  // namespace simulator

/// Whether anything has asked about the machine, after which another cannot be chosen.
extern "C" bool simulator_in_use();

/// For tests: applies a JSON command and returns the machine's state as JSON. See control.cpp.
extern "C" const char* simulator_control(const char* command);
