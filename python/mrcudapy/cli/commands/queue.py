"""`mrcudapy queue`: who holds GPUs, and who waits for them."""

import argparse
import re
from collections.abc import Collection
from typing import Any

from rich.text import Text

from mrcudapy import (
    LeaseHolder,
    LeaseWaiter,
    Machine,
    lease_holders,
    lease_waiters,
    scan,
    unleased_memory,
    unleased_processes,
)
from mrcudapy._views.parts import heading, table, text
from mrcudapy._views.words import duration, ranges, size
from mrcudapy.cli.output import add_json, print_json
from mrcudapy.cli.source import add_timeout, answering
from mrcudapy.cli.terminal import console, show
from mrcudapy.cluster.profile import dead_gpus

WORDS_OF_RUN = re.compile(r"^(\S+ ){0,2}\S*mrcudapy run (.*? )?-- ")
OTHER_COLUMNS = 50


def add_flags(parser: argparse.ArgumentParser) -> None:
    add_json(parser)
    add_timeout(parser)


def leases_on(machine: Machine) -> list[tuple[LeaseHolder, list[str]]]:
    """Each lease once, with the UUIDs of its GPUs."""
    leases: dict[object, tuple[LeaseHolder, list[str]]] = {}
    for gpu in machine.gpus:
        for holder in lease_holders(gpu):
            same = (holder.pid, holder.since, holder.label, holder.request)
            leases.setdefault(same, (holder, []))[1].append(gpu.uuid)
    return list(leases.values())


def numbers(machine: Machine, uuids: Collection[str]) -> str:
    """As nvidia-smi numbers them, and as CUDA does here if that differs. A slice has its UUID."""
    gpus = [gpu for gpu in machine.gpus if gpu.uuid in uuids]
    whole = {g.uuid: g.index for g in gpus if g.parent_uuid is None and g.index is not None}
    others = [gpu.uuid[:12] for gpu in gpus if gpu.uuid not in whole]
    here = {g.uuid: g.ordinal for g in gpus if g.uuid in whole and g.ordinal is not None}
    if any(whole[uuid] != ordinal for uuid, ordinal in here.items()):
        others.insert(0, f"(here {ranges(here.values())})")
    return " ".join([ranges(whole.values()), *others]).strip()


def others_on(machine: Machine, leased: Collection[str]) -> list[dict[str, Any]]:
    """The jobs with no lease. In a container, only their memory may show."""
    found: list[dict[str, Any]] = []
    for gpu in machine.gpus:
        jobs = [job.to_dict() for job in unleased_processes(gpu)]
        unseen = not gpu.processes and not gpu.mig_enabled and gpu.uuid not in leased
        if unseen and (used := unleased_memory(gpu)) > (gpu.total_memory or 0) / 2:
            jobs = [{"pid": None, "name": None, "used_memory": used}]
        found += [job | {"uuids": [gpu.uuid]} for job in jobs]
    return found


def cells(job: LeaseHolder | LeaseWaiter) -> list[Text]:
    command = job.command_line or job.command or "(its process cannot be seen, or has left a child)"
    what = text("another program's lock" if job.pid is None else WORDS_OF_RUN.sub("", command))
    if job.label is not None:
        what = text(f"{job.label}: ", "bold") + what
    what.truncate(max(2 * (console().width - OTHER_COLUMNS), 60), overflow="ellipsis")
    return [text(job.pid), text(job.user), text(duration(job.age_s)), text(job.request), what]


def run(args: argparse.Namespace) -> int:
    machine = answering(scan(args.timeout))
    leases, waiters = leases_on(machine), lease_waiters(machine)
    others = others_on(machine, [uuid for _, uuids in leases for uuid in uuids])
    failed = dead_gpus(machine)
    if args.json:
        holders = [{**job.to_dict(), "uuids": uuids, "age_s": job.age_s} for job, uuids in leases]
        waiting = [{**job.to_dict(), "age_s": job.age_s} for job in waiters]
        jobs = {"holders": holders, "waiters": waiting, "others": others}
        print_json(jobs | {"failed": [gpu.to_dict() for gpu in failed]}, machine)
        return 0
    if machine.simulated:
        show(heading(machine))
    for gpu in failed:
        said = f"The GPU in place {gpu.position} does not answer, so its jobs cannot be listed."
        show(text(said, "yellow"))
    if not leases and not waiters and not others:
        show(text(f"Nobody holds a GPU{' that answers' * bool(failed)}, and nobody is waiting."))
        return 0
    rows = table("", "GPUs", ">PID", "User", ">Age", "Asked for", "Job")
    for holder, uuids in leases:
        rows.add_row(text("holds", "magenta"), text(numbers(machine, uuids)), *cells(holder))
    for job in others:
        what = f"{job['name'] or 'a job'}, with no lease"
        if job["used_memory"] is not None:
            what += f", in {size(job['used_memory'])}"
        facts = [numbers(machine, job["uuids"]), job["pid"], None, None, None, what]
        rows.add_row(text("uses", "yellow"), *map(text, facts))
    for waiter in waiters:
        state = text("stopped", "yellow") if waiter.stopped else text("waits", "cyan")
        rows.add_row(state, text(numbers(machine, waiter.uuids) or None), *cells(waiter))
    for column in rows.columns[0], *rows.columns[2:5]:
        column.no_wrap = True
    show(rows)
    if not all(waiter.uuids for waiter in waiters):
        show(
            "",
            text(
                "A waiter with no GPUs waits for more than leases, or is stopped: "
                "any job may pass it.",
                "dim",
            ),
        )
    return 0
