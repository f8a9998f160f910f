"""The user's command, which this process becomes."""

import os
import shutil
import signal
from collections.abc import Mapping, Sequence
from typing import NoReturn


class Job:
    """Make it first, so that a mistake in the command shows before any wait."""

    def __init__(self, words: Sequence[str], usage: str) -> None:
        self.words = list(words[1:] if words and words[0] == "--" else words)
        if not self.words:
            raise ValueError(f"name the command to run, as in: mrcudapy {usage} -- python train.py")
        path = shutil.which(self.words[0])
        if path is None:
            raise ValueError(f"{self.words[0]!r} is not a program that can be run")
        self.path = path

    def become(self, variables: Mapping[str, str]) -> NoReturn:
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        os.execve(self.path, self.words, {**os.environ, **variables})
