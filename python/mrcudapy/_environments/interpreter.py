"""Which Python the user means, and asking it where things are."""

import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mrcudapy import default_timeout
from mrcudapy._environments import probe


def pythons_meant(python: Path | None) -> list[str | None]:
    """Those to look in, in order. None is this process."""
    if python is not None:
        import shutil

        found = python / "bin" / "python" if python.is_dir() else python
        return [str(found.absolute()) if found.exists() else shutil.which(found) or str(found)]
    active = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")
    theirs = Path(active or sys.prefix, "bin", "python")
    if not theirs.exists() or theirs.parents[1].samefile(sys.prefix):
        return [None]
    return [str(theirs), None]


def ask(python: str | None, modules: Sequence[str]) -> dict[str, Any]:
    if python is None:
        return probe.facts(list(modules))
    from mrcudapy._environments.child import run_child

    seconds = min(default_timeout(), 3600)
    try:
        _, output, errors = run_child([python, "-B", probe.__file__, *modules], seconds)
    except TimeoutError:
        raise ValueError(f"{python!r} gave no answer in {seconds:g} s. Is it a Python?") from None
    except OSError as error:
        raise ValueError(f"{python!r} is no Python: {error.strerror}") from None
    for line in output:
        if line.startswith('{"executable"'):
            return dict(json.loads(line))
    raise ValueError(
        f"{python!r} is no working Python of version 3.6 or later"
        + "".join(f". It said {line[:200]!r}" for line in errors[-1:])
    )


class Interpreter:
    def __init__(self, python: str | None, modules: Sequence[str] = ()) -> None:
        """Naming `modules` here saves asking again for them."""
        self._python = python
        facts = ask(python, modules)
        self.executable: str = facts["executable"]
        self.version: str = facts["version"]
        self.path: list[str] = list(dict.fromkeys(facts["path"]))
        self.suffixes: list[str] = facts["suffixes"]
        self._modules: dict[str, list[str]] = facts["modules"]

    def module_paths(self, name: str) -> list[str]:
        if name not in self._modules:
            self._modules |= ask(self._python, [name])["modules"]
        return self._modules[name]
