"""The user's command."""

import argparse
import codecs
import contextlib
import os
import shutil
import signal
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NoReturn

IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)


def add_indices(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--indices", action="store_true", help="name GPUs by number, not by UUID")


def add_program(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("program", nargs=argparse.REMAINDER, metavar="-- COMMAND")


def why_not_found(name: str) -> str:
    if "/" not in name:
        return "it is not on PATH" + f". For the file here, write ./{name}" * os.path.isfile(name)  # noqa: PTH113
    if os.path.isdir(name):  # noqa: PTH112 (These take a name of any length.)
        return "it is a folder"
    if os.access(name, os.F_OK):
        return "it lacks the execute permission, which chmod +x gives"
    return "there is no such file"


def script_problem(path: str) -> str | None:
    """Why the kernel would refuse this script. Its own errors name the wrong cause."""
    try:
        with Path(path).open("rb") as file:
            start = file.read(256)  # As much as the kernel reads.
    except OSError:
        return None  # A binary may be executable and not readable.
    if start.startswith(codecs.BOM_UTF8 + b"#!"):
        return "a byte order mark comes before its #! line; save it without one"
    if not start.startswith(b"#!"):
        return None if b"\0" in start else "it does not start with a line such as #!/bin/bash"
    line = start[2:].split(b"\n")[0]
    if not (words := line.split()):
        return "its #! line names no interpreter"
    # After an option, the carriage return reaches the interpreter, and Python's ignores it.
    if line.endswith(words[-1] + b"\r") and not (len(words) > 1 and words[-1].startswith(b"-")):
        return "it has Windows (CRLF) line endings; convert it with dos2unix"
    interpreter = os.fsdecode(words[0])
    return None if Path(interpreter).exists() else f"its interpreter {interpreter} does not exist"


class Job:
    """Make it first, so that a mistake in the command shows before any wait."""

    def __init__(self, words: Sequence[str], usage: str) -> None:
        self.words = list(words[1:] if words and words[0] == "--" else words)
        if not self.words:
            raise ValueError(f"name the command to run, as in: mrcudapy {usage} -- python train.py")
        path = shutil.which(self.words[0])
        name = self.words[0]
        if path is None:
            raise ValueError(f"{name!r} is not a program that can be run: {why_not_found(name)}")
        if problem := script_problem(path):
            raise ValueError(f"{name!r} cannot be run: {problem}")
        self.path = path

    @staticmethod
    def environment(variables: Mapping[str, str]) -> dict[str, str]:
        """Ours, less the locale that Python sets for itself where there is none."""
        found = dict(os.environ)
        with contextlib.suppress(OSError):
            if b"\0LC_CTYPE=" not in b"\0" + Path("/proc/self/environ").read_bytes():
                found.pop("LC_CTYPE", None)
        return found | dict(variables)

    def become(self, variables: Mapping[str, str]) -> NoReturn:
        for number in IGNORED_BY_PYTHON:
            signal.signal(number, signal.SIG_DFL)
        os.execve(self.path, self.words, self.environment(variables))


def shell_status(status: int) -> int:
    """What a shell gives for a job's status, which is minus the signal if one killed it."""
    return status if status >= 0 else 128 - status
