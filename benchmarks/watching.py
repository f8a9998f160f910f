"""What a watch costs a job, and how soon it tells of a fault. Needs PyTorch and an idle GPU."""

import json
import os
import signal
import socket
import statistics
import subprocess
import sys
import time
from pathlib import Path

import mrcudapy as mr
from timing import table, target

WATCHES = 16
CRASH = """import time, mrcudapy as mr
kernel = mr.Kernel("__global__ void crash(int at) { if (at) *(int*)(long)at = 1; }", "crash")
kernel.launch([0], threads=1)
time.sleep(0.1)
print(time.monotonic(), flush=True)
kernel.launch([4], threads=1)
time.sleep(0.5)"""
SIMULATED = """import queue, time, mrcudapy as mr, mrcudapy.testing
times = queue.Queue()
with mr.watch(on_fault=lambda _: times.put(time.monotonic())):
    for gpu in range(8):
        start = time.monotonic()
        mr.testing.inject(xid=[f"{gpu}:79"])
        print(times.get() - start)
        time.sleep(0.3)"""


def slowdown(seconds: float = 20) -> None:
    """One watch's effect is far below the noise, so it is magnified.

    Many watches run for 25 ms, are frozen for 25 ms, and so on. Each then does all of its work in
    half of the time.
    """
    import torch

    counter, watches = torch.zeros(1, device="cuda"), [mr.watch() for _ in range(WATCHES)]
    helpers = [
        int(p)
        for each in Path("/proc/self/task").glob("*/children")
        for p in each.read_text().split()
    ]
    assert len(helpers) == len(watches)

    def launches_a_second(number: signal.Signals) -> float:
        for pid in helpers:
            os.kill(pid, number)
        count, start = 0, time.perf_counter()
        while time.perf_counter() < start + 0.025:
            for _ in range(50):
                counter.add_(1)
            count += 50
        torch.cuda.synchronize()
        return count / (time.perf_counter() - start)

    turns = [
        (launches_a_second(signal.SIGSTOP), launches_a_second(signal.SIGCONT))
        for _ in range(int(seconds / 0.05))
    ][10:]
    usual = statistics.mean(alone for alone, _ in turns)
    slower = [100 * (alone - watched) / usual / (2 * WATCHES) for alone, watched in turns]
    error = statistics.stdev(slower) / len(slower) ** 0.5
    print(f"\nA launch-bound job, at {usual:,.0f} a second. The standard error is {error:.3f}%")
    target("its slowdown, in %,", statistics.mean(slower), at_most=0.5)


def cpu_share(count: int, seconds: float = 6) -> float:
    """The helper's, which is told of one card `count` times. The caller only reads its lines."""
    order = {"gpus": [mr.scan().visible[0].to_dict()] * count, "in_use": []}
    helper = Path(mr.__file__).parent / "lib" / "mrcudapy-helper"
    ours, theirs = socket.socketpair()
    words = [str(helper), mr.__version__, str(os.getpid()), "watch", json.dumps(order)]
    pid = os.posix_spawn(
        helper, words, os.environ, file_actions=[(os.POSIX_SPAWN_DUP2, theirs.fileno(), 3)]
    )

    def used() -> float:
        return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9

    with ours, theirs:
        assert ours.recv(1 << 20).startswith(b"{")
        before = used()
        time.sleep(seconds)
        share = (used() - before) / seconds
        # The totals are read once a minute, and at the end.
        before = used()
        ours.send(b"s")
        os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
        share += (used() - before) / 60
    os.waitpid(pid, 0)
    return 100 * share


def xid_delay() -> float:
    """From a real illegal access until the watch has its Xid. No real fault can be made."""
    with (
        mr.watch() as watching,
        subprocess.Popen([sys.executable, "-c", CRASH], stdout=subprocess.PIPE) as job,
    ):
        assert job.stdout is not None
        start = float(job.stdout.readline())
        while not watching.report.gpus[0].events and job.poll() is None:
            time.sleep(0.001)
        return time.monotonic() - start


def delays() -> None:
    command = [sys.executable, "-m", "mrcudapy", "simulate", "hgx_h100", "--", sys.executable]
    simulated = subprocess.check_output([*command, "-c", SIMULATED]).split()
    times = {
        "a real Xid 31, to the report": max(xid_delay() for _ in range(3)),
        "a simulated Xid 79, to on_fault": max(map(float, simulated)),
    }
    table("The slowest of several", times, "ms")
    target("the slower, in ms,", 1e3 * max(times.values()), at_most=100)


def main() -> None:
    print(f"One GPU takes {cpu_share(1):.3f}% of a core")
    target("the share of a core for 8 GPUs, in %,", cpu_share(8), at_most=0.5)
    delays()
    slowdown()


if __name__ == "__main__":
    main()
