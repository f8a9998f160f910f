"""Time to a device's name in a new process, and to read a held property. Needs a GPU."""

import torch

import mrcudapy
from timing import interleaved, new_process, statement, table, target

FIRST_NAME = {
    "mrcudapy": "import mrcudapy; mrcudapy.Device(0).name",
    "cuda-bindings": "from cuda.bindings import driver as d; d.cuInit(0); d.cuDeviceGetName(99, 0)",
    "cuda.core": "from cuda.core import Device; Device(0).name",
    "CuPy": "import cupy; cupy.cuda.runtime.getDeviceProperties(0)['name']",
    "PyTorch": "import torch; torch.cuda.get_device_name(0)",
}


def main() -> None:
    first = interleaved({name: new_process(code) for name, code in FIRST_NAME.items()}, rounds=9)
    table("New process to device 0's name, exit included", first, "ms")
    ours = first.pop("mrcudapy")
    target("our time over the fastest peer's", ours / min(first.values()), at_most=1)

    held = {"device": mrcudapy.Device(0), "torch_device": torch.cuda.get_device_properties(0)}
    for mine, theirs in [
        ("device.name", "torch_device.name"),
        ("device.total_memory", "torch_device.total_memory"),
        ("device.multiprocessor_count", "torch_device.multi_processor_count"),
    ]:
        reads = interleaved({code: statement(code, held) for code in (mine, theirs)}, rounds=9)
        table("Reading a held property", reads, "ns")
        target("our time over PyTorch's", reads[mine] / reads[theirs], at_most=1)


if __name__ == "__main__":
    main()
