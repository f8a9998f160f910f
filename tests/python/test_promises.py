"""A program written against a release keeps working. See tests/released/README.md."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

import surface
from support import SIMULATOR_DIR, TESTS

RELEASED = TESTS / "released"
NEEDS = {"python": ["distributed"], "cpp": ["clang.cindex", "pybind11"]}


def name_of(path):
    return str(path.relative_to(RELEASED))


@pytest.mark.parametrize("record", sorted(RELEASED.glob("*/*.txt")), ids=name_of)
def test_nothing_that_was_released_has_gone(simulate, record):
    for module in NEEDS.get(record.stem, ()):
        pytest.importorskip(module)
    promised = set(record.read_text().splitlines())
    assert len(promised) > 30
    assert sorted(promised - set(surface.PARTS[record.stem]())) == []


@pytest.mark.skipif(SIMULATOR_DIR is not None, reason="tests the shipped headers")
@pytest.mark.parametrize("source", sorted(RELEASED.glob("*/examples/*")), ids=name_of)
def test_a_released_example_still_compiles(source, tmp_path):
    ours = ["-std=c++20", f"-I{surface.PACKAGE}/include"]
    if source.suffix == ".cu":
        if not shutil.which("nvcc"):
            pytest.skip("needs nvcc")
        subprocess.check_call(["nvcc", *ours, "-c", source, "-o", tmp_path / "example.o"])
        return
    wheels = Path(sysconfig.get_path("purelib"), "nvidia")
    others = [
        *(wheels / name / "include" for name in ("cuda_runtime", "cuda_nvcc", "cuda_cccl")),
        Path(sys.prefix, "other-pybind11", "pybind11", "include"),
        Path(sysconfig.get_path("include")),
    ]
    if not all(folder.exists() for folder in others):
        pytest.skip("needs the headers that scripts/setup installs")
    subprocess.check_call(["c++", *ours, *(f"-I{f}" for f in others), "-fsyntax-only", source])
