"""`mrcudapy run`: lease GPUs, then become the job, which goes on holding them."""

import argparse
import os
import shutil
import signal
import sys
import time
from collections.abc import Sequence
from typing import NoReturn

from mrcudapy import Gpu, Lease, Requirements, SelectionError, lease, scan, visible_devices_indices
from mrcudapy.cli.output import counted
from mrcudapy.cli.pick import name_the_sick, requirements
from mrcudapy.cli.source import answering


def acquire(need: Requirements, args: argparse.Namespace) -> Lease:
    start = time.monotonic()
    try:
        return lease(need, min(args.wait, 1), args.share)
    except SelectionError:
        # An early refusal means that waiting cannot help.
        if args.wait <= 1 or time.monotonic() - start < 1:
            raise
    print(f"mrcudapy: waiting for {counted(need.count, 'GPU')}", file=sys.stderr, flush=True)
    return lease(need, args.wait - 1, args.share)


def bind_to(gpus: Sequence[Gpu]) -> None:
    near = {cpu for gpu in gpus for cpu in gpu.cpu_affinity or []} & os.sched_getaffinity(0)
    if near:
        os.sched_setaffinity(0, near)
    else:
        print(
            "mrcudapy: no allowed CPU is known to be near; not binding", file=sys.stderr, flush=True
        )


def run(args: argparse.Namespace) -> NoReturn:
    program = args.program[1:] if args.program[:1] == ["--"] else args.program
    if not program:
        raise ValueError("name the command to run, as in: mrcudapy run -- python train.py")
    # Now, and not after a long wait.
    path = shutil.which(program[0])
    if path is None:
        raise ValueError(f"{program[0]!r} is not a program that can be run")
    need = requirements(args)
    machine = answering(scan(args.timeout))
    held = acquire(need, args)
    name_the_sick(machine, need)
    environment = {**os.environ, **held.environ}
    if args.indices:
        environment["CUDA_VISIBLE_DEVICES"] = visible_devices_indices(held.gpus, machine)
    if args.bind_cpus:
        bind_to(held.gpus)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    held.keep_across_exec()
    os.execve(path, program, environment)
