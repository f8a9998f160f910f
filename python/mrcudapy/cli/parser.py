"""The grammar of the command line."""

import argparse
import sys
from collections.abc import Sequence

import mrcudapy


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", default=argparse.SUPPRESS, help="print JSON")


def add_source(parser: argparse.ArgumentParser) -> None:
    names = mrcudapy.Machine.example_names()
    group = parser.add_mutually_exclusive_group()
    group.add_argument(
        "--from",
        dest="source",
        metavar="FILE",
        default=argparse.SUPPRESS,
        help="read a snapshot (- for standard input), not this machine",
    )
    group.add_argument(
        "--example",
        choices=names,
        metavar="NAME",
        default=argparse.SUPPRESS,
        help=f"read a bundled machine: {', '.join(names)}",
    )


def build() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="mrcudapy",
        description="Know your GPUs before you use them. With no command, report this machine's.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"mrcudapy {mrcudapy.__version__}")
    parser.add_argument(
        "--cmake-dir", action="store_true", help="print the folder of the CMake package"
    )
    add_json(parser)
    add_source(parser)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")

    def command(
        name: str, summary: str, *, reads: bool = True, prints: bool = True
    ) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        sub.set_defaults(reads=reads)
        if prints:
            add_json(sub)
        if reads:
            add_source(sub)
        return sub

    show = command("show", "everything about each GPU")
    show.add_argument(
        "gpus", nargs="*", metavar="GPU", help="an ordinal, UUID prefix or PCI address"
    )
    show.add_argument("--attributes", action="store_true", help="list every CUDA attribute too")
    command("topo", "how the GPUs are linked")
    command("doctor", "why CUDA does not work, and what to do")
    snapshot = command("snapshot", "save the machine as JSON")
    snapshot.add_argument(
        "file", nargs="?", default="-", help="a file or folder (default: standard output)"
    )
    snapshot.add_argument("--name", help="record this name, not the host's")
    snapshot.add_argument(
        "--anonymize", action="store_true", help="replace the host name, UUIDs and processes"
    )
    return parser


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = build()
    defaults = argparse.Namespace(json=False, source=None, example=None, reads=True)
    args = parser.parse_args(sys.argv[1:] if argv is None else argv, defaults)
    given = [value for value in (args.source, args.example) if value is not None]
    if len(given) > 1:
        parser.error("--from and --example exclude each other")
    if given and not args.reads:
        parser.error(f"{args.command} works on this machine only, not on a snapshot")
    args.command = args.command or "report"
    return args
