#include "code/code_fit.hpp"

#include <algorithm>
#include <map>

#include "base/text.hpp"
#include "code/architectures.hpp"
#include "code/loader.hpp"
#include "machine/host_processor.hpp"
#include "mrcudapy/gpu_code.hpp"

// Judges the files of a target against one GPU.

namespace mrcudapy {

using namespace detail;

namespace {

/// The first of these that has any code decides whether a target runs at all. Otherwise a library
/// such as cuBLAS, which runs anywhere, would hide that none of the program's own kernels do.
enum class Rank { own, dependency, nvidia };

std::string_view base_name(const CodeFile& file) {
    return std::string_view(file.path).substr(file.path.rfind('/') + 1);
}

/// Its path inside the target, which tells apart files of one name.
std::string_view name_within(const std::string& target, const CodeFile& file) {
    const std::size_t at = file.path.rfind(target.ends_with('/') ? target : target + "/");
    if (file.dependency || at == std::string::npos) return base_name(file);
    return std::string_view(file.path).substr(file.path.find('/', at + target.size() - 1) + 1);
}

Rank rank_of(const CodeFile& file) {
    if (is_nvidias_library(file.path)) return Rank::nvidia;
    return file.dependency ? Rank::dependency : Rank::own;
}

Rank deciding_rank(const std::vector<CodeFile>& files) {
    Rank first = Rank::nvidia;
    for (const CodeFile& file : files) {
        if (!file.units.empty()) first = std::min(first, rank_of(file));
    }
    return first;
}

/// What to add to a build so that it has machine code for `capability`.
std::string rebuild_advice(const CodeFile& file, Version capability, std::optional<Version> driver,
                           bool prebuilt) {
    const std::string number = cat(capability.major, capability.minor);
    std::string toolkit;
    if (driver && file.cuda_version && !driver_supports(*driver, *file.cuda_version))
        toolkit = cat(" with CUDA ", driver->major);
    for (const Generation& each : known_generations()) {
        if (each.capability == capability && file.cuda_version < each.first_toolkit &&
            rank_of(file) != Rank::nvidia && each.first_toolkit > Version{11, 0})
            toolkit = cat(" with CUDA ", to_string(each.first_toolkit), " or later");
    }
    if (!toolkit_supports({13, 0}, capability))
        toolkit =
            toolkit_supports({12, 0}, capability) ? " with CUDA 12" : " with CUDA 11 or older";
    if (rank_of(file) == Rank::nvidia)
        return cat("use a release of it that was built",
                   toolkit.empty() ? " for this GPU" : toolkit);
    if (prebuilt) {
        return cat("install a build of the package that has sm_", number, ", such as ",
                   toolkit.empty() ? "its latest release" : "one made" + toolkit);
    }
    return cat("build it", toolkit, toolkit.empty() ? " with" : " and", " -gencode arch=compute_",
               number, ",code=sm_", number, " (in CMake, add ", number,
               " to CMAKE_CUDA_ARCHITECTURES)");
}

/// Written for one model's own instructions, so a program keeps it for that model.
bool is_specialised(const CodeUnits& alike) {
    return std::ranges::all_of(alike.images, [](const CodeImage& image) {
        return image.architecture.ends_with('a') || image.architecture.ends_with('f');
    });
}

struct FileFit {
    std::uint64_t units = 0;
    std::uint64_t runnable = 0;
    bool unknown = false;
    bool needs_jit = false;
    bool all_jit = false;
    /// Each reads on from the file's name.
    std::vector<FitReason> reasons;
};

class Judge {
public:
    Judge(Version capability, std::optional<Version> driver, bool prebuilt)
        : capability_(capability), driver_(driver), prebuilt_(prebuilt) {}

