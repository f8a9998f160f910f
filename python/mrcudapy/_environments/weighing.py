"""How much each failure to load matters to a package."""

import re
from pathlib import Path

from mrcudapy import Severity
from mrcudapy._environments.cures import TOOLKIT, stem_of
from mrcudapy._environments.reader import Failure, Library


def bare(path: str) -> str:
    """A module's path with no ending."""
    return str(Path(path).parent / Path(path).name.partition(".")[0])


def family(library: Library) -> str:
    """Builds of one library for several versions of CUDA differ only in their digits."""
    path = Path(library.path)
    return str(path.parent / re.sub(r"\d+", "", path.name))


def is_grave(library: Library, failure: Failure) -> bool:
    """It is not if the file lacks only something beyond CUDA, which a user may well not want."""
    if failure.kind in ("not_found", "out_of_reach"):
        return stem_of(failure.library) in TOOLKIT
    if failure.kind == "no_symbol" and not failure.library:  # A plugin counts on its host.
        return library.has_kernels or library.is_module
    return True


def weighed(failures: dict[Library, list[Failure]], vital: set[str]) -> dict[Failure, Severity]:
    """An error stops a `vital` module, or every kernel. The worst come first."""
    # A package uses one of each family, so that is judged by a build that loads, or by the newest.
    best: dict[str, Library] = {}
    for each in sorted(
        failures, key=lambda e: (not failures[e], len(e.path), e.path), reverse=True
    ):
        best.setdefault(family(each), each)
    used = [each for each in failures if best[family(each)] is each or bare(each.path) in vital]
    main = [each for each in used if each.has_kernels and not each.is_nvidias]
    main = main or [each for each in used if each.is_module] or used
    all_fail = all(failures[each] for each in main)
    any_grave = any(is_grave(each, failure) for each in main for failure in failures[each])

    severities: dict[Failure, Severity] = {}
    for library in used:
        for failure in failures[library]:
            grave = is_grave(library, failure)
            severity = Severity.WARNING if grave else Severity.INFO
            if bare(library.path) in vital or (all_fail and library in main and grave == any_grave):
                severity = Severity.ERROR
            severities[failure] = max(severity, severities.get(failure, severity))
    return dict(sorted(severities.items(), key=lambda item: item[1], reverse=True))
