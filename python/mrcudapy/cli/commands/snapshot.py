"""`mrcudapy snapshot`: save the machine."""

import argparse
import re
import sys
from pathlib import Path

from mrcudapy import Machine, SnapshotError, capture
from mrcudapy._views.words import printable
from mrcudapy.cli.output import add_json
from mrcudapy.cli.probing import add_deep, measure_all, verify_all, with_self_tests
from mrcudapy.cli.source import add_source, add_timeout, chosen_machine


def add_flags(parser: argparse.ArgumentParser) -> None:
    add_json(parser)
    add_source(parser)
    parser.add_argument(
        "file", nargs="?", default="-", help="a file or folder (default: standard output)"
    )
    parser.add_argument("--name", help="record this name, not the host's")
    parser.add_argument(
        "--anonymize", action="store_true", help="replace hosts, users, UUIDs and processes"
    )
    parser.add_argument(
        "--bench", action="store_true", help="measure each GPU, and keep the figures"
    )
    parser.add_argument("--verify", action="store_true", help="verify peers, and keep the verdicts")
    add_deep(parser)
    add_timeout(parser, "for each step")


def probed(machine: Machine, args: argparse.Namespace) -> tuple[Machine, list[str]]:
    """With the results that were asked for, and the flags whose probe did not pass."""
    passed = {}
    if args.deep:
        machine = with_self_tests(machine, args)
        passed["--deep"] = all(gpu.self_test for gpu in machine.visible)
    if args.bench:
        results, failures, skipped = measure_all(machine.visible, args.timeout, force=args.force)
        machine = machine.with_results(results, failures=failures)
        passed["--bench"] = not failures and not skipped
    if args.verify:
        report, skipped = verify_all(machine.visible, args.timeout, force=args.force)
        machine = machine.with_results(peer_report=report)
        passed["--verify"] = bool(report) and not skipped
    return machine, [flag for flag, ok in passed.items() if not (ok and machine.visible)]


def holds_another_machine(path: Path, machine: Machine) -> bool:
    try:
        old = Machine.load(path) if path.is_file() else machine
    except (SnapshotError, OSError):
        return False
    before, now = ({gpu.uuid for gpu in each.gpus} for each in (old, machine))
    return old.name != machine.name or bool(before and now and before.isdisjoint(now))


def save(machine: Machine, target: str) -> None:
    path = Path(target)
    if target.endswith("/") or path.is_dir():
        path.mkdir(parents=True, exist_ok=True)
        path /= re.sub(r"[^\w.-]", "_", machine.name) + ".json"
        hint = "If nodes share a host name, give each its own --name."
    else:
        hint = "For one file from each node, name a folder, with a / at its end."
    replaced = holds_another_machine(path, machine)
    machine.save(path)
    print("Saved", printable(str(path)), file=sys.stderr)
    if replaced or (not path.suffix and path.is_file()):
        print("It replaced another machine's snapshot. " * replaced + hint, file=sys.stderr)


def run(args: argparse.Namespace) -> int:
    machine, failed = probed(chosen_machine(args, lambda: capture(args.timeout)), args)
    live = machine.live
    if args.anonymize:
        machine = machine.anonymized()
    if args.name is not None:
        machine = machine.renamed(printable(args.name))
    if args.file in ("-", "/dev/stdout"):
        sys.stdout.write(machine.to_json())
    else:
        save(machine, args.file)
    if failed:
        print(
            f"mrcudapy: {' and '.join(failed)} did not pass. The snapshot records any fault.",
            file=sys.stderr,
        )
    if problem := live and machine.evidence.helper_problem:
        print(printable(f"mrcudapy: the snapshot is incomplete: {problem}"), file=sys.stderr)
    return 1 if failed or problem else 0
