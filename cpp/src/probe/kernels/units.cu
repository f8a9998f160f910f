// The units that every card has. ../unit_answers.cpp does the same sums on the CPU.

#include "trial_loop.hpp"

TRIAL_KERNEL(integer) {
    try_steps(
        trial, STEP {
            for (unsigned i = 0; i < lane_words; ++i) {
                const unsigned a = in[i], b = in[(i + 1) % lane_words];
                unsigned x = __funnelshift_l(out[i], out[i], 7) ^ a;
                asm volatile("mad.lo.u32 %0, %1, %2, %3;"
                             : "=r"(out[i])
                             : "r"(x), "r"(b), "r"(out[i]));
            }
        });
}

TRIAL_KERNEL(fp32) {
    try_cases(trial, [&](const Words& in) {
        Words out = in;
#pragma unroll 8
        for (unsigned left = trial.steps; left > 0; --left) {
            for (unsigned i = 0; i < lane_words; ++i)
                asm volatile("fma.rn.f32 %0, %0, %1, %2;"
                             : "+r"(out.at[i])
                             : "r"(in.at[(i + 1) % lane_words]), "r"(in.at[(i + 2) % lane_words]));
        }
        return out;
    });
}

TRIAL_KERNEL(fp64) {
    try_cases(trial, [&](const Words& in) {
        double a[4], x[4];
        for (unsigned i = 0; i < 4; ++i) x[i] = a[i] = double_at(&in.at[2 * i]);
#pragma unroll 4
        for (unsigned left = trial.steps; left > 0; --left) {
            for (unsigned i = 0; i < 4; ++i)
                asm volatile("fma.rn.f64 %0, %0, %1, %2;"
                             : "+d"(x[i])
                             : "d"(a[(i + 1) % 4]), "d"(a[(i + 2) % 4]));
        }
        Words out;
        for (unsigned i = 0; i < 4; ++i) put_double(&out.at[2 * i], x[i]);
        return out;
    });
}

#define APPLY(i, function)                          \
    asm volatile(function ".approx.ftz.f32 %0, %1;" \
                 : "=r"(out[i])                     \
                 : "r"(between_one_and_two(in[i] ^ out[i])))

TRIAL_KERNEL(special) {
    try_steps(
        trial, STEP {
            APPLY(0, "rcp");
            APPLY(1, "rsqrt");
            APPLY(2, "sqrt");
            APPLY(3, "ex2");
            APPLY(4, "lg2");
            APPLY(5, "sin");
            APPLY(6, "cos");
            APPLY(7, "ex2");
        });
}

TRIAL_KERNEL(shuffle) {
    try_steps(
        trial, STEP {
            for (unsigned i = 0; i < lane_words; ++i)
                out[i] = __shfl_sync(~0U, out[i] + in[i], in[(i + 1) % lane_words] % warp_lanes);
        });
}

/// Each thread has a cell of shared memory and one of device memory, and sums what its operations
/// find there. The lanes of a warp also contend for one cell.
TRIAL_KERNEL(atomics) {
    __shared__ unsigned own[trial_threads], common[trial_threads / warp_lanes];
    unsigned* const near = &own[threadIdx.x];
    unsigned* const far = &trial.scratch[(blockIdx.x * trial_threads) + threadIdx.x];
    unsigned* const contended = &common[threadIdx.x / warp_lanes];
    try_steps(
        trial, STEP {
            atomicExch(near, in[0]);
            out[0] += atomicAdd(near, in[1]);
            out[1] += atomicMax(near, in[2]);
            out[2] += atomicXor(near, in[3]);
            atomicExch(far, in[4]);
            out[3] += atomicAdd(far, in[5]);
            out[4] += atomicMax(far, in[6]);
            out[5] += atomicXor(far, in[7]);
            out[6] += atomicCAS(far, 0, 0);
            atomicExch(contended, 0);
            __syncwarp();
            atomicAdd(contended, in[0]);
            __syncwarp();
            out[7] += atomicOr(contended, 0);
            __syncwarp();
        });
}

/// All is written before any is read, and by other threads, which shows addresses that share a
/// cell. Every other round inverts the one before.
template <class Write, class Read>
__device__ void try_storage(const Trial& trial, const Write& write, const Read& read) {
    timed(trial, [&] {
#pragma unroll 1
        for (unsigned round = 0; round < trial.rounds; ++round) {
            const unsigned seed = pattern_word(round / 2, trial.seed + blockIdx.x);
            const unsigned flip = 0U - (round % 2);
#pragma unroll 4
            for (unsigned i = threadIdx.x; i < trial.words; i += trial_threads)
                write(i, pattern_word(i, seed) ^ flip);
            __syncthreads();
#pragma unroll 4
            for (unsigned i = trial_threads - 1 - threadIdx.x; i < trial.words;
                 i += trial_threads) {
                const unsigned found = read(i), right = pattern_word(i, seed) ^ flip;
                if (found != right) report(trial, right, found);
            }
            __syncthreads();
        }
    });
}

TRIAL_KERNEL(shared_memory) {
    extern __shared__ unsigned cells[];
    try_storage(
        trial, [](unsigned i, unsigned word) { cells[i] = word; },
        [](unsigned i) { return cells[i]; });
}

/// These accesses pass by the multiprocessor's own cache.
TRIAL_KERNEL(l2_cache) {
    unsigned* const cells = trial.scratch + (blockIdx.x * trial.words);
    try_storage(
        trial, [=](unsigned i, unsigned word) { __stcg(&cells[i], word); },
        [=](unsigned i) { return __ldcg(&cells[i]); });
}
