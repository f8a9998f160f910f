"""`mrcudapy quarantine`: the GPUs that are kept out of selection."""

import argparse

from mrcudapy import Machine, clear_quarantine, quarantine, scan
from mrcudapy._views.parts import gpu_title, heading, labelled, text
from mrcudapy._views.words import counted, quarantine_text
from mrcudapy.cli.output import add_json, print_json, tell
from mrcudapy.cli.source import add_timeout, answering
from mrcudapy.cli.terminal import show

GPU_HELP = "an ordinal, UUID prefix or PCI address"


def add_flags(parser: argparse.ArgumentParser) -> None:
    add_json(parser)
    add_timeout(parser)
    actions = parser.add_subparsers(dest="action", parser_class=argparse.ArgumentParser)
    add = actions.add_parser("add", help="keep a GPU out of selection")
    add.add_argument("gpu", metavar="GPU", help=GPU_HELP)
    add.add_argument("reason", nargs="+", metavar="REASON", help="what is wrong with it")
    clear = actions.add_parser("clear", help="let it back, and mark its Xids as dealt with")
    clear.add_argument("gpu", metavar="GPU", help=GPU_HELP)
    for each in add, clear:
        add_json(each)
        add_timeout(each, default=argparse.SUPPRESS)


def change(machine: Machine, args: argparse.Namespace) -> str:
    """Gives what was done."""
    lost = any(gpu.uuid == args.gpu for gpu in machine.failed)
    gpu = None if lost else machine.find(args.gpu)
    name = args.gpu if gpu is None else gpu_title(gpu)
    if args.action == "add":
        quarantine(gpu or args.gpu, " ".join(args.reason))
        return f"{name} is now quarantined."
    clear_quarantine(gpu or args.gpu)
    if gpu is not None and gpu.quarantine is None:
        return f"{name} was not quarantined. Its Xids so far are marked as dealt with."
    return f"{name} is cleared."


def run(args: argparse.Namespace) -> int:
    # The GPU that makes the driver hang is the very one to quarantine.
    machine = scan(args.timeout)
    if not machine.gpus:
        answering(machine)
    if args.action is not None:
        done = change(machine, args)
        if not args.json:
            show(text(done))
            return 0
        machine = scan(args.timeout)
    cards = [gpu for gpu in machine.gpus if gpu.parent_uuid is None]
    healths = [gpu.health for gpu in cards if gpu.health]
    unread = {each.reason for it in healths for each in it.unread if each.check == "quarantine"}
    for reason in unread:
        tell(reason)
    for each in machine.failed:
        tell(f"the GPU in place {each.position} does not answer, so its record cannot be shown")
    if args.json:
        keys = ["uuid", "name", "ordinal", "index", "quarantine", "quarantine_history"]
        listed = [{key: getattr(gpu, key) for key in keys} for gpu in cards if gpu.quarantine]
        print_json({"gpus": listed}, machine)
    else:
        rows = [
            (
                text(gpu_title(gpu), "bold red"),
                text(
                    f"{quarantine_text(gpu.quarantine)}; "
                    f"{counted(len(gpu.quarantine_history or []), 'time')} in all"
                ),
            )
            for gpu in cards
            if gpu.quarantine
        ]
        show(heading(machine))
        if rows or not unread:
            show(
                labelled(rows)
                if rows
                else text(f"No GPU{' that answers' * bool(machine.failed)} is quarantined.")
            )
    return 1 if unread else 0
