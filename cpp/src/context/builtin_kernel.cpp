#include "context/builtin_kernel.hpp"

#include <algorithm>
#include <mutex>

#include "driver/cuda_error.hpp"

namespace mrcudapy::detail {
namespace {

struct Ptx {
    std::string_view file;
    const char* text;
};

constexpr auto files = std::to_array<Ptx>({
#include "kernels.inc"
});

}  // namespace

BuiltinKernel::BuiltinKernel(std::string_view file, const char* name) : name_(name) {
    static std::mutex mutex;
    static std::array<cudaLibrary_t, files.size()> libraries{};
    const auto action = [&] { return cat("load the built-in kernel ", name); };
    const std::size_t index = std::ranges::find(files, file, &Ptx::file) - files.begin();
    const std::scoped_lock lock(mutex);
    cudaLibrary_t& library = libraries.at(index);
    if (library == nullptr) {
        check(cudaLibraryLoadData(&library, files.at(index).text, nullptr, nullptr, 0, nullptr,
                                  nullptr, 0),
              action);
    }
    check(cudaLibraryGetKernel(&kernel_, library, name), action);
}

unsigned BuiltinKernel::take_all_shared_memory(const Device& device) {
    shared_bytes_ =
        std::max(device.shared_memory_per_block(), device.shared_memory_per_block_optin());
    check(cudaKernelSetAttributeForDevice(kernel_, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                          shared_bytes_, device.ordinal()),
          [&] { return cat("give shared memory to the built-in kernel ", name_); });
    return shared_bytes_;
}

void BuiltinKernel::launch_packed(unsigned grid, unsigned block, cudaStream_t stream,
                                  void** args) const {
    check(cudaLaunchKernel(kernel_, grid, block, args, shared_bytes_, stream),
          [&] { return cat("launch the built-in kernel ", name_); });
}

}  // namespace mrcudapy::detail
