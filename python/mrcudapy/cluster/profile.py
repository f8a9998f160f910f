"""The little of a snapshot that a comparison needs."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from mrcudapy import (
    ComputeMode,
    Diagnosis,
    FailedGpu,
    Finding,
    Gpu,
    Machine,
    PeerVerdict,
    Severity,
    diagnose,
)
from mrcudapy.cluster.cards import Card, card_of
from mrcudapy.cluster.results import Difference

RATES = ["upload_gb_s", "download_gb_s", "memory_gb_s", "fp32_tflops", "fp64_tflops"]
TESTED = "self-test rate "
"""The start of the names of the other rates."""
NO_PERMISSION = 4
"""NVML's code."""
# These say something of the job step that took the snapshot, and nothing of the node.
OF_THE_JOB = {"all_hidden", "mask_misread", "mask_ignored"}
# A node may be built so. These are judged against the other nodes, not against a GPU's siblings.
COMPARED = {
    "narrow_pcie",
    "nvlink_down",
    "low_power_limit",
    "less_memory",
    "prohibited",
    "port_down",
    "slow_port",
}
PEER_FAULTS = {
    "peer verification failed": (
        set(PeerVerdict) - {PeerVerdict.OK, PeerVerdict.UNSUPPORTED, PeerVerdict.UNKNOWN}
    ),
    "a peer verdict is unknown to this version, so upgrade mrcudapy": {PeerVerdict.UNKNOWN},
}

Readings = dict[str, dict[str, float]]
"""By quantity, then by GPU or port. Unknown values are left out."""


@dataclass(frozen=True)
class Profile:
    name: str
    models: list[str]
    driver: str | None
    readings: Readings
    faults: list[Difference]
    unchecked: set[str]
    source: str | None
    taken_at: float | None
    uncapped: set[str]
    """The GPUs that have the power limit which their maker gave them, or more."""
    gpu_count: int
    faulty_count: int
    findings: dict[tuple[str, str | None], str]
    """Its errors and warnings, by id and GPU."""
    cards: list[Card]
    """Empty unless asked for."""

    @property
    def family(self) -> tuple[str, ...]:
        return tuple(sorted(set(self.models)))

    @property
    def hardware(self) -> str:
        return (
            ", ".join(f"{n} x {name}" for name, n in sorted(Counter(self.models).items()))
            or "no GPU"
        )


def readings_of(gpu: Gpu) -> dict[str, float | None]:
    status, measurement, health, test = gpu.last_status, gpu.measurement, gpu.health, gpu.self_test
    # MIG mode turns the links off, and hides some of the memory.
    whole = not gpu.mig_enabled
    is_own = whole and not (health and health.virtualization == "vgpu")
    return {
        # NVML says "not supported" of a GPU whose links never came up.
        "nvlink_count": (gpu.nvlink_count or 0) if whole and gpu.index is not None else None,
        "pcie_width": status.pcie_width if status else None,
        "pcie_max_generation": status.pcie_max_generation if status else None,
        "memory_gib": gpu.total_memory / 2**30 if whole and gpu.total_memory else None,
        "power_limit_w": (health.power_limit_w if health else None)
        or (status.power_limit_w if status else None),
        "usable": None if gpu.compute_mode is None else gpu.compute_mode != ComputeMode.PROHIBITED,
        "measured": bool(measurement or gpu.measurement_error) if whole else None,
        "tested": (test is not None and not test.skipped) if whole else None,
        **{rate: getattr(measurement, rate).median if measurement else None for rate in RATES},
        **{TESTED + name: rate for name, rate in (test.rates if test and is_own else {}).items()},
    }


def unreached(machine: Machine) -> list[int]:
    """For each visible GPU, how many others it has no peer access to."""
    peers = machine.peers
    count = len(peers)
    if peers.pair_count == count * (count - 1) // 2:
        return [0] * count
    return [sum(a != b and not peers[a, b] for b in range(count)) for a in range(count)]


def names_of(cards: list[Gpu]) -> dict[str, str]:
    return {
        gpu.uuid: f"GPU {position if gpu.index is None else gpu.index}"
        for position, gpu in enumerate(cards)
    }


