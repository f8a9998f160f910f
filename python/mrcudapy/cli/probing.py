"""Running the probes, with progress on stderr."""

import contextlib
import sys
from collections.abc import Callable, Iterator, Sequence

from mrcudapy import CudaError, Gpu, Measurement, PeerReport, measure, verify_peers
from mrcudapy.cli.output import printable


@contextlib.contextmanager
def progress(title: str) -> Iterator[Callable[[str, int, int], None]]:
    """A line that rewrites itself on a terminal; elsewhere, the title once."""
    if not sys.stderr.isatty():
        print(title, file=sys.stderr, flush=True)
        yield lambda step, done, total: None
        return

    def update(step: str, done: int, total: int) -> None:
        print(f"\r\x1b[K{title} [{done + 1}/{total}] {step}", end="", file=sys.stderr, flush=True)

    try:
        yield update
    finally:
        print("\r\x1b[K", end="", file=sys.stderr, flush=True)


def measure_all(gpus: Sequence[Gpu], timeout: float = 30) -> list[Measurement]:
    """One at a time, since GPUs share host links. A failure is reported, and the rest go on."""
    results = []
    for gpu in gpus:
        try:
            with progress(f"Measuring GPU {gpu.ordinal}") as update:
                results.append(measure(gpu, timeout, progress=update))
        except CudaError as error:
            print("mrcudapy:", printable(str(error)), file=sys.stderr)
    return results


def verify_all(gpus: Sequence[Gpu], timeout: float = 30) -> PeerReport:
    with progress("Verifying") as update:
        return verify_peers(gpus, timeout, progress=update)
