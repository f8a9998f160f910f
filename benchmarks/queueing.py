"""How soon a freed GPU reaches the next waiter, and what waiters cost. Needs a GPU."""

import multiprocessing
import os
import random
import statistics
import tempfile
import time
from multiprocessing.queues import SimpleQueue
from pathlib import Path

import mrcudapy as mr
from timing import table, target

WAITERS = 64
WATCHED_S = 20
PROCESSES = multiprocessing.get_context("spawn")


def wait_and_hold(count: int, log: "SimpleQueue[tuple[float, float]]") -> None:
    with mr.lease(mr.Requirements(count), timeout=600):
        granted = time.monotonic()
        time.sleep(random.uniform(0.1, 0.2))
        released = time.monotonic()
    log.put((granted, released))


def cpu_seconds(pid: int | None) -> float:
    """Its children, such as the helper, count too."""
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def main() -> None:
    count, log = len(mr.scan().visible), PROCESSES.SimpleQueue()
    jobs = [PROCESSES.Process(target=wait_and_hold, args=(count, log)) for _ in range(WAITERS)]
    with mr.lease(mr.Requirements(count)):
        for job in jobs:
            job.start()
        while len(mr.lease_waiters()) < WAITERS:
            time.sleep(0.5)
        time.sleep(2)
        before = sum(cpu_seconds(job.pid) for job in jobs)
        time.sleep(WATCHED_S)
        cores = (sum(cpu_seconds(job.pid) for job in jobs) - before) / WATCHED_S
        first_release = time.monotonic()
    grants, releases = zip(*sorted(log.get() for _ in jobs), strict=True)
    delays = [b - a for a, b in zip((first_release, *releases), grants, strict=False)]
    times = {"median": statistics.median(delays), "slowest": max(delays)}
    table(f"From a release to the next holder, with up to {WAITERS} waiting", times, "ms")
    target("the slowest, in ms,", max(delays) * 1e3, at_most=50)
    target(f"the cores that {WAITERS} waiters use", cores, at_most=0.1)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["MRCUDAPY_LOCK_DIR"] = folder
        main()
