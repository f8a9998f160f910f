"""What comparing nodes gives."""

from dataclasses import asdict, dataclass, field


@dataclass(frozen=True)
class Record:
    def to_dict(self) -> dict[str, object]:
        """Its fields as plain data."""
        return asdict(self)


@dataclass(frozen=True)
class NodeError(Record):
    """A node, or a file, that gave no snapshot."""

    name: str
    error: str


@dataclass(frozen=True)
class Difference(Record):
    """One thing that sets a node apart. `id` is stable; docs/cluster.md lists them."""

    id: str
    detail: str


@dataclass(frozen=True)
class Group(Record):
    """Nodes that are alike. They are odd if there are differences."""

    summary: str
    nodes: list[str]
    differences: list[Difference]


@dataclass(frozen=True)
class Change(Record):
    """One thing that has changed on a node. `id` is stable; docs/cluster.md lists them."""

    node: str
    id: str
    detail: str


@dataclass(frozen=True)
class Totals(Record):
    """The size of a fleet. Its GPUs include those that do not answer, and no MIG slices."""

    nodes: int = 0
    odd_nodes: int = 0
    gpus: int = 0
    faulty_gpus: int = 0


@dataclass(frozen=True)
class Comparison(Record):
    """Groups come usual ones first, and then by size."""

    groups: list[Group]
    errors: list[NodeError]
    unchecked: dict[str, int] = field(default_factory=dict)
    """For each check or probe, the number of nodes whose snapshots lack it."""
    totals: Totals = Totals()
    changes: list[Change] | None = None
    """What has changed, if there were earlier snapshots to compare with."""

    @property
    def odd(self) -> dict[str, list[Difference]]:
        """Each odd node's differences, by name."""
        return {name: g.differences for g in self.groups if g.differences for name in g.nodes}

    @property
    def ok(self) -> bool:
        """Whether every node gave a snapshot, and none is odd."""
        return not self.errors and not self.odd

    def __bool__(self) -> bool:
        return self.ok
