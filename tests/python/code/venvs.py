"""Real virtual environments, with tiny stand-ins for packages. Their own Python is the judge."""

import base64
import hashlib
import os
import re
import shutil
import subprocess
import sysconfig
import venv
from pathlib import Path

import mrcudapy as mr
from builds import container
from support import SANITIZED

SUFFIX = sysconfig.get_config_var("EXT_SUFFIX")
H100 = ["sm_90"]
WORKS = (
    "import ctypes, glob, {0}; exit(ctypes.CDLL(glob.glob({0}.__path__[0] + '/*.so')[0]).work())"
)
MODULE = """#include <Python.h>
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "NAME"};
PyMODINIT_FUNC PyInit_NAME(void) { return PyModule_Create(&module); }
"""


def code_for(defines="", calls="", opens=""):
    """C that defines these functions, and has one that calls those and opens a library."""
    lines = [f"int {name}(void) {{ return 0; }}" for name in defines.split()]
    lines += [f"int {name}(void);" for name in calls.split() if name not in defines.split()]
    work = " + ".join([f"{name}()" for name in calls.split()] + ["0"])
    if opens:
        lines.append("void* dlopen(const char*, int);")
        work += " + (" + " && ".join(f'!dlopen("{name}", 2)' for name in opens.split()) + ")"
    return "\n".join([*lines, f"int work(void) {{ return {work}; }}\n"])


def compile_library(path, source, needs=(), flags=(), gpu=()):
    if gpu:
        section = '__attribute__((section(".nv_fatbin"), used, aligned(8)))'
        source += f"{section} static const char gpu[] = {{{str(list(container(*gpu)))[1:-1]}}};"
    path.parent.mkdir(parents=True, exist_ok=True)
    command = ["cc", "-w", "-shared", "-fPIC", f"-I{sysconfig.get_path('include')}", "-xc", "-"]
    command += ["-xnone", f"-Wl,-soname,{path.name},--no-as-needed", *needs, *flags, "-o", path]
    subprocess.run(command, input=source, text=True, check=True)
    return path


def search_flags(rpath="", runpath=""):
    tags = "--disable-new-dtags" if rpath else "--enable-new-dtags"
    return [f"-Wl,{tags},-rpath,{rpath or runpath}"] if rpath or runpath else []


class Venv:
    def __init__(self, root):
        venv.create(root, symlinks=True)
        self.root, self.python = Path(root), Path(root, "bin", "python")
        self.site = next(self.root.glob("lib/python*/site-packages"))
        self.new = []

    def write(self, name, text=""):
        path = self.site / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        self.new.append(path)
        return path

    def library(self, name, *needs, gpu=(), versioned=False, source="", **more):
        paths = {key: more.pop(key, "") for key in ("rpath", "runpath")}
        flags = search_flags(**paths) + ["-Wl,--default-symver"] * versioned
        self.new.append(self.site / name)
        return compile_library(self.site / name, source + code_for(**more), needs, flags, gpu)

    def extension(self, name, *needs, **more):
        source = MODULE.replace("NAME", Path(name).name)
        return self.library(name + SUFFIX, *needs, source=source, **more)

    def install(self, name, version="1.0", requires=(), **records):
        """Records the files that were made since the last time."""
        files, info = self.new, f"{name.replace('-', '_')}-{version}.dist-info"
        self.new = []
        rows = []
        for path in (each for each in files if each.is_relative_to(self.site)):
            digest = base64.urlsafe_b64encode(hashlib.sha256(path.read_bytes()).digest()).decode()
            size = path.stat().st_size
            rows.append(f"{path.relative_to(self.site)},sha256={digest.rstrip('=')},{size}\n")
        needs = "".join(f"Requires-Dist: {each}\n" for each in requires)
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}"
        record = "".join(rows) + f"{info}/RECORD,,\n"
        for file, text in {"METADATA": metadata, "RECORD": record, **records}.items():
            self.write(f"{info}/{file}", text)
        self.new = []
        return self.site / info

    def uninstall(self, name):
        """As pip does: all that it recorded goes, whoever else claims it."""
        (info,) = self.site.glob(f"{name.replace('-', '_')}-*.dist-info")
        for line in (info / "RECORD").read_text().splitlines():
            (self.site / line.partition(",")[0]).unlink(missing_ok=True)
        shutil.rmtree(info)

    def run(self, code, first=":"):
        """The end of what the program says on stderr, or None if it works."""
        if SANITIZED and "asan" in os.environ["LD_PRELOAD"]:  # It may be meant to crash.
            first = f"unset LD_PRELOAD\n{first}"
        command = ["sh", "-c", f'{first}\nexec "$0" -B -c "$1"', self.python, code]
        done = subprocess.run(command, capture_output=True, text=True, cwd=self.root)
        return f"{done.stderr[-300:]} ({done.returncode})" if done.returncode else None

    def judge(self, name):
        """The coverage on an H100, and the problems."""
        code = mr.GpuCode.of_package(name, python=self.python)
        return code.fit(mr.Machine.example("h100").gpus[0]).coverage.name, code.problems


def commands(problem):
    return "\n".join(re.findall("`(.*?)`", problem.remedy))


def search_path(*folders):
    os.environ["LD_LIBRARY_PATH"] = ":".join(map(str, folders))


def kinds(problems):
    return [(each.id, each.severity) for each in problems]


def install_torch(env, *needs, version="2.4.0", start="", requires=(), **more):
    rpath = "$ORIGIN:$ORIGIN/../../nvidia/cusparse/lib:$ORIGIN/../../nvidia/nccl/lib"
    core = env.library("torch/lib/libtorch.so", *needs, defines="op", gpu=H100, rpath=rpath, **more)
    env.extension("torch/_C", core, rpath="$ORIGIN/lib")
    env.write(
        "torch/__init__.py", f"{start}\nif 1:\n from torch import _C\nelse:\n import torch._C"
    )
    env.install("torch", version, requires)
    return core
