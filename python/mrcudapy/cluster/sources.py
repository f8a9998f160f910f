"""Snapshots from files, and host names from lists."""

import itertools
import os
import re
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from mrcudapy import Machine, SnapshotError
from mrcudapy.cluster.results import NodeError

MAX_HOSTS = 1_000_000
BATCH = 64
SNAPSHOT_NAME = re.compile(r"\.json(\.(gz|bz2|xz|zst))?$", re.IGNORECASE)


def load(path: Path) -> Machine | NodeError:
    if path.is_fifo() and SNAPSHOT_NAME.search(path.name):  # `fleet <(...)` has no such name.
        return NodeError(str(path), "it is a pipe, not a file")
    try:
        return Machine.load(path)
    except SnapshotError as error:
        return NodeError(str(path), str(error).removeprefix(f"{path}: "))
    except OSError as error:
        return NodeError(str(path), "holds no .json file" if path.is_dir() else str(error.strerror))


def files_in(path: Path) -> list[Path]:
    return sorted(file for file in path.glob("*") if SNAPSHOT_NAME.search(file.name)) or [path]


def load_all(
    paths: Iterable[str | os.PathLike[str]] | os.PathLike[str],
) -> Iterator[Machine | NodeError]:
    """Each file's snapshot, or why it has none. A bad file never raises.

    Args:
        paths: Files and folders. A folder stands for its .json files.
    """
    given = [paths] if isinstance(paths, str | os.PathLike) else paths
    # A file that is named twice is one node.
    files = iter({f.absolute(): f for path in given for f in files_in(Path(path))}.values())
    with ThreadPoolExecutor(4) as pool:
        # In batches, so that memory does not grow with the fleet.
        while batch := list(itertools.islice(files, BATCH)):
            yield from pool.map(load, batch)


def expand_hosts(text: str) -> list[str]:
    """The host names that a list stands for.

    Args:
        text: Names between commas or spaces, with Slurm's ranges, such as "a,node[01-03,7]".

    Raises:
        ValueError: If it is no such list, or names over a million hosts.
    """
    entry = r"(?:[^\s,\[\]]|\[[0-9]+(?:-[0-9]+)?(?:,[0-9]+(?:-[0-9]+)?)*\])+"
    if re.sub(entry, "", text).strip(", \t\r\n"):
        raise ValueError(f"{text[:200]!r} is not a list of hosts such as a,b or node[01-16]")
    hosts: list[str] = []
    for pattern in re.findall(entry, text):
        names = [""]
        for position, part in enumerate(re.split(r"[\[\]]", pattern)):
            endings = numbers_in(part) if position % 2 else [part]
            if len(hosts) + len(names) * len(endings) > MAX_HOSTS:
                raise ValueError(f"{pattern!r} names more than {MAX_HOSTS:,} hosts")
            names = [name + ending for name in names for ending in endings]
        hosts += names
    return hosts


def numbers_in(ranges: str) -> list[str]:
    numbers: list[str] = []
    for each in ranges.split(","):
        first, _, last = each.partition("-")
        span = range(int(first), int(last or first) + 1)
        if not span or span.stop - span.start > MAX_HOSTS:
            raise ValueError(f"the range {each!r} runs backwards, or is too long")
        numbers += [str(number).zfill(len(first)) for number in span]
    return numbers
