"""`mrcudapy completion`: a script with which a shell completes this command's words."""

import argparse

import shtab

from mrcudapy.cli import commands
from mrcudapy.cli.parser import build, command_parsers

PATHS = ("FILE", "PATH", "TARGET", "-- COMMAND")


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=["bash", "zsh"])


def run(args: argparse.Namespace) -> int:
    parser = build()
    for name, each in command_parsers(parser).items():
        commands.load(name).add_flags(each)
    for each in parser, *command_parsers(parser).values():
        for action in each._actions:
            if action.metavar in PATHS or action.dest == "file":
                action.complete = shtab.FILE  # type: ignore[attr-defined]
    print(shtab.complete(parser, args.shell))
    return 0
