#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "mrcudapy/code_file.hpp"

// NVIDIA's rules for which builds run on which GPUs and drivers. Requirements and GpuCode share
// them.

namespace mrcudapy::detail {

/// The name of an image, such as "sm_90a", taken apart.
struct Architecture {
    /// Throws std::invalid_argument unless it names machine code or PTX.
    explicit Architecture(std::string_view name);

    /// By NVIDIA's rules for binary, PTX, architecture-specific and family-specific code.
    bool runs_on(Version device) const;

    bool ptx = false;
    Version target;
    /// 'a', 'f' or 0.
    char suffix = 0;
};

/// Sorts the names of images by capability, machine code first, and drops repeats.
std::vector<std::string> in_order(std::vector<std::string> architectures);

/// What a driver does with one translation unit, best first.
enum class Outcome { runs, compiles_ptx, unknown, ptx_too_new, cannot_unpack, no_image };

struct ImageChoice {
    Outcome outcome = Outcome::no_image;
    /// The CUDA version that the driver would have to support, if that is the obstacle.
    Version driver_needed;
};

/// With no `driver`, any is new enough.
ImageChoice choose_image(std::span<const CodeImage> images, Version capability,
                         std::optional<Version> driver);

bool toolkit_supports(Version toolkit, Version capability);
bool driver_supports(Version driver, Version toolkit);

/// "driver 550 or later", the first that supports this version of CUDA.
std::string driver_text(Version cuda_version);

struct Generation {
    Version capability;
    std::string_view name;
    /// The first CUDA that can compile for it.
    Version first_toolkit;
};

std::span<const Generation> known_generations();

}  // namespace mrcudapy::detail
