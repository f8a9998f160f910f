"""Reads the command line. Each command states its own flags."""

import argparse
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

import mrcudapy
from mrcudapy._views.words import printable
from mrcudapy.cli import commands
from mrcudapy.cli.output import add_json
from mrcudapy.cli.source import add_source, add_timeout

RUN_A_JOB = ("run", "watch", "bind", "simulate")


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.print_usage(sys.stderr)
        self.exit(failure_status(self.prog.split()[-1], 2), f"{self.prog}: {printable(message)}\n")


class CommandParser(Parser):
    """Gets its flags only if its command is chosen."""

    def parse_known_args(self, *args: Any, **kwargs: Any) -> Any:  # noqa: ANN401
        self.set_defaults(reads=False)
        commands.load(self.prog.split()[-1]).add_flags(self)
        return super().parse_known_args(*args, **kwargs)


def failure_status(command: str, usual: int) -> int:
    """A command's failure must not be mistaken for that of the job that it runs."""
    return 125 if command in RUN_A_JOB else usual


def build() -> argparse.ArgumentParser:
    parser = Parser(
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
    add_timeout(parser, dest="report_timeout")
    group = parser.add_subparsers(dest="command", metavar="COMMAND", parser_class=CommandParser)
    for name, summary in commands.SUMMARIES.items():
        group.add_parser(name, help=summary, description=summary, allow_abbrev=False)
    return parser


def command_parsers(parser: argparse.ArgumentParser) -> dict[str, argparse.ArgumentParser]:
    return next(each.choices for each in parser._actions if isinstance(each.choices, dict))


def hint(parser: argparse.ArgumentParser, args: argparse.Namespace, word: str) -> str:
    if not word.startswith("-"):
        return ". Put -- before the command" if args.command == "simulate" else ""
    import difflib

    nearest = difflib.get_close_matches(word.split("=")[0], parser._option_string_actions, 1)
    return f". Did you mean {nearest[0]}?" if nearest else ""


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = build()
    defaults = argparse.Namespace(json=False, source=None, example=None, reads=True)
    words = list(sys.argv[1:] if argv is None else argv)
    # Its flags follow MACHINE, where argparse would take them for the command.
    end = words.index("--") if words[:1] == ["simulate"] and "--" in words else len(words)
    args, unknown = parser.parse_known_args(words[:end], defaults)
    if args.command == "simulate":
        args.program = words[end + 1 :]
    args.command = args.command or "report"
    parser = command_parsers(parser).get(args.command, parser)  # Its usage is the one to show.
    if unknown:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}{hint(parser, args, unknown[0])}")
    given = [value for value in (args.source, args.example) if value is not None]
    if len(given) > 1:
        parser.error("--from and --example exclude each other")
    if given and not args.reads:
        parser.error(f"{args.command} takes neither --from nor --example")
    if args.command != "report" and args.report_timeout is not None:
        parser.error("--timeout goes after the command")
    probes = [vars(args)[flag] for flag in ("deep", "bench", "verify") if flag in args]
    if probes and args.force and not any(probes):
        parser.error("--force needs --deep")
    for flag in ("duration", "seed") if "deep" in args and not args.deep else ():
        if getattr(args, flag) is not None:
            parser.error(f"--{flag} needs --deep")
    return args
