"""`mrcudapy doctor`: cause, evidence and remedy."""

import argparse

from mrcudapy import capture, diagnose
from mrcudapy.cli.output import counted, diagnosis_json, print_json
from mrcudapy.cli.source import chosen_machine
from mrcudapy.cli.terminal import finding_block, heading, show, text


def run(args: argparse.Namespace) -> int:
    machine = chosen_machine(args, capture)
    diagnosis = diagnose(machine)
    if args.json:
        print_json(diagnosis_json(diagnosis))
    else:
        show(heading(machine))
        for finding in diagnosis.findings:
            show("", finding_block(finding))
        if diagnosis.ok:
            started = (
                "CUDA starts and sees" if machine.evidence.cuda_error == 0 else "No error among"
            )
            show(
                "",
                text("ok  ", "bold green")
                + text(f"{started} {counted(len(machine.visible), 'GPU')}."),
            )
    return 0 if diagnosis.ok else 1
