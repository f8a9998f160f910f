#pragma once

#include <array>

#include "base/fields.hpp"
#include "mrcudapy/gpu_code.hpp"

namespace mrcudapy::detail {

template <>
struct EnumNames<Linkage> {
    static constexpr auto list = std::to_array<EnumName<Linkage>>({
        {Linkage::whole, "whole"},
        {Linkage::relocatable, "relocatable"},
        {Linkage::linked, "linked"},
    });
};

template <>
struct EnumNames<Coverage> {
    static constexpr auto list = std::to_array<EnumName<Coverage>>({
        {Coverage::all, "all"},
        {Coverage::some, "some"},
        {Coverage::none, "none"},
        {Coverage::no_code, "no_code"},
        {Coverage::unknown, "unknown"},
    });
};

template <>
struct Fields<CodeImage> {
    using T = CodeImage;
    static constexpr std::tuple list{
        field("architecture", &T::architecture,
              "'sm_90a' is machine code, 'compute_90' is PTX, and 'lto_90' still needs a linker."),
        field("cuda_version", &T::cuda_version,
              "The oldest CUDA that can have made it, where the image shows that."),
        field("zstd", &T::zstd, "Whether it is compressed in the way that needs driver 550."),
    };
};

template <>
struct Fields<CodeUnits> {
    using T = CodeUnits;
    static constexpr std::tuple list{
        field("images", &T::images, "The forms in which each unit was compiled."),
        field("linkage", &T::linkage, "Whether they went through the device linker."),
        field("count", &T::count, "How many units have these images."),
    };
};

template <>
struct Fields<CodeFile> {
    using T = CodeFile;
    static constexpr std::tuple list{
        field("path", &T::path, "For people to read. Inside a wheel it is 'the.whl/member'."),
        field("units", &T::units,
              "Its translation units that have kernels, grouped by their images."),
        field("cuda_version", &T::cuda_version,
              "The oldest CUDA that it can have been built with, if anything shows that."),
        field("dependency", &T::dependency,
              "Whether it is no part of the target, but a library that the target needs."),
        field("problem", &T::problem, "Why it could not be read."),
    };
};

template <>
struct Fields<CodeFit> {
    using T = CodeFit;
    static constexpr std::tuple list{
        field("coverage", &T::coverage, "How much of the code runs."),
        field("needs_jit", &T::needs_jit,
              "Whether the driver must first compile PTX, which stalls the first launch."),
        field("reasons", &T::reasons,
              "What does not run, stalls or could not be judged, and what to do about it."),
        field("units", &T::units, "The number of translation units that decide the coverage."),
        field("runnable_units", &T::runnable_units, "How many of those are known to run."),
    };
};

template <>
struct Fields<GenerationFit> {
    using T = GenerationFit;
    static constexpr std::tuple list{
        field("name", &T::name, "Such as 'Ampere'."),
        field("compute_capability", &T::compute_capability, "(major, minor)."),
        field("fit", &T::fit, "The fit, under a driver that is new enough."),
    };
};

template <>
struct Fields<GpuCode> {
    using T = GpuCode;
    static constexpr std::tuple list{
        field("name", &T::name, "What was read."),
        field("files", &T::files,
              "The files that have GPU code, need the CUDA runtime, or could not be read."),
        field("missing", &T::missing, "The libraries that it needs, and that were not found."),
        field("compiled", &T::compiled, "False if there was nothing to read but scripts and data."),
    };
};

}  // namespace mrcudapy::detail
