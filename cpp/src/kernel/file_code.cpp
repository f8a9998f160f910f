#include "kernel/file_code.hpp"

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>

#include "code/fatbin.hpp"
#include "context/context.hpp"
#include "driver/cuda_error.hpp"
#include "kernel/ptx_outline.hpp"
#include "kernel/symbols.hpp"
#include "mrcudapy/errors.hpp"
#include "mrcudapy/gpu_code.hpp"

namespace mrcudapy::detail {
namespace {

bool is_fatbin(std::string_view bytes) { return bytes.starts_with(fatbin_magic); }

/// CUDA is given no size, so it must never see a file that is cut short.
GpuCode checked_code(const std::string& name, std::string_view bytes) {
    const auto refuse = [&](std::string_view why) {
        throw std::invalid_argument(cat(in_quotes(name), " cannot be loaded: ", why));
    };
    const CodeFile file =
        CodeFile::read(name, bytes.size(), [&](std::uint64_t offset, std::span<char> out) {
            bytes.copy(out.data(), out.size(), offset);
        });
    if (file.problem) refuse(*file.problem);
    Elf64_Ehdr header{};
    std::memcpy(&header, bytes.data(), std::min(bytes.size(), sizeof header));
    const bool elf = bytes.starts_with(ELFMAG);
    if ((elf && header.e_machine != EM_CUDA) || bytes.starts_with("!<arch>"))
        refuse("it is code for the host. Build it with `nvcc -fatbin`");
    if (file.units.empty()) refuse("it is no cubin, fatbin or PTX file with a kernel");
    if (elf && (header.e_phoff > bytes.size() ||
                std::size_t{header.e_phnum} * header.e_phentsize > bytes.size() - header.e_phoff))
        refuse("it is cut short");
    return {name, {file}};
}

class FileCode final : public ModuleCode {
public:
    FileCode(const std::string& name, const std::string& bytes)
        : image_(bytes.substr(bytes.starts_with("\xEF\xBB\xBF") ? 3 : 0)),
          code_(checked_code(name, image_)) {
        if (!image_.starts_with(ELFMAG) && !is_fatbin(image_)) outline_ = outline_of(image_);
    }

    const Program& program(const std::string& kernel, const Options& /*options*/,
                           const Device& device) override {
        const std::scoped_lock lock(mutex_);
        const ActiveContext active(device);
        load(device);
        if (const auto known = programs_.find(kernel); known != programs_.end())
            return known->second;
        const auto [handle, symbol] = find(kernel);
        Program program{kernel, library_, reinterpret_cast<cudaKernel_t>(handle),
                        parameters_of_symbol(symbol, sizes_of(handle))};
        const auto in_ptx = std::ranges::find(outline_.kernels, symbol, &PtxKernel::symbol);
        if (in_ptx != outline_.kernels.end() &&
            in_ptx->parameter_kinds.size() == program.parameters.size()) {
            for (std::size_t i = 0; i < program.parameters.size(); ++i)
                program.parameters[i].learn_kind(in_ptx->parameter_kinds[i]);
        }
        return programs_.emplace(kernel, std::move(program)).first->second;
    }

    std::vector<VariableHome> homes_of(const std::string& variable, const Options& /*options*/,
                                       const Device& device) override {
        const std::scoped_lock lock(mutex_);
        load(device);
        const std::string_view plain = std::string_view(variable).substr(0, variable.find('<'));
        const std::string_view base = plain.substr(plain.rfind(':') + 1);
        std::vector<VariableHome> homes;
        for (const std::string& symbol : symbols_of_variable(variable))
            homes.push_back({library_, symbol});
        // Private ones have symbols that cannot be guessed. They show, unless the file is
        // compressed.
        for (auto at = image_.find("_Z"); at != std::string::npos; at = image_.find("_Z", at)) {
            const std::size_t end = std::min(
                image_.find_first_of(std::string_view("\0 \t\r\n[(;,", 9), at), image_.size());
            const std::string symbol = image_.substr(at, std::min<std::size_t>(end - at, 1000));
            if (symbol.find(base) != std::string::npos && is_named(symbol, variable))
                homes.push_back({library_, symbol});
            at = end;
        }
        return homes;
    }

private:
    void load(const Device& device) {
        const std::string what = cat(in_quotes(code_.name), " on ", to_string(device));
        if (const CodeFit fit = code_.fit(device); fit.coverage == Coverage::none)
            throw CudaError(cudaErrorNoKernelImageForDevice,
                            cat("could not load ", what, ": ", join(fit.reasons, "; ")));
        if (library_ == nullptr) library_ = load_library(image_, what);
    }

    std::pair<CUkernel, std::string> find(const std::string& kernel) const {
        const DriverCalls& driver = runtime().driver;
        const auto action = [&] { return cat("list the kernels of ", in_quotes(code_.name)); };
        if (driver.parameter_info == nullptr)
            fail(cudaErrorCallRequiresNewerDriver, action(), "That needs driver 550 or later");
        auto* const library = reinterpret_cast<CUlibrary>(library_);
        unsigned count = 0;
        check(driver.kernel_count(&count, library), action);
        std::vector<CUkernel> handles(count);
        if (count > 0) check(driver.list_kernels(handles.data(), count, library), action);
        std::vector<std::pair<CUkernel, std::string>> matches;
        std::vector<std::string> names;
        for (CUkernel handle : handles) {
            const char* symbol = nullptr;
            check(driver.kernel_name(&symbol, handle), action);
            if (is_named(symbol, kernel)) matches.emplace_back(handle, symbol);
            names.push_back(name_of_symbol(symbol));
        }
        if (matches.size() == 1) return matches.front();
        if (!matches.empty()) names.clear();
        for (const auto& [handle, symbol] : matches) names.push_back(symbol);
        std::ranges::sort(names);
        names.resize(std::min<std::size_t>(names.size(), 20));
        throw std::invalid_argument(cat(
            in_quotes(code_.name), matches.empty() ? " has no kernel " : " has several kernels ",
            in_quotes(kernel), ". Name one such as: ", printable(join(names))));
    }

    static std::vector<std::size_t> sizes_of(CUkernel kernel) {
        std::vector<std::size_t> sizes;
        for (std::size_t offset = 0, size = 0;; sizes.push_back(size)) {
            const CUresult code =
                runtime().driver.parameter_info(kernel, sizes.size(), &offset, &size);
            if (code == CUDA_ERROR_INVALID_VALUE) return sizes;  // There are no more.
            check(code, [] { return "read a kernel's parameters"; });
        }
    }

    std::string image_;
    GpuCode code_;
    PtxOutline outline_;
    std::mutex mutex_;
    cudaLibrary_t library_ = nullptr;
    std::map<std::string, Program> programs_;
};

}  // namespace

std::shared_ptr<ModuleCode> code_of_file(const std::string& name, const std::string& bytes) {
    static std::mutex mutex;
    static auto& all = *new std::map<std::string, std::shared_ptr<FileCode>>;
    const std::scoped_lock lock(mutex);
    if (const auto known = all.find(bytes); known != all.end()) return known->second;
    return all.emplace(bytes, std::make_shared<FileCode>(name, bytes)).first->second;
}

}  // namespace mrcudapy::detail
