#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <string_view>

#include "mrcudapy/device.hpp"

namespace mrcudapy::detail {

/// A kernel of a `kernels/` folder, whose PTX is embedded in the library.
class BuiltinKernel {
public:
    /// Loads `file`'s PTX, once for the process. CUDA must have been started.
    BuiltinKernel(std::string_view file, const char* name);

    /// Gives each later launch the most shared memory that a block can have. Returns its size.
    unsigned take_all_shared_memory(const Device& device);

    /// On the current context. `args` must have exactly the parameters' types.
    template <class... Args>
    void launch(unsigned grid, unsigned block, cudaStream_t stream, Args... args) const {
        std::array<void*, sizeof...(Args)> addresses{static_cast<void*>(&args)...};
        launch_packed(grid, block, stream, addresses.data());
    }

private:
    void launch_packed(unsigned grid, unsigned block, cudaStream_t stream, void** args) const;

    const char* name_;
    cudaKernel_t kernel_ = nullptr;
    int shared_bytes_ = 0;
};

}  // namespace mrcudapy::detail
