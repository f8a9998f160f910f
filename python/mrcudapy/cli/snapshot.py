"""`mrcudapy snapshot`: save the machine."""

import argparse
import re
import sys
from pathlib import Path

from mrcudapy import capture
from mrcudapy.cli.output import printable
from mrcudapy.cli.probing import measure_all, verify_all
from mrcudapy.cli.source import chosen_machine


def run(args: argparse.Namespace) -> int:
    machine = chosen_machine(args, capture)
    if args.bench and machine.visible:
        machine = machine.with_results(measure_all(machine.visible))
    if args.verify and machine.visible:
        machine = machine.with_results(peer_report=verify_all(machine.visible))
    if args.anonymize:
        machine = machine.anonymized()
    if args.name is not None:
        machine = machine.renamed(printable(args.name))
    if args.file == "-":
        sys.stdout.write(machine.to_json())
        return 0
    path = Path(args.file)
    if args.file.endswith("/") or path.is_dir():
        path.mkdir(parents=True, exist_ok=True)
        path /= re.sub(r"[^\w.-]", "_", machine.name) + ".json"
    machine.save(path)
    print("Saved", printable(str(path)), file=sys.stderr)
    return 0
