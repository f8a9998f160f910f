"""One row for each GPU, for a spreadsheet."""

import re
from collections.abc import Iterator

from mrcudapy import Machine, Severity, diagnose
from mrcudapy._views.words import printable
from mrcudapy.cluster.cards import COUNTERS, counters_of
from mrcudapy.cluster.profile import dead_gpus, faulty_uuids, findings_of_node

COLUMNS = [
    *("node", "index", "model", "serial", "uuid", "pci_bus_id", "memory_bytes", "vbios", "driver"),
    *("healthy", "faults", *COUNTERS, "taken_at", "simulated"),
]
# Some spreadsheets split cells at semicolons, and take the full-width signs too.
FORMULA = re.compile(r"""(^|;)(?=[\s"]*[-=+@\uff0d\uff1d\uff0b\uff20])""")


def cell(value: object) -> str:
    """An apostrophe makes a spreadsheet take what follows as text."""
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else FORMULA.sub(r"\1'", printable(str(value)))


def rows_of(machine: Machine) -> Iterator[dict[str, str]]:
    """A card that does not answer has one too. MIG slices have none."""
    findings = findings_of_node(diagnose(machine))
    errors = [each for each in findings if each.severity is Severity.ERROR]
    faulty = faulty_uuids(machine, findings)
    node = {
        "node": machine.name,
        "driver": machine.driver_version,
        "taken_at": machine.taken_at,
        "simulated": machine.simulated,
    }
    rows: list[dict[str, object]] = [
        {
            "index": gpu.index,
            "model": gpu.name,
            "serial": health and health.serial,
            "uuid": gpu.uuid,
            "pci_bus_id": gpu.pci_bus_id,
            "memory_bytes": gpu.total_memory,
            "vbios": health and health.vbios_version,
            "healthy": False if gpu.uuid in faulty else health and True,
            "faults": " ".join(
                dict.fromkeys(
                    e.id for e in errors if gpu.uuid in faulty and e.gpu in (gpu.uuid, None)
                )
            ),
            **counters_of(gpu),
        }
        for gpu, health in ((gpu, gpu.health) for gpu in machine.gpus if gpu.parent_uuid is None)
    ]
    rows += (
        {"index": each.position, "uuid": each.uuid, "healthy": False, "faults": "gpu_failed"}
        for each in dead_gpus(machine)
    )
    for row in rows:
        yield {column: cell(value) for column, value in (node | row).items()}
