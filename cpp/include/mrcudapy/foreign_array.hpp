#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "mrcudapy/cuda_stream.hpp"
#include "mrcudapy/dtype.hpp"

namespace mrcudapy {

/// Element types that other libraries have, and DType lacks.
enum class ForeignType : int { other, bfloat16, complex64, complex128, float8_e4m3, float8_e5m2 };

/// Contiguous device memory that another library owns.
struct ForeignArray {
    void* data = nullptr;
    /// Empty for a type that DType lacks.
    std::optional<DType> dtype;
    std::uint64_t nbytes = 0;
    bool read_only = false;
    /// Its library's current stream. A launch comes after the work on it, and before what is
    /// queued there next.
    std::optional<Stream> stream;
    /// Kept until our work on the memory has finished, then dropped on any thread.
    std::shared_ptr<void> owner;
    /// Read only if `dtype` is empty.
    ForeignType foreign_type = ForeignType::other;
    /// Makes a launch wait for its kernel: for a library whose next stream cannot be known.
    bool synchronous = false;
    /// Its library reuses the memory only after the work on `stream`, so `owner` is not kept,
    /// except by a graph that `stream` is no part of.
    bool freed_in_order = false;
};

}  // namespace mrcudapy
