"""What a new process pays to learn its GPUs' names, memory and capability. Needs a GPU."""

from timing import interleaved, new_process, table, target

PROGRAMS = {
    "bare interpreter": "pass",
    "import mrcudapy": "import mrcudapy",
    "mrcudapy.scan()": "import mrcudapy; mrcudapy.scan()",
    "nvidia-ml-py": "import pynvml as n; n.nvmlInit(); h = n.nvmlDeviceGetHandleByIndex(0);"
    "n.nvmlDeviceGetName(h); n.nvmlDeviceGetMemoryInfo(h); n.nvmlDeviceGetCudaComputeCapability(h)",
    "NVML's floor, through ctypes": "import ctypes as c; n = c.CDLL('libnvidia-ml.so.1');"
    "n.nvmlInit_v2(); n.nvmlDeviceGetHandleByIndex_v2(0, c.byref(c.c_void_p()))",
}


def main() -> None:
    times = interleaved({name: new_process(code) for name, code in PROGRAMS.items()}, rounds=61)
    bare = times.pop("bare interpreter")
    added = {name: seconds - bare for name, seconds in times.items()}
    table(f"Time added to a bare interpreter of {bare * 1e3:.0f} ms", added, "ms")
    target(
        "scan's over nvidia-ml-py's", added["mrcudapy.scan()"] / added["nvidia-ml-py"], at_most=0.5
    )
    target("the import, in ms,", added["import mrcudapy"] * 1e3, at_most=20)


if __name__ == "__main__":
    main()
