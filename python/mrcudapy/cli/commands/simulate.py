"""`mrcudapy simulate`: run a command on a machine that is not there."""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

from mrcudapy.cli import units
from mrcudapy.cli.job import Job, shell_status
from mrcudapy.cli.output import add_json, print_json, tell
from mrcudapy.cli.parent import Parent
from mrcudapy.testing import Options, library, machines

GPU_FAULTS = {
    "--lost": "have fallen off the bus",
    "--busy": "have another job, which uses most of their memory",
    "--ecc-errors": "have uncorrected ECC errors",
    "--needs-reset": "need a reset",
    "--bad-memory": "have a stuck bit, which only `doctor --deep` finds",
    "--overheated": "are held back by heat",
    "--narrow-pcie": "run on four PCIe lanes",
    "--nvlink-down": "have one NVLink down",
    "--prohibited": "are in the prohibited compute mode",
    "--slow": "run at half speed",
}


def add_flags(parser: argparse.ArgumentParser) -> None:
    add_json(parser)
    parser.usage = "mrcudapy simulate MACHINE [options] [-- COMMAND]"
    add = parser.add_argument
    add(
        "machine",
        nargs="?",
        metavar="MACHINE",
        help="a name from --list; or a machine file, a snapshot or the saved output of "
        "`nvidia-smi topo -m` (- for standard input)",
    )
    add("--list", action="store_true", help="name the machines")
    add("--gpus", type=int, metavar="N", help="keep the first N GPUs, or repeat the only one")
    add("--model", metavar="NAME", help="make every GPU this model, such as a100")
    add("--driver", metavar="VERSION", help="such as 535; the CUDA version follows it")
    add("--mask", metavar="VALUE", help="a value for CUDA_VISIBLE_DEVICES")
    add(
        "--skip-kernels",
        action="store_true",
        default=None,
        help="your own kernels do nothing, and do not raise",
    )
    add = parser.add_argument_group("faults", "GPUS is such as 7 or 0,2-3.").add_argument
    for flag, state in GPU_FAULTS.items():
        add(flag, type=units.numbers, action="extend", metavar="GPUS", help=f"these {state}")
    add(
        "--bad-unit",
        action="append",
        metavar="GPU:UNIT",
        help="such as 3:tensor_bf16: that unit gets a bit wrong",
    )
    add(
        "--xid",
        action="append",
        metavar="GPU:XID[@TIME]",
        help="such as 3:79@2s: GPU 3 raises Xid 79, 2 s into the simulation",
    )
    add("--hung", action="store_true", help="the driver never answers")


def list_machines(*, as_json: bool) -> None:
    summaries: dict[str, str] = library.call("list")
    if as_json:
        print_json(summaries)
        return
    width = max(map(len, summaries))
    for name, summary in summaries.items():
        print(f"{name:<{width}}  {summary}")


def run(args: argparse.Namespace) -> int:
    if args.list:
        list_machines(as_json=args.json)
        return 0
    if args.machine is None:
        raise ValueError("name a machine, as in: mrcudapy simulate hgx_h100 -- python train.py")
    if args.json and args.program:
        raise ValueError("--json prints the machine, so it takes no command")
    job = Job(args.program or [sys.executable, "-m", "mrcudapy"], "simulate MACHINE")
    options = {name: getattr(args, name) for name in Options.__annotations__}
    description = machines.describe("/dev/stdin" if args.machine == "-" else args.machine, options)
    if args.json:
        print(json.dumps(description, indent=2))
        return 0
    if description.get("filled_in") and args.machine not in library.call("list"):
        tell(f"filled in: {description['filled_in']}")
    if "CUDA_VISIBLE_DEVICES" in os.environ and args.mask is None:
        tell("CUDA_VISIBLE_DEVICES is the real machine's, so it is left out; --mask sets one")
    # It cannot be exec, because the machine's folder must be removed afterwards.
    with Parent() as parent, tempfile.TemporaryDirectory(prefix="mrcudapy-") as folder:
        environ = job.environment({})
        machines.enter(description, Path(folder), environ)
        parent.start(job, environ)
        parent.wait()
    return shell_status(parent.status or 0)
