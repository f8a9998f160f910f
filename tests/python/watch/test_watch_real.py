"""Watching real jobs, as a user with no privilege."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

CRASH = """import mrcudapy as mr
kernel = mr.Kernel('__global__ void crash(int at) {{ {} }}', "crash")
kernel.launch([0], threads=1)
mr.DeviceArray.zeros((1,), "int32").download()"""
TRAINS = """import time, torch
a = torch.randn(4096, 4096, device="cuda")
end = time.monotonic() + 3
while time.monotonic() < end: (a @ a).sum().item()"""


@pytest.fixture
def watched(real_gpu, tmp_path_factory):
    """Gives the report. As root, it becomes nobody first."""
    if os.geteuid() == 0:
        for folder in tmp_path_factory.getbasetemp().parents[:-2]:
            folder.chmod(0o755)
        subprocess.run(["chmod", "-R", "a+rwX", tmp_path_factory.getbasetemp()], check=True)

    def run(code, status):
        user = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}
        path = os.environ["MRCUDAPY_CACHE_DIR"] + "/report"
        command = [sys.executable, "-m", "mrcudapy", "watch", "--report", path, "--"]
        done = subprocess.run([*command, sys.executable, "-c", code], check=False, **user)
        assert done.returncode == status
        return json.loads(Path(path).read_text())

    return run


@pytest.mark.parametrize(
    ("body", "xids"), [("*(int*)(long)at = 1;", {31, 13}), ('asm("trap;");', {43, 13})]
)
def test_a_bug_is_the_programs(watched, state_folder, body, xids):
    report = watched(CRASH.format(body), 1)
    (gpu,) = report["gpus"]
    assert (report["blame"], list(state_folder.iterdir())) == ("program", []), report["evidence"]
    assert xids & {each["xid"]["code"] for each in gpu["events"]}
    assert gpu["self_test"]["passes"] > 0


def test_a_clean_job_and_its_energy(watched):
    pytest.importorskip("torch")
    nvml = pytest.importorskip("pynvml")
    nvml.nvmlInit()
    card = nvml.nvmlDeviceGetHandleByIndex(0)
    before = nvml.nvmlDeviceGetTotalEnergyConsumption(card)
    report = watched(TRAINS, 0)
    joules = (nvml.nvmlDeviceGetTotalEnergyConsumption(card) - before) / 1000
    (gpu,) = report["gpus"]
    print(gpu["energy_j"], joules)
    # A sound card can run hot under this load.
    findings = [each for each in report["findings"] if each["id"] != "thermal_throttling"]
    assert (report["blame"], findings, gpu["shared"]) == ("none", [], False)
    assert gpu["energy_j"] == pytest.approx(joules, rel=0.05)
