#include "trial_loop.hpp"

/// Volta's shape: each eight lanes multiply 8 rows by 8 columns of their own.
TRIAL_KERNEL(tensor_fp16) {
    try_steps(
        trial, STEP {
            for (unsigned i = 0; i < 4; i += 2)
                asm volatile(
                    "mma.sync.aligned.m8n8k4.row.col.f32.f16.f16.f32 {%0,%1,%2,%3,%4,%5,%6,%7}, "
                    "{%8,%9}, {%10,%11}, {%0,%1,%2,%3,%4,%5,%6,%7};"
                    : "+r"(out[0]), "+r"(out[1]), "+r"(out[2]), "+r"(out[3]), "+r"(out[4]),
                      "+r"(out[5]), "+r"(out[6]), "+r"(out[7])
                    : "r"(in[i]), "r"(in[i + 1]), "r"(in[i + 4]), "r"(in[i + 5]));
        });
}
