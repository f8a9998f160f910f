"""What `pick` and `run` share."""

import argparse

from mrcudapy import Machine, Requirements
from mrcudapy.cli.output import tell
from mrcudapy.cli.source import chosen_code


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
            tell(f"skipped: {fault.cause} [{fault.id}]")
