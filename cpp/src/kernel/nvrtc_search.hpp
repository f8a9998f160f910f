#pragma once

#include <filesystem>
#include <vector>

namespace mrcudapy::detail {

/// A place where NVRTC may be.
struct NvrtcPlace {
    /// Empty for the loader's own search.
    std::filesystem::path library_folder;
    std::vector<std::filesystem::path> include_folders;
};

/// Wheels first, then $CUDA_HOME and $CUDA_PATH, then /usr/local/cuda, then the loader's path.
std::vector<NvrtcPlace> nvrtc_places();

}  // namespace mrcudapy::detail
