"""With SIMULATOR_DIR set, tests run on the simulator; without it, on this machine as it is."""

import ctypes
import json
import os

import pytest

from isolation import pytest_runtest_protocol  # noqa: F401
from support import SIMULATOR_DIR, Driver, Simulator, has_real_gpu

if SIMULATOR_DIR:
    # The extension then finds this library already loaded, and child processes find it first.
    ctypes.CDLL(str(SIMULATOR_DIR / "libmrcudapy.so"))
    os.environ["LD_LIBRARY_PATH"] = str(SIMULATOR_DIR)
    os.environ.pop("CUDA_VISIBLE_DEVICES", None)
    os.environ.pop("CUDA_DEVICE_ORDER", None)

LIBRARY_NAMES = ["interface", "exchange"] if SIMULATOR_DIR else ["torch", "cupy"]
CONTRACT_MACHINES = ["h100", "driver_525", "v100_cube_mesh", "mixed_models", "jetson_thor"]


@pytest.fixture
def simulate(tmp_path):
    """Choose the machine: a file of tests/machines, with any top-level keys replaced."""
    if not SIMULATOR_DIR:
        pytest.skip("needs the simulator")

    def choose(name, **changes):
        path = tmp_path / "simulated_machine.json"
        path.write_text(json.dumps({"base": name, **changes}))
        os.environ["SIMULATOR_MACHINE"] = str(path)
        return Simulator()

    return choose


@pytest.fixture
def real_gpu():
    """The real driver, for what the simulator cannot show."""
    if SIMULATOR_DIR or not has_real_gpu():
        pytest.skip("needs a real GPU")
    return Driver()


@pytest.fixture(params=CONTRACT_MACHINES if SIMULATOR_DIR else ["real"])
def driver(request):
    """The contract: each simulated machine in turn, or the real GPU. Gives a witness."""
    if SIMULATOR_DIR:
        request.getfixturevalue("simulate")(request.param)
        return Driver()
    return request.getfixturevalue("real_gpu")


@pytest.fixture
def driverless():
    """The library as it ships, on a machine with no driver."""
    if SIMULATOR_DIR or has_real_gpu():
        pytest.skip("needs the shipped library and no driver")


@pytest.fixture
def gpu(request):
    """The contract, where the machine does not matter: a simulated H100, or the real GPU."""
    if SIMULATOR_DIR:
        request.getfixturevalue("simulate")("h100")
        return Driver()
    return request.getfixturevalue("real_gpu")


@pytest.fixture(autouse=True)
def lock_folder(tmp_path):
    """No test sees, or disturbs, the machine's real leases."""
    os.environ["MRCUDAPY_LOCK_DIR"] = str(tmp_path / "locks")
    os.environ.pop("MRCUDAPY_LEASE", None)
    return tmp_path / "locks"


@pytest.fixture(params=LIBRARY_NAMES)
def other(request, gpu):
    """Another CUDA library in the process. See neighbours.py."""
    if not SIMULATOR_DIR:
        pytest.importorskip(request.param)
    from neighbours import LIBRARIES, warmed_up  # It imports mrcudapy, so not before the above.

    return warmed_up(LIBRARIES[request.param]())
