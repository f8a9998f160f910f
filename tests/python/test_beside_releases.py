"""This version and a released one on the same machine. `.ci/full released` builds the other."""

import contextlib
import json
import os
import pickle
import shutil
import subprocess
import sys
import textwrap

import pytest

import mrcudapy as mr
from crowd import Crowd
from support import SIMULATOR_DIR, TESTS, changed_gpus, read_data, run_python

RELEASE = os.environ.get("RELEASE_BUILD")
OLD = {"PYTHONPATH": f"{RELEASE}/site", "LD_LIBRARY_PATH": f"{RELEASE}/build/simulator"}
pytestmark = pytest.mark.skipif(RELEASE is None, reason="needs the release that .ci/full builds")

MACHINES = {
    "v100_cube_mesh": {},
    "mig": {},
    "sliceless": {"gpus": changed_gpus("mig", {0: {"slices": []}})},
    "prohibited": {"gpus": changed_gpus("prohibited", {0: {"processes": [7]}, 2: {"lost": True}})},
    "no_driver": {},
}


@pytest.fixture
def simulate(simulate, tmp_path):
    """Also tells the release's own simulator."""

    def choose(name, **changes):
        (tmp_path / "machine.json").write_text(json.dumps({"base": name, **changes}))
        os.environ["SIMULATOR_MACHINE"] = str(tmp_path / "machine.json")
        return simulate(name, **changes)

    return choose


def old(code, **environment):
    prelude = f"import json, pickle, mrcudapy as mr; assert mr.__version__ != {mr.__version__!r}\n"
    return run_python(prelude + textwrap.dedent(code), **OLD, **environment)


def shared_part(ours, theirs):
    """`ours`, less the keys that the release lacks."""
    if isinstance(theirs, dict):
        return {key: shared_part(ours[key], theirs[key]) for key in theirs if key != "version"}
    if isinstance(theirs, list):
        return [shared_part(*pair) for pair in zip(ours, theirs, strict=True)]
    return ours


@pytest.mark.parametrize("name", MACHINES)
@pytest.mark.parametrize("writer", ["this", "release"])
def test_snapshots_open_whole_in_both_directions(simulate, tmp_path, name, writer):
    simulate("mig" if name == "sliceless" else name, **MACHINES[name])
    path = tmp_path / "node.json"
    mr.capture().save(path) if writer == "this" else old(f"mr.capture().save('{path}')")
    theirs, their_findings = json.loads(
        old(f"""
            machine = mr.Machine.load('{path}')
            ids = [finding.id for finding in mr.diagnose(machine).findings]
            print(json.dumps([json.loads(machine.to_json()), ids]))
        """)
    )
    ours = mr.Machine.load(path)
    assert shared_part(ours.to_dict(), theirs) == shared_part(theirs, theirs)
    assert set(their_findings) <= {finding.id for finding in mr.diagnose(ours).findings}


def test_the_release_reads_what_we_made_of_a_later_file(simulate, tmp_path):
    later = read_data("snapshot_1.0.json") | {"version": "1.7"}
    later["peer_report"]["checks"][1]["copy"] = "degraded"
    later["peers"]["links"][0][1] = "C2C"
    mr.Machine.from_json(json.dumps(later)).save(tmp_path / "m.json")
    assert old(f"print(mr.Machine.load('{tmp_path}/m.json').peer_report.ok)") == "False"


VALUES = """[
    mr.Machine.load('node.json'), mr.diagnose(), mr.Device(0), mr.getDeviceInfo(),
    mr.Machine.example("v100_cube_mesh").peers,
    mr.Requirements(2, idle=True), mr.Options(default_int="long"), mr.Kernel("", "k"),
    mr.Machine.example("hgx_h100").peers.link(0, 1), mr.SelectionError("none"),
]"""


