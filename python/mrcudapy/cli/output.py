"""Plain text and JSON. Nothing here needs rich."""

import enum
import json
from collections.abc import Iterable, Mapping

from mrcudapy import Diagnosis


def printable(text: str) -> str:
    """Escape whatever could drive a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def version(parts: tuple[int, int] | None) -> str | None:
    return None if parts is None else f"{parts[0]}.{parts[1]}"


def size(count: int | None) -> str | None:
    if count is None:
        return None
    for shift, unit in [(30, "GiB"), (20, "MiB"), (10, "KiB")]:
        if count >> shift:
            return f"{count / (1 << shift):.1f}".removesuffix(".0") + f" {unit}"
    return counted(count, "byte")


def ranges(numbers: Iterable[int]) -> str:
    """[0, 1, 2, 5] as "0-2,5"."""
    runs: list[list[int]] = []
    for number in sorted(numbers):
        if runs and runs[-1][1] == number - 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    return ",".join(str(a) if a == b else f"{a}-{b}" for a, b in runs)


def record(value: object) -> dict[str, object]:
    """A record's fields, spelled as in a snapshot."""
    names: tuple[str, ...] = getattr(value, "__match_args__", ())
    return {name: jsonable(getattr(value, name)) for name in names if name != "live"}


def jsonable(value: object) -> object:
    if isinstance(value, enum.Enum):
        return value.name.lower()
    if hasattr(value, "__match_args__"):
        return record(value)
    if isinstance(value, Mapping):
        return {jsonable(key): jsonable(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return version(value)
    return [jsonable(item) for item in value] if isinstance(value, list) else value


def diagnosis_json(diagnosis: Diagnosis) -> dict[str, object]:
    return {"ok": diagnosis.ok, **record(diagnosis)}


def print_json(value: object) -> None:
    print(json.dumps(jsonable(value), indent=2))
