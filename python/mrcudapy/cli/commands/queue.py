"""`mrcudapy queue`: who holds GPUs, and who waits for them."""

import argparse

from rich.text import Text

from mrcudapy import LeaseHolder, LeaseWaiter, Machine, lease_holders, lease_waiters, scan
from mrcudapy.cli.output import duration, print_json
from mrcudapy.cli.terminal import gpu_names, show, table, text

COMMAND_WIDTH = 120


def leases_on(machine: Machine) -> list[tuple[LeaseHolder, list[str]]]:
    """Each lease once, with the UUIDs of its GPUs."""
    leases: dict[object, tuple[LeaseHolder, list[str]]] = {}
    for gpu in machine.gpus:
        for holder in lease_holders(gpu):
            same = (holder.pid, holder.since, holder.label, holder.request)
            leases.setdefault(same, (holder, []))[1].append(gpu.uuid)
    return list(leases.values())


def cells(job: LeaseHolder | LeaseWaiter) -> list[Text]:
    command = "another program's lock" if job.pid is None else job.command_line or job.command
    if command is not None and len(command) > COMMAND_WIDTH:
        command = command[: COMMAND_WIDTH - 3] + "..."
    what = text(command)
    if job.label is not None:
        what = text(job.label, "bold") + Text("\n") + what
    return [text(job.pid), text(job.user), text(duration(job.age_s)), text(job.request), what]


def place(number: int, waiter: LeaseWaiter) -> Text:
    """With the reason why others may pass it, if there is one."""
    why = " (stopped)" if waiter.stopped else "" if waiter.uuids else " (GPUs busy)"
    return text(number, "bold cyan") + text(why, "yellow")


def run(args: argparse.Namespace) -> int:
    machine = scan(args.timeout)
    leases, waiters = leases_on(machine), lease_waiters(machine)
    if args.json:
        print_json(
            {
                "holders": [
                    {**each.to_dict(), "uuids": uuids, "age_s": each.age_s}
                    for each, uuids in leases
                ],
                "waiters": [{**each.to_dict(), "age_s": each.age_s} for each in waiters],
            }
        )
        return 0
    if not leases and not waiters:
        show(text("Nobody holds a GPU, and nobody is waiting."))
        return 0
    rows = table("", ">PID", "User", ">Age", "Asked for", "Job")
    for holder, uuids in leases:
        rows.add_row(text(f"holds {gpu_names(machine, uuids)}", "magenta"), *cells(holder))
    for number, waiter in enumerate(waiters, 1):
        rows.add_row(text("waits, no. ", "cyan") + place(number, waiter), *cells(waiter))
    for column in rows.columns[1:4]:
        column.no_wrap = True
    show(rows)
    return 0
