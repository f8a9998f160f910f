"""The commands that mend an environment."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from mrcudapy._environments.reader import Reader
from mrcudapy._environments.records import Distribution, Environment


class Part(NamedTuple):
    """A library of CUDA's that no program carries on without, and where PyPI has it."""

    wheel: str
    majors: dict[int, int]
    """The library's major version by CUDA's."""


SAME = {11: 11, 12: 12, 13: 13}
TOOLKIT = {
    "cudart": Part("cuda-runtime", SAME),
    "cublas": Part("cublas", SAME),
    "cublasLt": Part("cublas", SAME),
    "cudnn": Part("cudnn", {}),
    "cufft": Part("cufft", {11: 10, 12: 11, 13: 12}),
    "curand": Part("curand", {11: 10, 12: 10, 13: 10}),
    "cusolver": Part("cusolver", {11: 11, 12: 11, 13: 12}),
    "cusparse": Part("cusparse", {11: 11, 12: 12, 13: 12}),
    "nvrtc": Part("cuda-nvrtc", SAME),
    "nvJitLink": Part("nvjitlink", SAME),
}
# libcudnn is only a front that opens its parts, so a wheel's bundler leaves those behind.
CUDNN_CORE = {8: "libcudnn_ops_infer.so.8", 9: "libcudnn_ops.so.9"}


def stem_of(library: str) -> str:
    """'cublas' for libcublas.so.12. The part that cuDNN cannot do without counts as cuDNN."""
    name = Path(library).name
    return "cudnn" if name in CUDNN_CORE.values() else name.removeprefix("lib").partition(".so")[0]


def major_of(library: str) -> int:
    found = re.search(r"\.so\.(\d{1,4})", library)
    return int(found[1]) if found else 0


def cuda_of(libraries: Sequence[str]) -> int | None:
    """The version of CUDA that the first telling one of these belongs to."""
    for name in libraries:
        majors = part.majors if (part := TOOLKIT.get(stem_of(name))) else {}
        found = [cuda for cuda, major in majors.items() if major == major_of(name)]
        if len(found) == 1:
            return found[0]
    return None


class Installer:
    def __init__(
        self, reader: Reader, environment: Environment, users: Sequence[Distribution]
    ) -> None:
        """It speaks as the tool that installed `users` does."""
        self.search_first = reader.search_first
        self.python = environment.python.executable
        self.uv = any(each.text("INSTALLER").strip() == "uv" for each in users)
        self.site = users[0].info.parent if users else Path(environment.python.path[-1])

    def command(self, verb: str, *arguments: str) -> str:
        if self.uv:
            return f"`{shlex.join(['uv', 'pip', verb, '--python', self.python, *arguments])}`"
        yes = ["-y"] if verb == "uninstall" else []
        return f"`{shlex.join([self.python, '-m', 'pip', verb, *yes, *arguments])}`"

    def again(self, each: Distribution, *flags: str) -> str:
        """From where it came. An index may hold another project of the same name."""
        url = str(each.origin.get("url", ""))
        source = [f"{each.name}=={each.version}"]
        if url.startswith("file://"):
            source = ["-e"] * each.editable + [unquote(url.removeprefix("file://"))]
        return self.command("install", "--force-reinstall", "--no-deps", *flags, *source)

    def toolkit(self, libraries: Sequence[str], cuda: int) -> str:
        """Installs these from PyPI, and shows the loader the way."""
        wheels, folders = [], []
        for library in libraries:
            wheel = TOOLKIT[stem_of(library)].wheel
            apart = cuda < 13 or wheel == "cudnn"  # From 13 on, they share a folder.
            versions = f"=={major_of(library)}.*" if major_of(library) else ""
            wheels.append(f"nvidia-{wheel}{f'-cu{cuda}' if apart else ''}{versions}")
            folders.append(
                f"{self.site}/nvidia/{wheel.replace('-', '_') if apart else f'cu{cuda}'}/lib"
            )
        install = self.command("install", *dict.fromkeys(wheels))
        return f"Run {install}, and {self.search_first(folders)}."
