"""What `str()` and a notebook show for a record. The bindings call these."""

import io
from collections.abc import Iterator

from rich.console import Console, RenderableType

from mrcudapy import Diagnosis, Machine, PeerMatrix
from mrcudapy._views.diagnosis import diagnosis_view
from mrcudapy._views.machine import machine_view
from mrcudapy._views.parts import UNWRAPPED, heading, rendered, text
from mrcudapy._views.peers import peers_view

Record = Machine | PeerMatrix | Diagnosis

GRID_COLUMNS = 100
HTML = '<pre style="line-height:1.25; white-space:pre-wrap">{code}</pre>'


class AsciiSink(io.StringIO):
    """Makes rich draw in ASCII, which any log can hold."""

    encoding = "ascii"


def paper() -> Console:
    """The same text for the same record, whatever terminal the program has."""
    return Console(
        file=AsciiSink(),
        width=UNWRAPPED,
        color_system=None,
        force_jupyter=False,
        record=True,
    )


def view(record: Record, console: Console) -> Iterator[RenderableType]:
    if isinstance(record, PeerMatrix):
        yield from peers_view(record, GRID_COLUMNS)
    elif isinstance(record, Diagnosis):
        yield from diagnosis_view(record)
    else:
        yield heading(record)
        if not record.visible:
            yield from ("", text("No GPU is visible. mrcudapy.diagnose() says why."))
        yield from machine_view(record, console.options)


def as_text(record: Record) -> str:
    console = paper()
    return rendered(console, view(record, console))


def as_html(record: Record) -> str:
    console = paper()
    for part in view(record, console):
        console.print(part)
    return console.export_html(code_format=HTML, inline_styles=True)
