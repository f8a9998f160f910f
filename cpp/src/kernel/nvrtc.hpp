#pragma once

#include <string>
#include <vector>

#include "kernel/kernel_source.hpp"
#include "mrcudapy/version.hpp"

namespace mrcudapy::detail {

struct Compiled {
    /// A cubin; or PTX, if the device is newer than NVRTC, or the options ask for that.
    std::string image;
    /// The symbol of each name expression.
    std::vector<std::string> symbols;
};

/// Finds an NVRTC that suits the device and the driver, and runs it. Throws CompileError.
Compiled compile_with_nvrtc(const KernelSource& source,
                            const std::vector<std::string>& name_expressions, Version capability,
                            Version driver);

}  // namespace mrcudapy::detail
