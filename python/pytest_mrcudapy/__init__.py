"""The `machine` marker. It is apart from mrcudapy, which it imports only for a marked test.

PYTEST_DONT_REWRITE
"""

from pathlib import PurePath
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from mrcudapy.testing.runner import Runner

RUNNER: "pytest.StashKey[Runner]" = pytest.StashKey()
# A parameter: the position of one machine among a marker's several.
CHOICE = "_mrcudapy_machine"
in_worker = False


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "machine(*machines, **faults): run in a process of its own, on each simulated GPU machine",
    )


def label(machine: object) -> str:
    if machine is None:
        return "real"
    if isinstance(machine, PurePath | str) and "\n" not in str(machine):
        return PurePath(machine).stem
    return "machine"


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    marker = metafunc.definition.get_closest_marker("machine")
    if marker is not None and len(marker.args) > 1:
        metafunc.fixturenames.append(CHOICE)
        metafunc.parametrize(CHOICE, range(len(marker.args)), ids=map(label, marker.args))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
    # Those of a parameter come after the function's own, and should win.
    own = [marker for marker in item.own_markers if marker.name == "machine"]
    marker = own[-1] if own else item.get_closest_marker("machine")
    if marker is None or in_worker:
        return None
    stash = item.config.stash
    if RUNNER not in stash:
        from mrcudapy.testing.runner import Runner

        stash[RUNNER] = Runner(item.session)
        item.config.add_cleanup(stash[RUNNER].close)
    position = item.callspec.params.get(CHOICE, 0) if hasattr(item, "callspec") else 0
    machine = marker.args[min(position, len(marker.args) - 1)] if marker.args else ...
    stash[RUNNER].run(item, nextitem, machine, marker.kwargs)
    return True
