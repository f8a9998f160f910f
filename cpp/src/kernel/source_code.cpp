#include "kernel/source_code.hpp"

#include <algorithm>
#include <functional>
#include <list>
#include <map>
#include <mutex>

#include "context/context.hpp"
#include "driver/cuda_error.hpp"
#include "kernel/compilation.hpp"
#include "kernel/symbols.hpp"
#include "mrcudapy/errors.hpp"

namespace mrcudapy::detail {
namespace {

/// A source, as it was compiled for one variant and one state of its headers.
///
/// One compilation serves, unless a kernel is first named after it: a template's instance, say.
/// That needs another, whose variables are only copies of the first one's.
class Build {
public:
    Build(const KernelSource& source, const Variant& variant, const std::string& needed,
          const std::set<std::string>& wanted)
        : source_(source), variant_(variant), first_needed_(needed), first_wanted_(wanted) {
        add(needed, wanted);
    }

    bool is_current() const {
        const Compilation& first = parts_.front().compiled;
        if (!first.complete)
            return compile_source(source_, variant_, first_needed_, first_wanted_).digest ==
                   first.digest;
        std::vector<FileSeen> own;
        std::ranges::copy_if(first.files, std::back_inserter(own), &FileSeen::users);
        return are_unchanged(own);
    }

    const Program& program(const std::string& name, std::set<std::string> wanted) {
        if (const auto known = programs_.find(name); known != programs_.end()) return known->second;
        if (kernel_named(name) == nullptr) {
            if (!is_current()) {
                throw CompileError(cat("could not compile kernel ", in_quotes(name),
                                       ": a header has changed since its module was first used. "
                                       "Make a new Module"),
                                   "");
            }
            std::erase_if(wanted,
                          [&](const std::string& each) { return kernel_named(each) != nullptr; });
            add(name, wanted);
        }
        const CompiledKernel& kernel = *kernel_named(name);
        Program program{.name = name,
                        .parameters = read_signature(kernel.signature),
                        .variables = std::vector<VariableHome>()};
        if (kernel.parameter_names.size() == program.parameters.size()) {
            for (std::size_t i = 0; i < program.parameters.size(); ++i)
                program.parameters[i].name = kernel.parameter_names[i];
        }
        program.library = parts_.back().library;
        for (const Part& part : parts_) {
            const auto& kernels = part.compiled.outline.kernels;
            const auto found = std::ranges::find(kernels, kernel.symbol, &PtxKernel::symbol);
            if (found == kernels.end()) continue;
            program.library = part.library;
            for (const PtxVariable& used : found->variables) {
                const std::string wanted_name = demangled(used.symbol);
                program.variables->push_back(homes([&](const std::string& symbol) {
                                                 return demangled(symbol) == wanted_name;
                                             }).at(0));
                program.variables->back().own_symbol = used.symbol;
            }
            break;
        }
        const BesideCaptures beside_captures;
        check(cudaLibraryGetKernel(&program.kernel, program.library, kernel.symbol.c_str()),
              [&] { return cat("load kernel ", in_quotes(name)); });
        return programs_.emplace(name, std::move(program)).first->second;
    }

    std::vector<VariableHome> homes(const std::function<bool(const std::string&)>& is_it) const {
        std::vector<VariableHome> found;
        for (const Part& part : parts_) {
            for (const auto& [symbol, constant] : part.compiled.outline.variables) {
                if (is_it(symbol)) found.push_back({part.library, symbol, constant});
            }
        }
        return found;
    }

private:
    struct Part {
        Compilation compiled;
        cudaLibrary_t library = nullptr;
    };

    void add(const std::string& needed, const std::set<std::string>& wanted) {
        std::list<Part> made;
        Part& part = made.emplace_back(Part{compile_source(source_, variant_, needed, wanted)});
        part.library = load_library(part.compiled.image,
                                    needed.empty() ? "the module" : "kernel " + in_quotes(needed));
        parts_.splice(parts_.end(), made);
    }

