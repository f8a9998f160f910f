"""What is usual among some nodes, and how one falls short of it."""

import statistics
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from mrcudapy._views.words import counted
from mrcudapy.cluster.profile import RATES, TESTED, Profile
from mrcudapy.cluster.results import Difference

SLOW = 0.85
"""A measurement below this share of its peers' median is odd."""
SLACK = 0.02
"""Drivers reserve slightly different amounts of memory."""

# For each reading: the id, and the words for what has it, its value and the usual value.
SHORTFALLS = {
    "pcie_width": ("narrow_pcie", "{} has a PCIe link of x{:g}, not x{:g}"),
    "pcie_max_generation": ("old_pcie", "{} is limited to PCIe gen {:g}, not {:g}"),
    "nvlink_count": ("nvlink_down", "{} has {:g} active NVLinks, not {:g}"),
    "peers": ("no_peer_access", "{} lacks peer access to {:g} of the others, not {:g}"),
    "memory_gib": ("less_memory", "{} has {:.1f} GiB of memory, not {:.1f}"),
    "power_limit_w": ("low_power_limit", "{} is limited to {:g} W, not {:g}"),
    "usable": ("prohibited", "{} has the prohibited compute mode"),
    "ports": ("port_down", "{} has {:g} active RDMA ports, not {:g}"),
    "port_rate": ("slow_port", "{} runs at {:g} Gb/s, not {:g}"),
    "measured": ("unmeasured", "{} was not measured"),
    "tested": ("unmeasured", "{} had no self-test"),
    "verified": ("unmeasured", "{} had no peer verification"),
}
Value = TypeVar("Value", int, float, str, tuple[float, ...], tuple[str, ...])


def usual(values: Iterable[Value]) -> Value | None:
    """The commonest; of equally common ones, the greatest."""
    counts = Counter(values)
    return max(counts, key=lambda value: (counts[value], value), default=None)


class Spread:
    """One reading's usual values, for a whole node and for each slot."""

    def __init__(self, nodes: Sequence[dict[str, float]]) -> None:
        self.values = usual(tuple(sorted(node.values())) for node in nodes) or ()
        samples: dict[str, list[float]] = {}
        for node in nodes:
            for slot, value in node.items():
                samples.setdefault(slot, []).append(value)
        self.slots = {slot: usual(values) or 0 for slot, values in samples.items()}

    def shortfalls(self, node: dict[str, float]) -> Iterator[tuple[str, float, float]]:
        def short(value: float, wanted: float) -> bool:
            return value < wanted - SLACK * abs(wanted)

        if not self.values:
            return
        # A slot that is weak on every node is no fault, wherever on the node it is.
        best = self.values[-1]
        if any(map(short, sorted(node.values()), [*self.values, *[best] * len(node)])):
            for slot, value in node.items():
                if short(value, wanted := self.slots.get(slot, best)):
                    yield slot, abs(value), abs(wanted)


class Norm:
    def __init__(self, nodes: Sequence[Profile]) -> None:
        self.count = usual(len(node.models) for node in nodes) or 0
        self.example = next(node for node in nodes if len(node.models) == self.count)
        self.driver = usual(node.driver for node in nodes if node.driver)
        self.spreads = {
            name: Spread([node.readings[name] for node in nodes if name in node.readings])
            for name in SHORTFALLS
        }
        names = dict.fromkeys(name for node in nodes for name in node.readings)
        self.rates = {
            name: statistics.median_high(
                v for n in nodes for v in n.readings.get(name, {}).values()
            )
            for name in names
            if name in RATES or name.startswith(TESTED)
        }

    def differences(self, node: Profile) -> Iterator[Difference]:
        count = len(node.models)
        if count != self.count:
            yield Difference(
                "missing_gpu" if count < self.count else "extra_gpu",
                f"it has {counted(count, 'working GPU')}, not {self.count}",
            )
        if node.driver and self.driver and node.driver != self.driver:
            yield Difference("other_driver", f"its driver is {node.driver}, not {self.driver}")
        yield from node.faults
        if node.family == self.example.family:
            yield from self.shortfalls(node)
            yield from self.slow_rates(node)
        elif node.models:
            yield Difference("other_model", f"it has {node.hardware}, not {self.example.hardware}")

    def shortfalls(self, node: Profile) -> Iterator[Difference]:
        for name, (kind, wording) in SHORTFALLS.items():
            for each in self.spreads[name].shortfalls(node.readings.get(name, {})):
                if name != "power_limit_w" or each[0] not in node.uncapped:
                    yield Difference(kind, wording.format(*each))

    def slow_rates(self, node: Profile) -> Iterator[Difference]:
        if len(node.family) > 1:
            return  # Mixed models have no one median.
        slow: dict[str, list[tuple[float, str]]] = {}
        for rate, median in self.rates.items():
            for gpu, value in node.readings.get(rate, {}).items():
                if value < SLOW * median:
                    words = f"{gpu} has {rate} {value:.4g}, where {median:.4g} is usual"
                    slow.setdefault(gpu, []).append((value / median, words))
        for found in slow.values():
            more = f", and falls short in {counted(len(found) - 1, 'other rate')}"
            yield Difference("slow", min(found)[1] + more * (len(found) > 1))
