"""Compile each built-in kernel to the PTX beside it. With --check, fail if any is out of date."""

import argparse
import ctypes
import platform
import sys
from pathlib import Path

SOURCES = Path(__file__).resolve().parent.parent / "cpp" / "src"
LIBRARIES = Path(sys.prefix) / "nvrtc-12.0" / "nvidia" / "cuda_nvrtc" / "lib"


def fetch(nvrtc: ctypes.CDLL, program: ctypes.c_void_p, what: str) -> str:
    size = ctypes.c_size_t()
    getattr(nvrtc, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
    text = ctypes.create_string_buffer(size.value)
    getattr(nvrtc, f"nvrtcGet{what}")(program, text)
    return text.value.decode()


def compile_ptx(source: Path) -> str:
    """PTX 8.0, which every driver from 525 on accepts, for 5.0 or the capability in its name."""
    capability = source.stem.partition("_sm")[2] or "50"
    ctypes.CDLL(str(LIBRARIES / "libnvrtc-builtins.so.12.0"))
    nvrtc = ctypes.CDLL(str(LIBRARIES / "libnvrtc.so.12"))
    program = ctypes.c_void_p()
    nvrtc.nvrtcCreateProgram(
        ctypes.byref(program), source.read_bytes(), source.name.encode(), 0, None, None
    )
    flags = [f"-arch=compute_{capability}".encode(), b"-std=c++17", b"-I" + bytes(source.parent)]
    flags.append(b"-I" + bytes(SOURCES.parent / "include"))
    if nvrtc.nvrtcCompileProgram(program, len(flags), (ctypes.c_char_p * len(flags))(*flags)):
        sys.exit(fetch(nvrtc, program, "ProgramLog"))
    ptx = f"// mrcudapy's {source.stem}\n" + fetch(nvrtc, program, "PTX")
    # Its FP8 instruction came with PTX 8.4. This NVRTC passes it through unread.
    return ptx.replace(".version 8.0", ".version 8.4") if capability == "89" else ptx


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    check = parser.parse_args().check
    if platform.machine() != "x86_64":
        print("SKIPPED: the PTX comes from NVRTC 12.0, which has a wheel for x86-64 only")
        return 0
    for source in sorted(SOURCES.glob("*/kernels/*.cu")):
        target, fresh = source.with_suffix(".ptx"), compile_ptx(source)
        if target.exists() and target.read_text() == fresh:
            continue
        if check:
            sys.exit(f"{target.name} is out of date. Run scripts/generate.")
        target.write_text(fresh)
    return 0


if __name__ == "__main__":
    sys.exit(main())
