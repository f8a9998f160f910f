"""`mrcudapy`: one line for each GPU."""

import argparse
import json

from rich.table import Table
from rich.text import Text

from mrcudapy import Gpu, GpuStatus, LeaseHolder, Machine, lease_holders, scan
from mrcudapy.cli.absence import diagnosis_of, explain_absence
from mrcudapy.cli.output import diagnosis_json, print_json, size, version
from mrcudapy.cli.source import chosen_machine
from mrcudapy.cli.terminal import console, heading, labelled, links_summary, show, table, text

BAR_WIDTH = 10


def status_of(machine: Machine, gpu: Gpu) -> GpuStatus | None:
    """A driver that hung the helper is not asked again from this process."""
    return gpu.status() if gpu.live and not machine.evidence.helper_problem else gpu.last_status


def free_bar(gpu: Gpu) -> Text:
    if gpu.free_memory is None or not gpu.total_memory:
        return text("")
    share = gpu.free_memory / gpu.total_memory
    filled = round(share * BAR_WIDTH)
    full, empty = "#." if console().options.ascii_only else "━─"
    colour = "green" if share > 0.5 else "yellow" if share > 0.1 else "red"
    return text(full * filled, colour) + text(empty * (BAR_WIDTH - filled), "dim")


def gpu_table(machine: Machine) -> Table:
    rows = table(">GPU", "Name", ">CC", ">Free", ">Total", "", ">Load", ">NVLinks")
    for gpu in machine.visible:
        status, sick = status_of(machine, gpu), bool(gpu.faults)
        load = None if status is None or status.load_percent is None else f"{status.load_percent}%"
        rows.add_row(
            text(gpu.ordinal, "bold red" if sick else "bold cyan"),
            text(gpu.name) + text(" (sick)" if sick else "", "bold red"),
            text(version(gpu.compute_capability)),
            text(size(gpu.free_memory)),
            text(size(gpu.total_memory)),
            free_bar(gpu),
            text(load),
            text(gpu.nvlink_count),
        )
    if not any(gpu.nvlink_count is not None for gpu in machine.visible):
        rows.columns.pop()
    for column in rows.columns[2:]:
        column.no_wrap = True
    return rows


def holders_of(gpu: Gpu) -> list[LeaseHolder]:
    try:
        return lease_holders(gpu) if gpu.live else []
    except (OSError, ValueError):
        return []  # A bad lock folder is for `run` to complain about.


def holder_text(holder: LeaseHolder) -> str:
    known = ", ".join(filter(None, [holder.command, holder.user, holder.label]))
    who = f" ({known})" if known else ""
    return "another program's lock" if holder.pid is None else f"pid {holder.pid}{who}"


def remarks(machine: Machine) -> list[tuple[Text, Text]]:
    hidden: dict[tuple[str, str], list[Gpu]] = {}
    for gpu in machine.gpus:
        if gpu.ordinal is None:
            hidden.setdefault((gpu.name, gpu.hidden_reason or "reason unknown"), []).append(gpu)
    rows = [
        (text("hidden", "yellow"), text(f"{len(gpus)} x {name}: {reason}"))
        for (name, reason), gpus in hidden.items()
    ]
    rows += [
        (text("failed", "bold red"), text(f"position {gpu.position}: {gpu.error}"))
        for gpu in machine.failed
    ]
    rows += [
        (text("sick", "bold red"), text(f"{fault.cause}: {fault.evidence} [{fault.id}]"))
        for gpu in machine.gpus
        if gpu.parent_uuid is None
        for fault in gpu.faults
    ]
    for gpu in machine.visible:
        if holders := ", ".join(map(holder_text, holders_of(gpu))):
            rows.append((text("leased", "magenta"), text(f"GPU {gpu.ordinal}: {holders}")))
    if machine.visible and (problem := machine.evidence.helper_problem):
        rows.append((text("failed", "bold red"), text(problem)))
    if machine.visible:
        rows += [(text("mask", "yellow"), text(note)) for note in machine.mask_notes]
    if any(gpu.free_memory_source == "MemAvailable" for gpu in machine.visible):
        rows.append((text("note", "dim"), text("Free memory is the host's MemAvailable.")))
    if machine.description:
        rows.append((text("source", "dim"), text(machine.description, "dim")))
    return rows


def report_json(machine: Machine) -> dict[str, object]:
    """The snapshot, with each GPU's latest status, faults and holders, and the diagnosis."""
    document = json.loads(machine.to_json())
    for entry, gpu in zip(document["gpus"], machine.gpus, strict=True):
        entry["last_status"] = status_of(machine, gpu)
        entry["faults"] = gpu.faults
        entry["lease_holders"] = holders_of(gpu)
    return {**document, "diagnosis": diagnosis_json(diagnosis_of(machine))}


def run(args: argparse.Namespace) -> int:
    machine = chosen_machine(args, lambda: scan(args.report_timeout))
    if args.json:
        print_json(report_json(machine))
        return 0
    show(heading(machine), "")
    if machine.visible:
        show(gpu_table(machine))
    else:
        explain_absence(diagnosis_of(machine))
    if len(machine.visible) > 1:
        show("", links_summary(machine))
    if rows := remarks(machine):
        show("", labelled(rows))
    return 0
