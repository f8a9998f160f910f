"""Faulty copies of the self-test's kernels, for the test build of tests/planted.cpp."""

import os
import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
LIBRARY = Path(os.environ.get("THEIR_MODULE", ROOT / "build" / "dev" / "tests"), "planted")
# For each unit: its PTX, and the instruction whose first result goes wrong.
INSTRUCTIONS = {
    "integer": ("units", r"mad\.lo\.u32"),
    "fp32": ("units", r"fma\.rn\.f32"),
    "fp64": ("units", r"fma\.rn\.f64"),
    "special": ("units", r"\w+\.approx\.ftz\.f32"),
    "shuffle": ("units", r"shfl\.sync\.\S+"),
    "atomics": ("units", r"atom\.\w+\.(?:add|max|xor)\.\w+"),
    "shared_memory": ("units", r"ld\.shared\.u32"),
    "l2_cache": ("units", r"ld\.global\.cg\.u32"),
    "tensor_fp16": ("tensor_sm80", r"mma\.sync\.\S+"),
    "tensor_bf16": ("tensor_sm80", r"mma\.sync\.\S+"),
    "tensor_tf32": ("tensor_sm80", r"mma\.sync\.\S+"),
    "tensor_fp64": ("tensor_sm80", r"mma\.sync\.\S+"),
    "tensor_int8": ("tensor_sm80", r"mma\.sync\.\S+"),
    "tensor_fp8": ("tensor_sm90a", r"wgmma\.mma_async\.\S+"),
}
# Each thread has a generator of its own, which decides for each operation whether it goes wrong.
START = """
.reg .u32 %dice, %here, %below;
.reg .pred %wrong;
mov.u32 %dice, %tid.x;
mov.u32 %here, %clock;
mad.lo.u32 %dice, %dice, 2654435761, %here;
mov.u32 %here, %smid;
setp.eq.u32 %wrong, %here, {multiprocessor};
selp.u32 %below, {below}, 0, %wrong;
"""
FLIP = """
mad.lo.u32 %dice, %dice, 1664525, 1013904223;
setp.lt.u32 %wrong, %dice, %below;
@%wrong xor.b{width} {result}, {result}, {mask};
"""


def changed_kernel(unit, start, after_each):
    """The unit's PTX, with `start` at the top of its kernel, and a text after its instructions."""
    file, instruction = INSTRUCTIONS[unit]
    ptx = (ROOT / "cpp/src/probe/kernels" / f"{file}.ptx").read_text()
    top = ptx.index("\n{", ptx.index(f".entry {unit}(")) + 2
    end = ptx.index("\n}\n", top)
    # Hopper's product is ready only after the two instructions that follow it.
    pattern = rf"{instruction}\s+\{{?(%\w+)[^;]*;(?:\s*wgmma[^;]*;)*"
    body, count = re.subn(pattern, lambda found: found[0] + after_each(found[1]), ptx[top:end])
    assert count > 0
    return ptx[:top] + start + body + ptx[end:]


def with_flipped_bit(unit, multiprocessor, bit, one_in):
    def flip(result):
        return FLIP.format(
            width=64 if result.startswith("%fd") else 32, result=result, mask=1 << bit
        )

    start = START.format(multiprocessor=multiprocessor, below=(2**32 - 1) // one_in)
    return changed_kernel(unit, start, flip)


def with_lag(unit, multiprocessor):
    """That multiprocessor idles for a moment after each operation."""
    start = START.format(multiprocessor=multiprocessor, below=0)
    return changed_kernel(unit, start, lambda _: "\n@%wrong nanosleep.u32 30;")
