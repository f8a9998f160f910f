"""Running the probes, with progress on stderr."""

import argparse
import contextlib
import sys
import time
from collections.abc import Callable, Iterator, Sequence

from mrcudapy import (
    CudaError,
    Gpu,
    Machine,
    Measurement,
    PeerReport,
    SelectionError,
    measure,
    self_test_all,
    verify_peers,
)
from mrcudapy._views.parts import gpu_title
from mrcudapy._views.words import counted
from mrcudapy.cli import units
from mrcudapy.cli.output import tell

LOG_INTERVAL = 10


def add_deep(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--deep", action="store_true", help="test every unit of each idle GPU, at full power"
    )
    parser.add_argument(
        "--duration",
        type=units.duration,
        metavar="TIME",
        help="of that test, such as 10m for a burn-in (default: 3s)",
    )
    parser.add_argument("--seed", type=int, metavar="N", help="repeat the data of an earlier test")
    add_force(parser)


def add_force(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--force", action="store_true", help="probe GPUs that other jobs use too")


@contextlib.contextmanager
def progress(title: str) -> Iterator[Callable[[str, int, int], None]]:
    """A line that rewrites itself on a terminal; elsewhere, the title, and a line now and then."""
    if not sys.stderr.isatty():
        print(title, file=sys.stderr, flush=True)
        due = time.monotonic() + LOG_INTERVAL

        def log(_step: str, done: int, total: int) -> None:
            nonlocal due
            if time.monotonic() > due:
                due = time.monotonic() + LOG_INTERVAL
                print(f"{title}: {done / total:.0%}", file=sys.stderr, flush=True)

        yield log
        return

    def update(step: str, done: int, total: int) -> None:
        print(f"\r\x1b[K{title} [{done + 1}/{total}] {step}", end="", file=sys.stderr, flush=True)

    try:
        yield update
    finally:
        print("\r\x1b[K", end="", file=sys.stderr, flush=True)


def left_alone(gpus: Sequence[Gpu], refusal: SelectionError) -> dict[str, str]:
    """Why, by UUID."""
    reasons = {uuid: "; ".join(each) for uuid, each in refusal.reasons.items()}
    for gpu in gpus:
        if gpu.uuid in reasons:
            tell(f"{gpu_title(gpu)} was left alone: {reasons[gpu.uuid]}. --force takes it anyway")
    return reasons


def measure_all(
    gpus: Sequence[Gpu], timeout: float, *, force: bool
) -> tuple[list[Measurement], dict[str, str], dict[str, str]]:
    """The results; and by UUID, each failure and each GPU that was left alone.

    One at a time, since GPUs share host links.
    """
    results, failures, skipped = [], {}, dict[str, str]()
    for gpu in gpus:
        try:
            with progress(f"Measuring GPU {gpu.ordinal}") as update:
                results.append(measure(gpu, timeout, force=force, progress=update))
        except SelectionError as refusal:
            skipped |= left_alone(gpus, refusal)
        except CudaError as error:
            tell(str(error))
            failures[gpu.uuid] = str(error)
    return results, failures, skipped


def with_self_tests(machine: Machine, args: argparse.Namespace) -> Machine:
    """As the flags of `add_deep` ask."""
    if not machine.live:
        raise ValueError(
            "--deep tests this machine's GPUs; a snapshot's own results are judged without it"
        )
    gpus = machine.visible
    if not gpus or machine.evidence.cuda_error != 0:
        return machine  # The diagnosis says why.
    seconds = 3 if args.duration is None else args.duration
    with progress(f"Testing {counted(len(gpus), 'GPU')}") as update:

        def on_step(step: str, done: int, total: int) -> None:
            if step.startswith("failed: "):
                print("\r\x1b[K" * sys.stderr.isatty(), end="", file=sys.stderr)
                tell(step)
            else:
                update(step, done, total)

        results = self_test_all(
            gpus, seconds, force=args.force, timeout=args.timeout, progress=on_step, seed=args.seed
        )
    for gpu, result in zip(gpus, results, strict=True):
        if result.quarantine_error:
            tell(f"{gpu_title(gpu)} could not be quarantined: {result.quarantine_error}")
        elif result.faulty:
            tell(f"{gpu_title(gpu)} is now quarantined")
    return machine.with_results(self_tests=results)


def verify_all(
    gpus: Sequence[Gpu], timeout: float, *, force: bool
) -> tuple[PeerReport | None, dict[str, str]]:
    """The report on those that are free, if any is; and by UUID, why the others are not."""
    skipped: dict[str, str] = {}
    while free := [gpu for gpu in gpus if gpu.uuid not in skipped]:
        try:
            with progress("Verifying") as update:
                return verify_peers(free, timeout, force=force, progress=update), skipped
        except SelectionError as refusal:
            skipped |= left_alone(gpus, refusal)
    return None, skipped
