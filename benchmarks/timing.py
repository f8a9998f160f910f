"""Timing and reporting that the benchmarks share."""

import math
import statistics
import subprocess
import sys
import time
import timeit
from collections.abc import Callable, Mapping


def interleaved(runs: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    """The median of each, taking turns so that drift hits all alike. The first round warms up."""
    samples = [{name: run() for name, run in runs.items()} for _ in range(rounds + 1)][1:]
    return {name: statistics.median(sample[name] for sample in samples) for name in runs}


def timed(work: Callable[[], object]) -> Callable[[], float]:
    """A run for `interleaved`: seconds for one call. Freeing its result is not counted."""

    def run() -> float:
        start = time.perf_counter()
        result = work()
        elapsed = time.perf_counter() - start
        del result
        return elapsed

    return run


def repeated(work: Callable[[], object], count: int) -> Callable[[], float]:
    """A run for `interleaved`: the median of calls in a row, once other threads have gone quiet.

    PyTorch's threads spin on every core for a while after its turn.
    """

    def run() -> float:
        time.sleep(0.05)
        return statistics.median(timed(work)() for _ in range(count))

    return run


def new_process(code: str) -> Callable[[], float]:
    """A run for `interleaved`: seconds for a new interpreter to run `code` and exit."""
    return timed(lambda: subprocess.run([sys.executable, "-c", code], check=True))


def statement(code: str, names: Mapping[str, object], number: int = 200_000) -> Callable[[], float]:
    """A run for `interleaved`: seconds for one execution of a short statement."""
    timer = timeit.Timer(code, globals=dict(names))
    return lambda: timer.timeit(number) / number


def table(title: str, seconds: Mapping[str, float], unit: str) -> None:
    scale = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[unit]
    print(f"\n{title}")
    for name, value in seconds.items():
        print(f"  {name:<44}{value * scale:>10.2f} {unit}", flush=True)


def target(
    claim: str, value: float, *, at_least: float = -math.inf, at_most: float = math.inf
) -> None:
    verdict = "met" if at_least <= value <= at_most else "MISSED"
    bound = f"at least {at_least:g}" if at_most == math.inf else f"at most {at_most:g}"
    print(f"  {verdict}: {claim} is {value:.3g} ({bound})", flush=True)
