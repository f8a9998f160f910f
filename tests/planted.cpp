// Makes a test build of the library, whose self-test can be given faulty kernels or an older card.

#include <cuda_runtime_api.h>

#include <cstdlib>
#include <fstream>
#include <iterator>
#include <string>

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap asks for these names
extern "C" {

decltype(cudaLibraryLoadData) __real_cudaLibraryLoadData;
decltype(cudaGetDeviceProperties) __real_cudaGetDeviceProperties_v2;

/// The file that PLANTED_PTX names takes the place of the built-in one with the same first line.
cudaError_t __wrap_cudaLibraryLoadData(cudaLibrary_t* library, const void* code, cudaJitOption*,
                                       void**, unsigned, cudaLibraryOption*, void**, unsigned) {
    const char* path = std::getenv("PLANTED_PTX");
    std::ifstream file(path != nullptr ? path : "");
    const auto& planted = *new std::string(std::istreambuf_iterator<char>(file), {});
    if (file && std::string_view(static_cast<const char*>(code))
                    .starts_with(planted.substr(0, planted.find('\n') + 1)))
        code = planted.c_str();
    return __real_cudaLibraryLoadData(library, code, nullptr, nullptr, 0, nullptr, nullptr, 0);
}

/// PLANTED_CAPABILITY is such as "75".
cudaError_t __wrap_cudaGetDeviceProperties_v2(cudaDeviceProp* properties, int device) {
    const cudaError_t code = __real_cudaGetDeviceProperties_v2(properties, device);
    if (const char* capability = std::getenv("PLANTED_CAPABILITY")) {
        properties->major = std::stoi(capability) / 10;
        properties->minor = std::stoi(capability) % 10;
    }
    return code;
}
}
// NOLINTEND(bugprone-reserved-identifier)
