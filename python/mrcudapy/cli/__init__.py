"""The `mrcudapy` command. Each subcommand is a module in `commands`."""

import importlib
import io
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

import mrcudapy
from mrcudapy.cli.output import explain
from mrcudapy.cli.parser import failure_status, parse


def main(argv: Sequence[str] | None = None) -> int:
    """Exit 0 for an answer, 1 for a failed check, 2 for bad usage or input."""
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # Closed, as by >&-.
            setattr(sys, name, io.StringIO())
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    args = parse(argv)
    if args.cmake_dir:
        print(Path(mrcudapy.__file__).parent / "lib" / "cmake" / "mrcudapy")
        return 0
    try:
        # Imported late, so that a command loads only what it needs.
        status: int = importlib.import_module(f"mrcudapy.cli.commands.{args.command}").run(args)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except (ValueError, LookupError, OSError, RuntimeError) as error:
        print("mrcudapy:", explain(error), file=sys.stderr)
        bad_input = isinstance(error, ValueError | LookupError | OSError)
        return failure_status(args.command, 2 if bad_input else 1)
    return status
