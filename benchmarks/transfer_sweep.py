"""Transfer rate against size, 4 KiB to 1 GiB, as a plot. Needs a GPU."""

import sys

import cupy
import matplotlib.pyplot as plt
import numpy as np
import torch

import mrcudapy
from timing import interleaved, repeated, target
from transfer import finished

SIZES = [2**power for power in range(12, 31)]


def rates(values: np.ndarray) -> dict[str, float]:
    ours, by_cupy = mrcudapy.upload(values), cupy.asarray(values)
    by_torch = torch.from_dlpack(by_cupy)
    if not cupy.array_equal(cupy.from_dlpack(ours), by_cupy) or not np.array_equal(
        ours.download(), values
    ):
        sys.exit("a transfer gave a wrong result")
    ours = mrcudapy.upload(values)  # One that has not been exported.
    works = {
        "Upload: mrcudapy": lambda: mrcudapy.upload(values),
        "Upload: CuPy": finished(lambda: cupy.asarray(values)),
        "Upload: PyTorch": finished(lambda: torch.from_numpy(values).cuda()),
        "Download: mrcudapy": ours.download,
        "Download: CuPy": by_cupy.get,
        "Download: PyTorch": by_torch.cpu,
    }
    count = max(1, min(61, 2**26 // values.nbytes))
    times = interleaved(
        {name: repeated(work, count) for name, work in works.items()}, 3 if count > 1 else 1
    )
    return {name: values.nbytes / seconds / 1e9 for name, seconds in times.items()}


def main() -> None:
    values = np.tile(np.random.default_rng(0).random(2**24 + 1, "f4"), 16)
    rows = [rates(values[: size // 4]) for size in SIZES]
    figure, panels = plt.subplots(1, 2, figsize=(10, 4), sharey=True, layout="constrained")
    for name in rows[0]:
        direction, library = name.split(": ")
        panel = panels[0 if direction == "Upload" else 1]
        panel.plot(SIZES, [row[name] for row in rows], marker=".", label=library)
        panel.set(
            title=f"{direction}, pageable float32, {mrcudapy.Device(0).name}",
            xscale="log",
            xlabel="size",
        )
        panel.set_xticks(
            [2**12, 2**16, 2**20, 2**26, 2**30], ["4 KiB", "64 KiB", "1 MiB", "64 MiB", "1 GiB"]
        )
        print(f"{name:<20}", *(f"{row[name]:6.2f}" for row in rows))
    for way in ("Upload", "Download"):
        lead, size = min(
            (row[f"{way}: mrcudapy"] / max(row[f"{way}: CuPy"], row[f"{way}: PyTorch"]), size)
            for size, row in zip(SIZES, rows, strict=True)
        )
        target(f"our least lead in {way.lower()}s, at {size >> 10} KiB,", lead, at_least=1)
    panels[0].set_ylabel("GB/s")
    panels[0].legend()
    figure.savefig(sys.argv[1], dpi=90)


if __name__ == "__main__":
    main()
