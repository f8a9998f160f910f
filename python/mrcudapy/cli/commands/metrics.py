"""`mrcudapy metrics`: health, for Prometheus."""

import argparse
import os
import sys
from pathlib import Path

from prometheus_client import CollectorRegistry, generate_latest, write_to_textfile

from mrcudapy import capture
from mrcudapy._views.metrics import Metrics
from mrcudapy.cli.source import add_source, add_timeout, chosen_machine


def add_flags(parser: argparse.ArgumentParser) -> None:
    add_source(parser)
    parser.add_argument(
        "file",
        nargs="?",
        default="-",
        metavar="FILE",
        help="a .prom file for the node exporter's textfile collector (default: standard output)",
    )
    add_timeout(parser)


def require_replaceable(path: Path) -> None:
    if not path.parent.is_dir():
        raise ValueError(f"{path}: its folder does not exist")
    if path.exists():
        if not path.is_file():
            raise ValueError(f"{path} is not a plain file. Name one such as gpus.prom")
        with path.open("rb") as file:
            if file.read(16) not in (b"", b"# HELP mrcudapy_"):
                raise ValueError(f"{path} holds something other than our metrics. Remove it first")


def run(args: argparse.Namespace) -> int:
    """A sick machine is an answer, so it exits 0."""
    path = None if args.file in ("-", "/dev/stdout") else Path(args.file).resolve()
    if path is not None:
        require_replaceable(path)
    os.environ.pop("CUDA_VISIBLE_DEVICES", None)  # These are the whole machine's metrics.
    registry = CollectorRegistry()
    registry.register(Metrics(chosen_machine(args, lambda: capture(args.timeout))))
    if path is None:
        sys.stdout.buffer.write(generate_latest(registry))
    else:
        os.umask(0o022)  # The exporter runs as another user.
        write_to_textfile(str(path), registry)
    return 0
