#pragma once

#include <cstring>
#include <functional>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "mrcudapy/export.hpp"
#include "mrcudapy/kernel.hpp"

// For tests that link mrcudapy::simulated. docs/testing.md is the guide.

namespace mrcudapy::testing {

/// Changes to a machine. Each list holds GPUs as `nvidia-smi` numbers them.
struct Faults {
    /// Fallen off the bus.
    std::vector<int> lost = {};
    /// Another job uses most of their memory.
    std::vector<int> busy = {};
    /// With uncorrected ECC errors.
    std::vector<int> ecc_errors = {};
    /// The driver asks for a reset.
    std::vector<int> needs_reset = {};
    /// With a stuck bit, which only a self-test finds.
    std::vector<int> bad_memory = {};
    /// Held back by heat.
    std::vector<int> overheated = {};
    /// On four PCIe lanes.
    std::vector<int> narrow_pcie = {};
    /// With one NVLink down.
    std::vector<int> nvlink_down = {};
    /// In the prohibited compute mode.
    std::vector<int> prohibited = {};
    /// Starting CUDA or NVML never ends.
    bool hung = false;

    // These five cannot change once the machine is in use.

    /// Keeps the first so many GPUs, or repeats the only one.
    std::optional<int> gpus = std::nullopt;
    /// Makes every GPU this model, such as "a100".
    std::optional<std::string> model = std::nullopt;
    /// Such as "535" or "535.54.03". The CUDA version follows it.
    std::optional<std::string> driver = std::nullopt;
    /// A value for CUDA_VISIBLE_DEVICES.
    std::optional<std::string> mask = std::nullopt;
    /// A kernel with no stand-in does nothing, where it would throw.
    bool skip_kernels = false;

    /// At half speed.
    std::vector<int> slow = {};
    /// Such as "3:tensor_bf16": that unit of one multiprocessor of GPU 3 gets a bit wrong.
    std::vector<std::string> bad_unit = {};
    /// Such as "3:79@2s": GPU 3 raises Xid 79, 2 s from now, and then behaves as that implies.
    std::vector<std::string> xid = {};
};

/// Puts this process, and those that it starts, on a simulated machine with a lock folder of its
/// own. `machine` is a name from machine_names(); or a machine file, a snapshot or the output of
/// `nvidia-smi topo -m`, as a path or as text. Returns what had to be filled in.
///
/// Call it before anything asks about GPUs, or it throws std::logic_error: so each test needs a
/// process of its own. Bad input throws std::invalid_argument.
MRCUDAPY_API std::string use_machine(const std::string& machine, const Faults& faults = {});

/// Adds faults to the machine that is in use, as when a GPU dies during a job. Every process of the
/// simulation sees them.
MRCUDAPY_API void inject(const Faults& faults);

MRCUDAPY_API std::vector<std::string> machine_names();

/// A launch, as a stand-in sees it. Device memory is host memory here.
struct Launch {
    struct Argument {
        /// As the kernel would get it.
        std::span<const std::byte> bytes;
        /// Of the number, or of the array's elements.
        std::optional<DType> dtype;
        /// Set for an array.
        std::optional<Shape> shape;
        bool pointer = false;
        bool to_const = false;
    };

    Dim3 grid;
    Dim3 block;
    std::vector<Argument> arguments;

    /// T is the parameter's type, such as `const float*`.
    template <class T>
    T argument(std::size_t position) const {
        T value{};
        if (arguments.at(position).bytes.size() != sizeof(T))
            throw std::invalid_argument("argument " + std::to_string(position) +
                                        " has another size");
        std::memcpy(static_cast<void*>(&value), arguments[position].bytes.data(), sizeof(T));
        return value;
    }
};

/// Has `function` run on the host, once for each launch of the Kernel of this name, after the work
/// that is queued before it. The launch throws what it throws. It must not call mrcudapy.
MRCUDAPY_API void stand_in(const std::string& kernel, std::function<void(const Launch&)> function);

}  // namespace mrcudapy::testing
