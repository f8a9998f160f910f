#include "trial_loop.hpp"

/// On Hopper, `mma` turns FP8 into FP16 first, and only `wgmma` reaches the FP8 multipliers. It
/// takes the columns from shared memory, where they lie so that the product is MULTIPLY's.
TRIAL_KERNEL(tensor_fp8) {
    alignas(128) __shared__ unsigned tiles[trial_threads / 128][4][warp_lanes];
    auto& columns = tiles[threadIdx.x / 128];
    // In units of 16 bytes: their address, the way to a column's other half, and to the next eight.
    const unsigned long long descriptor =
        ((__cvta_generic_to_shared(columns) & 0x3FFFFU) / 16) | (8ULL << 16U) | (16ULL << 32U);
    try_cases(trial, [&](const Words& in) {
        __syncthreads();
        for (unsigned i = 0; i < 4; ++i) columns[i][threadIdx.x % warp_lanes] = in.at[4 + i];
        asm volatile("fence.proxy.async;" ::: "memory");
        __syncthreads();
        Words results{};
        unsigned* out = results.at;
#pragma unroll 1
        for (unsigned left = trial.steps; left > 0; --left)
            asm volatile(
                "wgmma.fence.sync.aligned;\n"
                "wgmma.mma_async.sync.aligned.m64n16k32.f32.e4m3.e4m3 {%0,%1,%2,%3,%4,%5,%6,%7}, "
                "{%8,%9,%10,%11}, %12, 1, 1, 1;\n"
                "wgmma.commit_group.sync.aligned;\n"
                "wgmma.wait_group.sync.aligned 0;"
                : "+r"(out[0]), "+r"(out[1]), "+r"(out[2]), "+r"(out[3]), "+r"(out[4]),
                  "+r"(out[5]), "+r"(out[6]), "+r"(out[7])
                : "r"(in.at[0]), "r"(in.at[1]), "r"(in.at[2]), "r"(in.at[3]), "l"(descriptor)
                : "memory");
        return results;
    });
}
