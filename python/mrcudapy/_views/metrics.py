"""A machine as Prometheus's metrics. docs/monitoring.md lists them."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping

from prometheus_client import Metric
from prometheus_client.registry import Collector

import mrcudapy
from mrcudapy import Gpu, Machine, diagnose, lease_holders, lease_waiters
from mrcudapy.cluster.cards import COUNTERS, counters_of
from mrcudapy.cluster.profile import dead_gpus, faulty_uuids, findings_of_node, time_of

Samples = Iterable[tuple[Mapping[str, object], float | None]]


def family(name: str, meaning: str, samples: Samples) -> Iterator[Metric]:
    """What is unknown is left out. A series that comes twice is written once."""
    is_counter = name.endswith("_total")
    metric = Metric(
        f"mrcudapy_{name}".removesuffix("_total"), meaning, "counter" if is_counter else "gauge"
    )
    series = {
        tuple((key, str(text)) for key, text in labels.items() if text is not None): value
        for labels, value in samples
        if value is not None
    }
    for labels, value in series.items():
        metric.add_sample(f"mrcudapy_{name}", dict(labels), value)
    if series:
        yield metric


def labels_of(gpu: Gpu) -> dict[str, object]:
    return {"uuid": gpu.uuid, "index": gpu.index}


def facts_of(gpu: Gpu) -> dict[str, object]:
    health = gpu.health
    facts = {"serial": health.serial, "vbios": health.vbios_version} if health else {}
    return labels_of(gpu) | {"model": gpu.name, "pci_bus_id": gpu.pci_bus_id, **facts}


class Metrics(Collector):
    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        # A MIG slice has its parent's counters, which would be summed twice.
        self.cards = [gpu for gpu in machine.gpus if gpu.parent_uuid is None]

    def collect(self) -> Iterator[Metric]:
        machine = self.machine
        about = {
            "version": mrcudapy.__version__,
            "driver": machine.driver_version,
            "simulated": str(machine.simulated).lower(),
        }
        answered = machine.evidence.helper_problem is None
        yield from family("info", "The versions of mrcudapy and of the driver.", [(about, 1)])
        yield from family(
            "last_run_timestamp_seconds", "When this was read.", [({}, time_of(machine))]
        )
        yield from family("driver_answered", "0 if the driver hung or crashed.", [({}, answered)])
        yield from family(
            "gpu_info", "What each GPU is.", ((facts_of(gpu), 1) for gpu in machine.gpus)
        )
        yield from self.health()
        counters = [(labels_of(gpu), counters_of(gpu)) for gpu in self.cards]
        for name, (noun, _) in COUNTERS.items():
            meaning = f"Its {noun}, as the driver counts them."
            yield from family(
                f"gpu_{name}_total", meaning, ((its, all_.get(name)) for its, all_ in counters)
            )
        # A bad lock folder must not leave an old file in place.
        with contextlib.suppress(OSError, ValueError, RuntimeError):
            yield from self.leases() if machine.live and answered else ()

    def health(self) -> Iterator[Metric]:
        machine, diagnosis = self.machine, diagnose(self.machine)
        findings = findings_of_node(diagnosis)
        faulty = faulty_uuids(machine, findings)
        # Of one that gave no readings, and has no fault, nothing is known.
        known = [gpu for gpu in machine.gpus if gpu.health or gpu.uuid in faulty]
        healthy = [(labels_of(gpu), gpu.uuid not in faulty) for gpu in known]
        healthy += [
            ({"uuid": each.uuid, "index": each.position}, False) for each in dead_gpus(machine)
        ]
        yield from family("gpu_healthy", "1 if it is fit for work, and 0 if not.", healthy)
        yield from family(
            "finding",
            "1 for each finding of mrcudapy doctor.",
            (
                ({"id": e.id, "severity": e.severity.name.lower(), "uuid": e.gpu}, 1)
                for e in findings
            ),
        )
        yield from family(
            "unchecked",
            "1 for each check that could not be made.",
            (({"check": each.check}, 1) for each in diagnosis.unchecked),
        )
        yield from family(
            "gpu_quarantined",
            "1 while it is quarantined.",
            (
                (labels_of(gpu), gpu.quarantine is not None)
                for gpu in self.cards
                if gpu.quarantine or gpu.quarantine_history is not None
            ),
        )

    def leases(self) -> Iterator[Metric]:
        holders = [(labels_of(gpu), len(lease_holders(gpu))) for gpu in self.machine.gpus]
        waits = [each.age_s for each in lease_waiters(self.machine)]
        yield from family("gpu_leases", "The jobs that have leased it.", holders)
        yield from family("lease_waiters", "The jobs that wait for a lease.", [({}, len(waits))])
        yield from family(
            "lease_wait_seconds", "How long the first has waited.", [({}, max(waits, default=0))]
        )
