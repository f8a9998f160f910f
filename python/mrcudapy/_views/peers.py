"""A `PeerMatrix`: the grid of links, its legend and a summary."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from mrcudapy import LinkPath, PeerLink, PeerMatrix
from mrcudapy._views.grid import fits, grid
from mrcudapy._views.parts import labelled, text
from mrcudapy._views.words import counted, ranges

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


def links_summary(peers: PeerMatrix) -> Text:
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


def peers_view(peers: PeerMatrix, columns: int) -> Iterator[RenderableType]:
    count = len(peers)
    if count < 2:
        yield text("One GPU has no peers." if count else "No GPU is visible.")
        return
    if count > MOST_DRAWN:
        yield links_summary(peers)
        yield text("Too many GPUs to draw; the JSON has the matrix.", "dim")
        return
    links = [peers.link(a, b) for a in range(count) for b in range(count) if a != b]
    short = not fits(peers.ordinals, 4, columns)
    most = max((link.nvlink_count or 0 for link in links), default=0)
    yield from grid(
        peers.ordinals, lambda a, b: cell(peers.link(a, b), short=short, most_nvlinks=most), columns
    )

    legend = {}
    for link in sorted(links, key=lambda link: -(link.nvlink_count or 0)):
        name = cell(link, short=short, most_nvlinks=most)
        meaning = MEANINGS.get(link.path, f"NVLink x{link.nvlink_count}")
        legend[name.plain] = (
            name,
            text(meaning + ("" if link.access else ", no peer access"), "dim"),
        )
    yield from ("", labelled(legend.values()), "", links_summary(peers))
    groups = [group for group in cliques_of(peers) or [] if len(group) > 2]
    if groups and len(groups) <= 16:
        listed = " | ".join(ranges(peers.ordinals[i] for i in group) for group in groups)
        yield text(f"All-to-all groups: {listed}")
