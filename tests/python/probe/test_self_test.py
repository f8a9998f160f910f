import os
import re
import subprocess
from xml.etree import ElementTree

import pytest

import mrcudapy as mr
from mrcudapy import cluster
from support import (
    DEEP,
    SIMULATOR_DIR,
    SLOWNESS,
    Driver,
    child_processes,
    command_json,
    interrupt_soon,
    run_command,
    tiny,
)

STUCK = 900_001


def run_once(**options):
    return mr.self_test(mr.scan().visible[0], 0, **options)


@pytest.fixture
def healthy(request):
    if SIMULATOR_DIR:
        request.getfixturevalue("simulate")("hgx_h100", gpus=tiny())
        return Driver()
    return request.getfixturevalue("real_gpu")


def test_a_healthy_gpu_passes_and_the_caller_is_left_alone(healthy):
    gpu, steps = mr.capture().visible[0], []
    result = mr.self_test(gpu, 1.5, progress=lambda *step: steps.append(step))
    assert (result.ok, bool(result), result.mismatches, result.xids, result.new_ecc_errors) == (
        True,
        True,
        [],
        [],
        0,
    )
    assert result.multiprocessors == gpu.attributes[mr.Attribute.MULTIPROCESSOR_COUNT]
    free = gpu.free_memory - (526 << 20)
    assert result.memory_bytes == pytest.approx(0.9 * free, rel=0.005, abs=1 << 19)
    assert result.link_bytes > 0
    assert [step[0] for step in steps] == ["host link", "units", "full load"] * result.passes
    assert [step[1] for step in steps] == sorted(min(step[1], 99) for step in steps)
    assert (healthy.started(), child_processes(), mr.lease_holders(gpu)) == (False, [], [])


def test_it_runs_for_the_time_that_was_asked(healthy):
    gpu = mr.scan().visible[0]
    once = mr.self_test(gpu, 0)
    assert (once.passes, mr.self_test(gpu, once.seconds + 2.5).passes > 1) == (1, True)


def test_a_stuck_bit_is_found_at_its_address(simulate):
    simulate("hgx_h100", gpus=tiny(stuck_bit=STUCK))
    for _ in range(4):  # Half of all patterns have that bit set anyway.
        result = mr.self_test(mr.scan().visible[0], 60)
        (wrong,) = result.mismatches
        assert (result.ok, result.passes, wrong.test, wrong.found ^ wrong.expected) == (
            False,
            1,
            "memory",
            1 << 5,
        )
        assert wrong.address % 4096 == 4 * STUCK % 4096


def test_a_wrong_multiprocessor_is_named_and_makes_the_gpu_unfit(simulate):
    simulate("hgx_h100", gpus=tiny(bad_multiprocessor=2))
    result = run_once()
    (wrong,) = result.mismatches
    assert (wrong.test, wrong.multiprocessor, wrong.found ^ wrong.expected) == ("fp32", 2, 1)
    with pytest.raises(mr.SelectionError, match="fp32 on multiprocessor 2 gave 0x"):
        mr.select(machine=mr.scan().with_results(self_tests=[result]))


@pytest.mark.parametrize("kind", ["upload", "download"])
@pytest.mark.parametrize("effect", ["corrupt", "vanish"])
def test_a_bad_host_link_is_found_in_its_direction(simulate, kind, effect):
    simulate(
        "hgx_h100", gpus=tiny(), link_faults=[{"kind": kind, "from": 0, "to": 0, "effect": effect}]
    )
    wrong = run_once().mismatches
    assert [each.test for each in wrong] == [kind] * (1 if effect == "corrupt" else 8)


@pytest.mark.parametrize(
    ("status", "ok", "finding", "words"),
    [
        ({"new_xids": [48]}, False, "self_test_failed", "Xid 48 (double-bit"),
        ({"ecc_uncorrected_growth": 1}, False, "self_test_failed", "new uncorrected ECC error"),
        ({"throttling": 0x40}, True, "thermal_throttling", "hardware_thermal"),
        ({"pcie_replays_growth": 99}, True, "pcie_replays", "99 new replays"),
    ],
)
def test_what_arises_while_it_runs(simulate, status, ok, finding, words):
    simulate("hgx_h100", gpus=tiny())
    before = mr.scan()
    simulate("hgx_h100", gpus=tiny(status=status))
    result = run_once()
    (seen,) = mr.diagnose(before.with_results(self_tests=[result])).findings
    assert (result.ok, seen.id, words in seen.evidence) == (ok, finding, True)


