"""Sizes, times and versions, as people type them."""

import math
import re
from argparse import ArgumentTypeError
from fractions import Fraction
from typing import Literal

NUMBER = r"([0-9]+\.?[0-9]*|\.[0-9]+)"
SECONDS = {
    name: seconds
    for names, seconds in [
        ("ms", 0.001),
        ("s sec secs second seconds", 1),
        ("m min mins minute minutes", 60),
        ("h hr hrs hour hours", 3600),
        ("d day days", 86400),
    ]
    for name in names.split()
}


def refuse_comma(text: str) -> None:
    if "," in text:
        raise ArgumentTypeError(f"{text!r} is ambiguous: use a point for decimals, and no commas")


def size(text: str) -> int:
    """G and GiB are 2**30, as in Slurm and Docker; GB is 10**9."""
    refuse_comma(text)
    match = re.fullmatch(NUMBER + r"\s*(?:([kmgt])(i?)(b?)|(b|bytes?))?", text.strip(), re.I | re.A)
    if not match:
        raise ArgumentTypeError(f"{text!r} is not a size such as 20GiB, 20GB or 500M")
    number, prefix, binary, letter, plain = match.groups()
    if not prefix and not plain and Fraction(number):
        raise ArgumentTypeError(f"{text!r} is ambiguous: give a unit, such as {number}GiB")
    if prefix and prefix.isupper() and letter == "b":
        raise ArgumentTypeError(f"{text!r} is ambiguous: it could be bits. Write {prefix}{binary}B")
    base = 1000 if letter and not binary else 1024
    return math.ceil(
        Fraction(number) * Fraction(base) ** (1 + "kmgt".index(prefix.lower()) if prefix else 0)
    )


def duration(text: str) -> float:
    """Seconds, from 90s, 10 min, 1h30m, 1:30:00 or forever."""
    refuse_comma(text)
    spelled = text.strip().lower()
    if spelled in ("forever", "inf", "0"):
        return 0.0 if spelled == "0" else math.inf
    if clock := re.fullmatch(r"([0-9]+):([0-5][0-9]):([0-5][0-9])", spelled):
        spelled = "{}h{}m{}s".format(*clock.groups())
    if re.fullmatch(r"[0-9.:]+", spelled):
        raise ArgumentTypeError(f"{text!r} is ambiguous: give units, such as 90s, 10m or 1h30m")
    part = NUMBER + r"\s*([a-z]+)\s*"
    parts = re.findall(part, spelled)
    if not parts or re.sub(part, "", spelled) or any(unit not in SECONDS for _, unit in parts):
        raise ArgumentTypeError(f"{text!r} is not a time such as 90s, 10m, 1h30m or forever")
    return sum(float(number) * SECONDS[unit] for number, unit in parts)


def version(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]{1,2})(?:\.([0-9]{1,2})(?:\.[0-9]+)?)?", text.strip())
    if not match or (not match[2] and int(match[1]) >= 30):
        raise ArgumentTypeError(f"{text!r} is not a version such as 8.0 or 12.8")
    return int(match[1]), int(match[2] or 0)


def count(text: str) -> int | Literal["all"]:
    if text.strip().lower() == "all":
        return "all"
    try:
        return int(text)
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not a number of GPUs, or all") from None


def exit_status(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,3}", text) or not 0 < int(text) < 256:
        raise ArgumentTypeError(f"{text!r} is not an exit status from 1 to 255")
    return int(text)


def names(text: str) -> list[str]:
    return re.split(r"[\s,;]+", text.strip())


def numbers(text: str) -> list[int]:
    """Such as "0,2-3"."""
    found: list[int] = []
    for part in text.split(","):
        match = re.fullmatch(r"\s*([0-9]{1,4})(?:-([0-9]{1,4}))?\s*", part)
        if not match or int(match[2] or match[1]) < int(match[1]):
            raise ArgumentTypeError(f"{text!r} is not a list of GPUs, such as 7 or 0,2-3")
        found += range(int(match[1]), int(match[2] or match[1]) + 1)
    return found