    const CompiledKernel* kernel_named(const std::string& name) const {
        for (const Part& part : parts_) {
            const auto& kernels = part.compiled.kernels;
            if (const auto found = std::ranges::find(kernels, name, &CompiledKernel::name);
                found != kernels.end())
                return &*found;
        }
        return nullptr;
    }

    const KernelSource& source_;
    Variant variant_;
    std::string first_needed_;
    std::set<std::string> first_wanted_;
    std::list<Part> parts_;
    std::map<std::string, Program> programs_;
};

/// What all Modules of one source share. Never freed.
struct Shelf {
    /// Held while compiling, so that other sources need not wait.
    std::mutex mutex;
    /// The latest last.
    std::map<Variant, std::list<Build>> builds;
    /// Guarded by `shelves_mutex`.
    std::set<std::string> expected;
};

std::mutex shelves_mutex;

std::pair<const KernelSource, Shelf>& shelf_of(const KernelSource& source) {
    static auto& shelves = *new std::map<KernelSource, Shelf>;
    const std::scoped_lock lock(shelves_mutex);
    return *shelves.try_emplace(source).first;
}

/// Its text, with that of its options and its own headers. Empty if they cannot all be found.
std::optional<std::string> users_text(const KernelSource& source) {
    const HeaderScan scan = scan_headers(source, {});
    if (!scan.complete) return std::nullopt;
    return cat(source.text, join(source.options), join(scan.texts));
}

class SourceCode final : public ModuleCode {
public:
    explicit SourceCode(std::pair<const KernelSource, Shelf>& entry)
        : source_(entry.first), shelf_(entry.second) {}

    void expect(const std::string& kernel) override {
        const std::scoped_lock lock(shelves_mutex);
        shelf_.expected.insert(kernel);
    }

    const Program& program(const std::string& kernel, const Options& options,
                           const Device& device) override {
        const std::scoped_lock lock(shelf_.mutex);
        return build_for(kernel, options, device).program(kernel, expected());
    }

    std::vector<VariableHome> homes_of(const std::string& variable, const Options& options,
                                       const Device& device) override {
        const std::scoped_lock lock(shelf_.mutex);
        return build_for("", options, device).homes([&](const std::string& symbol) {
            return is_named(symbol, variable);
        });
    }

private:
    std::set<std::string> expected() const {
        const std::scoped_lock lock(shelves_mutex);
        return shelf_.expected;
    }

    /// Options that a source cannot see must not part it from its variables.
    Variant variant_for(const Options& options, const Device& device) {
        if (!names_options_) {
            const auto text = users_text(source_);
            const auto has = [&](const char* word) {
                return !text || text->find(word) != std::string::npos;
            };
            names_options_ =
                has("default_float") || has("default_int") || has("default_index_type");
            // The option half brings its header, on which a source may lean.
            leans_on_half_ = has("half") && !has("cuda_fp16.h");
        }
        const bool half = leans_on_half_ && options.default_float() == DType::float16;
        if (names_options_ == false && !half)
            return {DType::float64, DType::int64, DType::uint32, device.compute_capability()};
        return {options.default_float(), options.default_int(), options.default_index_type(),
                device.compute_capability()};
    }

    Build& build_for(const std::string& needed, const Options& options, const Device& device) {
        const Variant variant = variant_for(options, device);
        Build*& own = builds_[variant];
        if (own != nullptr) return *own;
        std::list<Build>& all = shelf_.builds[variant];
        if (all.empty() || !all.back().is_current())
            all.emplace_back(source_, variant, needed, expected());
        return *(own = &all.back());
    }

    const KernelSource& source_;
    Shelf& shelf_;
    std::optional<bool> names_options_;
    bool leans_on_half_ = false;
    std::map<Variant, Build*> builds_;
};

}  // namespace

std::unique_ptr<ModuleCode> code_of_source(const KernelSource& source) {
    return std::make_unique<SourceCode>(shelf_of(source));
}

}  // namespace mrcudapy::detail
