#include "mrcudapy/kernel.hpp"

#include <map>
#include <mutex>

#include "driver/cuda_error.hpp"
#include "driver/runtime.hpp"
#include "kernel/arguments.hpp"
#include "kernel/program_cache.hpp"
#include "memory/buffer.hpp"
#include "mrcudapy/errors.hpp"
#include "mrcudapy/options.hpp"

namespace mrcudapy {

using namespace detail;

struct Kernel::State {
    std::string source;
    std::string name;
    std::mutex mutex;
    /// Spares each launch a look-up by the whole source.
    std::map<Variant, const Program*> programs;

    const Program& program(const Options& options, const Device& device) {
        runtime();
        const Variant variant{options.default_float(), options.default_int(),
                              options.default_index_type(), device.compute_capability()};
        const std::scoped_lock lock(mutex);
        const Program*& known = programs[variant];
        if (known == nullptr) known = &cached_program(source, name, variant);
        return *known;
    }
};

namespace {

constexpr unsigned default_shared_memory_limit = 48U << 10U;
/// Keeps one thread from lowering a kernel's limit just before another launches it.
std::mutex opt_in_mutex;

/// Empty if any device could be meant: a null pointer, managed or pinned memory.
std::optional<Device> home_of(const KernelArg& arg) {
    if (const auto* array = std::get_if<DeviceArray>(&arg)) return array->device();
    const auto* foreign = std::get_if<ForeignArray>(&arg);
    if (foreign == nullptr || foreign->data == nullptr) return std::nullopt;
    // The driver's call, unlike the runtime's, needs no context.
    unsigned type = 0;
    unsigned managed = 0;
    int ordinal = 0;
    std::array asked{CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                     CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
    std::array<void*, 3> answers{&type, &managed, &ordinal};
    check(runtime().driver.pointer_attributes(asked.size(), asked.data(), answers.data(),
                                              reinterpret_cast<CUdeviceptr>(foreign->data)),
          [] { return "find the device of an array"; });
    if (type == 0) throw TypeError("an array's address is not memory that CUDA knows");
    if (type != CU_MEMORYTYPE_DEVICE || managed != 0) return std::nullopt;
    return Device(ordinal);
}

Device choose_device(const std::string& kernel, std::span<const KernelArg> args,
                     std::optional<Device> chosen) {
    for (std::size_t i = 0; i < args.size(); ++i) {
        const auto home = home_of(args[i]);
        if (!chosen) chosen = home;
        if (home && home != chosen) {
            throw std::invalid_argument(cat("argument ", i, " of ", in_quotes(kernel), " is on ",
                                            to_string(*home), ", but the launch is on ",
                                            to_string(*chosen), ". Move it with to()"));
        }
    }
    return chosen ? *chosen : default_device();
}

/// Records that the kernel will use our arrays, and orders its stream after their earlier uses.
void note_uses(std::span<const KernelArg> args, const ActiveContext& active, Stream stream) {
    unsigned earlier = 0;
    for (const KernelArg& arg : args) {
        if (const auto* foreign = std::get_if<ForeignArray>(&arg);
            foreign != nullptr && foreign->stream) {
            order_after(*foreign->stream, stream, active->device);
        }
        const auto* array = std::get_if<DeviceArray>(&arg);
        if (array == nullptr) continue;
        array->buffer().require_alive(active);
        // That stream may be gone by now, so an event cannot be recorded on it.
        const Stream last = array->buffer().last_stream.exchange(stream);
        if (!is_legacy(last) && last != stream) array->buffer().wait();
        earlier |=
            array->buffer().uses.fetch_or(is_legacy(stream) ? on_legacy_stream : on_other_stream);
    }
    if ((earlier & on_legacy_stream) != 0) order_after(legacy_stream, stream, active->device);
}

std::string text(Dim3 size) { return cat("(", size.x, ", ", size.y, ", ", size.z, ")"); }

}  // namespace

Kernel::Kernel(std::string source, std::string name)
    : state_(new State{std::move(source), std::move(name)}) {
    if (state_->source.find('\0') != std::string::npos)
        throw std::invalid_argument("the kernel's source holds a zero byte");
    if (trim(state_->name).empty() || printable(state_->name) != state_->name) {
        throw std::invalid_argument(cat(in_quotes(state_->name), " is not the name of a kernel"));
    }
}

const std::string& Kernel::source() const noexcept { return state_->source; }
const std::string& Kernel::name() const noexcept { return state_->name; }

std::vector<std::string> Kernel::compile(const std::optional<Device>& device) const {
    return type_names(
        state_->program(Options::current(), device ? *device : default_device()).parameters);
}

void Kernel::cover(std::uint64_t n, std::span<const KernelArg> args) const {
    const Options options = Options::current();
    const DTypeInfo& index = dtype_info(options.default_index_type());
    const std::uint64_t largest =
        ~std::uint64_t{0} >> (64 - (8 * index.size) + (index.kind == 'i' ? 1 : 0));
    const auto block = static_cast<unsigned>(options.default_thread_num());
    const std::uint64_t blocks = (n / block) + (n % block != 0 ? 1 : 0);
    // The spare threads of the last block count too: an index that wraps passes `i < n`.
    if (n > largest || (n > 0 && (blocks * block) - 1 > largest)) {
        throw std::overflow_error(
            cat(n, " threads, in blocks of ", block, ", are more than default.index.type ",
                option_type_name(index.dtype), " can count. Choose long or ulong"));
    }
    if (blocks > std::numeric_limits<int>::max()) {
        throw std::overflow_error(cat(n, " threads need more than 2^31 - 1 blocks of ", block,
                                      ". Raise default.thread.num"));
    }
    launch(args, {.grid = {static_cast<unsigned>(blocks)}, .block = Dim3{block}});
}

void Kernel::launch(std::span<const KernelArg> args, const LaunchConfig& config) const {
    const Options options = Options::current();
    const Device device = choose_device(name(), args, config.device);
    const Program& program = state_->program(options, device);
    PackedArguments packed(name(), program.parameters, args);
    const Dim3 grid = config.grid;
    const Dim3 block =
        config.block.value_or(Dim3{static_cast<unsigned>(options.default_thread_num())});
    if (grid.x == 0 || grid.y == 0 || grid.z == 0) return;

    const ActiveContext active(device);
    note_uses(args, active, config.stream);
    const auto action = [&] {
        return cat("launch ", in_quotes(name()), " on ", to_string(device), " with grid ",
                   text(grid), ", block ", text(block), " and ", format_bytes(config.shared_memory),
                   " of shared memory");
    };
    std::unique_lock opting_in(opt_in_mutex, std::defer_lock);
    if (config.shared_memory > default_shared_memory_limit) {
        opting_in.lock();
        check(cudaKernelSetAttributeForDevice(
                  program.kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                  static_cast<int>(config.shared_memory), device.ordinal()),
              action);
    }
    check(cudaLaunchKernel(program.kernel, {grid.x, grid.y, grid.z}, {block.x, block.y, block.z},
                           packed.addresses(), config.shared_memory, to_cuda(config.stream)),
          action);
}

}  // namespace mrcudapy
