#include "kernel/nvrtc_search.hpp"

#include <algorithm>
#include <mutex>

#include "mrcudapy/kernel.hpp"
#include "os/libraries.hpp"
#include "os/process.hpp"

namespace mrcudapy {

namespace fs = std::filesystem;

namespace {

std::mutex mutex;

std::vector<fs::path>& package_folders() {
    // In a wheel, the library is in site-packages/mrcudapy/lib.
    static auto& folders = *new std::vector{detail::own_folder().parent_path().parent_path()};
    return folders;
}

}  // namespace

void add_package_folder(const fs::path& folder) {
    if (!folder.is_absolute()) return;  // Never load a library from wherever we happen to be.
    const std::scoped_lock lock(mutex);
    if (std::ranges::count(package_folders(), folder) == 0) package_folders().push_back(folder);
}

std::vector<detail::NvrtcPlace> detail::nvrtc_places() {
    std::vector<NvrtcPlace> places;
    {
        const std::scoped_lock lock(mutex);
        for (const fs::path& folder : package_folders()) {
            const fs::path root = folder / "nvidia";
            places.push_back({root / "cuda_nvrtc/lib",
                              {root / "cuda_runtime/include", root / "cuda_cccl/include",
                               root / "cuda_nvcc/include"}});
            places.push_back(
                {root / "cu13/lib", {root / "cu13/include", root / "cu13/include/cccl"}});
        }
    }
    std::vector<fs::path> toolkits;
    for (const char* name : {"CUDA_HOME", "CUDA_PATH"}) {
        if (const fs::path root = environment_variable(name).value_or(""); root.is_absolute())
            toolkits.push_back(root);
    }
    toolkits.emplace_back("/usr/local/cuda");
    for (const fs::path& root : toolkits) {
        for (const char* folder : {"lib64", "lib"})
            places.push_back({root / folder, {root / "include", root / "include/cccl"}});
    }
    places.emplace_back();
    return places;
}

}  // namespace mrcudapy
