#pragma once

#include "trial.hpp"

// The device's side of trial.hpp. A unit's instructions are written out, so that the compiler
// cannot move the work to another unit.

using namespace mrcudapy::detail;

#define TRIAL_KERNEL(name) \
    extern "C" __global__ __launch_bounds__(trial_threads) void name(const Trial trial)

/// Times the block, and says where it ran.
template <class Work>
__device__ void timed(const Trial& trial, const Work& work) {
    unsigned long long start, end;
    unsigned multiprocessor;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    work();
    __syncthreads();
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(end));
    asm volatile("mov.u32 %0, %%smid;" : "=r"(multiprocessor));
    if (threadIdx.x != 0) return;
    trial.outcomes[blockIdx.x].nanoseconds = end - start;
    trial.outcomes[blockIdx.x].multiprocessor = multiprocessor;
}

__device__ inline void report(const Trial& trial, unsigned expected, unsigned found) {
    trial.outcomes[blockIdx.x].wrong = (static_cast<unsigned long long>(expected) << 32U) | found;
}

/// `unit` gives a lane's results for its operands.
template <class Unit>
__device__ void try_cases(const Trial& trial, const Unit& unit) {
    timed(trial, [&] {
#pragma unroll 1
        for (unsigned round = 0; round < trial.rounds; ++round) {
            // Four warps share a case, as Hopper's tensor cores need. Other warps have other cases,
            // so that a unit's inputs change from cycle to cycle, which is what draws power.
            const unsigned which = (round + (threadIdx.x / 128)) & (trial.cases - 1);
            const unsigned row = (which * warp_lanes) + (threadIdx.x % warp_lanes);
            const Words found = unit(Words(trial.operands[row]));
            if (trial.answers == nullptr) {
                auto* tables = reinterpret_cast<Words*>(trial.scratch);
                tables[(blockIdx.x * trial.cases * warp_lanes) + row] = found;
                continue;
            }
            const Words right = trial.answers[row];
            unsigned wrong = 0;
            for (unsigned i = 0; i < lane_words; ++i) wrong |= found.at[i] ^ right.at[i];
            if (wrong == 0) continue;
            for (unsigned i = 0; i < lane_words; ++i) {
                if (found.at[i] != right.at[i]) report(trial, right.at[i], found.at[i]);
            }
        }
    });
}

/// For a unit whose `step` takes the operands and changes the results, which start as zeros.
template <class Step>
__device__ void try_steps(const Trial& trial, const Step& step) {
    try_cases(trial, [&](const Words& given) {
        Words results{};
#pragma unroll 2
        for (unsigned left = trial.steps; left > 0; --left) step(given.at, results.at);
        return results;
    });
}

#define STEP [&](const unsigned* in, unsigned* out)

/// A product of 16 rows and 8 columns. Words 0 to 3 are the rows, and 4 and 5, or 6 and 7, are the
/// columns.
#define MULTIPLY(instruction)                                                                \
    for (unsigned i = 0; i < 2; ++i)                                                         \
    asm volatile(                                                                            \
        instruction " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"                 \
        : "+r"(out[4 * i]), "+r"(out[4 * i + 1]), "+r"(out[4 * i + 2]), "+r"(out[4 * i + 3]) \
        : "r"(in[0]), "r"(in[1]), "r"(in[2]), "r"(in[3]), "r"(in[4 + 2 * i]), "r"(in[5 + 2 * i]))

__device__ inline double double_at(const unsigned* words) {
    return __hiloint2double(words[1], words[0]);
}

__device__ inline void put_double(unsigned* words, double value) {
    words[0] = __double2loint(value);
    words[1] = __double2hiint(value);
}
