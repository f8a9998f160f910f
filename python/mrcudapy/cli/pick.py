"""`mrcudapy pick`: choose GPUs, and reserve nothing."""

import argparse

from mrcudapy import (
    Requirements,
    SelectionError,
    scan,
    select,
    visible_devices_indices,
    visible_devices_value,
)
from mrcudapy.cli.output import print_json, printable
from mrcudapy.cli.source import chosen_machine


def requirements(args: argparse.Namespace) -> Requirements:
    return Requirements(
        args.count,
        min_free_memory=args.min_free,
        min_compute_capability=args.min_capability,
        idle=args.idle,
        architectures=args.arch,
        cuda_version=args.cuda_version,
        peer_access=args.peer_access,
    )


def run(args: argparse.Namespace) -> int:
    need = requirements(args)
    machine = chosen_machine(args, scan)
    try:
        gpus = select(need, machine)
    except SelectionError as error:
        if args.json:
            print_json({"ok": False, "value": None, "gpus": [], "reasons": error.reasons})
        raise
    value = visible_devices_indices(gpus, machine) if args.indices else visible_devices_value(gpus)
    if args.json:
        print_json({"ok": True, "value": value, "gpus": gpus, "reasons": {}})
    else:
        print(printable(value))
    return 0
