#include "trial_loop.hpp"

TRIAL_KERNEL(tensor_fp16) {
    try_steps(trial, STEP { MULTIPLY("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"); });
}

TRIAL_KERNEL(tensor_bf16) {
    try_steps(trial, STEP { MULTIPLY("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32"); });
}

TRIAL_KERNEL(tensor_tf32) {
    try_steps(trial, STEP { MULTIPLY("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32"); });
}

TRIAL_KERNEL(tensor_int8) {
    try_steps(trial, STEP { MULTIPLY("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32"); });
}

/// Two products of 8 rows and 8 columns.
TRIAL_KERNEL(tensor_fp64) {
    try_steps(
        trial, STEP {
            for (unsigned i = 0; i < 2; ++i) {
                double left = double_at(&out[4 * i]), right = double_at(&out[(4 * i) + 2]);
                asm volatile(
                    "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%2}, {%3}, {%0,%1};"
                    : "+d"(left), "+d"(right)
                    : "d"(double_at(&in[2 * i])), "d"(double_at(&in[4 + (2 * i)])));
                put_double(&out[4 * i], left);
                put_double(&out[(4 * i) + 2], right);
            }
        });
}
