"""`mrcudapy fleet`: the odd nodes among many snapshots."""

import argparse
import csv
import sys
from collections.abc import Iterable
from pathlib import Path

from mrcudapy import Machine
from mrcudapy._views.parts import indented, text
from mrcudapy._views.words import counted
from mrcudapy.cli import units
from mrcudapy.cli.output import add_json, print_json, tell
from mrcudapy.cli.terminal import show
from mrcudapy.cluster import (
    Change,
    Comparison,
    NodeError,
    compare,
    expand_hosts,
    inventory,
    load_all,
)
from mrcudapy.cluster.comparison import absent

NAMES_SHOWN = 6


def add_flags(parser: argparse.ArgumentParser) -> None:
    add_json(parser)
    parser.add_argument(
        "files",
        nargs="+",
        metavar="FILE",
        help="a snapshot (- for standard input), or a folder of them",
    )
    parser.add_argument(
        "--expect",
        action="append",
        default=[],
        metavar="HOSTS",
        help="hosts that should be there: a,b or node[01-16] or @FILE",
    )
    parser.add_argument("--baseline", metavar="FILE", help="a node that is known to be good")
    parser.add_argument(
        "--max-age",
        type=units.duration,
        metavar="TIME",
        help="an older snapshot is stale (default: 1d)",
    )
    parser.add_argument(
        "--since",
        action="append",
        metavar="FILE",
        help="an earlier snapshot, or a folder of them: say what has changed",
    )
    parser.add_argument("--csv", action="store_true", help="print one row for each GPU instead")


def some_of(names: list[str]) -> str:
    more = len(names) - NAMES_SHOWN
    return ", ".join(names[:NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")


def draw_changes(changes: list[Change]) -> None:
    """What many nodes share, such as a new driver, takes one line."""
    alike: dict[str, list[str]] = {}
    for change in changes:
        alike.setdefault(change.detail, []).append(change.node)
    for detail, nodes in alike.items():
        show(text("changed", "bold cyan") + text(f"  {some_of(nodes)}: {detail}"))
    if not changes:
        show(text("changed", "bold cyan") + text("  nothing"))


def totals_text(comparison: Comparison) -> str:
    totals = comparison.totals
    return (
        f"{counted(totals.nodes, 'node')} with {counted(totals.gpus, 'GPU')}: "
        f"{counted(totals.odd_nodes, 'odd node')}, {counted(totals.faulty_gpus, 'faulty GPU')}"
    ) + f", and {len(comparison.errors)} with no data" * bool(comparison.errors)


def draw(comparison: Comparison) -> None:
    for group in comparison.groups:
        show(
            text(
                counted(len(group.nodes), "node"), "bold red" if group.differences else "bold green"
            )
            + text(f"  {group.summary}", "bold")
        )
        show(
            indented(text(some_of(group.nodes), "dim")),
            *(indented(text(each.detail, "yellow")) for each in group.differences),
            "",
        )
    for error in comparison.errors:
        show(text("no data", "bold red") + text(f"  {error.name}: {error.error}"))
    checks: dict[int, list[str]] = {}
    for check, count in comparison.unchecked.items():
        checks.setdefault(count, []).append(check)
    for count, names in checks.items():
        show(text("unchecked", "bold") + text(f"  on {counted(count, 'node')}: {', '.join(names)}"))
    if comparison.changes is not None:
        draw_changes(comparison.changes)
    show(text("total", "bold") + text(f"  {totals_text(comparison)}"))
    if comparison.ok:
        show(text("ok  ", "bold green") + text("No node is odd."))


def print_csv(machines: Iterable[Machine | NodeError], expected: list[str]) -> int:
    """Fails if a node is left out."""
    writer = csv.DictWriter(sys.stdout, inventory.COLUMNS, lineterminator="\n")
    writer.writeheader()
    names, errors = [], []
    for machine in machines:
        if isinstance(machine, NodeError):
            errors.append(machine)
        else:
            names.append(machine.name)
            rows = list(inventory.rows_of(machine))
            writer.writerows(rows)
            if not rows:
                why = machine.evidence.helper_problem or "its snapshot shows no GPU"
                errors.append(NodeError(machine.name, why))
    errors += absent(expected, names)
    for error in errors:
        tell(f"left out {error.name}: {error.error}")
    return 1 if errors else 0


def run(args: argparse.Namespace) -> int:
    expected = [
        host
        for given in args.expect
        for host in expand_hosts(
            Path(given[1:]).read_text("utf-8-sig") if given.startswith("@") else given
        )
    ]
    machines = load_all("/dev/stdin" if name == "-" else name for name in args.files)
    if args.csv:
        if args.json or args.since or args.baseline or args.max_age is not None:
            raise ValueError("--csv judges nothing, so it takes no other flag than --expect")
        return print_csv(machines, expected)
    baseline = None if args.baseline is None else Machine.load(args.baseline)
    if baseline is not None and baseline.simulated:
        tell("the baseline is simulated")
    since = None if args.since is None else load_all(args.since)
    comparison = compare(
        machines, expect=expected, baseline=baseline, max_age=args.max_age, since=since
    )
    if args.json:
        print_json({"ok": comparison.ok, **comparison.to_dict()})
    else:
        draw(comparison)
    return 0 if comparison.ok else 1
