"""PeerMatrix searches at 16 and 72 GPUs, for every group size. Needs no GPU."""

import contextlib
import functools
import random
from collections.abc import Callable

from mrcudapy import PeerMatrix
from timing import table, target, timed

LABELS = ["SYS", "NODE", "PHB", "PXB", "PIX", "NV1", "NV2", "NV4"]
SHAPES: dict[str, Callable[[int, int], str]] = {
    "one NVSwitch fabric": lambda a, b: "NV18",
    "boards of 8": lambda a, b: "NV18" if a // 8 == b // 8 else "SYS",
    "bridged pairs on a PCIe tree": lambda a, b: (
        ["", "NV4", "PIX", "PXB", "NODE"][(a ^ b).bit_length()] if a ^ b < 16 else "SYS"
    ),
    "random links": lambda a, b: random.Random(min(a, b) * 100 + max(a, b)).choice(LABELS),
}


def all_searches(matrix: PeerMatrix, size: int) -> None:
    matrix.islands()
    with contextlib.suppress(ValueError):
        matrix.cliques()
    matrix.best_group(size)


def slowest(count: int, shape: Callable[[int, int], str]) -> float:
    links = [["X" if a == b else shape(a, b) for b in range(count)] for a in range(count)]
    matrix = PeerMatrix.from_rows([[label != "SYS" for label in row] for row in links], links)
    return max(timed(functools.partial(all_searches, matrix, n + 1))() for n in range(count))


def main() -> None:
    for count, limit_ms in [(16, 10), (72, 1000)]:
        times = {name: slowest(count, shape) for name, shape in SHAPES.items()}
        table(f"islands, cliques and the slowest best_group at {count} GPUs", times, "ms")
        target("the slowest, in ms,", max(times.values()) * 1e3, at_most=limit_ms)


if __name__ == "__main__":
    main()
