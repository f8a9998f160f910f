"""`mrcudapy fleet`: the odd nodes among many snapshots."""

import argparse
import dataclasses
from pathlib import Path

from mrcudapy import Machine
from mrcudapy._views.parts import indented, text
from mrcudapy._views.words import counted
from mrcudapy.cli.output import print_json, tell
from mrcudapy.cli.terminal import show
from mrcudapy.cluster import Comparison, compare, expand_hosts, load_all

NAMES_SHOWN = 6


def draw(comparison: Comparison) -> None:
    for group in comparison.groups:
        more = len(group.nodes) - NAMES_SHOWN
        shown = ", ".join(group.nodes[:NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")
        show(
            text(
                counted(len(group.nodes), "node"), "bold red" if group.differences else "bold green"
            )
            + text(f"  {group.summary}", "bold")
        )
        show(
            indented(text(shown, "dim")),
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
    if comparison.ok:
        show(text("ok  ", "bold green") + text("No node is odd."))


def run(args: argparse.Namespace) -> int:
    expected = [
        host
        for given in args.expect
        for host in expand_hosts(
            Path(given[1:]).read_text("utf-8-sig") if given.startswith("@") else given
        )
    ]
    baseline = None if args.baseline is None else Machine.load(args.baseline)
    if baseline is not None and baseline.simulated:
        tell("the baseline is simulated")
    files = ["/dev/stdin" if name == "-" else name for name in args.files]
    comparison = compare(load_all(files), expect=expected, baseline=baseline, max_age=args.max_age)
    if args.json:
        print_json({"ok": comparison.ok, **dataclasses.asdict(comparison)})
    else:
        draw(comparison)
    return 0 if comparison.ok else 1
