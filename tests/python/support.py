"""Helpers that the tests share."""

import contextlib
import ctypes
import importlib.util
import json
import os
import pickle
import re
import signal
import subprocess
import sys
import tempfile
import textwrap
import time
import warnings
from pathlib import Path

TESTS = Path(__file__).resolve().parent.parent
MACHINES = TESTS.parent / "cpp" / "simulator" / "machines"
PACKAGE = Path(importlib.util.find_spec("mrcudapy").origin).parent
SHIPPED_SIMULATOR = PACKAGE / "lib" / "simulator"
SIMULATOR_DIR = SHIPPED_SIMULATOR if os.environ.get("ON_SIMULATOR") else None
RATES = {
    "upload": 50e9,
    "download": 40e9,
    "memory": 1000e9,
    "peer": 200e9,
    "fp32": 2e8,
    "fp64": 1e8,
}
SANITIZED = "asan" in os.environ.get("LD_PRELOAD", "")
# For a deadline that sound work must meet.
SLOWNESS = 5 if SANITIZED else 1
DEEP = ["--deep", "--duration", "0"]


def has_real_gpu():
    return Path("/dev/nvidiactl").exists() or Path("/dev/dxg").exists()


def read_data(name):
    return json.loads((TESTS / "python" / "data" / name).read_text())


def machine_file(name):
    return json.loads((MACHINES / f"{name}.json").read_text())


def saved_machine(name, **changes):
    """A value for MRCUDAPY_MACHINE, in the test's own folder. Our tests' kernels are recorded."""
    from mrcudapy.testing import machines

    folder = tempfile.mkdtemp(dir=Path(os.environ["MRCUDAPY_MACHINE"]).parent)
    variables = {}
    description = machines.describe({"base": name, "skip_kernels": True, **changes}, {})
    machines.enter(description, Path(folder), variables)
    return variables["MRCUDAPY_MACHINE"]


def changed_gpus(name, changes):
    """The GPUs of a machine file, with `changes[position]` laid over each."""
    return [{**gpu, **changes.get(i, {})} for i, gpu in enumerate(machine_file(name)["gpus"])]


def small(name, free_mib=8, count=None, **changes):
    """GPUs so small that the simulator can run the real kernels on them."""
    tiny = {
        "total_memory": (526 + free_mib) << 20,
        "rates": RATES,
        "attributes": {"MultiProcessorCount": 1, "L2CacheSize": 1024},
    }
    return [gpu | tiny | changes for gpu in machine_file(name)["gpus"]][:count]


class Simulator:
    def control(self, **command):
        call = ctypes.CDLL(str(SIMULATOR_DIR / "libmrcudapy-simulator.so")).simulator_control
        call.restype = ctypes.c_char_p
        return json.loads(call(json.dumps(command).encode()))

    def __getattr__(self, name):
        return self.control()[name]


class Driver:
    """Asks libcuda, real or simulated, what the product has done. It shares no code with it."""

    def __getattr__(self, name):
        folder = SIMULATOR_DIR or Path()
        return getattr(ctypes.CDLL(str(folder / "libcuda.so.1")), name)

    def started(self):
        return self.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) != 3

    def current_context(self):
        context = ctypes.c_void_p()
        assert self.cuCtxGetCurrent(ctypes.byref(context)) in (0, 3)
        return context.value

    def active_contexts(self):
        count, flags, active = ctypes.c_int(), ctypes.c_uint(), ctypes.c_int()
        assert self.cuDeviceGetCount(ctypes.byref(count)) in (0, 3)
        found = []
        for ordinal in range(count.value):
            state = self.cuDevicePrimaryCtxGetState
            assert state(ordinal, ctypes.byref(flags), ctypes.byref(active)) == 0
            found += [ordinal] * active.value
        return found


