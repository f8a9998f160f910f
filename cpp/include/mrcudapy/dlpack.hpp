#pragma once

#include <optional>

#include "mrcudapy/device_array.hpp"
#include "mrcudapy/export.hpp"
#include "mrcudapy/foreign_array.hpp"

// To look inside these, include your own copy of dlpack.h, version 1.
struct DLManagedTensor;
struct DLManagedTensorVersioned;

namespace mrcudapy {

/// Shares an array's memory until the caller calls the result's deleter, on any thread. `consumer`
/// is made to wait for all earlier work on the array; if it is empty, nothing is. Throws TypeError
/// for records. Cost: use.
MRCUDAPY_API DLManagedTensorVersioned* to_dlpack(const DeviceArray& array,
                                                 std::optional<Stream> consumer);

/// The same for a consumer from before DLPack 1.0.
MRCUDAPY_API DLManagedTensor* to_unversioned_dlpack(const DeviceArray& array,
                                                    std::optional<Stream> consumer);

/// Takes ownership of `tensor`, even if it throws. `stream` is its library's current one. Throws
/// TypeError unless it is on a CUDA device, and std::invalid_argument unless it is contiguous.
MRCUDAPY_API ForeignArray from_dlpack(DLManagedTensorVersioned* tensor, Stream stream);

}  // namespace mrcudapy
