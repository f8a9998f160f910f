"""The self-test's power beside PyTorch's, its time, and its false alarms. Needs an idle GPU."""

import json
import os
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable

import pynvml

import mrcudapy as mr
from timing import table, target

RUNS = 50
SECONDS = 4
PRODUCTS = f"""import time, torch
a, b = torch.randn(2, 8192, 8192, device="cuda", dtype=torch.bfloat16)
(a @ b).sum().item()
print(flush=True)
end = time.monotonic() + {SECONDS}
while time.monotonic() < end:
    for _ in range(20):
        a @ b
    torch.cuda.synchronize()
print(flush=True)
"""


def late_power(work: Callable[[], object]) -> float:
    """The mean of NVML's instant readings, over the second half of the time asked for."""
    pynvml.nvmlInit()
    card = pynvml.nvmlDeviceGetHandleByUUID(mr.scan().visible[0].uuid)
    worker, start, watts = threading.Thread(target=work), time.monotonic(), []
    worker.start()
    time.sleep(SECONDS / 2)
    while time.monotonic() < start + SECONDS:
        (reading,) = pynvml.nvmlDeviceGetFieldValues(card, [pynvml.NVML_FI_DEV_POWER_INSTANT])
        watts.append(reading.value.uiVal / 1000)
        time.sleep(0.02)
    worker.join()
    return float(statistics.mean(watts))


def power() -> None:
    ours = late_power(lambda: mr.self_test(0, SECONDS))
    with subprocess.Popen([sys.executable, "-c", PRODUCTS], stdout=subprocess.PIPE) as products:
        assert products.stdout is not None
        products.stdout.readline()
        theirs = late_power(products.stdout.readline)
    print(f"\nThe self-test draws {ours:.0f} W, and PyTorch's bfloat16 product {theirs:.0f} W")
    target("ours over PyTorch's", ours / theirs, at_least=0.9)


def doctor(*flags: str, **variables: str) -> tuple[float, bytes]:
    start = time.perf_counter()
    command = [sys.executable, "-m", "mrcudapy", "doctor", "--json", *flags]
    done = subprocess.run(command, capture_output=True, check=False, env=os.environ | variables)
    return time.perf_counter() - start, done.stdout


def runs(count: int = RUNS) -> None:
    """Every other one has the driver's PTX cache turned off."""
    plain = [doctor()[0] for _ in range(5)]
    deep = [doctor("--deep", "--strict", CUDA_CACHE_DISABLE=str(i % 2)) for i in range(count)]
    times, results = [each for each, _ in deep], [json.loads(output) for _, output in deep]
    groups = {"doctor": plain, "doctor --deep": times[::2], "the same, with no cache": times[1::2]}
    table("A new process, exit included", {k: statistics.median(v) for k, v in groups.items()}, "s")
    target("the slowest deep run, in s,", max(times), at_most=5)
    alarms = [result["findings"] for result in results if not result["ok"]]
    target(f"the number of alarms in {count} runs", len(alarms), at_most=0)
    print(*alarms[:3], sep="\n")
    for units in zip(*(result["self_tests"][0]["units"] for result in results), strict=True):
        if rates := sorted(unit["rate"] for unit in units if unit["rate"]):
            spread = f"{rates[0]:.4g} to {rates[-1]:.4g} {units[0]['rate_unit']}"
            print(f"  {units[0]['name']:<16}{statistics.median(rates):>10.4g}, from {spread}")


if __name__ == "__main__":
    power()
    runs()
