"""The examples, and every Python block in the manual, run as written."""

import os

import pytest

from support import SIMULATOR_DIR, TESTS, manual_blocks, run_python

EXAMPLES = TESTS.parent / "examples"
BLOCKS = manual_blocks()


def test_describe(gpu):
    assert "cores and MemoryInfo(" in run_python((EXAMPLES / "describe.py").read_text())


def test_pair_distances(real_gpu):
    output = run_python((EXAMPLES / "pair_distances.py").read_text())
    assert output == "4498500 pairs, as NumPy counts them"


@pytest.mark.parametrize("name", BLOCKS)
def test_the_manual(gpu, name, tmp_path):
    if "distributed" in BLOCKS[name]:
        pytest.importorskip("distributed")
    os.chdir(tmp_path)
    output = run_python(BLOCKS[name])
    # A comment such as "# prints: 3" is a promise. The simulator runs no compiled kernel.
    promised = [
        line.split("# prints: ")[1] for line in BLOCKS[name].splitlines() if "# prints: " in line
    ]
    if not (SIMULATOR_DIR and "Kernel(" in BLOCKS[name]):
        assert [text for text in promised if text not in output] == []
