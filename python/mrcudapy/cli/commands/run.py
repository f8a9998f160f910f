"""`mrcudapy run`: lease GPUs, then become the job or watch it. The job holds them too."""

import argparse
import os
import time
from collections.abc import Sequence
from typing import NoReturn

from mrcudapy import (
    Blame,
    Gpu,
    Lease,
    Machine,
    Requirements,
    lease,
    scan,
    visible_devices_indices,
    visible_devices_value,
)
from mrcudapy._views.words import counted
from mrcudapy.cli import units
from mrcudapy.cli.choosing import add_requirements, explain_choice, requirements
from mrcudapy.cli.job import Job, add_program
from mrcudapy.cli.output import explain, tell
from mrcudapy.cli.source import answering, driver_timeout
from mrcudapy.cli.watching import add_watching, end_after, save_report, start_report, watched

RESCANS = 3
# However short the wait, a healthy driver needs time to answer.
LEAST_TIMEOUT = 2.0


def add_flags(parser: argparse.ArgumentParser) -> None:
    add_requirements(parser)
    parser.add_argument(
        "--wait",
        type=units.duration,
        default=0.0,
        metavar="TIME",
        help="how long to wait for them, such as 10m or forever",
    )
    parser.add_argument(
        "--share", type=int, default=1, metavar="N", help="jobs allowed on each GPU"
    )
    parser.add_argument("--bind-cpus", action="store_true", help="run on the CPUs near those GPUs")
    parser.add_argument(
        "--label", default="", metavar="TEXT", help="what `queue` shows for this job"
    )
    parser.add_argument(
        "--watch", action="store_true", help="stay, and watch the job as `watch` does"
    )
    parser.add_argument(
        "--retries",
        type=int,
        default=0,
        metavar="N",
        help="if a GPU fails, stop the job and start it again on others, up to N times",
    )
    add_watching(parser)
    add_program(parser)


def patient_scan(timeout: float, deadline: float) -> Machine:
    """A job that would wait for hours is not lost to one crash of the helper."""
    machine = scan(timeout)
    for _ in range(RESCANS):
        if machine.evidence.helper_problem and time.monotonic() < deadline:
            machine = scan(timeout)
    return answering(machine)


def bind_to(gpus: Sequence[Gpu]) -> None:
    near = {cpu for gpu in gpus for cpu in gpu.cpu_affinity or []} & os.sched_getaffinity(0)
    if near:
        os.sched_setaffinity(0, near)
    else:
        tell("no allowed CPU is known to be near; not binding")


def take_gpus(need: Requirements, args: argparse.Namespace) -> tuple[Lease, dict[str, str]]:
    """A lease that the job will hold too, and the job's variables."""
    deadline = time.monotonic() + args.wait
    timeout = args.timeout
    if not args.timeout_given and args.wait > 0:
        timeout = min(timeout, max(args.wait, LEAST_TIMEOUT))
    machine = patient_scan(timeout, deadline)

    def say_place(ahead: int) -> None:
        place = f"behind {counted(ahead, 'other job')}" if ahead else "first in the queue"
        wanted = "all GPUs" if need.count == "all" else counted(need.count, "GPU")
        tell(f"waiting for {wanted}, {place}")

    label = os.fsencode(args.label).decode(errors="replace")
    left = max(deadline - time.monotonic(), 0)
    with driver_timeout(args.timeout):
        held = lease(need, left, args.share, label=label, on_wait=say_place)
    explain_choice(held.gpus, machine, need)
    variables = held.environ
    if args.indices:
        variables["CUDA_VISIBLE_DEVICES"] = visible_devices_indices(held.gpus, machine)
    if args.bind_cpus:
        bind_to(held.gpus)
    held.keep_across_exec()
    return held, variables


def hide(faulty: Sequence[Gpu], args: argparse.Namespace) -> None:
    """For those whose quarantine could not be written, and which would be leased again."""
    if cards := {gpu.parent_uuid or gpu.uuid for gpu in faulty}:
        rest = [e for e in scan(args.timeout).visible if (e.parent_uuid or e.uuid) not in cards]
        os.environ["CUDA_VISIBLE_DEVICES"] = visible_devices_value(rest)


def run_watched(job: Job, need: Requirements, args: argparse.Namespace) -> NoReturn:
    args.stop_on_fault |= args.retries > 0
    start_report(args)
    cpus, outcomes = os.sched_getaffinity(0), []
    held, variables = take_gpus(need, args)
    for attempt in range(1, args.retries + 2):
        variables["MRCUDAPY_ATTEMPT"], is_last = str(attempt), attempt > args.retries
        outcomes.append(watched(job, variables, held.gpus, args, is_last=is_last))
        status, report, cancelled = outcomes[-1]
        if status == 0 or report.blame is not Blame.HARDWARE or cancelled or is_last:
            break
        hide(
            [
                gpu
                for gpu, seen in zip(held.gpus, report.gpus, strict=True)
                if seen.quarantine_error
            ],
            args,
        )
        held.release()
        os.sched_setaffinity(0, cpus)
        try:
            held, variables = take_gpus(need, args)
        except RuntimeError as error:
            for line in f"the job cannot be started again: {explain(error)}".split("\n"):
                tell(line)
            break
        tell(f"starting attempt {attempt + 1} of {args.retries + 1}")
    save_report(outcomes, args)
    # With no release, so that what the job has left running keeps the lease.
    os._exit(end_after(outcomes[-1], args))


def run(args: argparse.Namespace) -> NoReturn:
    job, need = Job(args.program, "run"), requirements(args)
    if args.retries < 0:
        raise ValueError(f"--retries must not be negative: {args.retries}")
    if args.watch or args.retries or args.report or args.stop_on_fault or args.fault_status:
        run_watched(job, need, args)
    _held, variables = take_gpus(need, args)
    job.become(variables)
