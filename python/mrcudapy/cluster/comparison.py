"""Judging each node against its peers, or against a baseline."""

import time
from collections import Counter
from collections.abc import Iterable, Sequence

from mrcudapy import Machine
from mrcudapy.cluster.changes import changes_between
from mrcudapy.cluster.norm import Norm, usual
from mrcudapy.cluster.profile import Profile, profile
from mrcudapy.cluster.results import Comparison, Difference, Group, NodeError, Totals

DAY = 24 * 3600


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


def absent(expected: Iterable[str], names: Iterable[str]) -> list[NodeError]:
    """A short name matches a full one, either way round."""
    full = {name.lower() for name in names}
    known = full | {name.split(".")[0] for name in full}
    return [
        NodeError(host, "it gave no snapshot")
        for host in dict.fromkeys(expected)
        if host.lower() not in known and host.lower().split(".")[0] not in full
    ]


def labels(nodes: Sequence[Profile]) -> list[str]:
    """Nodes that share a name are told apart by file, or else by position."""
    names = Counter(node.name for node in nodes)
    return [
        node.name if names[node.name] == 1 else f"{node.name} ({node.source or position})"
        for position, node in enumerate(nodes)
    ]


def staleness(node: Profile, max_age: float | None) -> list[Difference]:
    limit = time.time() - (DAY if max_age is None else max_age)
    if node.taken_at is None:
        is_asked = max_age is not None and limit > 0
        return [Difference("stale", "its snapshot has no date")] if is_asked else []
    words = "over a day old" if max_age is None else "older than the age allowed"
    return [Difference("stale", f"its snapshot is {words}")] if node.taken_at < limit else []


def profiles(
    machines: Iterable[Machine | NodeError], *, with_cards: bool
) -> tuple[list[Profile], list[NodeError]]:
    nodes, errors = [], []
    for machine in machines:
        if isinstance(machine, NodeError):
            errors.append(machine)
        elif isinstance(machine, Machine):
            nodes.append(profile(machine, with_cards=with_cards))
        else:
            raise TypeError(f"compare takes Machines, not {machine!r}. load_all() reads files")
    return nodes, errors


def compare(
    machines: Iterable[Machine | NodeError],
    *,
    expect: Iterable[str] = (),
    baseline: Machine | None = None,
    max_age: float | None = None,
    since: Iterable[Machine | NodeError] | None = None,
) -> Comparison:
    """Group the nodes that are alike, and name what sets each odd one apart.

    Args:
        machines: One snapshot of each node, or why it has none, as `load_all` and `gather` give.
        expect: Host names. Each that has no snapshot becomes an error.
        baseline: What every node should be. By default, a node is judged against the others
            that have the same GPU models.
        max_age: Seconds, after which a snapshot is stale. The default is a day.
        since: Earlier snapshots of the same nodes, to find what has changed.

    Raises:
        ValueError: If `max_age` is negative.
    """
    if isinstance(max_age, str):
        raise TypeError(f"max_age is a number of seconds, not {max_age!r}")
    if max_age is not None and not max_age >= 0:
        raise ValueError(f"max_age must not be negative: {max_age}")
    if isinstance(expect, str):
        raise TypeError("expect takes a list of names; expand_hosts() makes one from text")
    nodes, errors = profiles(machines, with_cards=since is not None)
    earlier, unread = profiles(since or (), with_cards=True)
    norms = (
        norms_for(nodes)
        if baseline is None
        else dict.fromkeys((n.family for n in nodes), Norm([profile(baseline)]))
    )
    alike: dict[tuple[str, tuple[Difference, ...]], list[str]] = {}
    for node, label in zip(nodes, labels(nodes), strict=True):
        summary = f"{node.hardware}, driver {node.driver or 'unknown'}"
        differences = (*norms[node.family].differences(node), *staleness(node, max_age))
        alike.setdefault((summary, differences), []).append(label)
    groups = [Group(summary, sorted(names), list(odd)) for (summary, odd), names in alike.items()]
    groups.sort(key=lambda group: (bool(group.differences), -len(group.nodes), group.nodes))
    failed = {error.name for error in errors}
    return Comparison(
        groups,
        errors
        + unread
        + [
            error
            for error in absent(expect, [node.name for node in nodes])
            if error.name not in failed
        ],
        dict(sorted(Counter(check for node in nodes for check in node.unchecked).items())),
        Totals(
            len(nodes),
            sum(len(group.nodes) for group in groups if group.differences),
            sum(node.gpu_count for node in nodes),
            sum(node.faulty_count for node in nodes),
        ),
        None if since is None else changes_between(nodes, earlier),
    )
