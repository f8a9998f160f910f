"""How long `doctor --deep` takes, and whether a healthy GPU ever alarms it. Needs an idle GPU."""

import json
import statistics
import subprocess
import sys
import time

from timing import table, target

RUNS = 20


def doctor(*flags: str) -> tuple[float, bytes]:
    start = time.perf_counter()
    command = [sys.executable, "-m", "mrcudapy", "doctor", "--json", *flags]
    output = subprocess.run(command, capture_output=True, check=False).stdout
    return time.perf_counter() - start, output


def main() -> None:
    plain = [doctor()[0] for _ in range(5)]
    times, outputs = zip(*(doctor("--deep", "--strict") for _ in range(RUNS)), strict=True)
    results = [json.loads(output) for output in outputs]
    medians = {"doctor": statistics.median(plain), "doctor --deep": statistics.median(times)}
    table("A new process, exit included", medians, "ms")
    print("  the last run:", results[-1])
    target("the slowest deep run, in s,", max(times), at_most=5)
    target(f"the alarms in {RUNS} runs", sum(not result["ok"] for result in results), at_most=0)


if __name__ == "__main__":
    main()