    FileFit operator()(const CodeFile& file) const {
        if (file.problem) return {.unknown = true, .reasons = {{*file.problem}}};
        FileFit fit;
        const auto tallies = outcomes(file);
        for (const auto& [outcome, tally] : tallies) fit.units += tally.units;
        const bool too_new =
            driver_ && file.cuda_version && !driver_supports(*driver_, *file.cuda_version);
        if (too_new) {
            const int major = file.cuda_version->major;
            fit.reasons = {{cat("was built with CUDA ", major, ", and this driver supports CUDA ",
                                to_string(*driver_)),
                            cat("install ", driver_text({major, 0}), ", or use a build for CUDA ",
                                driver_->major)}};
        }
        for (const auto& [outcome, tally] : tallies) {
            // A newer driver would not cure a missing image, so that is told too.
            if (too_new && outcome != Outcome::no_image) continue;
            if (outcome <= Outcome::compiles_ptx) fit.runnable += tally.units;
            fit.unknown |= outcome == Outcome::unknown;
            fit.needs_jit |= outcome == Outcome::compiles_ptx;
            fit.all_jit |= outcome == Outcome::compiles_ptx && tally.units == fit.units;
            const std::string share =
                tally.units == fit.units
                    ? ""
                    : cat(" in ", tally.units, " of its ", fit.units, " units");
            if (outcome != Outcome::runs)
                fit.reasons.push_back(reason(file, outcome, tally, share));
        }
        return fit;
    }

private:
    struct Tally {
        std::uint64_t units = 0;
        Version driver_needed;
        std::vector<std::string> architectures;
    };

    /// Relocatable units count as one with what the linker made of them. If the driver finds no
    /// image there, it links them itself, for which every one of them must have an image.
    std::map<Outcome, Tally> outcomes(const CodeFile& file) const {
        std::map<Outcome, Tally> tallies;
        const auto add = [&](const ImageChoice& choice, const CodeUnits& alike,
                             std::uint64_t count) {
            Tally& tally = tallies[choice.outcome];
            tally.units += count;
            tally.driver_needed = std::max(tally.driver_needed, choice.driver_needed);
            for (const CodeImage& image : alike.images)
                tally.architectures.push_back(image.architecture);
        };
        const CodeUnits* weakest = nullptr;
        ImageChoice relinked;
        const bool has_link =
            std::ranges::count(file.units, Linkage::linked, &CodeUnits::linkage) > 0;
        for (const CodeUnits& alike : file.units) {
            if (alike.linkage != Linkage::relocatable) continue;
            const ImageChoice choice =
                has_link ? choose(alike.images) : choose_unlinked(alike.images);
            if (weakest == nullptr || choice.outcome > relinked.outcome) {
                weakest = &alike;
                relinked = choice;
            }
        }
        const bool some_run = std::ranges::any_of(file.units, [&](const CodeUnits& alike) {
            return choose(alike.images).outcome <= Outcome::compiles_ptx;
        });
        for (const CodeUnits& alike : file.units) {
            if (alike.linkage == Linkage::relocatable) continue;
            const ImageChoice choice = choose(alike.images);
            if (some_run && choice.outcome == Outcome::no_image && is_specialised(alike)) continue;
            if (alike.linkage == Linkage::linked && weakest != nullptr &&
                choice.outcome == Outcome::no_image && relinked.outcome != Outcome::no_image) {
                add(relinked, *weakest, alike.count);
            } else {
                add(choice, alike, alike.count);
            }
        }
        if (weakest != nullptr && !has_link) add(relinked, *weakest, 1);
        return tallies;
    }

    ImageChoice choose(const std::vector<CodeImage>& images) const {
        return choose_image(images, capability_, driver_);
    }

    /// An LTO image becomes whatever its linker is told to make, which is not known yet.
    ImageChoice choose_unlinked(std::vector<CodeImage> images) const {
        for (CodeImage& image : images) {
            if (image.architecture.starts_with("lto_")) image.architecture = "unknown";
        }
        return choose(images);
    }

