"""`mrcudapy topo`: the matrix of links."""

import argparse
import json
from collections.abc import Iterator

from rich.text import Text

from mrcudapy import Gpu, LinkPath, Machine, PeerLink, PeerMatrix, scan
from mrcudapy.cli.absence import diagnosis_of, explain_absence
from mrcudapy.cli.grid import fits, grid
from mrcudapy.cli.output import nic_text, print_json, ranges
from mrcudapy.cli.source import chosen_machine
from mrcudapy.cli.terminal import heading, labelled, links_summary, show, text

MEANINGS = {
    LinkPath.PIX: "at most one PCIe bridge",
    LinkPath.PXB: "several PCIe bridges",
    LinkPath.PHB: "a PCIe host bridge",
    LinkPath.NODE: "several host bridges of one NUMA node",
    LinkPath.SYS: "the interconnect between NUMA nodes",
    None: "unknown path",
}
MOST_DRAWN = 72
"""GPUs; a larger matrix is of no use to a reader."""


def cliques_of(peers: PeerMatrix) -> list[list[int]] | None:
    try:
        return peers.cliques()
    except ValueError:
        return None  # Too many to list.


def cell(link: PeerLink, *, short: bool, most_nvlinks: int) -> Text:
    if link.path is LinkPath.SELF:
        return text(".", "dim")
    label = link.label or ("YES" if link.access else "NO")
    if short:
        label = label.replace("NV", "N")[:3] if (link.nvlink_count or 0) < 100 else label
    if not link.access:
        return text(label.lower(), "dim")
    if link.path is not LinkPath.NVLINK:
        return text(label, "yellow")
    return text(label, "bold green" if link.nvlink_count == most_nvlinks else "cyan")


def draw_matrix(machine: Machine) -> None:
    peers = machine.peers
    count = len(peers)
    links = [peers.link(a, b) for a in range(count) for b in range(count) if a != b]
    short = not fits(peers.ordinals, 4)
    most = max((link.nvlink_count or 0 for link in links), default=0)
    show(*grid(peers.ordinals, lambda a, b: cell(peers.link(a, b), short=short, most_nvlinks=most)))

    legend = {}
    for link in sorted(links, key=lambda link: -(link.nvlink_count or 0)):
        name = cell(link, short=short, most_nvlinks=most)
        meaning = MEANINGS.get(link.path, f"NVLink x{link.nvlink_count}")
        legend[name.plain] = (
            name,
            text(meaning + ("" if link.access else ", no peer access"), "dim"),
        )
    if legend:
        show("", labelled(legend.values()), "", links_summary(machine))
    groups = [group for group in cliques_of(peers) or [] if len(group) > 2]
    if groups and len(groups) <= 16:
        show(
            text(
                "All-to-all groups: "
                + " | ".join(ranges(peers.ordinals[i] for i in g) for g in groups)
            )
        )


def surroundings(gpu: Gpu) -> Iterator[str]:
    if gpu.cpu_affinity:
        node = "" if gpu.numa_node is None else f" (NUMA node {gpu.numa_node})"
        yield f"CPUs {ranges(gpu.cpu_affinity)}{node}"
    if nics := gpu.nics:
        nearest = [nic for nic in nics if nic.path == nics[0].path]
        yield ("adapters " if nics[0].path is None else "nearest adapters ") + ", ".join(
            map(nic_text, nearest)
        )


def draw(machine: Machine) -> None:
    if len(machine.peers) <= MOST_DRAWN:
        draw_matrix(machine)
    else:
        show(links_summary(machine), text("Too many GPUs to draw; --json has the matrix.", "dim"))
    near: dict[str, list[int]] = {}
    for ordinal, gpu in zip(machine.peers.ordinals, machine.visible, strict=True):
        for fact in surroundings(gpu):
            near.setdefault(fact, []).append(ordinal)
    for fact in sorted(near, key=lambda fact: not fact.startswith("CPUs")):
        show(text(f"GPU {ranges(near[fact])}: {fact}"))


def run(args: argparse.Namespace) -> int:
    machine = chosen_machine(args, lambda: scan(args.timeout))
    peers = machine.peers
    if args.json:
        print_json(
            json.loads(machine.to_json())["peers"]
            | {
                "uuids": [gpu.uuid for gpu in machine.visible],
                "pair_count": peers.pair_count,
                "islands": peers.islands(),
                "cliques": cliques_of(peers),
                "nics": [gpu.nics for gpu in machine.visible],
            },
            machine,
        )
        return 0
    show(heading(machine), "")
    if machine.visible:
        draw(machine)
    else:
        explain_absence(diagnosis_of(machine))
    return 0
