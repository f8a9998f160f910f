// The built-in kernels, compiled as host C++ and run one thread after another.

#include <bit>
#include <tuple>

#include "work.hpp"

namespace {

thread_local dim3 gridDim, blockDim, blockIdx, threadIdx;

// NOLINTNEXTLINE(bugprone-reserved-identifier): CUDA's name.
unsigned __float_as_uint(float value) { return std::bit_cast<unsigned>(value); }

}  // namespace

// NOLINTBEGIN(bugprone-suspicious-include)
#include "compute/kernels/widen.cu"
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

}  // namespace

std::function<void()> prepare_builtin(const std::string& name, dim3 grid, dim3 block, void** args) {
    if (name == "widen") return bind_launch(widen, grid, block, args);
    return {};
}

}  // namespace simulator
