// The built-in kernels and the tests' own, compiled as host C++ and run one thread after another.

#include <cmath>
#include <tuple>

#include "work.hpp"

namespace {

thread_local uint3 gridDim, blockDim, blockIdx, threadIdx;

long long clock64() {
    static long long cycles = 0;
    return cycles += 1'000'000;
}

using std::fma;

}  // namespace

// NOLINTBEGIN(bugprone-suspicious-include)
#include "probe/kernels/memory_test.cu"
#include "probe/kernels/probe.cu"
#include "slow_step.cu"
#include "transfer/kernels/fill.cu"
#include "transfer/kernels/place.cu"
// NOLINTEND(bugprone-suspicious-include)

namespace simulator {
namespace {

template <class... Parameters>
std::function<void()> bind_launch(void (*kernel)(Parameters...), dim3 grid, dim3 block,
                                  void** args) {
    std::tuple<Parameters...> values;
    std::apply([&](Parameters&... each) { ((each = *static_cast<Parameters*>(*args++)), ...); },
               values);
    return [=] {
        gridDim = grid;
        blockDim = block;
        for (blockIdx.x = 0; blockIdx.x < grid.x; ++blockIdx.x) {
            for (threadIdx.x = 0; threadIdx.x < block.x; ++threadIdx.x) std::apply(kernel, values);
        }
    };
}

/// slow_step in two halves, so that two which overlap lose an update, as on a real GPU.
Task read_then_write(void** args, Gpu& gpu) {
    const auto on_device = [&gpu](const void* address) {
        threadIdx.x = 0;
        if (allocation_at(address, sizeof(int)) == nullptr)
            gpu.sticky_error = cudaErrorIllegalAddress;
        return gpu.sticky_error == 0;
    };
    int* out = *static_cast<int**>(args[0]);
    const int* in = *static_cast<int**>(args[1]);
    const int times = *static_cast<int*>(args[2]);
    const int plus = *static_cast<int*>(args[3]);
    const auto value = std::make_shared<int>();
    return {.run =
                [=] {
                    if (on_device(out)) slow_step(out, value.get(), times, plus, 0);
                },
            .begin =
                [=] {
                    if (on_device(in)) *value = *in;
                }};
}

/// "stuck_bit" is a word of each allocation, whose bit 5 always holds 1.
Task with_stuck_bit(Task task, void** args, const Gpu& gpu) {
    const auto word = gpu.spec.value("stuck_bit", ~0U);
    if (word >= *static_cast<unsigned*>(args[1])) return task;
    task.run = [run = task.run, cell = *static_cast<unsigned**>(args[0]) + word] {
        run();
        *cell |= 1U << 5U;
    };
    return task;
}

/// For a kernel whose threads repeat the results of the first `period`, which alone have run.
template <class T>
Task repeated(Task task, void* out, unsigned period, std::size_t threads) {
    task.run = [run = task.run, results = static_cast<T*>(out), period, threads] {
        run();
        for (std::size_t i = period; i < threads; ++i) results[i] = results[i - period];
    };
    return task;
}

template <class T>
Task arithmetic(void (*kernel)(T*, unsigned, T, T), dim3 grid, dim3 block, void** args,
                double rate) {
    using namespace mrcudapy::detail;
    const std::size_t threads = std::size_t{grid.x} * block.x;
    const double steps =
        1.0 * threads * *static_cast<unsigned*>(args[1]) * chain_count * steps_per_round;
    return repeated<T>({bind_launch(kernel, 1, 2, args), 2 * steps / rate},
                       *static_cast<void**>(args[0]), 2, threads);
}

}  // namespace

Task prepare_builtin(const std::string& name, dim3 grid, dim3 block, void** args, Gpu& gpu) {
    const auto launch = [&](auto* kernel) {
        return Task{bind_launch(kernel, grid, block, args), 2e-6};
    };
    const auto unless_wrong = [&](Task task) {
        if (gpu.spec.value("wrong_arithmetic", false)) task.run = [] {};
        return task;
    };
    if (name == "place") return launch(place);
    if (name == "fill_range") return launch(fill_range);
    if (name == "gate") return launch(gate);
    if (name == "nothing") return launch(nothing);
    if (name == "fill_pattern") return launch(fill_pattern);
    if (name == "find_mismatch") return launch(find_mismatch);
    if (name == "multiply_add_32")
        return unless_wrong(arithmetic(multiply_add_32, grid, block, args, rate_of(gpu, "fp32")));
    if (name == "multiply_add_64")
        return unless_wrong(arithmetic(multiply_add_64, grid, block, args, rate_of(gpu, "fp64")));
    const auto sweep = [&](auto* kernel) {
        return Task{bind_launch(kernel, grid, block, args),
                    4.0 * *static_cast<unsigned*>(args[1]) / rate_of(gpu, "memory")};
    };
    if (name == "write_words") return with_stuck_bit(sweep(write_words), args, gpu);
    if (name == "check_words") return sweep(check_words);
    if (name == "slow_step") return read_then_write(args, gpu);
    if (name != "copy_words") return prepare_trial(name, grid, args, gpu);
    auto* out = *static_cast<std::byte**>(args[1]);
    const Gpu& from = *allocation_at(*static_cast<void**>(args[0]), 1)->gpu;
    const Gpu& to = *allocation_at(out, 1)->gpu;
    const Gpu& far = &to == &gpu ? from : to;
    if (&far != &gpu && !gpu.peers.contains(&far)) return {.error = cudaErrorIllegalAddress};
    return with_link_fault(launch(copy_words), &to == &gpu ? "read" : "write", gpu, far, out);
}

}  // namespace simulator
