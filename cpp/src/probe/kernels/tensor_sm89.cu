#include "trial_loop.hpp"

TRIAL_KERNEL(tensor_fp8) {
    try_steps(trial, STEP { MULTIPLY("mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e4m3.f32"); });
}
