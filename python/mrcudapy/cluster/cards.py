"""Which card is in each slot, and what it has counted."""

from collections.abc import Callable
from typing import NamedTuple

from mrcudapy import Gpu, GpuHealth, GpuStatus


def remapped_rows(health: GpuHealth, _: GpuStatus | None) -> int | None:
    known = [
        n for n in (health.remapped_correctable, health.remapped_uncorrectable) if n is not None
    ]
    return sum(known) if known else None


COUNTERS: dict[str, tuple[str, Callable[[GpuHealth, GpuStatus | None], int | None]]] = {
    "ecc_corrected_errors": (
        "corrected ECC errors",
        lambda _, now: now.ecc_corrected if now else None,
    ),
    "ecc_uncorrected_errors": ("uncorrected ECC errors", lambda health, _: health.ecc_uncorrected),
    "remapped_rows": ("remapped rows", remapped_rows),
    "retired_pages": ("retired pages", lambda health, _: health.retired_pages),
    "pcie_replays": ("PCIe replays", lambda health, _: health.pcie_replays),
    "nvlink_errors": ("NVLink errors", lambda health, _: health.nvlink_errors),
}


def counters_of(gpu: Gpu) -> dict[str, int]:
    """Those that are known."""
    health, status = gpu.health, gpu.last_status
    values = {name: read(health, status) for name, (_, read) in COUNTERS.items()} if health else {}
    return {name: value for name, value in values.items() if value is not None}


class Card(NamedTuple):
    name: str
    """Such as "GPU 3"."""
    uuid: str
    slot: str
    """Its PCI address, or else its name."""
    serial: str | None
    vbios: str | None
    counters: dict[str, int]

    def __str__(self) -> str:
        return f"{self.uuid} (serial {self.serial})" if self.serial else self.uuid


def card_of(gpu: Gpu, name: str) -> Card:
    health = gpu.health
    serial, vbios = (health.serial, health.vbios_version) if health else (None, None)
    return Card(name, gpu.uuid, (gpu.pci_bus_id or name).lower(), serial, vbios, counters_of(gpu))
