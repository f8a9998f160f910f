"""A pool's round trip beside ThreadPoolExecutor's, and what a lease adds to a scan. Needs a GPU."""

from concurrent.futures import ThreadPoolExecutor

import mrcudapy
from timing import interleaved, statement, table, target


def main() -> None:
    with mrcudapy.DevicePool([0]) as pool, ThreadPoolExecutor(1) as executor:
        names = {"pool": pool, "executor": executor, "fn": lambda worker: None}
        codes = {
            "DevicePool": "pool.launch(fn, blocking=False); pool.wait()",
            "ThreadPoolExecutor": "executor.submit(fn, None).result()",
        }
        times = interleaved({name: statement(code, names, 2000) for name, code in codes.items()}, 9)
    table("Launch and wait", times, "us")
    target(
        "our time over the executor's", times["DevicePool"] / times["ThreadPoolExecutor"], at_most=1
    )

    codes = {"scan": "scan()", "lease and release": "lease().release()"}
    times = interleaved(
        {name: statement(code, vars(mrcudapy), 200) for name, code in codes.items()}, 9
    )
    table("An uncontended lease, NVML already started", times, "ms")
    target("what it adds, in ms,", (times["lease and release"] - times["scan"]) * 1e3, at_most=2)


if __name__ == "__main__":
    main()