def run_python(code, **environment):
    """Run `code` in a new interpreter, which must end cleanly and silently. Returns its output."""
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert (done.returncode, done.stderr) == (0, ""), (done.returncode, done.stderr)
    return done.stdout.strip()


def require_namespaces():
    import pytest

    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode != 0:
        pytest.skip("needs root, to make a mount namespace")


def in_container(*folders):
    """The start of a command that runs with an empty /dev, and empty `folders`, of its own."""
    mounts = "".join(f"mount -t tmpfs -o mode=755 none {folder}; " for folder in folders)
    script = mounts + 'mount -t tmpfs none /dev; mknod -m 666 /dev/null c 1 3; exec "$@"'
    return ["unshare", "--mount", "sh", "-ec", script, "sh"]


def end_fork():
    """Leave a forked child at once, but keep its coverage."""
    if "COVERAGE_PROCESS_START" in os.environ:
        with contextlib.suppress(Exception):  # A child that changed its user may not write.
            sys.modules["coverage"].Coverage.current().save()
            ctypes.CDLL(None).exit(0)  # Exit handlers write the C++ counts.
    os._exit(0)


def in_fork(function):
    """What `function` returns, or the exception it raises, in a forked child."""
    read_end, write_end = os.pipe()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # Forking with threads is the point.
        pid = os.fork()
    if pid == 0:
        try:
            try:
                result = function()
            except Exception as error:
                result = error
            os.write(write_end, pickle.dumps(result))
        finally:
            end_fork()
    os.close(write_end)
    with os.fdopen(read_end, "rb") as pipe:
        saved = pipe.read()
    assert os.waitpid(pid, 0)[1] == 0
    return pickle.loads(saved)


def pickled_copies(value):
    return [pickle.loads(pickle.dumps(value, p)) for p in range(pickle.HIGHEST_PROTOCOL + 1)]


def run_command(*arguments, status=0, stdin=None, **environment):
    """Run `mrcudapy`, which must end with `status` and never with a traceback."""
    done = subprocess.run(
        [sys.executable, "-m", "mrcudapy", *map(str, arguments)],
        env={**os.environ, "COLUMNS": "80", **environment},
        input=stdin,
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert "Traceback" not in done.stderr
    assert done.returncode == status, done.stderr
    return done


def command_json(*arguments, **options):
    return json.loads(run_command(*arguments, "--json", **options).stdout)


def child_processes():
    """Zombies too."""
    parent = f"PPid:\t{os.getpid()}\n"
    found = []
    for path in Path("/proc").glob("[0-9]*/status"):
        with contextlib.suppress(OSError):
            found += [int(path.parent.name)] * (parent in path.read_text())
    return found


def cuda_helper_of(parent):
    for path in Path("/proc").glob("[0-9]*"):
        try:
            if f"\0{parent}\0cuda\0" in (path / "cmdline").read_text(errors="replace"):
                return path
        except OSError:
            continue
    return None


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return result


def interrupt_soon():
    """Ctrl-C, 0.3 s from now."""
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.3)


def threads_named(name):
    count = 0
    for path in Path("/proc/self/task").glob("*/comm"):
        with contextlib.suppress(OSError):
            count += path.read_text().strip() == name
    return count


def manual_blocks():
    pages = [TESTS.parent / "README.md", *sorted((TESTS.parent / "docs").glob("*.md"))]
    return {
        f"{page.stem.lower().replace('-', '_')}_{number}": code
        for page in pages
        for number, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.S))
    }


def installed_library():
    """The shipped library, whose name ends in its version."""
    (path,) = (PACKAGE / "lib").glob("libmrcudapy.so.*")
    return path


def tiny(count=1, **changes):
    """Small GPUs with four multiprocessors, on which a self-test is quick."""
    attributes = {"MultiProcessorCount": 4, "MaxThreadsPerMultiProcessor": 256, "L2CacheSize": 1024}
    return small("hgx_h100", count=count, **{"attributes": attributes, "rates": {}} | changes)
