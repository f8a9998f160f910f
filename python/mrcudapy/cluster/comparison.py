"""Judging each node against its peers, or against a baseline."""

import statistics
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from mrcudapy import Machine
from mrcudapy.cluster.profile import RATES, Profile, profile
from mrcudapy.cluster.results import Comparison, Difference, Group, NodeError

SLOW = 0.85
"""A measurement below this share of its peers' median is odd."""

LINKS = {
    "pcie_width": ("narrow_pcie", "{} has a PCIe link of x{:g}, not x{:g}"),
    "pcie_max_generation": ("old_pcie", "{} is limited to PCIe gen {:g}, not {:g}"),
    "nvlink_count": ("nvlink_down", "{} has {:g} active NVLinks, not {:g}"),
}
Value = TypeVar("Value", int, str, tuple[float, ...], tuple[str, ...])


def usual(values: Iterable[Value]) -> Value | None:
    """The commonest; of equally common ones, the greatest."""
    counts = Counter(values)
    return max(counts, key=lambda value: (counts[value], value), default=None)


class Norm:
    """What is usual among some nodes."""

    def __init__(self, nodes: Sequence[Profile]) -> None:
        self.count = usual(len(node.models) for node in nodes) or 0
        self.example = next(node for node in nodes if len(node.models) == self.count)
        self.driver = usual(node.driver for node in nodes if node.driver)
        self.links = {
            name: usual(
                tuple(sorted(n.readings[name].values())) for n in nodes if name in n.readings
            )
            for name in LINKS
        }
        self.slots = {
            name: Counter(slot for n in nodes for slot in n.readings.get(name, {}).items())
            for name in LINKS
        }
        samples = {
            rate: [v for n in nodes for v in n.readings.get(rate, {}).values()] for rate in RATES
        }
        self.rates = {
            rate: statistics.median_high(values) for rate, values in samples.items() if values
        }

    def differences(self, node: Profile) -> Iterator[Difference]:
        count = len(node.models)
        if count != self.count:
            yield Difference(
                "missing_gpu" if count < self.count else "extra_gpu",
                f"it has {count} working GPUs, not {self.count}",
            )
        if node.driver and self.driver and node.driver != self.driver:
            yield Difference("other_driver", f"its driver is {node.driver}, not {self.driver}")
        yield from node.faults
        if node.family == self.example.family:
            yield from self.weak_links(node)
            yield from self.slow_rates(node)
        elif node.models:
            yield Difference("other_model", f"it has {node.hardware}, not {self.example.hardware}")

    def weak_links(self, node: Profile) -> Iterator[Difference]:
        for name, (kind, wording) in LINKS.items():
            # A slot that is narrow on every node is no fault, so each usual value excuses one GPU.
            unmatched = list(self.links[name] or ())
            best = max(unmatched, default=0)
            # Weakest first; of equals, the one whose slot usually has that value gets the excuse.
            slots = node.readings.get(name, {}).items()
            for gpu, value in sorted(slots, key=lambda slot: (slot[1], -self.slots[name][slot])):
                if value in unmatched:
                    unmatched.remove(value)
                elif value < min(unmatched, default=best):
                    yield Difference(kind, wording.format(gpu, value, best))

    def slow_rates(self, node: Profile) -> Iterator[Difference]:
        if len(node.family) > 1:
            return  # Mixed models have no one median.
        for rate, median in self.rates.items():
            for gpu, value in node.readings.get(rate, {}).items():
                if value < SLOW * median:
                    yield Difference(
                        "slow", f"{gpu} has {rate} {value:.4g}, where {median:.4g} is usual"
                    )


def norms_for(nodes: Sequence[Profile]) -> dict[tuple[str, ...], Norm]:
    """Two or more nodes with the same models set their own norm; others get the commonest's."""
    families: dict[tuple[str, ...], list[Profile]] = {}
    for node in nodes:
        families.setdefault(node.family, []).append(node)
    if not families:
        return {}
    common = Norm(families[usual(node.family for node in nodes if node.family) or ()])
    return {
        family: Norm(kin) if family and len(kin) > 1 else common for family, kin in families.items()
    }


def absent(expected: Iterable[str], nodes: Sequence[Profile]) -> list[NodeError]:
    """A short name matches a full one, either way round."""
    full = {node.name.lower() for node in nodes}
    known = full | {name.split(".")[0] for name in full}
    return [
        NodeError(host, "it gave no snapshot")
        for host in dict.fromkeys(expected)
        if host.lower() not in known and host.lower().split(".")[0] not in full
    ]


def compare(
    machines: Iterable[Machine | NodeError],
    *,
    expect: Iterable[str] = (),
    baseline: Machine | None = None,
) -> Comparison:
    """Group the nodes that are alike, and name what sets each odd one apart.

    A node is judged against `baseline`, or else against the nodes with the same GPU models.
    Each host in `expect` that has no snapshot becomes an error.
    """
    if isinstance(expect, str):
        raise TypeError("expect takes a list of names; expand_hosts() makes one from text")
    nodes: list[Profile] = []
    errors: list[NodeError] = []
    for machine in machines:
        if isinstance(machine, NodeError):
            errors.append(machine)
        else:
            nodes.append(profile(machine))
    norms = (
        norms_for(nodes)
        if baseline is None
        else dict.fromkeys((n.family for n in nodes), Norm([profile(baseline)]))
    )
    alike: dict[tuple[str, tuple[Difference, ...]], list[str]] = {}
    for node in nodes:
        summary = f"{node.hardware}, driver {node.driver or 'unknown'}"
        alike.setdefault((summary, tuple(norms[node.family].differences(node))), []).append(
            node.name
        )
    groups = [Group(summary, sorted(names), list(odd)) for (summary, odd), names in alike.items()]
    groups.sort(key=lambda group: (bool(group.differences), -len(group.nodes), group.nodes))
    failed = {error.name for error in errors}
    return Comparison(
        groups, errors + [error for error in absent(expect, nodes) if error.name not in failed]
    )
