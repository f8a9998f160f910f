// The runtime's libraries and launches. Only built-in kernels run; others are recorded.

#include <list>

#include "runtime.hpp"
#include "work.hpp"

using namespace simulator;

namespace {

struct Kernel {
    std::string name;
    int shared_memory_limit = 48 << 10;
};

Json recorded_arguments(void** args) {
    Json all = Json::array();
    for (const std::size_t size : work().argument_sizes) {
        const auto* bytes = static_cast<const std::uint8_t*>(*args++);
        all.push_back(std::vector(bytes, bytes + size));
    }
    return all;
}

}  // namespace

cudaError_t cudaLibraryLoadData(cudaLibrary_t* library, const void* code,
                                cudaJitOption* /*jitOptions*/, void** /*jitOptionsValues*/,
                                unsigned /*numJitOptions*/, cudaLibraryOption* /*libraryOptions*/,
                                void** /*libraryOptionValues*/, unsigned /*numLibraryOptions*/) {
    return call(__func__, [&] {
        const std::string_view text = static_cast<const char*>(code);
        if (!text.starts_with("\177ELF") && text.find(".target sm_") == std::string_view::npos)
            return cudaErrorInvalidKernelImage;
        *library = reinterpret_cast<cudaLibrary_t>(&work());
        ++work().loaded_libraries;
        return cudaSuccess;
    });
}

cudaError_t cudaLibraryUnload(cudaLibrary_t /*library*/) {
    return call(__func__, [&] {
        --work().loaded_libraries;
        return cudaSuccess;
    });
}

cudaError_t cudaLibraryGetKernel(cudaKernel_t* pKernel, cudaLibrary_t /*library*/,
                                 const char* name) {
    return call(__func__, [&] {
        static auto& kernels = *new std::list<Kernel>;
        *pKernel = reinterpret_cast<cudaKernel_t>(&kernels.emplace_back(Kernel{name}));
        return cudaSuccess;
    });
}

cudaError_t cudaKernelSetAttributeForDevice(cudaKernel_t kernel, cudaFuncAttribute /*attr*/,
                                            int value, int device) {
    return on_device(__func__, device, [&](Gpu& gpu) {
        if (value > gpu.attributes[cudaDevAttrMaxSharedMemoryPerBlockOptin])
            return cudaErrorInvalidValue;
        reinterpret_cast<Kernel*>(kernel)->shared_memory_limit = value;
        return cudaSuccess;
    });
}

cudaError_t cudaLaunchKernel(const void* func, dim3 gridDim, dim3 blockDim, void** args,
                             size_t sharedMem, cudaStream_t stream) {
    return in_context(__func__, [&](Gpu& gpu) -> int {
        const auto& kernel = *static_cast<const Kernel*>(func);
        const auto queue = queue_of(stream, gpu);
        if (!queue) return cudaErrorInvalidResourceHandle;
        const std::uint64_t threads = std::uint64_t{blockDim.x} * blockDim.y * blockDim.z;
        if (threads == 0 || threads > 1024 || gridDim.x == 0) return cudaErrorInvalidConfiguration;
        if (std::cmp_greater(sharedMem, kernel.shared_memory_limit)) return cudaErrorInvalidValue;
        Task task = prepare_builtin(kernel.name, gridDim, blockDim, args, gpu);
        if (!task.run && task.error == 0) {
            task.run = [] {};
            work().last_launch = {{"name", kernel.name},
                                  {"gpu", gpu.index},
                                  {"grid", {gridDim.x, gridDim.y, gridDim.z}},
                                  {"block", {blockDim.x, blockDim.y, blockDim.z}},
                                  {"arguments", recorded_arguments(args)}};
        }
        return enqueue(*queue, std::move(task));
    });
}
