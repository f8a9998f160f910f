"""What has changed between two sets of snapshots."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from mrcudapy.cluster.cards import COUNTERS, Card
from mrcudapy.cluster.profile import Profile
from mrcudapy.cluster.results import Change

Changes = Iterator[tuple[str, str]]


def by_name(nodes: Sequence[Profile], shared_names: set[str]) -> dict[str, Profile]:
    """Nodes that share a name are told apart by their files' names."""
    return {
        f"{node.name} ({Path(node.source or str(position)).name})"
        if node.name in shared_names
        else node.name: node
        for position, node in enumerate(nodes)
    }


def card_changes(now: Card, before: Card) -> Changes:
    if now.vbios and before.vbios and now.vbios != before.vbios:
        yield "firmware_changed", f"{now.name}'s VBIOS went from {before.vbios} to {now.vbios}"
    for name, value in now.counters.items():
        earlier, noun = before.counters.get(name, value), COUNTERS[name][0]
        if value > earlier:
            yield "counter_grew", f"{now.name}'s {noun} grew from {earlier} to {value}"
        elif 0 < value < earlier:
            yield "counter_grew", f"{now.name}'s {noun} were reset, and have grown to {value}"


def slot_changes(now: Profile, before: Profile, homes: Mapping[str, str]) -> Changes:
    """A card is known by its UUID, because a reboot can give it another number or address."""
    known, present = {card.uuid: card for card in before.cards}, {card.uuid for card in now.cards}
    gone = {card.slot: card for card in before.cards if card.uuid not in present}
    for card in now.cards:
        origin = f", which was in {homes[card.uuid]}" if card.uuid in homes else ""
        if card.uuid in known:
            yield from card_changes(card, known[card.uuid])
        elif card.slot in gone:
            yield "card_swapped", f"{card.name} was {gone.pop(card.slot)}, and is {card}{origin}"
        else:
            yield "card_added", f"{card.name} is new: {card}{origin}"
    for card in gone.values():
        yield "card_gone", f"what was {card.name} is gone, or does not answer: {card}"


def node_changes(now: Profile, before: Profile, homes: Mapping[str, str]) -> Changes:
    if now.taken_at and before.taken_at and now.taken_at < before.taken_at:
        yield "out_of_order", "its snapshot is older than the one that it is compared with"
        return
    if now.driver != before.driver:
        versions = (node.driver or "unknown" for node in (before, now))
        yield "driver_changed", "its driver went from {} to {}".format(*versions)
    yield from slot_changes(now, before, homes)
    for key, words in now.findings.items():
        if key not in before.findings:
            yield "new_fault", words
    checked = {None, *(card.uuid for card in now.cards)}
    for key, words in before.findings.items():
        if key in now.findings:
            continue
        if key[1] in checked and now.unchecked <= before.unchecked:
            yield "fault_gone", f"no longer seen: {words}"
        else:
            yield "fault_unchecked", f"not seen now, but less was checked: {words}"


def changes_between(new: Sequence[Profile], old: Sequence[Profile]) -> list[Change]:
    counts = Counter(node.name for node in new) | Counter(node.name for node in old)
    shared_names = {name for name, count in counts.items() if count > 1}
    now, before = by_name(new, shared_names), by_name(old, shared_names)
    homes = {card.uuid: name for name, node in before.items() for card in node.cards}
    changes = []
    for name in sorted(now.keys() | before.keys()):
        if name not in now:
            changes.append(Change(name, "node_gone", "it has no snapshot now"))
        elif name not in before:
            changes.append(Change(name, "node_added", "it had no snapshot before"))
        else:
            changes += (
                Change(name, *each) for each in node_changes(now[name], before[name], homes)
            )
    return changes
