"""`mrcudapy verify`: a heat map of peer links that were really tried."""

import argparse

from rich.text import Text

from mrcudapy import Machine, PeerCheck, PeerReport, PeerVerdict, scan
from mrcudapy._views.grid import grid
from mrcudapy._views.parts import heading, labelled, text
from mrcudapy._views.words import counted
from mrcudapy.cli.output import add_json, print_json
from mrcudapy.cli.probing import add_force, verify_all
from mrcudapy.cli.source import add_source, add_timeout, answering, chosen_gpus, chosen_machine
from mrcudapy.cli.terminal import console, show

MARKS = {
    PeerVerdict.OK: ("+", "green"),
    PeerVerdict.UNSUPPORTED: ("-", "dim"),
    PeerVerdict.CORRUPT: ("C", "bold white on red"),
    PeerVerdict.TIMED_OUT: ("T", "bold white on red"),
    PeerVerdict.FAILED: ("F", "bold white on red"),
    PeerVerdict.UNKNOWN: ("?", "bold yellow"),
}
HEAT = ["white on blue", "black on cyan", "black on green", "black on yellow"]


def add_flags(parser: argparse.ArgumentParser) -> None:
    add_json(parser)
    add_source(parser)
    parser.add_argument("gpus", nargs="*", metavar="GPU", help="default: all that are visible")
    add_force(parser)
    add_timeout(parser, "for each step")


def verdicts(check: PeerCheck) -> Text:
    return Text.assemble(
        *(MARKS[each] for each in (check.copy, check.kernel_read, check.kernel_write))
    )


def heat(check: PeerCheck, fastest: float) -> Text:
    rate = check.bandwidth_gb_s
    if rate is None:
        return text(None)
    label = f"{rate:.0f}" if rate >= 10 else f"{rate:.1f}"
    if check.accessor == check.peer:
        return text(label, "dim")
    return text(label, HEAT[max(0, min(int(rate / fastest * len(HEAT)), len(HEAT) - 1))])


def some_of(pairs: list[str]) -> str:
    """The grid shows them all."""
    return ", ".join(pairs) if len(pairs) <= 4 else f"{len(pairs)} directions"


def draw(machine: Machine, report: PeerReport) -> None:
    ordinals = {gpu.uuid: gpu.ordinal for gpu in machine.visible}
    names = [ordinals.get(uuid, "?") for uuid in report.uuids]
    columns = console().width
    fastest = (
        max((c.bandwidth_gb_s or 0 for c in report.checks if c.accessor != c.peer), default=0) or 1
    )

    def latency(a: int, b: int) -> Text:
        value = report[a, b].latency_us
        return text(None if value is None else f"{value:.1f}")

    show(heading(machine), "", text("From row to column: copy, kernel read, kernel write", "bold"))
    show(*grid(names, lambda a, b: verdicts(report[a, b]), columns))
    legend = "+ ok   - unsupported   C corrupt   T timed out   F failed"
    unknown = any("?" in verdicts(check) for check in report.checks)
    if unknown:
        legend += "   ? unknown"
    show(text(legend, "dim"))
    show(
        "",
        text("Copy bandwidth, GB/s", "bold"),
        *grid(names, lambda a, b: heat(report[a, b], fastest), columns),
    )
    show("", text("Copy latency, us", "bold"), *grid(names, latency, columns), "")
    faults: dict[str, list[str]] = {}
    for check in report.checks:
        for problem in check.problems:
            faults.setdefault(problem, []).append(f"{names[check.accessor]} to {names[check.peer]}")
    if faults:
        show(
            labelled(
                (text("fault", "bold red"), text(f"{some_of(pairs)}: {problem}"))
                for problem, pairs in faults.items()
            )
        )
    if unknown:
        show(
            text("?  ", "bold yellow")
            + text("A verdict is unknown to this version. Upgrade mrcudapy.")
        )
    if report.ok:
        show(
            text("ok  ", "bold green")
            + text(f"No fault in {counted(len(report.checks), 'direction')}.")
        )


def run(args: argparse.Namespace) -> int:
    machine = chosen_machine(args, lambda: scan(args.timeout))
    gpus = chosen_gpus(machine, args.gpus)
    if machine.live and not gpus:
        answering(machine)
        raise RuntimeError("there is no GPU to verify. `mrcudapy doctor` says why")
    if args.gpus and not machine.live:
        raise ValueError("a snapshot's verdicts are shown whole; name no GPU")
    if machine.live:
        report, skipped = verify_all(gpus, args.timeout, force=args.force)
    elif machine.peer_report is not None:
        report, skipped = machine.peer_report, {}
    else:
        raise ValueError("this snapshot holds no verdicts; take one with `snapshot --verify`")
    ok = bool(report) and not skipped
    if args.json:
        checks = {"uuids": [], "checks": []} if report is None else report.to_dict()
        print_json({"ok": ok, **checks, "skipped": skipped}, machine)
    elif report is not None:
        draw(machine, report)
    return 0 if ok else 1