def test_another_programs_xid_and_a_power_cap_are_no_faults(simulate):
    simulate("hgx_h100", gpus=tiny(status={"new_xids": [31], "throttling": 0x4}))
    result = run_once()
    assert (result.ok, result.xids, result.slowdown) == (True, [], [])


@pytest.mark.parametrize("call", ["nvmlDeviceRegisterEvents", "nvmlEventSetWait_v2"])
def test_what_it_could_not_watch_is_listed(simulate, call):
    simulate("hgx_h100", gpus=tiny(), faults=[{"call": call, "error": 3}])
    (unchecked,) = command_json("doctor", *DEEP)["unchecked"]
    assert (unchecked["check"], unchecked["reason"]) == (
        "self_test",
        "the self-test could not watch Xids",
    )


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ({"sleep": 99}, "no answer"),
        ({"error": 719}, "719"),
        ({"signal": 9}, "signal|crash"),
    ],
)
def test_a_hang_an_error_or_a_crash_is_in_the_result(simulate, fault, words):
    # The first pass times 2 copies and 5 sweeps, so this is in the second.
    simulate("hgx_h100", gpus=tiny(), faults=[{"call": "cudaEventElapsedTime", "nth": 8, **fault}])
    result = mr.self_test(mr.scan().visible[0], 60, timeout=3 * SLOWNESS)
    assert (result.ok, result.passes, child_processes()) == (False, 1, [])
    assert re.search(words, result.error)


@pytest.mark.parametrize(
    ("change", "force", "skipped"),
    [
        ({"processes": [7]}, False, "another job is using it"),
        ({"processes": [7]}, True, None),
        ({"processes": [7], "used_memory": 8 << 20}, True, "cudaErrorMemoryAllocation"),
        (
            {
                "nvml": {
                    "nvmlDeviceGetMemoryInfo": 3,
                    "nvmlDeviceGetMemoryInfo_v2": 3,
                    "nvmlDeviceGetComputeRunningProcesses_v2": 3,
                }
            },
            False,
            "cannot be told",
        ),
    ],
)
def test_a_gpu_in_use_is_left_alone_unless_told(simulate, change, force, skipped):
    simulate("hgx_h100", gpus=tiny(**change))
    result = run_once(force=force)
    assert (result.ok, result.error) == (skipped is None, None)
    assert result.skipped is None if skipped is None else skipped in result.skipped


def test_the_callers_own_use_and_lease_do_not_count(simulate):
    simulate("hgx_h100", gpus=tiny(processes=[os.getpid()]))
    with mr.lease() as held:
        assert mr.self_test(held.gpus[0], 0).ok
        assert (len(mr.lease_holders(held.gpus[0])), mr.measure(held.gpus[0]).notes[1:]) == (1, [])


def test_another_jobs_lease_is_respected(healthy, request):
    if SIMULATOR_DIR:
        request.getfixturevalue("simulate")("hgx_h100", gpus=tiny())
    with mr.lease() as held:
        skipped = run_command("doctor", *DEEP, "--strict", status=1, COLUMNS="160").stdout
        assert f"self_test of GPU 0: it is leased by pid {os.getpid()}" in skipped
        assert "1 skipped self-test" in run_command("doctor", *DEEP, COLUMNS="160").stdout
        assert command_json("doctor", *DEEP, "--force")["self_tests"][0]["passes"] > 0
        assert command_json("doctor", *DEEP, **held.environ)["self_tests"][0]["passes"] > 0
        assert (
            f"leased by pid {os.getpid()}"
            in command_json("bench", "--force")["measurements"][0]["notes"][0]
        )


def test_the_gpu_is_leased_while_it_runs_and_freed_by_ctrl_c(simulate):
    simulate("hgx_h100", gpus=tiny())
    gpu, holders = mr.scan().visible[0], set()
    mr.self_test(gpu, 0, progress=lambda *_: holders.update(h.pid for h in mr.lease_holders(gpu)))
    interrupt_soon()
    with pytest.raises(KeyboardInterrupt):
        mr.self_test(gpu, 60)
    assert (holders, mr.lease_holders(gpu), child_processes()) == ({os.getpid()}, [], [])


