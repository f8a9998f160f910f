#pragma once

#include "catalogue.hpp"
#include "mrcudapy/gpu.hpp"

namespace mrcudapy::testing {

/// A machine file's entry for a GPU or slice. `kin` may lend the attributes that it lacks.
Json entry_for(const Gpu& gpu, const std::vector<Gpu>& kin);

/// Null if unknown.
template <class T>
Json or_null(const std::optional<T>& value) {
    return value ? Json(*value) : Json();
}

}  // namespace mrcudapy::testing
