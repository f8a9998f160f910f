#pragma once

namespace mrcudapy::detail {

enum class Vectors : int { portable, avx2, avx512 };

/// The widest instructions that this CPU has. avx2 includes F16C.
Vectors cpu_vectors();

}  // namespace mrcudapy::detail
