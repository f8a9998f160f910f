"""`mrcudapy pick`: choose GPUs, and reserve nothing."""

import argparse
import sys

from mrcudapy import (
    Machine,
    Requirements,
    SelectionError,
    scan,
    select,
    visible_devices_indices,
    visible_devices_value,
)
from mrcudapy.cli.output import print_json, printable
from mrcudapy.cli.source import answering, chosen_code, chosen_machine


def requirements(args: argparse.Namespace) -> Requirements:
    return Requirements(
        args.count,
        min_free_memory=args.min_free,
        min_compute_capability=args.min_capability,
        idle=args.idle,
        architectures=args.arch,
        cuda_version=args.cuda_version,
        peer_access=args.peer_access,
        healthy=not args.allow_unhealthy,
        code=None if args.target is None else chosen_code(args.target),
    )


def name_the_sick(machine: Machine, need: Requirements) -> None:
    """Or a job would never learn why it was kept off an idle GPU."""
    for gpu in machine.visible if need.healthy else []:
        for fault in gpu.faults:
            print(
                printable(f"mrcudapy: skipped: {fault.cause} [{fault.id}]"),
                file=sys.stderr,
                flush=True,
            )


def run(args: argparse.Namespace) -> int:
    need = requirements(args)
    machine = answering(chosen_machine(args, lambda: scan(args.timeout)))
    try:
        gpus = select(need, machine)
    except SelectionError as error:
        if args.json:
            print_json({"ok": False, "value": None, "gpus": [], "reasons": error.reasons})
        raise
    name_the_sick(machine, need)
    value = visible_devices_indices(gpus, machine) if args.indices else visible_devices_value(gpus)
    if args.json:
        print_json({"ok": True, "value": value, "gpus": gpus, "reasons": {}})
    else:
        print(printable(value))
    return 0
