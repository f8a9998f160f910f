"""One module for each command, with its `add_flags` and its `run`.

Only the chosen one is imported, so that a command loads only what it needs.
"""

import importlib
from types import ModuleType

SUMMARIES = {
    "show": "everything about each GPU",
    "topo": "how the GPUs are linked",
    "doctor": "whether CUDA works and each GPU is healthy, and what to do if not",
    "fits": "whether each GPU can run a program, judged from its files",
    "snapshot": "save the machine as JSON",
    "bench": "measure each GPU's speed (with a snapshot: show what it holds)",
    "verify": "prove that peer copies and accesses work (with a snapshot: show what it holds)",
    "fleet": "compare snapshots, and name the odd nodes",
    "metrics": "write each GPU's health for Prometheus",
    "pick": "print a value for CUDA_VISIBLE_DEVICES",
    "run": "lease GPUs, and run a command on them",
    "watch": "run a command, and say whose fault it was if it fails",
    "queue": "who holds GPUs, and who waits for them",
    "quarantine": "list, add or clear the GPUs that are kept out of selection",
    "bind": "run one rank's command on its own GPU",
    "simulate": "run a command on a simulated machine",
    "completion": "print a script that completes these commands in bash or zsh",
}


def load(name: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{name}")
