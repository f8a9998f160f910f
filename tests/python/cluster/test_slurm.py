"""examples/slurm and the manual's Slurm commands. `.ci/full slurm` runs the real Slurm."""

import contextlib
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import mrcudapy as mr
from mrcudapy.testing import inject
from support import TESTS, tiny, wait_until

ROOT = TESTS.parent
BIN = Path(shutil.which("mrcudapy") or sys.executable).parent
SIMULATION = ["LD_LIBRARY_PATH", "MRCUDAPY_MACHINE", "MRCUDAPY_STATE_DIR", "MRCUDAPY_LOCK_DIR"]
INSTRUMENTS = ["PYTHONPATH", "LD_PRELOAD", "ASAN_OPTIONS", "UBSAN_OPTIONS"]
SCONTROL = """#!/bin/sh
if [ "$1" = show ]; then cat "${0%/*}/node"; else echo "$@" >>"${0%/*}/told"; fi
"""
CONFIGURATION = """ClusterName=test
SlurmctldHost=node1(127.0.0.2)
SlurmUser=root
AuthInfo=socket={0}/munge,cred_expire=5
StateSaveLocation={0}/state
SlurmdSpoolDir={0}/spool
SlurmctldPidFile={0}/slurmctld.pid
SlurmdPidFile={0}/slurmd.pid
SlurmctldLogFile={0}/slurmctld.log
SlurmdLogFile={0}/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
GresTypes=gpu
NodeName=node1 NodeAddr=127.0.0.2 CPUs=8 Gres=gpu:8
PartitionName=all Nodes=node1 Default=YES State=UP
"""


def install_scripts(folder, first_in_path=""):
    """As the manual says, and with the simulation's variables, which Slurm would not pass on."""
    shutil.copytree(ROOT / "examples" / "slurm", folder / "mrcudapy")
    common = folder / "mrcudapy" / "common.sh"
    text = common.read_text().replace("/opt/mrcudapy/bin", f"{first_in_path}{BIN}")
    text = text.replace("/var/log/mrcudapy", f"{folder}/logs")
    variables = [name for name in [*SIMULATION, *INSTRUMENTS, "SLURM_CONF"] if name in os.environ]
    common.write_text(
        text + "".join(f"export {name}={shlex.quote(os.environ[name])}\n" for name in variables)
    )


class Node:
    """The scripts, with a stand-in for scontrol."""

    def __init__(self, folder):
        self.folder = folder
        self.program("scontrol", SCONTROL)
        (folder / "node").write_text("   Gres=gpu:3\n   State=IDLE \n")
        install_scripts(folder, f"{folder}:")

    def program(self, name, text):
        (self.folder / name).write_text(text)
        (self.folder / name).chmod(0o755)

    def run(self, script, **variables):
        """Its status, and what it told Slurm."""
        variables |= {"SLURM_JOB_ID": "42", "SLURMD_NODENAME": "n1"}
        done = subprocess.run(self.folder / "mrcudapy" / script, env=variables, check=False)
        told = self.folder / "told"
        return done.returncode, told.read_text() if told.exists() else ""


@pytest.fixture
def node(simulate, tmp_path):
    gpus = tiny(3)
    gpus[1]["bad_unit"] = "tensor_bf16"
    simulate("hgx_h100", gpus=gpus)
    return Node(tmp_path)


@pytest.mark.parametrize(("script", "status"), [("prolog", 1), ("epilog", 0)])
def test_only_the_jobs_gpus_are_tested(node, script, status):
    assert (node.run(script), (node.folder / "logs").exists()) == ((0, ""), False)
    assert node.run(script, SLURM_JOB_GPUS="2") == (0, "")
    assert (node.folder / "logs" / "job-42.log").read_text().count("\ntested ") == 1
    uuid = mr.scan().gpus[1].uuid
    ended, told = node.run(script, SLURM_JOB_GPUS="1", CUDA_VISIBLE_DEVICES=uuid)
    assert ended == status
    assert re.fullmatch(
        r"update NodeName=n1 State=DRAIN Reason=mrcudapy: GPU 1 .*tensor_bf16.*\n", told
    )


