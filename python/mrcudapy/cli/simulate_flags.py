"""The grammar of `mrcudapy simulate`."""

import argparse

from mrcudapy.cli import units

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
}


def add_simulation(parser: argparse.ArgumentParser) -> None:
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
    add("--hung", action="store_true", help="the driver never answers")
