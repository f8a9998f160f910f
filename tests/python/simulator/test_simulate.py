"""`mrcudapy simulate`, its machines and faults, and the clients that it must convince."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import mrcudapy as mr
from mrcudapy import cluster, testing
from mrcudapy.cli.commands.simulate import GPU_FAULTS
from support import (
    MACHINES,
    SHIPPED_SIMULATOR,
    SIMULATOR_DIR,
    TESTS,
    command_json,
    in_container,
    manual_blocks,
    require_namespaces,
    run_command,
    run_python,
)

# These run once: from the real library, or else on a marked machine.
pytestmark = pytest.mark.skipif(SIMULATOR_DIR is not None, reason="starts from the real library")
MRCUDAPY = [sys.executable, "-m", "mrcudapy"]
SCHEMA = json.loads((MACHINES.parent / "testing" / "schema.json").read_text())


def python_on(machine, code, *options):
    return run_command("simulate", machine, *options, "--", sys.executable, "-c", code).stdout


def test_a_command_gets_its_arguments_and_gives_its_status():
    script = 'echo "$@"; echo $MRCUDAPY_LOCK_DIR; exit 7'
    done = run_command("simulate", "h100", "--", "sh", "-c", script, "sh", "--lost", "--", status=7)
    words, folder = done.stdout.splitlines()
    assert (words, done.stderr) == ("--lost --", "")
    assert folder != os.environ["MRCUDAPY_LOCK_DIR"]
    assert not Path(folder).exists()


def test_a_signal_reaches_the_command():
    command = [*MRCUDAPY, "simulate", "h100", "--", "sh", "-c", "sleep 0.3; echo; exec sleep 100"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as job:
        job.stdout.readline()
        job.terminate()
        assert (job.stdout.read(), job.wait()) == (b"", 128 + signal.SIGTERM)


def test_with_no_command_it_reports():
    done = run_command("simulate", "hgx_b200", "--lost", "0,6-7", CUDA_VISIBLE_DEVICES="0")
    assert done.stdout.startswith("hgx_b200  SIMULATED  driver 580")
    assert (done.stdout.count("NVIDIA B200"), done.stdout.count("off the bus")) == (5, 3)
    assert "--mask sets one" in done.stderr


def test_the_readmes_example_runs():
    assert python_on("hgx_h100", manual_blocks()["readme_0"]).endswith(
        "[0.   0.25 0.5  0.75 1.  ]\n"
    )


def test_every_machine_is_listed_and_its_description_is_a_machine_file():
    from mrcudapy.testing import library, machines

    listed = dict(
        line.split(None, 1) for line in run_command("simulate", "--list").stdout.splitlines()
    )
    assert listed == command_json("simulate", "--list") == library.call("list")
    assert {"hgx_b200", "gb200", "cloud_t4", "a100"} < listed.keys()
    for name in listed:
        description = machines.describe(name, {})
        assert machines.describe(description, {}) == description
    assert command_json("simulate", name) == description


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "name a machine"),
        (["hgx"], "there is no machine 'hgx'. Did you mean 'hgx_"),
        (["H100"], "Did you mean 'h100'?"),
        (["h100", "--lots", "0"], "Did you mean --lost?"),
        (["h100", "--lost", "x"], "'x' is not a list of GPUs"),
        (["h100", "--lost", "1"], "lost: there is no GPU 1"),
        (["h100", "--model", "a10"], "there is no model 'a10'. Did you mean 'a100'?"),
        (["h100", "--driver", "12.4"], "driver must be a version from 450"),
        (["hgx_h100", "--gpus", "9"], "this machine has 8"),
        (["h100", "python", "x.py"], "Put -- before the command"),
        (["h100", "--json", "--", "true"], "takes no command"),
        (["h100", "--", "no-such-program"], "is not a program"),
        (["gone.json"], "gone.json: No such file"),
    ],
)
def test_bad_usage_is_125_and_says_why(arguments, message):
    assert message in run_command("simulate", *arguments, status=125).stderr


@pytest.mark.parametrize(
    ("file", "message"),
    [
        ({"gpu": []}, "there is no key 'gpu'. Did you mean 'gpus'?"),
        (
            {"gpus": [{"status": {"temprature": 9}}]},
            "gpus[0].status: there is no key 'temprature'. Did you mean 'temperature'?",
        ),
        ({"gpus": [{"attributes": {"Clockrate": 1}}]}, "Did you mean 'ClockRate'?"),
        (
            {"gpus": [{"total_memory": "80G"}]},
            'gpus[0].total_memory: it must be a whole number from 0, not "80G"',
        ),
        ({"gpus": [{"uuid": "GPU-1"}]}, "it must be a UUID"),
        ({"gpus": [{"pci": "18"}]}, "it must be a PCI address"),
        ({"gpus": [{"name": None}]}, "gpus[0].name: it must not be null"),
        ({"gpus": [{"processes": [{"name": "x"}]}]}, "it needs the key 'pid'"),
        ({"gpus": [{"uuid": "0" * 32}] * 2}, "two GPUs have the UUID"),
        ({"gpus": [{}, {}], "links": [["X"]]}, "links: it must have a row and a column for each"),
        ({"gpus": [{}], "links": [["NV"]]}, "links[0][0]: it must be a link"),
        ({"gpus": [{}], "nics": [{"name": "a", "paths": []}]}, "a path for each of the 1 GPUs"),
        ({"faults": [{"call": "cudaMaloc"}]}, "no call 'cudaMaloc'. Did you mean 'cudaMalloc'?"),
        ({"gpus": [{"nvml": {"nvmlDeviceGetNam": 3}}]}, "Did you mean 'nvmlDeviceGetName'?"),
        ({"driver": {"nvml": {"nvmlInit_v3": 3}}}, "there is no call 'nvmlInit_v3'"),
        (
            {"gpus": [{}], "link_faults": [{"from": 0, "to": 1, "kind": "copy", "effect": "hang"}]},
            "link_faults: there is no GPU 1",
        ),
        ({"gpus": [{"cpus": "a-b"}]}, "gpus[0].cpus: it must be a list of CPUs"),
        ({"base": "h100", "lost": [0]}, "'lost' is an option"),
        ({"base": "bad.json"}, "its bases lead in a circle"),
        ({"base": "dgx-2"}, "Did you mean 'dgx2'?"),
        ({"format": "mrcudapy-snapshot"}, "bad.json: the snapshot: version"),
    ],
)
def test_a_bad_machine_file_is_refused_by_place(tmp_path, file, message):
    (tmp_path / "bad.json").write_text(json.dumps(file))
    assert message in run_command("simulate", tmp_path / "bad.json", status=125).stderr


def test_the_options_are_the_same_everywhere_and_the_manual_has_every_key():
    header = (MACHINES.parent / "include" / "mrcudapy" / "testing.hpp").read_text()
    members = re.findall(r" (\w+)(?: = [^;]+);", header.split("struct Faults")[1].split("\n};")[0])
    assert set(members) == set(SCHEMA["options"]) == set(testing.Options.__annotations__)
    lists = [name for name, kind in SCHEMA["options"].items() if kind == ["count"]]
    assert [flag[2:].replace("-", "_") for flag in GPU_FAULTS] == lists
    manual = "".join(
        (TESTS.parent / "docs" / page).read_text() for page in ("testing.md", "machine-files.md")
    )
    keys = {key.rstrip("!").removesuffix("_growth") for kind in SCHEMA.values() for key in kind}
    assert {key for key in keys if f"`{key}`" not in manual} == set()


FINDINGS = {
    "lost": "gpu_failed",
    "ecc_errors": "ecc_errors",
    "needs_reset": "needs_reset",
    "overheated": "thermal_throttling",
    "narrow_pcie": "narrow_pcie",
    "nvlink_down": "nvlink_down",
    "prohibited": "prohibited",
}


@pytest.mark.parametrize(
    "finding",
    [
        pytest.param(id, marks=pytest.mark.machine("hgx_h100", **{name: [2]}))
        for name, id in FINDINGS.items()
    ],
)
def test_each_fault_is_what_the_doctor_finds(finding):
    assert [each.id for each in mr.diagnose().findings] == [finding]


@pytest.mark.machine("hgx_b200", "gb200", "cloud_t4", "a100", "v100_cube_mesh")
def test_a_healthy_machine_passes_every_probe_at_full_size():
    machine = mr.capture()
    gpus = machine.visible[:2]
    measured, report, tested = mr.measure(gpus[0]), mr.verify_peers(gpus), mr.self_test(gpus[0], 0)
    assert (report.ok, tested.ok, tested.memory_bytes < 16 << 20) == (True, True, True)
    assert (measured.simulated, report.simulated, tested.simulated) == (True, True, True)
    assert 0.3 < measured.fp32_tflops.median / measured.fp32_tflops.peak < 1
    assert mr.diagnose(machine.with_results([measured], report, self_tests=[tested])).findings == []
    real = mr.Machine.from_json(json.dumps(json.loads(machine.to_json()) | {"simulated": False}))
    assert (real.simulated, real.with_results([measured]).simulated) == (False, True)


@pytest.mark.machine("a100", gpus=3, busy=[0], bad_memory=[1], driver=535, mask="0,1")
def test_the_other_options():
    machine = mr.scan()
    assert (len(machine.gpus), machine.cuda_version, mr.device_count()) == (3, (12, 2), 2)
    assert mr.select()[0].index == 1
    assert mr.self_test(machine.gpus[1], 0).mismatches


def test_a_fault_that_the_gpu_cannot_have_is_refused():
    assert "has no NVLink" in run_command("simulate", "t4", "--nvlink-down", 0, status=125).stderr


@testing.machine("hgx_h100")
def test_gpus_may_be_named_by_an_array_and_a_stand_in_needs_a_name():
    testing.inject(lost=np.array([1]), busy=[np.int64(2)])
    assert [gpu.position for gpu in mr.scan().failed] == [1]
    with pytest.raises(TypeError, match=r'as in @stand_in\("name"\)'):
        testing.stand_in(lambda: None)


def test_a_command_that_has_left_the_simulator_is_told():
    leaving = ["simulate", "t4", "--", "env", "LD_LIBRARY_PATH=/opt/lib", sys.executable]
    assert "LD_LIBRARY_PATH" in run_command(*leaving, "-m", "mrcudapy", "--json").stderr
    code = """
