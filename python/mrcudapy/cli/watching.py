"""What `watch` and `run --watch` share."""

import argparse
import json
import os
import signal
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from mrcudapy import Blame, Finding, Gpu, Severity, WatchReport, watch
from mrcudapy.cli import units
from mrcudapy.cli.job import Job, shell_status
from mrcudapy.cli.output import explain, tell

GRACE = 30.0
VERDICTS = {
    Blame.HARDWARE: "the hardware is to blame",
    Blame.PROGRAM: "the program is to blame",
    Blame.UNKNOWN: "it cannot be told whose fault this was",
}
# The time held back says more than these do.
SLOWDOWNS = {"thermal_throttling", "power_brake", "hardware_slowdown"}
LINES_SHOWN = 8


class Outcome(NamedTuple):
    status: int
    """The job's, or minus the signal that killed it."""
    report: WatchReport
    cancelled: bool
    """Whether somebody asked the job to end, so that it must not be started again."""


def add_watching(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("watching").add_argument
    add("--report", type=Path, metavar="FILE", help="save all that was seen, as JSON")
    add("--stop-on-fault", action="store_true", help="end the job and its children if a GPU fails")
    add(
        "--grace",
        type=units.duration,
        default=GRACE,
        metavar="TIME",
        help=f"from SIGTERM to SIGKILL, when it does (default: {GRACE:g}s)",
    )
    add(
        "--fault-status",
        type=units.exit_status,
        metavar="N",
        help="exit with this if the hardware is to blame",
    )


def is_stream(path: Path) -> bool:
    """A pipe, a device, or the file that the job's own output goes to."""
    if not path.exists():
        return False
    ours = [Path(f"/dev/fd/{number}") for number in (1, 2)]
    return not (path.is_file() or path.is_dir()) or any(
        e.exists() and e.samefile(path) for e in ours
    )


def start_report(args: argparse.Namespace) -> None:
    """So that a bad path shows before the job starts, and no older report passes for this one."""
    if args.report is not None and not is_stream(args.report):
        args.report.write_text("")


def give_up_streams(args: argparse.Namespace) -> None:
    """So that the other end of a pipe sees when the job closes it."""
    if args.report is None or not is_stream(args.report):
        with Path(os.devnull).open("r+") as nothing:
            os.dup2(nothing.fileno(), 0)
            os.dup2(nothing.fileno(), 1)


def lines_of(report: WatchReport) -> Iterator[str]:
    for gpu in report.gpus:
        held = gpu.held_back
        causes = (
            {"heat": held.heat_s, "its power supply or hardware": held.hardware_s} if held else {}
        )
        for cause, seconds in causes.items():
            if (share := seconds / max(report.seconds, seconds, 1e-9)) >= 0.01:
                yield f"{gpu.name} was held back by {cause} for {share:.0%} of the run"
    for each in report.findings:
        is_told = each.id in SLOWDOWNS or any(each.evidence in line for line in report.evidence)
        if not is_told and (each.severity > Severity.INFO or each.id == "program_xid"):
            yield f"{each.cause}: {each.evidence}"
    if report.blame is Blame.NONE:
        for reason in dict.fromkeys(e.reason for e in report.unchecked if e.check == "xids"):
            yield f"faults may have been missed: {reason}"


def sum_up(report: WatchReport) -> None:
    """A job that failed with no sign from its GPUs has said all that there is to say."""
    lines = list(lines_of(report))
    is_plain = report.blame is Blame.PROGRAM and not any(gpu.self_test for gpu in report.gpus)
    if report.blame is not Blame.NONE and not is_plain:
        lines[:0] = [f"{VERDICTS[report.blame]}: {report.evidence[0]}", *report.evidence[1:]]
    for line in lines[:LINES_SHOWN]:
        tell(line)
    if lines[LINES_SHOWN:]:
        tell(f"and {len(lines) - LINES_SHOWN} more, which --report saves")
    for gpu in (gpu for gpu in report.gpus if gpu.faulty):
        error = gpu.quarantine_error
        tell(
            f"{gpu.name} "
            + (f"could not be quarantined: {error}" if error else "is now quarantined")
        )


def watched(
    job: Job,
    variables: Mapping[str, str],
    gpus: Sequence[Gpu] | None,
    args: argparse.Namespace,
    *,
    is_last: bool = True,
) -> Outcome:
    from mrcudapy.cli.parent import Parent

    parent, faults = Parent(), list[Finding]()

    def on_fault(fault: Finding) -> None:
        faults.append(fault)
        parent.wake()

    def stop() -> None:
        if not parent.stop(args.grace, args.timeout):
            tell("some of the job's processes are stuck, and could not be ended")

    watching = watch(gpus, on_fault if args.stop_on_fault else None, timeout=args.timeout)
    with parent:
        if args.stop_on_fault:
            parent.adopt_orphans()
        parent.start(job, job.environment(variables))
        if is_last:
            give_up_streams(args)
        parent.wait(until=lambda: bool(faults))
        status = parent.status
        if status is None:
            tell(f"{faults[0].cause}, so the job is being stopped")
            stop()
            # It may end in good order, but it has not done its work.
            status = parent.status or -signal.SIGTERM
        report = parent.see_through(lambda: watching.finish(failed=status != 0))
        if args.stop_on_fault and report.blame is Blame.HARDWARE and parent.status is not None:
            stop()
        sum_up(report)
    return Outcome(status, report, parent.interrupted)


def save_report(outcomes: Sequence[Outcome], args: argparse.Namespace) -> None:
    """The job's status matters more than a report that cannot be written."""
    if args.report is None:
        return
    *earlier, last = (
        each.report.to_dict() | {"status": shell_status(each.status)} for each in outcomes
    )
    try:
        with args.report.open("a" if is_stream(args.report) else "w") as file:
            print(json.dumps(last | {"earlier_attempts": earlier}, indent=2), file=file)
    except OSError as error:
        tell(f"the report was not saved: {explain(error)}")


def end_after(outcome: Outcome, args: argparse.Namespace) -> int:
    from mrcudapy.cli.parent import end_like

    is_hardwares = outcome.report.blame is Blame.HARDWARE and not outcome.cancelled
    return end_like(args.fault_status if is_hardwares and args.fault_status else outcome.status)
