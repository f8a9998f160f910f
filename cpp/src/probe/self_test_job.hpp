#pragma once

#include "machine/health_fields.hpp"
#include "os/helper.hpp"

// self_test()'s job in the helper, whose mask names just the GPU concerned.

namespace mrcudapy::detail {

struct SelfTestOrder {
    std::string uuid;
    double seconds = 0;
    std::uint32_t seed = 0;
};

const Type& describe(Of<SelfTestOrder>);

/// The argument is a SelfTestOrder. Replies with the name of each part as it begins, and with the
/// SelfTest so far after each pass.
MRCUDAPY_API void serve_self_test(std::string_view argument, const Reply& reply);

}  // namespace mrcudapy::detail