from mrcudapy import testing
try: testing.inject(lost=[0])
except RuntimeError as error: print(error)"""
    assert "LD_LIBRARY_PATH" in run_command(*leaving, "-c", code).stdout


@pytest.mark.machine("h100", hung=True)
def test_a_hung_driver():
    assert [finding.id for finding in mr.diagnose(mr.capture(1)).findings] == ["no_answer"]


@pytest.mark.machine("driver_525")
def test_a_gpu_can_die_during_a_test():
    arrays = [mr.upload([1], device) for device in (0, 1)]
    testing.inject(lost=[1])
    with pytest.raises(mr.CudaError):
        arrays[1].download()
    assert arrays[0].download().tolist() == [1]
    assert [[gpu.position for gpu in each.failed] for each in (mr.scan(), mr.capture())] == [
        [1],
        [1],
    ]
    with pytest.raises(ValueError, match="gpus cannot change once"):
        testing.inject(gpus=1)


def test_what_needs_a_simulation_says_so():
    for call in (lambda: testing.inject(lost=[0]), lambda: testing.stand_in("k")):
        with pytest.raises(RuntimeError, match="only on a simulated machine"):
            call()
    assert not mr.scan().simulated


SOURCE = """struct Pair { short a, b; };
extern "C" __global__ void place(float* out, const float* in, float by, Pair pair, void* none) {}"""


@pytest.mark.machine("h100")
def test_a_kernel_raises_unless_it_has_a_stand_in():
    kernel = mr.Kernel(SOURCE, "place")  # One of our own has that name too.
    out, ones = mr.DeviceArray.empty((2, 3), "float32"), mr.pinned_empty((2, 3), "float32")
    ones[:] = 1
    arguments = (
        out,
        mr.upload(ones, stream=mr.CudaStream(), wait=False),
        2,
        b"abcd",
        None,
    )
    with pytest.raises(mr.CudaError, match=r"'place' cannot run on a simulated GPU.*stand_in"):
        kernel.launch(arguments, grid=1)

    @testing.stand_in(kernel)
    def on_host(out, values, by, pair, none):
        assert (values.flags.writeable, pair, none) == (False, b"abcd", None)
        out[:] = values * by

    kernel.launch(arguments, grid=1)
    assert out.download().tolist() == [[2] * 3] * 2
    testing.stand_in("place")(lambda *_: 1 / 0)
    with pytest.raises(
        mr.CudaError, match=r"(?s)the stand-in for 'place' failed.*ZeroDivisionError"
    ):
        kernel.launch(arguments, grid=1)
    assert out.download().sum() == 12


@pytest.mark.machine("driver_525")
def test_it_is_never_mistaken_for_hardware(tmp_path):
    saved = tmp_path / "node.json"
    run_command("snapshot", "--anonymize", "--bench", "--verify", saved)
    for command in (
        [],
        ["show"],
        ["topo"],
        ["doctor"],
        ["bench"],
        ["verify"],
        ["fits", sys.executable],
    ):
        assert "SIMULATED" in run_command(*command, "--from", saved).stdout
        assert command_json(*command, "--from", saved)["simulated"] is True
    assert command_json("pick")["simulated"] is command_json("queue")["simulated"] is True
    assert "Simulated" in run_command("bench", "0").stdout
    assert "it is simulated" in run_command("fleet", saved, status=1).stdout
    assert [each.id for each in cluster.compare([mr.scan()]).odd["driver_525"]] == ["simulated"]


def test_the_real_library_knows_the_simulators_nvml_when_it_meets_it():
    library = next(SHIPPED_SIMULATOR.parent.glob("libmrcudapy.so.*"))
    code = f"import ctypes; ctypes.CDLL('{library}')\n"
    code += "import mrcudapy; print(mrcudapy.scan({}).simulated)"
    assert [python_on("h100", code.format(timeout)) for timeout in ("", 30)] == ["True\n"] * 2


def test_the_simulator_is_loaded_only_on_request_and_knows_no_path():
    code = "import mrcudapy.testing; mrcudapy.scan()\n"
    code += "print('/simulator/' in open('/proc/self/maps').read())"
    assert run_python(code, MRCUDAPY_MACHINE="h100") == "False"
    if "COVERAGE_PROCESS_START" not in os.environ:
        sources = bytes(TESTS.parent)
        assert [
            path.name for path in SHIPPED_SIMULATOR.iterdir() if sources in path.read_bytes()
        ] == []


@pytest.mark.machine("hgx_h100", busy=[2])
def test_nvidia_ml_py_lists_it():
    nvml = pytest.importorskip("pynvml")
    nvml.nvmlInit()
    handles = [nvml.nvmlDeviceGetHandleByIndex(i) for i in range(nvml.nvmlDeviceGetCount())]
    assert [
        (
            nvml.nvmlDeviceGetIndex(
                nvml.nvmlDeviceGetHandleByPciBusId(nvml.nvmlDeviceGetPciInfo(each).busId)
            ),
            nvml.nvmlDeviceGetUUID(each),
            nvml.nvmlDeviceGetName(each),
            nvml.nvmlDeviceGetMemoryInfo(each).free,
            len(nvml.nvmlDeviceGetComputeRunningProcesses(each)),
        )
        for each in handles
    ] == [(g.index, g.uuid, g.name, g.free_memory, g.process_count) for g in mr.scan().gpus]
    assert (len(handles), nvml.nvmlSystemGetDriverVersion()) == (8, "580.178.04")
    nvml.nvmlShutdown()


@pytest.mark.parametrize(
    ("machine", "facts"),
    [
        ("hgx_h100", {"H100 80GB HBM3": 8, "580.178.04": 1, "/ 700W": 8, "100%": 1}),
        ("mig", {"1g.10gb": 2}),
    ],
)
def test_nvitop_lists_it(machine, facts):
    pytest.importorskip("nvitop")
    nvitop = [sys.executable, "-m", "nvitop", "--once", "--no-unicode"]
    done = run_command("simulate", machine, "--busy", "0", "--", *nvitop)
    assert {fact: min(done.stdout.count(fact), count) for fact, count in facts.items()} == facts
    assert done.stderr == ""


def test_pytorch_is_not_fooled(real_gpu):
    pytest.importorskip("torch")
    code = "import torch, mrcudapy as mr\n"
    code += "print(torch.cuda.is_available(), mr.upload([1], 7).download())"
    assert python_on("hgx_h100", code) == "False [1]\n"


def test_it_works_with_a_read_only_temporary_folder(tmp_path):
    require_namespaces()
    script = 'mount --bind /tmp /tmp; mount -o remount,bind,ro /tmp; TMPDIR=/dev exec "$@"'
    command = ["sh", "-c", script, "sh", sys.executable, "-m", "mrcudapy", "simulate", "h100"]
    assert b"H100" in subprocess.check_output(in_container() + command, cwd="/")


@pytest.mark.parametrize(
    ("machine", "words"),
    [
        (lambda: {"summary": "x" * (17 << 20)}, "larger than 16.0 MiB"),
        (lambda: {"gpus": [{}] * 5000}, "more than 1024 GPUs"),
    ],
)
def test_a_machine_file_past_a_limit_is_refused_by_that_limit(tmp_path, machine, words):
    (path := tmp_path / "big.json").write_text(json.dumps(machine()))
    assert words in run_command("simulate", path, status=125).stderr