def uncapped(cards: list[Gpu]) -> Iterator[str]:
    for gpu, name in zip(cards, names_of(cards).values(), strict=False):
        health = gpu.health
        if health and (health.power_limit_w or 0) >= (health.default_power_limit_w or math.inf):
            yield name


def readings_in(machine: Machine, cards: list[Gpu]) -> Readings:
    names = names_of(cards)
    readings: Readings = {"verified": {"it": machine.peer_report is not None}}
    for gpu in cards:
        for quantity, value in readings_of(gpu).items():
            if value is not None:
                readings.setdefault(quantity, {})[names[gpu.uuid]] = value
    visible = [gpu.uuid for gpu in machine.visible]
    if set(visible) == set(names):
        # Negative, since more is better in every other reading.
        readings["peers"] = {
            names[uuid]: -count for uuid, count in zip(visible, unreached(machine), strict=True)
        }
    # Only a snapshot with this evidence has looked for adapters.
    if machine.evidence.peermem_loaded is not None:
        active = [nic for nic in machine.nics if nic.state == "active"]
        readings["ports"] = {"it": len(active)}
        readings["port_rate"] = {
            f"{nic.name} port {nic.port}": nic.rate_gbit_s for nic in active if nic.rate_gbit_s
        }
    return readings


def findings_of_node(diagnosis: Diagnosis) -> list[Finding]:
    return [each for each in diagnosis.findings if each.id not in OF_THE_JOB]


def faulty_uuids(machine: Machine, findings: list[Finding]) -> set[str]:
    """If CUDA does not start, no GPU is of any use."""
    named = {each.gpu for each in findings if each.severity is Severity.ERROR}
    if not named:
        return set()
    evidence = machine.evidence
    all_fail = None in named and (evidence.cuda_error or evidence.helper_problem)
    return {gpu.uuid for gpu in machine.gpus if all_fail or gpu.uuid in named or gpu.faults}


def dead_gpus(machine: Machine) -> list[FailedGpu]:
    """Not those that this process merely may not open, as inside a job's cgroup."""
    return [each for each in machine.failed if each.nvml_error != NO_PERMISSION]


def faults_of(machine: Machine, findings: list[Finding]) -> list[Difference]:
    faults = [
        Difference(finding.id, f"{finding.cause}: {finding.evidence}")
        for finding in findings
        if finding.id not in COMPARED
    ]
    if machine.simulated:
        faults.insert(
            0, Difference("simulated", "it is simulated, and says nothing of any hardware")
        )
    report = machine.peer_report
    if report is not None and not report.ok:
        for wording, verdicts in PEER_FAULTS.items():
            pairs = [
                f"{c.accessor} to {c.peer}"
                for c in report.checks
                if verdicts & {c.copy, c.kernel_read, c.kernel_write}
            ]
            if pairs:
                faults.append(Difference("peer_fault", f"{wording}: {', '.join(pairs)}"))
    return faults


def time_of(machine: Machine) -> float | None:
    try:
        return datetime.fromisoformat((machine.taken_at or "").replace("Z", "+00:00")).timestamp()
    except (ValueError, OverflowError):
        return None


def profile(machine: Machine, *, with_cards: bool = False) -> Profile:
    cards = [gpu for gpu in machine.gpus if gpu.parent_uuid is None]
    diagnosis = diagnose(machine)
    findings = [e for e in findings_of_node(diagnosis) if e.severity >= Severity.WARNING]
    faulty, failed = faulty_uuids(machine, findings), len(dead_gpus(machine))
    readings = readings_in(machine, cards)
    probes = {"measurement": "measured", "self_test": "tested", "verify_peers": "verified"}
    return Profile(
        machine.name,
        [gpu.name for gpu in cards],
        machine.driver_version,
        readings,
        faults_of(machine, findings),
        {each.check for each in diagnosis.unchecked}
        | {check for check, name in probes.items() if not all(readings.get(name, {}).values())},
        machine.source,
        time_of(machine),
        set(uncapped(cards)),
        len(cards) + failed,
        (sum(gpu.uuid in faulty for gpu in cards) if faulty else 0) + failed,
        {(each.id, each.gpu): f"{each.cause}: {each.evidence}" for each in findings},
        list(map(card_of, cards, names_of(cards).values())) if with_cards else [],
    )
