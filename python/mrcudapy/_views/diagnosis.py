"""A `Diagnosis`: cause, evidence and remedy, and what could not be checked."""

from collections.abc import Callable, Iterator

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from mrcudapy import Diagnosis, Finding, Severity
from mrcudapy._views.parts import labelled, text
from mrcudapy._views.words import counted

SEVERITY_STYLES = {
    Severity.ERROR: "bold red",
    Severity.WARNING: "bold yellow",
    Severity.INFO: "bold cyan",
}


def finding_block(finding: Finding) -> Table:
    title = text(finding.cause[:1].upper() + finding.cause[1:], "bold") + text(
        f" [{finding.id}]", "dim"
    )
    return labelled(
        [
            (text(finding.severity.name.lower(), SEVERITY_STYLES[finding.severity]), title),
            (text("evidence", "dim"), text(finding.evidence)),
            (text("remedy", "dim"), text(finding.remedy)),
        ]
    )


def unchecked_rows(
    diagnosis: Diagnosis, names_of: Callable[[list[str]], str]
) -> list[tuple[Text, Text]]:
    """One row for the checks that share a reason and their GPUs."""
    gpus: dict[tuple[str, str], list[str]] = {}
    for each in diagnosis.unchecked:
        gpus.setdefault((each.check, each.reason), []).extend([each.gpu] if each.gpu else [])
    checks: dict[tuple[str, str], list[str]] = {}
    for (check, reason), uuids in gpus.items():
        checks.setdefault((f" of {names_of(uuids)}" if uuids else "", reason), []).append(check)
    return [
        (text("unchecked", "bold"), text(f"{', '.join(names)}{where}: {reason}"))
        for (where, reason), names in checks.items()
    ]


def diagnosis_view(diagnosis: Diagnosis) -> Iterator[RenderableType]:
    for finding in diagnosis.findings:
        yield from (finding_block(finding), "")
    if rows := unchecked_rows(diagnosis, lambda uuids: counted(len(set(uuids)), "GPU")):
        yield from (labelled(rows), "")
    errors = sum(finding.severity is Severity.ERROR for finding in diagnosis.findings)
    if diagnosis.ok:
        yield text("ok  ", "bold green") + text("No error was found.")
    else:
        yield text("failed  ", "bold red") + text(f"{counted(errors, 'error')}.")
