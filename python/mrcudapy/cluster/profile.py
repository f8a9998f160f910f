"""The little of a snapshot that a comparison needs."""

from collections import Counter
from dataclasses import dataclass

from mrcudapy import Gpu, Machine, PeerVerdict, Severity, diagnose
from mrcudapy.cluster.results import Difference

RATES = ["upload_gb_s", "download_gb_s", "memory_gb_s", "fp32_tflops", "fp64_tflops"]
# The doctor's warnings that are faults whatever the other nodes look like.
ALWAYS_ODD = {"ecc_errors", "thermal_throttling", "power_brake"}
PEER_FAULTS = {
    "peer verification failed": (
        set(PeerVerdict) - {PeerVerdict.OK, PeerVerdict.UNSUPPORTED, PeerVerdict.UNKNOWN}
    ),
    "a peer verdict is unknown to this version, so upgrade mrcudapy": {PeerVerdict.UNKNOWN},
}

Readings = dict[str, dict[str, float]]
"""By quantity, then by GPU. Unknown values are left out."""


@dataclass(frozen=True)
class Profile:
    name: str
    models: list[str]
    driver: str | None
    readings: Readings
    faults: list[Difference]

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
    status, measurement = gpu.last_status, gpu.measurement
    return {
        "nvlink_count": gpu.nvlink_count,
        "pcie_width": status.pcie_width if status else None,
        "pcie_max_generation": status.pcie_max_generation if status else None,
        **{rate: getattr(measurement, rate).median if measurement else None for rate in RATES},
    }


def faults_of(machine: Machine) -> list[Difference]:
    # A job step without GPUs hides them all, which says nothing about the node.
    faults = [
        Difference(finding.id, f"{finding.cause}: {finding.evidence}")
        for finding in diagnose(machine).findings
        if finding.id in ALWAYS_ODD
        or (finding.severity is Severity.ERROR and finding.id != "all_hidden")
    ]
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


def profile(machine: Machine) -> Profile:
    cards = [gpu for gpu in machine.gpus if gpu.parent_uuid is None]
    readings: Readings = {}
    for position, gpu in enumerate(cards):
        for quantity, value in readings_of(gpu).items():
            if value is not None:
                readings.setdefault(quantity, {})[
                    f"GPU {position if gpu.index is None else gpu.index}"
                ] = value
    return Profile(
        machine.name,
        [gpu.name for gpu in cards],
        machine.driver_version,
        readings,
        faults_of(machine),
    )
