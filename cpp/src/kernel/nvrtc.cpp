#include "kernel/nvrtc.hpp"

#include <algorithm>
#include <memory>

#include "base/text.hpp"
#include "kernel/nvrtc_search.hpp"
#include "mrcudapy/errors.hpp"
#include "os/exit_barrier.hpp"
#include "os/libraries.hpp"

namespace mrcudapy::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view install_command = "pip install \"mrcudapy[compile]\"";

/// nvrtc.h comes only with the 90 MB library, so the few calls are spelled out where they are made.
/// Each returns 0 on success.
struct Nvrtc {
    Library library;
    Version version;
    /// As 10 * major + minor, rising.
    std::vector<int> architectures;
    std::vector<fs::path> include_folders;

    template <class... Args>
    int try_call(const char* name, Args... args) const {
        auto* function = library.find<int(Args...)>(name);
        return function != nullptr ? function(args...) : -1;
    }

    template <class... Args>
    void call(const char* name, Args... args) const {
        if (const int code = try_call(name, args...))
            throw CompileError(cat(name, " failed with NVRTC error ", code), "");
    }

    /// Calls nvrtcGet<what>Size, then nvrtcGet<what>.
    std::string fetch(void* program, std::string_view what) const {
        std::size_t size = 0;
        call(cat("nvrtcGet", what, "Size").c_str(), program, &size);
        std::string bytes(size, '\0');
        call(cat("nvrtcGet", what).c_str(), program, bytes.data());
        return bytes;
    }
};

std::optional<Nvrtc> open_nvrtc(const NvrtcPlace& place, int major) {
    Nvrtc nvrtc{Library::open(place.library_folder / cat("libnvrtc.so.", major)),
                {},
                {},
                place.include_folders};
    int count = 0;
    if (nvrtc.try_call("nvrtcVersion", &nvrtc.version.major, &nvrtc.version.minor) != 0 ||
        nvrtc.try_call("nvrtcGetNumSupportedArchs", &count) != 0 || count <= 0)
        return std::nullopt;
    nvrtc.architectures.resize(count);
    nvrtc.call("nvrtcGetSupportedArchs", nvrtc.architectures.data());
    const fs::path folder = fs::path(nvrtc.library.path().value_or("")).parent_path();
    // NVRTC opens this by name, and some wheels do not tell the loader where it is.
    Library::open(folder / cat("libnvrtc-builtins.so.", to_string(nvrtc.version)));
    if (nvrtc.include_folders.empty())
        nvrtc.include_folders = {folder / "../include", folder / "../include/cccl"};
    return nvrtc;
}

Nvrtc find_nvrtc(int architecture, Version driver) {
    std::string passed_over;
    for (const NvrtcPlace& place : nvrtc_places()) {
        // A driver cannot load what a later major version compiles.
        for (int major = driver.major; major >= 12; --major) {
            auto nvrtc = open_nvrtc(place, major);
            if (!nvrtc) continue;
            if (nvrtc->architectures.front() <= architecture) return std::move(*nvrtc);
            passed_over = cat(" NVRTC ", to_string(nvrtc->version),
                              " is here, but no longer compiles for sm_", architecture, ".");
        }
    }
    throw CompileError(cat("compiling a kernel needs NVRTC, and none for a CUDA ", driver.major,
                           " driver was found.", passed_over, " Run `", install_command,
                           "`, or set CUDA_HOME to a toolkit"),
                       "");
}

}  // namespace

Compiled compile_with_nvrtc(const std::string& source, const std::string& name,
                            const std::vector<std::string>& name_expressions, Version capability,
                            Version driver) {
    const int wanted = (capability.major * 10) + capability.minor;
    const Nvrtc nvrtc = find_nvrtc(wanted, driver);
    static const ExitBarrier barrier;
    const ExitBarrier::Hold hold(barrier);
    const int nearest = *std::prev(std::ranges::upper_bound(nvrtc.architectures, wanted));
    const bool cubin = nearest == wanted;
    std::vector<std::string> flags{cat(cubin ? "-arch=sm_" : "-arch=compute_", nearest),
                                   "-std=c++17"};
    for (const fs::path& folder : nvrtc.include_folders) flags.push_back("-I" + folder.string());
    std::vector<const char*> flag_texts(flags.size());
    std::ranges::transform(flags, flag_texts.begin(), &std::string::c_str);

    void* program = nullptr;
    nvrtc.call("nvrtcCreateProgram", &program, source.c_str(), "mrcudapy.cu", 0, nullptr, nullptr);
    const auto destroy = [&](void* owned) { nvrtc.try_call("nvrtcDestroyProgram", &owned); };
    const std::unique_ptr<void, decltype(destroy)> owner(program, destroy);
    for (const std::string& expression : name_expressions)
        nvrtc.call("nvrtcAddNameExpression", program, expression.c_str());
    if (nvrtc.try_call("nvrtcCompileProgram", program, static_cast<int>(flags.size()),
                       flag_texts.data()) != 0) {
        const std::string raw = nvrtc.fetch(program, "ProgramLog");
        const std::string log = valid_utf8(raw.substr(0, raw.find('\0')));
        std::string message = cat("could not compile kernel ", in_quotes(name), " with NVRTC ",
                                  to_string(nvrtc.version), ":");
        for (const std::string_view line : split(trim(log), '\n'))
            message += "\n" + printable(line);
        if (log.find("cannot open source file \"cuda_") != std::string::npos)
            message += cat("\nFor CUDA's headers, run `", install_command, "`.");
        throw CompileError(message, log);
    }
    Compiled compiled{nvrtc.fetch(program, cubin ? "CUBIN" : "PTX")};
    for (const std::string& expression : name_expressions) {
        const char* symbol = nullptr;
        nvrtc.call("nvrtcGetLoweredName", program, expression.c_str(), &symbol);
        compiled.symbols.emplace_back(symbol);
    }
    return compiled;
}

}  // namespace mrcudapy::detail