@pytest.mark.parametrize(
    "mistake", ["missing", "traceback", "usage", "common", "logs", "mask", "driver"]
)
def test_a_mistake_in_the_set_up_drains_nothing(node, mistake):
    common, mask = node.folder / "mrcudapy" / "common.sh", "0"
    if mistake == "missing":
        common.write_text(common.read_text().replace(str(BIN), "/nowhere"))
    elif mistake in ("traceback", "usage"):
        node.program(
            "mrcudapy.sh", f"#!/bin/sh\necho 'error: no' >&2; exit {1 + (mistake == 'usage')}"
        )
        common.write_text(common.read_text() + f'mrcudapy() {{ "{node.folder}/mrcudapy.sh"; }}\n')
    elif mistake == "common":
        common.write_text("if")
    elif mistake == "logs":
        (node.folder / "logs").touch()
    elif mistake == "mask":
        mask = "7,7"
    else:
        common.write_text(common.read_text() + "unset MRCUDAPY_MACHINE\n")
    assert (
        node.run("prolog", SLURM_JOB_GPUS=mask)
        == node.run("epilog", SLURM_JOB_GPUS=mask)
        == (0, "")
    )
    assert node.run("health-check")[1] == ""


@pytest.mark.parametrize("helper", [None, "#!/bin/sh\nkill -KILL $$"])
def test_a_broken_helper_drains_nothing(node, helper):
    library = Path(os.environ["LD_LIBRARY_PATH"].split(":")[0])
    copy = shutil.copytree(library, node.folder / "lib", ignore=shutil.ignore_patterns("*-helper"))
    if helper:
        node.program("lib/mrcudapy-helper", helper)
    with (node.folder / "mrcudapy" / "common.sh").open("a") as common:
        common.write(f"export LD_LIBRARY_PATH={copy}\n")
    assert node.run("prolog", SLURM_JOB_GPUS="0") == (0, "")
    assert "[no_answer]" in (node.folder / "logs" / "job-42.log").read_text()


@pytest.mark.parametrize(
    ("changes", "status"),
    [
        ({"link_faults": [{"kind": "copy", "from": 0, "to": 1, "effect": "corrupt"}]}, 1),
        ({"faults": [{"call": "cudaLaunchKernel", "error": 221}]}, 0),
    ],
)
def test_a_failed_test_drains_unless_it_only_could_not_run(simulate, tmp_path, changes, status):
    simulate("hgx_h100", gpus=tiny(2), **changes)
    ended, told = Node(tmp_path).run("prolog", SLURM_JOB_GPUS="0,1")
    assert (ended, "[self_test_failed]" in told) == (status, bool(status))


def test_the_health_check_leaves_other_nodes_and_reasons_alone(node):
    assert node.run("health-check") == (0, "")
    inject(lost=[2])
    for facts in "Gres=(null)\n State=IDLE", "Gres=gpu:3\n State=IDLE+DRAIN":
        (node.folder / "node").write_text(facts)
        assert node.run("health-check") == (0, "")
    (node.folder / "node").write_text("Gres=gpu:3\n State=MIXED")
    assert "[gpu_failed]" in node.run("health-check")[1]


def shell(command, status=0):
    done = subprocess.run(command, shell=True, capture_output=True, text=True, timeout=200)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout.strip()


@pytest.fixture
def slurm(simulate, tmp_path_factory):
    """One node with eight GPUs. It needs namespaces of its own, whose network it changes."""
    if not shutil.which("slurmd") or shell("ip -o link show up | grep -vc ': lo:' || true") != "0":
        pytest.skip("needs Slurm, inside a network namespace")
    folder = tmp_path_factory.mktemp("slurm")
    os.chdir(folder)
    simulate("hgx_h100", gpus=tiny(8))
    os.environ.update(SLURM_CONF=f"{folder}/slurm.conf", PATH=f"{BIN}:{os.environ['PATH']}")
    install_scripts(folder)
    ours = (folder / "mrcudapy" / "slurm.conf").read_text().replace("/etc/slurm", str(folder))
    Path("slurm.conf").write_text(CONFIGURATION.format(folder) + ours.replace("=300", "=10"))
    Path("gres.conf").write_text(f"Name=gpu File={folder}/nvidia[0-7]\n")
    shell("""hostname node1; ip link set lo up; ip address replace 127.0.0.2/8 dev lo
        mkdir state spool; head -c 64 /dev/urandom >key; chmod 400 key
        for n in 0 1 2 3 4 5 6 7; do mknod nvidia$n c 195 $n; done""")
    munge = "munged -F -f -S {0}/munge --key-file {0}/key --pid-file {0}/m.pid --seed-file {0}/seed"
    daemons = []
    try:
        for command in munge.format(folder), "slurmctld -D", "slurmd -D":
            daemons.append(
                subprocess.Popen(command.split(), stderr=subprocess.DEVNULL, start_new_session=True)
            )
            wait_until((folder / "munge").exists)
        wait_until(lambda: shell("sinfo -h -o %T || true") == "idle")
        yield folder
    finally:
        for daemon in daemons:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(daemon.pid, signal.SIGKILL)
            daemon.wait()


