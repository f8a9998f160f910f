"""`mrcudapy watch`: run a command, lease nothing, and say whose fault a failure was."""

import argparse

from mrcudapy.cli.job import Job, add_program
from mrcudapy.cli.source import add_timeout
from mrcudapy.cli.watching import add_watching, end_after, save_report, start_report, watched


def add_flags(parser: argparse.ArgumentParser) -> None:
    add_watching(parser)
    add_timeout(parser)
    add_program(parser)


def run(args: argparse.Namespace) -> int:
    job = Job(args.program, "watch")
    start_report(args)
    outcome = watched(job, {}, None, args)
    save_report([outcome], args)
    return end_after(outcome, args)
