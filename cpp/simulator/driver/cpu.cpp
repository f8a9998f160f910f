// A machine file's "vectors" (0 portable, 1 AVX2) narrows what the product finds in the real CPU.

#include <algorithm>

#include "state.hpp"

// NOLINTNEXTLINE(bugprone-reserved-identifier): the linker chooses the name.
extern "C" int __wrap__ZN8mrcudapy6detail11cpu_vectorsEv() {
    const std::scoped_lock lock(simulator::mutex());
    int real = 0;
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2")) real = __builtin_cpu_supports("avx512vl") ? 2 : 1;
#endif
    return std::min(real, simulator::machine().spec.value("vectors", real));
}
