// The runtime's libraries and launches. Only the kernels of kernels.cpp run; others are recorded.

#include <elf.h>

#include <list>
#include <span>

#include "runtime.hpp"
#include "work.hpp"

using namespace simulator;

namespace {

struct Kernel {
    std::string name;
    /// One of the product's own. A user's may have the same name.
    bool built_in = false;
    int static_shared_memory = 0;
    /// Of dynamic shared memory.
    int shared_memory_limit = (48 << 10) - static_shared_memory;
};

/// A cubin has a section for each kernel's.
int static_shared_memory(const char* image, const std::string& kernel) {
    if (!std::string_view(image).starts_with(ELFMAG)) return 0;
    const auto& header = *reinterpret_cast<const Elf64_Ehdr*>(image);
    const std::span sections(reinterpret_cast<const Elf64_Shdr*>(image + header.e_shoff),
                             header.e_shnum);
    for (const Elf64_Shdr& section : sections) {
        if (image + sections[header.e_shstrndx].sh_offset + section.sh_name ==
            ".nv.shared." + kernel)
            return static_cast<int>(section.sh_size);
    }
    return 0;
}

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
        *library = reinterpret_cast<cudaLibrary_t>(const_cast<void*>(code));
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

cudaError_t cudaLibraryGetKernel(cudaKernel_t* pKernel, cudaLibrary_t library, const char* name) {
    return call(__func__, [&] {
        static auto& kernels = *new std::list<Kernel>;
        const std::string_view image = reinterpret_cast<const char*>(library);
        *pKernel = reinterpret_cast<cudaKernel_t>(&kernels.emplace_back(Kernel{
            name, !image.starts_with(ELFMAG) && image.find("mr_reveal") == std::string_view::npos,
            static_shared_memory(reinterpret_cast<const char*>(library), name)}));
        return cudaSuccess;
    });
}

cudaError_t cudaKernelSetAttributeForDevice(cudaKernel_t kernel, cudaFuncAttribute /*attr*/,
                                            int value, int device) {
    return on_device(__func__, device, [&](Gpu& gpu) {
        auto& changed = *reinterpret_cast<Kernel*>(kernel);
        if (value < 0 || value > gpu.attributes[cudaDevAttrMaxSharedMemoryPerBlockOptin] -
                                     changed.static_shared_memory)
            return cudaErrorInvalidValue;
        changed.shared_memory_limit = value;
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
        const bool known = kernel.built_in || (kernel.name == "slow_step" &&
                                               machine().spec.value("skip_kernels", false));
        Task task = known ? prepare_builtin(kernel.name, gridDim, blockDim, args, gpu) : Task{};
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
