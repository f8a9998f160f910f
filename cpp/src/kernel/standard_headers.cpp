#include "kernel/standard_headers.hpp"

#include <array>
#include <string>

#include "base/text.hpp"

namespace mrcudapy::detail {

namespace {

// The types are those that libcu++ declares under NVRTC, so that both may be included.
constexpr const char* stdint_h = R"(#pragma once
typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long long int64_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned uint32_t;
typedef unsigned long long uint64_t;
typedef int64_t intptr_t;
typedef uint64_t uintptr_t;
#if __has_include(<cuda/std/cstdint>)
#include <cuda/std/cstdint>
#endif
)";

constexpr const char* cstdint = R"(#pragma once
#include <stdint.h>
namespace std {
using ::int8_t; using ::int16_t; using ::int32_t; using ::int64_t; using ::intptr_t;
using ::uint8_t; using ::uint16_t; using ::uint32_t; using ::uint64_t; using ::uintptr_t;
}
)";

constexpr auto headers = std::to_array<Header>({
    {"stdint.h", stdint_h},
    {"cstdint", cstdint},
    // NVRTC has what device code can use of these built in.
    {"assert.h", ""},
    {"math.h", ""},
    {"stddef.h", ""},
    {"stdio.h", ""},
});

}  // namespace

std::span<const Header> standard_headers() { return headers; }

bool misses_fixed_width_types(std::string_view log) {
    for (const char* sign : {"", "u"}) {
        for (const char* width : {"8", "16", "32", "64", "ptr"}) {
            if (log.find(cat("\"", sign, "int", width, "_t\"")) != std::string_view::npos)
                return true;
        }
    }
    return false;
}

}  // namespace mrcudapy::detail
