"""What the commands draw with. Foreign text goes through `text`, so it is never markup."""

import functools
import os
from collections.abc import Iterable

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from mrcudapy import Finding, Machine, Severity
from mrcudapy.cli.output import counted, printable, ranges, version

SEVERITY_STYLES = {
    Severity.ERROR: "bold red",
    Severity.WARNING: "bold yellow",
    Severity.INFO: "bold cyan",
}


class RaisingConsole(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError


@functools.cache
def console() -> Console:
    return RaisingConsole(
        markup=False,
        emoji=False,
        highlight=False,
        color_system=None if os.environ.get("NO_COLOR") else "auto",
    )


def text(value: object, style: str = "") -> Text:
    """None, which means unknown, is a dash."""
    return Text("-", "dim") if value is None else Text(printable(str(value)), style)


def show(*parts: RenderableType) -> None:
    """Print each part on its own lines, with no spaces left at their ends."""
    with console().capture() as captured:
        for part in parts:
            console().print(part)
    print(*(line.rstrip() for line in captured.get().splitlines()), sep="\n")


def table(*headings: str) -> Table:
    """A heading that starts with ">" is aligned right. Cells wrap, and are never cut."""
    result = Table(box=None, pad_edge=False, header_style="bold", show_header=any(headings))
    for heading in headings:
        result.add_column(
            heading.lstrip(">"),
            justify="right" if heading.startswith(">") else "left",
            overflow="fold",
        )
    return result


def labelled(rows: Iterable[tuple[Text, Text]]) -> Table:
    result = table("", "")
    result.columns[0].no_wrap = True
    for label, value in rows:
        result.add_row(label, value)
    return result


def heading(machine: Machine) -> Text:
    facts = [f"driver {machine.driver_version}"] if machine.driver_version else []
    if machine.cuda_version:
        facts.append(f"CUDA {version(machine.cuda_version)}")
    if not machine.live:
        facts.append(f"snapshot of {machine.taken_at}" if machine.taken_at else "snapshot")
    name = text(machine.name, "bold") + text("  SIMULATED" * machine.simulated, "bold yellow")
    return name + text("".join(f"  {fact}" for fact in facts), "dim")


def links_summary(machine: Machine) -> Text:
    peers = machine.peers
    count = len(peers)
    labels = {
        peers.link(a, b).label
        for a in range(count)
        for b in range(a)
        if peers[a, b] and peers[b, a]
    }
    known = sorted(label for label in labels if label)
    over = f" over {', '.join(known)}" if known else ""
    islands = [ranges(peers.ordinals[i] for i in island) for island in peers.islands()]
    return text(
        f"Peer access: {peers.pair_count} of {counted(count * (count - 1) // 2, 'pair')}{over}; "
        f"{counted(len(islands), 'island')}: {' | '.join(islands)}"
    )


def gpu_names(machine: Machine, uuids: Iterable[str]) -> str:
    """Such as "GPU 0-3 and 2 hidden GPUs"."""
    ordinals = {gpu.uuid: gpu.ordinal for gpu in machine.gpus}
    numbers = [ordinals.get(uuid) for uuid in set(uuids)]
    visible = [number for number in numbers if number is not None]
    names = [f"GPU {ranges(visible)}"] if visible else []
    if hidden := len(numbers) - len(visible):
        names.append(counted(hidden, "hidden GPU"))
    return " and ".join(names)


def finding_block(finding: Finding) -> Table:
    title = text(finding.cause[:1].upper() + finding.cause[1:], "bold") + text(
        f" [{finding.id}]", "dim"
    )
    return labelled(
        [
            (text(finding.severity.name.lower(), SEVERITY_STYLES[finding.severity]), title),
            (text("evidence", "dim"), text(finding.evidence)),
            (text("remedy", "dim"), text(finding.remedy)),
        ]
    )
