"""The terminal that the commands draw on."""

import functools
import os
import sys

from rich.console import Console, RenderableType

from mrcudapy._views.parts import UNWRAPPED, rendered


class RaisingConsole(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError


@functools.cache
def console() -> Console:
    return RaisingConsole(
        markup=False,
        emoji=False,
        highlight=False,
        color_system=None if os.environ.get("NO_COLOR") else "auto",
        width=None if sys.stdout.isatty() or os.environ.get("COLUMNS") else UNWRAPPED,
    )


def show(*parts: RenderableType) -> None:
    print(rendered(console(), parts))