def drained_for():
    return shell("scontrol show node node1 | sed -n 's/^ *Reason=//p'")


def state_of(job):
    return shell(f"squeue -h -t all -j {job} -o %T")


@pytest.mark.soak
def test_every_srun_line_of_the_manual(slurm):
    Path("solver").write_text('#!/bin/sh\necho "$CUDA_VISIBLE_DEVICES"\n')
    Path("solver").chmod(0o755)
    manual = "".join(page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    lines, uuids = re.findall(r"^srun .*", manual, re.M), {gpu.uuid for gpu in mr.scan().gpus}
    assert len(lines) >= 4
    for line in lines:
        said = shell(line)
        if "bind" in line:
            ranks = int(re.search(r"per-node=(\d)", line)[1])
            assert len(set(said.split()) & uuids) == ranks, line
        elif "doctor" in line:
            assert said.count("\ntested ") == 2
    assert all(gpu.self_test for gpu in mr.Machine.load(*Path("nodes").iterdir()).gpus)
    assert drained_for() == ""


@pytest.mark.soak
def test_the_prolog_drains_and_the_job_waits(slurm):
    inject(bad_unit=["1:fp64"])
    shell("srun true; srun --gpus=1 true")
    assert [path.name for path in (slurm / "logs").glob("job-*")] == ["job-2.log"]
    job = shell("sbatch --parsable --gpus=2 --wrap 'touch ran'")
    assert re.match(r"mrcudapy: GPU 1 .*fp64 on multiprocessor 0", wait_until(drained_for))
    wait_until(lambda: state_of(job) == "PENDING")
    assert "Held" not in shell(f"scontrol show job {job}")
    assert (drained_for().startswith("mrcudapy: "), Path("ran").exists()) == (True, False)


@pytest.mark.soak
def test_the_health_check_drains(slurm):
    inject(ecc_errors=[5])
    assert re.match(r"mrcudapy: GPU 5 .*\[ecc_errors\]", wait_until(drained_for))


@pytest.mark.soak
def test_a_job_is_requeued_for_the_hardware_alone(slurm):
    (script,) = re.findall(r"```sh\n(#!.*?)```", (ROOT / "docs/slurm.md").read_text(), re.S)
    Path("job").write_text(script)
    Path("train.py").write_text("exit(3)")
    job = shell("sbatch --parsable job")
    wait_until(lambda: state_of(job) == "FAILED")

    Path("train.py").write_text("import time; open('ran', 'w'); time.sleep(999)")
    machine = Path(os.environ["MRCUDAPY_MACHINE"])
    healthy, job = machine.read_text(), shell("sbatch --parsable job")
    wait_until(Path("ran").exists)
    inject(xid=["1:48"])
    assert wait_until(drained_for).startswith("mrcudapy: GPU 1 ")
    wait_until(lambda: state_of(job) == "PENDING")
    assert "the hardware is to blame" in Path(f"slurm-{job}.out").read_text()

    Path("train.py").write_text("")
    machine.write_text(healthy)
    shell("mrcudapy quarantine clear 1; scontrol update NodeName=node1 State=RESUME")
    wait_until(lambda: state_of(job) == "COMPLETED")
    assert "Restarts=1" in shell(f"scontrol show job {job}")
