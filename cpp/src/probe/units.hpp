#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "mrcudapy/device.hpp"
#include "probe/unit_cases.hpp"

namespace mrcudapy::detail {

/// A part of every multiprocessor, and how to try it.
struct Unit {
    /// Shared memory and the L2 cache are filled with a pattern, and have no cases.
    enum class Storage { none, shared, cache };

    std::string_view name;
    /// The file of kernels/ that has its kernel.
    std::string_view file;
    MakeCases make_cases;
    /// What one step of one lane, or one word of storage, adds to the rate.
    double work;
    std::string_view rate_unit;
    /// Whether it lies within a multiprocessor, so that all should take the same time.
    bool is_local = true;
    Storage storage = Storage::none;
    /// Why it cannot be tried.
    std::optional<std::string> skipped;
    std::string_view kernel = name;
};

/// Every unit, as this card and driver have it.
std::vector<Unit> units_of(const Device& device);

/// The work that draws the most power from it.
Unit full_load_of(const Device& device);

}  // namespace mrcudapy::detail
