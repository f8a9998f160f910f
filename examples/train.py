"""A training loop that survives the death of its GPU. Start it with `mrcudapy run --retries 2`."""

import os
import time
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import mrcudapy as mr

STEPS = 60
CHECKPOINT = Path("checkpoint.npz")

step = 0
weights: NDArray[np.float32] = np.zeros(1000, np.float32)
if CHECKPOINT.exists():
    with np.load(CHECKPOINT) as saved:
        step, weights = int(saved["step"]), saved["weights"]
print(f"attempt {os.environ.get('MRCUDAPY_ATTEMPT', 1)} starts at step {step}", flush=True)

while step < STEPS:
    weights = mr.upload(weights).download() + np.float32(1)  # Your model's step goes here.
    time.sleep(0.05)
    step += 1
    if step % 10 == 0:
        # Under another name first, so that a stop in mid-write leaves the last one whole.
        np.savez("draft.npz", step=step, weights=weights)
        Path("draft.npz").replace(CHECKPOINT)
print(f"finished, with weights of {weights[0]:g}")
