#pragma once

// For the host and for built-in kernels alike, so it includes nothing.
// NOLINTBEGIN(modernize-avoid-c-arrays)

namespace mrcudapy::detail {

/// Where the elements of a permuted array belong, given their position in memory order.
struct Permutation {
    static constexpr int max_axes = 8;
    /// With none, position and place are the same.
    int axes = 0;
    /// Innermost first. Strides are the target's, in elements.
    long long sizes[max_axes] = {};
    long long strides[max_axes] = {};
};

}  // namespace mrcudapy::detail

// NOLINTEND(modernize-avoid-c-arrays)
