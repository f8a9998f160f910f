// Turing has smaller shapes. Together they make the product that MULTIPLY does.

#include "trial_loop.hpp"

TRIAL_KERNEL(tensor_fp16) {
    try_steps(
        trial, STEP {
            for (unsigned i = 0; i < 4; ++i) {
                unsigned* sums = &out[i / 2 * 4];
                asm volatile(
                    "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, "
                    "{%6}, {%0,%1,%2,%3};"
                    : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
                    : "r"(in[i % 2 * 2]), "r"(in[(i % 2 * 2) + 1]), "r"(in[4 + i]));
            }
        });
}

TRIAL_KERNEL(tensor_int8) {
    try_steps(
        trial, STEP {
            for (unsigned i = 0; i < 8; ++i) {
                const unsigned rows = i % 4, columns = i / 2;
                unsigned* sums = &out[(i / 4 * 4) + (i % 2 * 2)];
                asm volatile(
                    "mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0,%1}, {%2}, {%3}, {%0,%1};"
                    : "+r"(sums[0]), "+r"(sums[1])
                    : "r"(in[rows]), "r"(in[4 + columns]));
            }
        });
}
