#pragma once

#include <string_view>

#include "mrcudapy/version.hpp"

namespace mrcudapy::detail {

/// One image in a build, such as "sm_90a".
struct Architecture {
    /// Throws std::invalid_argument.
    explicit Architecture(std::string_view name);

    /// By NVIDIA's rules for binary, PTX, architecture-specific and family-specific code.
    bool runs_on(Version device) const;

    bool ptx = false;
    Version target;
    /// 'a', 'f' or 0.
    char suffix = 0;
};

}  // namespace mrcudapy::detail
