"""Which machine, and which of its GPUs, the user means."""

import argparse
from collections.abc import Callable, Sequence

from mrcudapy import Gpu, Machine


def chosen_machine(args: argparse.Namespace, live: Callable[[], Machine]) -> Machine:
    if args.example is not None:
        return Machine.example(args.example)
    if args.source is not None:
        return Machine.load("/dev/stdin" if args.source == "-" else args.source)
    return live()


def chosen_gpus(machine: Machine, names: Sequence[str]) -> list[Gpu]:
    """The GPUs named, or all that are visible."""
    return [machine.find(name) for name in names] if names else machine.visible
