"""`mrcudapy fleet` over 1,000 and 10,000 full snapshots of 8 GPUs. Needs 600 MB of disk."""

import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from mrcudapy import Machine
from timing import target

RATES = [
    "upload_gb_s",
    "download_gb_s",
    "memory_gb_s",
    "fp32_tflops",
    "fp64_tflops",
    "launch_latency_us",
]
FAULTS = ["missing_gpu", "other_driver", "narrow_pcie", "nvlink_down", "ecc_errors", "slow"]


def template() -> str:
    """The HGX example, with a real GPU's attributes and status on each."""
    document = json.loads(Machine.example("hgx_h100").to_json())
    (recorded,) = json.loads(Machine.example("h100").to_json())["gpus"]
    for gpu in document["gpus"]:
        gpu.update(attributes=recorded["attributes"], last_status=recorded["last_status"])
    return json.dumps(document)


def snapshot(text: str, name: str) -> str:
    """A node named after a fault has it."""
    rng, document = random.Random(name), json.loads(text)
    document["name"] = name
    for gpu in document["gpus"]:
        figures = {
            rate: dict.fromkeys(["median", "low", "high"], rng.uniform(95, 103)) for rate in RATES
        }
        gpu["measurement"] = {"uuid": gpu["uuid"], "notes": [], **figures}
    gpu = document["gpus"][-1]
    if name == "missing_gpu":
        document["gpus"].pop()
        document["peers"] = {"ordinals": list(range(7)), "access": [[1] * 7] * 7}
    document["driver_version"] += ".1" * (name == "other_driver")
    gpu["last_status"]["pcie_width"] //= 1 + (name == "narrow_pcie")
    gpu["nvlink_count"] -= name == "nvlink_down"
    gpu["last_status"]["ecc_uncorrected"] += name == "ecc_errors"
    gpu["measurement"]["fp32_tflops"]["median"] /= 1 + (name == "slow")
    return Machine.from_json(json.dumps(document)).to_json()


def seconds_for(count: int) -> float:
    text = template()
    with tempfile.TemporaryDirectory() as folder:
        for name in [*FAULTS, *(f"node{i}" for i in range(count - len(FAULTS)))]:
            (Path(folder) / f"{name}.json").write_text(snapshot(text, name))
        start = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-m", "mrcudapy", "fleet", folder, "--json"],
            stdout=subprocess.PIPE,
            check=False,
        )
        elapsed = time.perf_counter() - start
    groups = json.loads(done.stdout)["groups"]
    found = [(node, each["id"]) for g in groups for node in g["nodes"] for each in g["differences"]]
    if sorted(found) != sorted(zip(FAULTS, FAULTS, strict=True)):
        sys.exit(f"wrong findings: {found}")
    return elapsed


def main() -> None:
    small, large = seconds_for(1000), seconds_for(10_000)
    target("the time for 1,000, in s,", small, at_most=5)
    target(f"the time for 10,000 ({large:.1f} s) over that", large / small, at_most=12)


if __name__ == "__main__":
    main()
