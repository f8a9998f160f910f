#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "code/library_search.hpp"
#include "mrcudapy/evidence.hpp"
#include "mrcudapy/export.hpp"

namespace mrcudapy::detail {

/// A reason for which the dynamic loader would refuse a file.
struct LoadFailure {
    enum class Kind { not_found, out_of_reach, unloadable, no_version, no_symbol, no_stack };

    Kind kind = Kind::not_found;
    /// The file that has the need.
    std::filesystem::path file;
    /// The name of the library at fault. A symbol with no version names none.
    std::string library;
    /// The version that is missing, or what is wrong with `taken`.
    std::string detail;
    std::vector<std::string> symbols;
    /// The file that the loader took for `library`, and another that would have done.
    std::filesystem::path taken;
    Route route = Route::path;
    std::filesystem::path meant;

    /// Whether glibc or libstdc++ is too old, which no Python package cures.
    bool lacks_system_version() const {
        return detail.starts_with("GLIBC") || detail.starts_with("CXXABI_");
    }
};

/// The command, in backquotes, that makes the loader look in these folders first.
MRCUDAPY_API std::string search_first(const std::vector<std::filesystem::path>& folders);

/// In words, as an error, with the cure as far as the loader can know it.
MRCUDAPY_API Finding explain(const LoadFailure& failure);

}  // namespace mrcudapy::detail
