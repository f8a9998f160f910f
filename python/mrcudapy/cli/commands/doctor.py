"""`mrcudapy doctor`: cause, evidence and remedy, and what could not be checked."""

import argparse

from rich.text import Text

from mrcudapy import Diagnosis, Machine, Severity, capture, diagnose
from mrcudapy._views.diagnosis import finding_block, unchecked_rows
from mrcudapy._views.parts import gpu_names, heading, labelled, text
from mrcudapy._views.self_tests import rates_tables, tested_rows
from mrcudapy._views.words import counted
from mrcudapy.cli.output import add_json, diagnosis_json, print_json
from mrcudapy.cli.probing import add_deep, with_self_tests
from mrcudapy.cli.source import add_source, add_target, add_timeout, chosen_code, chosen_machine
from mrcudapy.cli.terminal import console, show


def add_flags(parser: argparse.ArgumentParser) -> None:
    add_json(parser)
    add_source(parser)
    parser.add_argument(
        "--strict", action="store_true", help="fail on warnings too, and on a GPU left unchecked"
    )
    parser.add_argument("--expect-gpus", type=int, metavar="N", help="fail if fewer GPUs work")
    add_target(parser, "also check that each GPU can run")
    add_timeout(parser)
    add_deep(parser)


def objections(machine: Machine, diagnosis: Diagnosis) -> dict[str, int]:
    """What --strict fails on."""
    return {
        "warning": sum(finding.severity is Severity.WARNING for finding in diagnosis.findings),
        "skipped self-test": sum(
            gpu.self_test is not None and gpu.self_test.skipped is not None for gpu in machine.gpus
        ),
        "unread GPU": sum(gpu.health is None for gpu in machine.gpus),
        "unjudged target": int(any(each.check == "code" for each in diagnosis.unchecked)),
    }


def verdict(machine: Machine, diagnosis: Diagnosis, *, ok: bool) -> Text:
    errors = sum(finding.severity is Severity.ERROR for finding in diagnosis.findings)
    counts = {"error": errors} | objections(machine, diagnosis)
    found = ", ".join(counted(count, noun) for noun, count in counts.items() if count)
    words = [f"{found}."] if found else []
    if missed := len({each.check for each in diagnosis.unchecked}):
        words.append(f"{counted(missed, 'check')} could not be made.")
    if not ok:
        return text("failed  ", "bold red") + text(" ".join(words))
    started = "CUDA starts and sees" if machine.evidence.cuda_error == 0 else "No error among"
    return text("ok  ", "bold green") + text(
        " ".join([f"{started} {counted(len(machine.visible), 'GPU')}.", *words])
    )


def run(args: argparse.Namespace) -> int:
    code = None if args.target is None else chosen_code(args.target, args.python)
    machine = chosen_machine(args, lambda: capture(args.timeout))
    diagnosis = diagnose(machine, expect_gpus=args.expect_gpus, code=code)
    if args.deep:
        machine = with_self_tests(machine, args)
        diagnosis = diagnose(machine, expect_gpus=args.expect_gpus, code=code)
    ok = diagnosis.ok and not (args.strict and any(objections(machine, diagnosis).values()))
    if args.json:
        tests = [gpu.self_test for gpu in machine.gpus if gpu.self_test is not None]
        print_json(diagnosis_json(diagnosis) | {"ok": ok, "self_tests": tests}, machine)
    else:
        show(heading(machine))
        for finding in diagnosis.findings:
            show("", finding_block(finding))
        for rates in rates_tables(machine, console().width):
            show("", rates)
        missed = unchecked_rows(diagnosis, lambda uuids: gpu_names(machine, uuids))
        if rows := tested_rows(machine) + missed:
            show("", labelled(rows))
        show("", verdict(machine, diagnosis, ok=ok))
    return 0 if ok else 1
