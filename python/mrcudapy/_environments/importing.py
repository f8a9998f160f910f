"""Really imports a package, in a child, for `mrcudapy fits --import`."""

import signal
from pathlib import Path

from mrcudapy import default_timeout
from mrcudapy._environments import locate
from mrcudapy._environments.child import run_child
from mrcudapy._environments.integrity import lost_starts
from mrcudapy._environments.target import Target

# The folder that the user is in must not hide the package.
PROGRAM = """import sys
sys.path[:] = filter(None, sys.path)
for name in sys.argv[1:]: __import__(name)"""
PATIENCE = 4
"""A first import from a shared disk is slow, so it gets this many times the driver's deadline."""


def hollowness(target: Target) -> str | None:
    """Python imports any folder without complaint, even what an uninstall has left of one."""
    for path in (path for each in target.distributions for path in lost_starts(each)):
        if not target.modules or str(Path(path).parent) in target.modules:
            return f"{path} is gone"
    folders = [Path(path) for path in target.modules]
    if target.distributions or not all(folder.is_dir() for folder in folders):
        return None
    files = (path for folder in folders for path in folder.rglob("*"))
    if any(e.suffix in (".py", ".pyc", ".so") and e.parent.name != "__pycache__" for e in files):
        return None
    return f"{folders[0]} is only a folder, with no module in it"


def import_failure(name: str, python: Path | None) -> str | None:
    environment, target = locate(name, python)
    if failure := hollowness(target):
        return failure
    seconds = min(PATIENCE * default_timeout(), 1e6)
    command = [environment.python.executable, "-c", PROGRAM, *target.import_names]
    try:
        status, _, lines = run_child(command, seconds)
    except TimeoutError:
        return f"it had not finished after {seconds:g} s"
    if status < 0:
        return f"it crashed: {signal.strsignal(-status)}"
    raised = [line for line in lines if line.partition(": ")[0].endswith(("Error", "Exception"))]
    return (raised or lines or [f"it exited with {status}"])[-1] if status else None
