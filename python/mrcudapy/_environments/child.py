"""Runs the user's Python, with a deadline."""

import contextlib
import os
import signal
import subprocess
import tempfile
from typing import IO

KEPT_BYTES = 16 << 20


def last_lines(file: IO[bytes]) -> list[str]:
    file.seek(max(file.seek(0, os.SEEK_END) - KEPT_BYTES, 0))
    return file.read().decode(errors="replace").strip().splitlines()


def run_child(command: list[str], seconds: float) -> tuple[int, list[str], list[str]]:
    """Its status, and the lines of its stdout and stderr. Raises TimeoutError after `seconds`."""
    # Files, since a process that it leaves behind would hold a pipe open.
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        child = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=errors, start_new_session=True
        )
        try:
            return child.wait(seconds), last_lines(output), last_lines(errors)
        except subprocess.TimeoutExpired:
            raise TimeoutError from None
        finally:
            if child.poll() is None:
                os.killpg(child.pid, signal.SIGKILL)
                with contextlib.suppress(subprocess.TimeoutExpired):  # The driver may hold it.
                    child.wait(1)
