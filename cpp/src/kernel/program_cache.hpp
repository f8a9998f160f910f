#pragma once

#include <cuda_runtime_api.h>

#include <compare>
#include <string>
#include <vector>

#include "kernel/kernel_source.hpp"
#include "kernel/signature.hpp"
#include "mrcudapy/version.hpp"

namespace mrcudapy::detail {

/// What, beside its source, decides a kernel's machine code.
struct Variant {
    DType default_float;
    DType default_int;
    DType default_index_type;
    Version capability;

    auto operator<=>(const Variant&) const = default;
};

/// A compiled, loaded kernel. It belongs to no context, so it survives a device reset.
struct Program {
    cudaKernel_t kernel = nullptr;
    std::vector<Parameter> parameters;
};

/// Compiles each combination once in a process, and keeps it. CUDA must have been started.
const Program& cached_program(const KernelSource& source, const Variant& variant);

}  // namespace mrcudapy::detail
