#pragma once

#include "os/cpu_vectors.hpp"
#include "transfer/convert.hpp"

namespace mrcudapy::detail {

/// A loop for the commonest narrowings, or null. float64 to float16 means its first half, to
/// OddFloat.
ConvertLoop vector_loop(Vectors vectors, DType from, DType to);

}  // namespace mrcudapy::detail
