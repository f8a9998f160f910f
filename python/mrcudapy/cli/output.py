"""Messages and JSON. Nothing here needs rich."""

import argparse
import contextlib
import json
import sys
from collections.abc import Mapping

from mrcudapy import Diagnosis, Machine
from mrcudapy._views.words import printable


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", default=argparse.SUPPRESS, help="print JSON")


def tell(message: str) -> None:
    """One line that is no part of the result."""
    with contextlib.suppress(OSError):  # A terminal that has gone must not change the result.
        print("mrcudapy:", printable(message), file=sys.stderr, flush=True)


def explain(error: Exception) -> str:
    """Its message, safe to print."""
    if isinstance(error, OSError) and error.filename:
        return printable(f"{error.filename}: {error.strerror}")
    return "\n".join(map(printable, str(error).split("\n")))


def diagnosis_json(diagnosis: Diagnosis) -> dict[str, object]:
    return {"ok": diagnosis.ok, **diagnosis.to_dict()}


def print_json(document: Mapping[str, object], machine: Machine | None = None) -> None:
    """`document` may hold records. It says whether `machine` is simulated."""
    origin = {} if machine is None else {"simulated": machine.simulated}
    print(json.dumps({**document, **origin}, indent=2, default=lambda record: record.to_dict()))
