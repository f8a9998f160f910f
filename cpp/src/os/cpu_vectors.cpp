#include "os/cpu_vectors.hpp"

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace mrcudapy::detail {

Vectors cpu_vectors() {
#ifdef __x86_64__
    unsigned features = 0;
    unsigned unused = 0;
    __get_cpuid(1, &unused, &unused, &features, &unused);
    if (!__builtin_cpu_supports("avx2") || (features & bit_F16C) == 0) return Vectors::portable;
    const bool wide = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    return wide ? Vectors::avx512 : Vectors::avx2;
#else
    return Vectors::portable;
#endif
}

}  // namespace mrcudapy::detail
