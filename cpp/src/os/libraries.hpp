#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace mrcudapy::detail {

/// A shared library. It stays loaded: NVIDIA's do not survive unloading.
class Library {
public:
    /// Both give an empty Library on failure.
    static Library open(const std::string& name);
    static Library if_loaded(const std::string& name);

    explicit operator bool() const noexcept { return handle_ != nullptr; }

    /// Null if the library, or the function, is missing.
    template <class Function>
    Function* find(const char* name) const {
        return reinterpret_cast<Function*>(address_of(name));
    }

    /// With symbolic links resolved.
    std::optional<std::string> path() const;

private:
    explicit Library(void* handle) : handle_(handle) {}
    void* address_of(const char* name) const;

    void* handle_;
};

/// Whether the stand-ins for NVIDIA's libraries are in this process.
bool simulator_loaded();

/// The folder that holds this library.
const std::filesystem::path& own_folder();

}  // namespace mrcudapy::detail
