"""What the `machine` marker adds to a test, and what the plugin costs when unused. Needs no GPU."""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from timing import interleaved, table, target, timed

COUNT = 40
TEST = """import pytest, mrcudapy
{marker}
@pytest.mark.parametrize("number", range({count}))
def test_it(number):
    machine = mrcudapy.scan()
    assert not machine.simulated or (len(machine.visible), len(machine.failed)) == (7, 1)
"""
MARKER = '@pytest.mark.machine("hgx_h100", lost=[7])'


def suite(folder: Path, marker: str, count: int, *options: str) -> Callable[[], float]:
    path = folder / f"test_{len(marker)}_{count}.py"
    path.write_text(TEST.format(marker=marker, count=count))
    command = [sys.executable, "-m", "pytest", "-q", *options, path.name]
    return timed(lambda: subprocess.run(command, cwd=folder, check=True, capture_output=True))


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        runs = {
            "1 test, with the plugin off": suite(folder, "", 1, "-p", "no:mrcudapy"),
            "1 test": suite(folder, "", 1),
            "1 marked test": suite(folder, MARKER, 1),
            f"{COUNT} tests": suite(folder, "", COUNT),
            f"{COUNT} marked tests": suite(folder, MARKER, COUNT),
        }
        times = interleaved(runs, 7)
    table("A whole run of pytest", times, "ms")
    added = (times[f"{COUNT} marked tests"] - times[f"{COUNT} tests"]) / COUNT
    target(f"what each of {COUNT} adds, in ms,", added * 1e3, at_most=150)


if __name__ == "__main__":
    main()
