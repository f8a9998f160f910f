"""Whether the files on the disk are those that the environment's records mean."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from mrcudapy import Severity
from mrcudapy._environments.cures import Installer
from mrcudapy._environments.reader import Problem
from mrcudapy._environments.records import Distribution, Environment
from mrcudapy._environments.target import Target

FOR_A_GPU = re.compile(r"gpu|cuda|cu\d\d")


def size_of(path: str) -> str | None:
    return str(Path(path).stat().st_size) if Path(path).is_file() else None


def winners(path: str, claimants: list[Distribution]) -> list[Distribution]:
    """Those whose copy is on the disk. Sizes nearly always tell, and hashing is slow."""
    found = [each for each in claimants if each.files[path].size == size_of(path)]
    if len({each.files[path].digest for each in found}) < 2:
        return found
    import base64
    import hashlib

    digest = hashlib.sha256()
    with Path(path).open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    real = "sha256=" + base64.urlsafe_b64encode(digest.digest()).decode().rstrip("=")
    return [each for each in found if each.files[path].digest == real]


def contested(
    environment: Environment, used: list[Distribution]
) -> Iterator[tuple[str, list[Distribution]]]:
    """Files that several claim, with other contents. Unrelated packages share Python files
    harmlessly, so those count only between builds of one project."""
    for each in (each for each in used if each.libraries):
        builds = [e for e in environment.distributions.values() if e.project == each.project]
        for path in each.files if len(builds) > 1 else each.libraries:
            claimants = environment.owners.get(path) or [e for e in builds if path in e.files]
            if len(claimants) > 1 and len({e.files[path] for e in claimants}) > 1:
                yield path, claimants


def overwritten(
    environment: Environment,
    target: Target,
    required: list[Distribution],
    installer: Installer,
    failing: set[str],
) -> Iterator[Problem]:
    """Files of the target, or of what it requires, that another distribution has replaced.

    A copy that is among the `failing` files is not the one to keep.
    """
    told = set()
    used = [*target.distributions, *required]
    for path, claimants in contested(environment, used):
        names = {each.name for each in claimants}
        for_gpu = [e for e in claimants if FOR_A_GPU.search(e.name) or f"{e.name}-cpu" in names]
        if not for_gpu:
            continue
        won = winners(path, claimants)
        for loser in (each for each in claimants if won and each not in won and each in used):
            winner = won[0]
            if (winner, loser) in told:
                continue
            told.add((winner, loser))
            keep, severity, name = loser, Severity.ERROR, "files_overwritten"
            if loser not in for_gpu:
                keep, severity = winner, Severity.INFO
            elif (
                winner in for_gpu
                and winner in used
                and loser is not target.named
                and failing.isdisjoint(winner.libraries)
            ):
                keep, severity, name = winner, Severity.WARNING, "load_uncertain"
            others = [e for e in environment.users_of(winner) if e not in used and keep is loser]
            yield Problem(
                severity,
                name,
                f"installing {winner} has overwritten files of {loser}",
                f"both claim {path}, and the copy there is {winner.name}'s",
                f"Keep only {keep.name}: run "
                f"{installer.command('uninstall', winner.name, loser.name)}, and "
                f"{installer.again(keep)}."
                + "".join(
                    f" {e.name} asks for the other, so give it an environment of its own."
                    for e in others[:1]
                ),
            )


def lost_starts(each: Distribution) -> list[str]:
    """The __init__.py of its packages that are gone. The folder still imports, with nothing in it.

    An empty one, such as that of nvidia/, is no loss.
    """
    starts = tuple(f"{top}/__init__.py," for top in each.top_levels)
    claims = each.claims(line for line in each.record if line.startswith(starts))
    return [path for path, claim in claims if claim.size != "0" and size_of(path) is None]


def holds_libraries(folder: Path, each: Distribution) -> bool:
    return any(path.startswith(f"{folder}/") for path in each.libraries)


def hidden(environment: Environment, target: Target) -> Iterator[Problem]:
    """Packages with libraries, for which `import` takes a copy that comes earlier in the path."""
    for each in (each for each in target.distributions if not each.editable):
        for own in (each.info.parent / top for top in each.top_levels):
            starts = (Path(folder, own.name, "__init__.py") for folder in environment.python.path)
            taken = next((start.parent for start in starts if os.path.lexists(start)), own)
            if not holds_libraries(own, each) or not os.path.lexists(own / "__init__.py"):
                continue
            if taken.samefile(own):
                continue
            is_built = any(taken.rglob("*.so"))
            if is_built and str(taken) in target.modules:
                continue  # It is the one that was judged.
            yield Problem(
                Severity.WARNING if is_built else Severity.ERROR,
                "load_uncertain" if is_built else "library_missing",
                f"another copy of {own.name}{'' if is_built else ', with no compiled code,'} "
                f"hides the one that {each} installed",
                f"Python takes {taken}, and not {own}",
                f"Take {taken.parent} out of PYTHONPATH, or whatever else puts it first in "
                "sys.path, or remove that copy.",
            )


def unrecorded(
    environment: Environment, target: Target, required: list[Distribution], installer: Installer
) -> Iterator[Problem]:
    """Files that are gone or changed. conda and Debian keep other records."""
    for each in [*target.distributions, *(e for e in required if e.name.startswith("nvidia-"))]:
        if each.from_conda or each.editable or each.info.suffix != ".dist-info":
            continue
        lost = [path for path in lost_starts(each) if holds_libraries(Path(path).parent, each)]
        if lost and each in target.distributions:
            yield Problem(
                Severity.ERROR,
                "library_missing",
                f"part of {each} has been removed, as uninstalling another build of it does",
                f"{lost[0]} is gone",
                f"Run {installer.again(each)}.",
            )
            continue
        evidence = None
        if not each.has_record:
            if str(each.info).startswith("/usr/lib"):
                continue
            evidence = f"{each.info}/RECORD is missing or damaged"
        for path in each.libraries:
            sizes = {owner.libraries[path].size for owner in environment.owners[path]}
            if size_of(path) is None:
                evidence = f"{path} is {'no file' if os.path.lexists(path) else 'gone'}"
            elif not sizes & {size_of(path), ""}:
                evidence = evidence or f"{path} is not the size that RECORD gives"
        if evidence:
            yield Problem(
                Severity.WARNING,
                "load_uncertain",
                f"the files of {each} are not as its installer recorded them",
                evidence,
                f"Run {installer.again(each)}.",
            )