def test_pickles_cross_in_both_directions(simulate, tmp_path):
    simulate("mig")
    os.chdir(tmp_path)
    old("mr.capture().save('node.json')")  # The two simulators' readings differ.
    path, ours = tmp_path / "values.pickle", eval(VALUES)
    path.write_bytes(pickle.dumps(ours))
    seen = old(f"""
        path, own = '{path}', eval({VALUES!r})
        with open(path, 'rb') as file: given = pickle.load(file)
        with open(path, 'wb') as file: pickle.dump(own, file)
        print(list(map(repr, given)) == list(map(repr, own)), given[0].gpus == own[0].gpus)
    """)
    assert seen == "True True"
    theirs = pickle.loads(path.read_bytes())
    assert (list(map(repr, theirs)), theirs[0].gpus[0].mig_enabled) == (list(map(repr, ours)), True)


@contextlib.contextmanager
def old_holder(arguments):
    code = f"import mrcudapy as mr; held = mr.lease({arguments}); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], env=os.environ | OLD, **pipes) as holder:
        assert holder.stdout.readline() == b"\n"
        yield holder.pid
        holder.communicate(b"\n")


OLD_ATTEMPT = """
    try:
        print(len(mr.lease(share={}).gpus))
    except mr.SelectionError:
        print("refused")
"""


def test_each_respects_the_others_leases(simulate):
    simulate("h100")
    with old_holder("") as pid:
        (holder,) = mr.lease_holders(mr.scan().gpus[0])
        assert (holder.pid, holder.command is not None) == (pid, True)
        with pytest.raises(mr.SelectionError, match=str(pid)):
            mr.lease()
    with mr.lease() as held:
        assert old(OLD_ATTEMPT.format(1)) == "refused"
        assert old(OLD_ATTEMPT.format(1), **held.environ) == "1"
        assert old("print(mr.lease_holders(mr.scan().gpus[0])[0].pid)") == str(os.getpid())
    with old_holder("share=2"), mr.lease(share=3):
        assert old(OLD_ATTEMPT.format(3)) == "refused"
        with pytest.raises(mr.SelectionError):
            mr.lease(share=3)


def test_a_crowd_of_both_versions_never_shares_strands_or_overtakes(simulate, tmp_path):
    simulate("hgx_h100")
    crowd = Crowd(tmp_path / "log", 64, 2000, [{}, {}, {}, OLD])
    assert (crowd.shared(), crowd.overtaken()) == ([], [])
    served = [each for each in crowd.requests if "end" in each]
    assert 100 < sum("granted" in each for each in served) < len(served) - 100
    assert (mr.lease_waiters(), len(mr.lease(mr.Requirements(8)).gpus)) == ([], 8)


def test_the_simulator_catches_the_first_releases_ordering_faults(simulate, tmp_path):
    """Its library, unchanged, on today's simulator."""
    if not RELEASE.endswith("/0.1"):
        pytest.skip("only 0.1 has those faults")
    shutil.copy(f"{RELEASE}/build/simulator/libmrcudapy.so", tmp_path)
    (tmp_path / "libsimulator.so").symlink_to(SIMULATOR_DIR / "libmrcudapy-simulator.so")
    (tmp_path / "libcuda.so.1").symlink_to(SIMULATOR_DIR / "libcuda.so.1")
    code = f"""
        import pathlib, support
        support.SIMULATOR_DIR = pathlib.Path("{SIMULATOR_DIR}")
        from neighbours import Simulated
        from random_programs import stale_reads
        print(mr.__version__, len(stale_reads(0, [Simulated()], 600)) > 0)
    """
    environment = {
        "PYTHONPATH": f"{RELEASE}/site:{TESTS / 'python'}",
        "LD_LIBRARY_PATH": f"{tmp_path}:{SIMULATOR_DIR}",
    }
    for seed in range(3):
        simulate("h100", seed=seed)
        output = run_python("import mrcudapy as mr" + textwrap.dedent(code), **environment)
        assert output == "0.1.0 True"