    FitReason reason(const CodeFile& file, Outcome outcome, const Tally& tally,
                     const std::string& share) const {
        const std::string wanted = cat(" for capability ", to_string(capability_), share);
        const std::string advice = rebuild_advice(file, capability_, driver_, prebuilt_);
        switch (outcome) {
            case Outcome::compiles_ptx:
                return {cat("has only PTX", wanted,
                            ", so the first launch stalls while the driver compiles it"),
                        "to avoid that, " + advice};
            case Outcome::ptx_too_new:
                return {cat("has only PTX", wanted, ", and it is from CUDA ",
                            to_string(tally.driver_needed), ", which is newer than the driver"),
                        cat("install ", driver_text(tally.driver_needed), ", or ", advice)};
            case Outcome::cannot_unpack:
                return {"is compressed in a way that this driver cannot read",
                        cat("install ", driver_text(tally.driver_needed),
                            ", or build it without --compress-mode")};
            case Outcome::no_image:
                return {cat("has no code", wanted, ", only ", join(in_order(tally.architectures))),
                        advice};
            default:
                return {cat("has code", share,
                            " that cannot be judged: it is of an unknown kind, or not yet linked")};
        }
    }

    Version capability_;
    std::optional<Version> driver_;
    bool prebuilt_;
};

/// Files that share a reason share a line.
class Reasons {
public:
    void add(std::string_view file, const FitReason& reason) {
        auto line = std::ranges::find(lines_, reason, &Line::reason);
        if (line == lines_.end()) line = lines_.insert(line, {printable(file), reason});
        ++line->files;
    }

