#pragma once

// Every public header includes this, so a build that would lay our structs out differently stops
// with one error. A missing file ends the compilation, which #error does not.
#if __cplusplus < 202002L
#include "mrcudapy needs C++20 or later: compile with -std=c++20"
#endif

#include <version>

#include "mrcudapy/built_with.inc"

#if defined(_LIBCPP_VERSION) && !MRCUDAPY_BUILT_WITH_LIBCXX
#include "mrcudapy was built with libstdc++, so its strings and vectors differ from -stdlib=libc++"
#elif !defined(_LIBCPP_VERSION) && MRCUDAPY_BUILT_WITH_LIBCXX
#include "mrcudapy was built with libc++, so compile with -stdlib=libc++"
#elif defined(__GLIBCXX__) && !_GLIBCXX_USE_CXX11_ABI && MRCUDAPY_BUILT_WITH_CXX11_ABI
#include "mrcudapy was built with the C++11 ABI, so its strings differ from _GLIBCXX_USE_CXX11_ABI=0"
#elif defined(__GLIBCXX__) && _GLIBCXX_USE_CXX11_ABI && !MRCUDAPY_BUILT_WITH_CXX11_ABI
#include "mrcudapy was built with the old ABI, so compile with -D_GLIBCXX_USE_CXX11_ABI=0"
#elif defined(_GLIBCXX_DEBUG) != MRCUDAPY_BUILT_WITH_DEBUG_MODE
#include "mrcudapy and this build must agree on _GLIBCXX_DEBUG, which changes vectors and maps"
#endif

/// Marks a name that the shared library exports.
#define MRCUDAPY_API __attribute__((visibility("default")))

namespace mrcudapy::detail {

struct Unpacked {
    double member;
};
static_assert(alignof(Unpacked) == alignof(double),
              "mrcudapy's structs cannot be packed: remove -fpack-struct or #pragma pack");

/// Each object file calls this, so one that meets another version's library does not link.
MRCUDAPY_API bool MRCUDAPY_VERSION_MARK() noexcept;
[[maybe_unused]] static const bool same_version = MRCUDAPY_VERSION_MARK();

}  // namespace mrcudapy::detail