def test_the_doctor_tests_every_gpu_and_names_the_bad_one(simulate):
    gpus = tiny(3)
    gpus[1]["stuck_bit"] = STUCK
    simulate("hgx_h100", gpus=gpus)
    done = run_command("doctor", *DEEP, status=1, COLUMNS="160")
    said = [line for line in done.stderr.splitlines() if not line.endswith("%")]
    assert said == ["Testing 3 GPUs", "mrcudapy: GPU 1 is now quarantined"]
    assert re.search(
        r"GPU 1 .* failed its self-test .*\nevidence +memory at 0x\w+ gave", done.stdout
    )
    assert re.findall(r"tested +GPU (\d): 6.8 MiB of memory, 4 multiprocessors", done.stdout) == [
        "0",
        "2",
    ]


def test_a_snapshot_keeps_the_result_for_the_fleet(simulate, tmp_path):
    simulate("hgx_h100", gpus=tiny(wrong_arithmetic=True))
    run_command("snapshot", *DEEP, "--anonymize", path := tmp_path / "node.json", status=1)
    saved = mr.Machine.load(path)
    assert (saved.gpus[0].self_test.uuid, len(saved.gpus[0].self_test.mismatches)) == (
        saved.gpus[0].uuid,
        4,
    )
    assert [each.id for each in cluster.compare([saved]).odd[saved.name]] == [
        "simulated",
        "self_test_failed",
    ]
    assert "failed its self-test" in run_command("doctor", "--from", path, status=1).stdout
    assert "this machine's GPUs" in run_command("doctor", "--from", path, "--deep", status=2).stderr


def test_bad_arguments(simulate):
    simulate("hgx_h100", gpus=tiny())
    for seconds in (-1, float("nan"), float("inf")):
        with pytest.raises(ValueError, match="seconds must be"):
            mr.self_test(mr.scan().visible[0], seconds)
    with pytest.raises(mr.SnapshotError):
        mr.self_test(mr.Machine.example("h100").gpus[0])
    assert "--force needs --deep" in run_command("doctor", "--force", status=2).stderr


def test_the_readings_agree_with_nvidia_smi(real_gpu):
    gpu = mr.capture().gpus[0]
    said = ElementTree.fromstring(
        subprocess.check_output(["nvidia-smi", "-q", "-x", "-i", gpu.uuid])
    ).find("gpu")
    health, words = gpu.health, {None: "N/A", True: "Yes", False: "No"}
    ours = {
        "gpu_recovery_action": health.recovery_action,
        "remapped_rows/remapped_row_corr": health.remapped_correctable,
        "remapped_rows/remapped_row_unc": health.remapped_uncorrectable,
        "remapped_rows/remapped_row_pending": words[health.remap_pending],
        "remapped_rows/remapped_row_failure": words[health.remap_failed],
        "ecc_errors/aggregate/sram_threshold_exceeded": words[health.sram_threshold_exceeded],
        "fabric/state": None if health.fabric_state == "absent" else health.fabric_state,
        "fabric/cliqueId": health.fabric_clique,
        "pci/replay_counter": health.pcie_replays,
        "pci/pci_device_id": f"{health.pci_device_id:04x}10de",
        "gpu_power_readings/current_power_limit": f"{health.power_limit_w:.2f} W",
        "gpu_power_readings/default_power_limit": f"{health.default_power_limit_w:.2f} W",
        "gpu_virtualization_mode/virtualization_mode": health.virtualization,
        "vbios_version": health.vbios_version,
        "inforom_version/img_version": health.inforom_version,
        "gsp_firmware_version": health.gsp_version,
    }

    def plain(value):
        return re.sub("[-_ ]", "", "N/A" if value is None else str(value)).lower()

    assert {key: plain(value) for key, value in ours.items()} == {
        key: plain(said.findtext(key)) for key in ours
    }
    volatile = [
        each.text for each in said.find("ecc_errors/volatile") if "uncorrectable" in each.tag
    ]
    assert (health.ecc_uncorrected or 0) == sum(int(text) for text in volatile if text != "N/A")