    std::vector<FitReason> lines() const {
        std::vector<FitReason> texts;
        texts.reserve(lines_.size());
        for (const Line& line : lines_) {
            const std::string others = cat(", like ", counted(line.files - 1, "other file"), ",");
            texts.push_back(
                {cat(line.first, line.files > 1 ? others : "", " ", line.reason.observation),
                 line.reason.remedy});
        }
        return texts;
    }

private:
    struct Line {
        std::string first;
        FitReason reason;
        int files = 0;
    };
    std::vector<Line> lines_;
};

ExplainedFit unjudged(ExplainedFit fit, Coverage coverage, const std::string& reason) {
    if (fit.coverage == Coverage::none || fit.coverage == Coverage::no_code) return fit;
    return {coverage, false, {{reason}}, fit.units, 0};
}

/// The fit of the images, lowered by what keeps them from being loaded.
ExplainedFit with_problems(ExplainedFit fit, const std::vector<Finding>& problems) {
    std::vector<FitReason> reasons;
    for (const Finding& problem : problems) {
        if (problem.severity == Severity::info) continue;
        reasons.push_back({cat(problem.cause, ". ", problem.remedy)});
        if (problem.severity == Severity::error) {
            fit = {Coverage::none, false, std::move(fit.reasons), fit.units, 0};
        } else if (fit.coverage == Coverage::all) {
            fit.coverage = problem.id == "load_uncertain" ? Coverage::unknown : Coverage::some;
        }
    }
    fit.reasons.insert(fit.reasons.begin(), reasons.begin(), reasons.end());
    return fit;
}

}  // namespace

CodeFit ExplainedFit::worded() const {
    CodeFit fit{coverage, needs_jit, {}, units, runnable_units};
    std::ranges::transform(reasons, std::back_inserter(fit.reasons), &FitReason::text);
    return fit;
}

ExplainedFit detail::explain_fit(const GpuCode& code, Version capability,
                                 std::optional<Version> driver) {
    const Judge judge(capability, driver, code.prebuilt);
    const Rank deciding = deciding_rank(code.files);
    ExplainedFit result;
    Reasons reasons;
    bool fails = false;
    bool unknown = false;
    bool deciding_unknown = false;
    for (const Rank rank : {Rank::own, Rank::dependency, Rank::nvidia}) {
        for (const CodeFile& file : code.files) {
            if (rank_of(file) != rank) continue;
            FileFit fit = judge(file);
            // NVIDIA's libraries hold thousands of units that are each meant for one architecture.
            if (rank == Rank::nvidia && fit.runnable > 0) {
                if (rank != deciding) continue;
                if (!fit.all_jit) fit.reasons.clear();
                fit = {fit.runnable, fit.runnable, false, fit.all_jit, fit.all_jit, fit.reasons};
            }
            if (rank == deciding) {
                result.units += fit.units;
                result.runnable_units += fit.runnable;
            }
            unknown |= fit.unknown;
            deciding_unknown |= fit.unknown && rank <= deciding;
            fails |= !fit.unknown &&
                     (fit.runnable < fit.units || (fit.units == 0 && !fit.reasons.empty()));
            result.needs_jit |= fit.needs_jit;
            for (const FitReason& reason : fit.reasons)
                reasons.add(name_within(code.name, file), reason);
        }
    }
    result.reasons = reasons.lines();
    const std::string name = printable(code.name);
    const auto& missing = code.missing;
    if (!missing.empty() &&
        std::ranges::count(code.problems, "library_missing", &Finding::id) == 0) {
        result.reasons.push_back(
            {cat(name, " needs ", printable(join(missing)), ", which ",
                 missing.size() == 1 ? "was" : "were", " not found and not judged"),
             "set LD_LIBRARY_PATH as the program does"});
    }
    if (result.runnable_units > 0) {
        result.coverage = unknown ? Coverage::unknown : Coverage::all;
        if (fails) result.coverage = Coverage::some;
    } else if (deciding_unknown || (result.units == 0 && !fails && !missing.empty())) {
        result.coverage = Coverage::unknown;
    } else if (result.units > 0 || fails) {
        result.coverage = Coverage::none;
    } else if (!code.compiled) {
        result.reasons = {
            {name + " has no CUDA code, and no compiled code at all",
             "for a script, name the package that it imports, and for an archive, unpack it"}};
    } else {
        result.reasons = {{name + " has no CUDA code: it is a CPU-only build, or it makes or loads "
                                  "its kernels at run time"}};
    }
    result.needs_jit &= result.runnable_units > 0;
    return with_problems(std::move(result), code.problems);
}

ExplainedFit detail::explain_fit(const GpuCode& code, const Gpu& gpu) {
    const ExplainedFit result = explain_fit(code, gpu.compute_capability, gpu.cuda_version);
    const auto host = implies_arm(gpu) ? "aarch64" : gpu.host_processor;
    const auto built = std::ranges::find_if(
        code.files, [](const CodeFile& file) { return file.processor.has_value(); });
    if (host && built != code.files.end() &&
        std::ranges::count(code.files, host, &CodeFile::processor) == 0) {
        const FitReason reason{
            cat(printable(code.name), " cannot load, because it is built for ",
                built->processor.value_or(""), " and this machine is ", printable(*host)),
            "use a build for " + printable(*host)};
        return {Coverage::none, false, {reason}, result.units, 0};
    }
    return gpu.cuda_version
               ? result
               : unjudged(result, Coverage::unknown, "its driver's CUDA version is unknown");
}

CodeFit GpuCode::fit(Version compute_capability, std::optional<Version> driver) const {
    return explain_fit(*this, compute_capability, driver).worded();
}

CodeFit GpuCode::fit(const Gpu& gpu) const { return explain_fit(*this, gpu).worded(); }

CodeFit GpuCode::fit(const DeviceInfo& info) const {
    const Version capability{info.computeMajor, info.computeMinor};
    if (info.driverVersion <= 0)
        return unjudged(explain_fit(*this, capability, std::nullopt), Coverage::none,
                        "there is no driver")
            .worded();
    return fit(capability, Version{info.driverVersion / 1000, info.driverVersion % 1000 / 10});
}

CodeFit GpuCode::fit(const Device& device) const { return fit(device.info()); }

std::vector<GenerationFit> GpuCode::generations() const {
    std::vector<GenerationFit> fits;
    for (const Generation& each : known_generations())
        fits.push_back({std::string(each.name), each.capability, fit(each.capability)});
    return fits;
}

std::vector<std::string> GpuCode::architectures() const {
    const Rank deciding = deciding_rank(files);
    std::vector<std::string> names;
    for (const CodeFile& file : files) {
        if (rank_of(file) != deciding) continue;
        std::ranges::move(file.architectures(), std::back_inserter(names));
    }
    return in_order(std::move(names));
}

bool DeviceInfo::fitForComputations(const GpuCode& code, bool strict) const {
    return fitForComputations(strict) && code.fit(*this);
}

}  // namespace mrcudapy
