"""Each rule finds its fault, selection follows, and healthy machines raise no alarm."""

import json
import os
import pickle
import re
import time

import pytest
from findings import ERROR, INFO, WARNING, found, plant, said

import mrcudapy as mr
from mrcudapy import cluster
from support import TESTS, changed_gpus, command_json, machine_file, run_command, tiny

FAULTS = [
    ("hgx_h100", {"status": {"recovery_action": "reset"}}, "needs_reset", ERROR),
    ("hgx_h100", {"status": {"recovery_action": "reboot"}}, "needs_reset", ERROR),
    ("hgx_h100", {"nvml": {"nvmlDeviceGetTotalEccErrors": 16}}, "needs_reset", ERROR),
    ("hgx_h100", {"nvml": {"nvmlDeviceGetTotalEccErrors": 15}}, "gpu_failed", ERROR),
    ("hgx_h100", {"status": {"remap_failure": True}}, "remap_failed", ERROR),
    ("hgx_h100", {"status": {"remap_pending": True}}, "repair_pending", ERROR),
    ("hgx_h100", {"status": {"remap_uncorrectable": 512}}, "memory_worn_out", ERROR),
    ("v100_cube_mesh", {"status": {"retirement_pending": True}}, "repair_pending", ERROR),
    (
        "v100_cube_mesh",
        {"status": {"retired_single": 31, "retired_double": 30}},
        "memory_worn_out",
        ERROR,
    ),
    ("hgx_h100", {"status": {"ecc_uncorrected": 1}}, "ecc_errors", ERROR),
    ("hgx_h100", {"status": {"unrepairable_memory": True}}, "unrepairable_memory", ERROR),
    ("hgx_h100", {"status": {"channel_repair_pending": True}}, "repair_pending", ERROR),
    ("hgx_h100", {"status": {"tpc_repair_pending": True}}, "repair_pending", ERROR),
    ("hgx_h100", {"status": {"fabric_health_mask": 0xA9}}, "fabric_degraded", WARNING),
    ("hgx_h100", {"status": {"fabric_health_summary": 3}}, "fabric_degraded", WARNING),
    ("hgx_h100", {"status": {"fabric_health_mask": 0x9A}}, "fabric_degraded", ERROR),
    ("hgx_h100", {"status": {"fabric_health_mask": 0x4AA}}, "fabric_degraded", ERROR),
    ("hgx_h100", {"status": {"fabric_health_summary": 2}}, "fabric_degraded", ERROR),
    ("hgx_h100", {"status": {"virtualization": 2, "licensed": False}}, "unlicensed", ERROR),
    ("hgx_h100", {"status": {"load": 99, "clock": 345, "throttling": 0}}, "stuck_clock", WARNING),
    ("hgx_h100", {"status": {"recovery_action": "drain_p2p"}}, "needs_reset", WARNING),
    ("hgx_h100", {"status": {"sram_threshold": 1}}, "sram_errors", ERROR),
    ("hgx_h100", {"status": {"fabric_state": "not_started"}}, "fabric_manager", ERROR),
    ("hgx_h100", {"status": {"fabric_error": 10}}, "fabric_manager", ERROR),
    ("hgx_h100", {"nvml": {"nvmlDeviceValidateInforom": 14}}, "inforom_corrupt", WARNING),
    ("hgx_h100", {"nvlinks_down": 1}, "nvlink_down", WARNING),
    ("hgx_h100", {"status": {"nvlink_replays_growth": 1}}, "nvlink_errors", WARNING),
    ("hgx_h100", {"status": {"pcie_replays_growth": 32}}, "pcie_replays", WARNING),
    ("hgx_h100", {"status": {"pcie_width": 8}}, "narrow_pcie", WARNING),
    ("hgx_h100", {"status": {"milliwatt_limit": 350_000}}, "low_power_limit", WARNING),
    ("hgx_h100", {"status": {"throttling": 0x8}}, "hardware_slowdown", WARNING),
    ("hgx_h100", {"total_memory": 40 << 30}, "less_memory", WARNING),
]


@pytest.mark.parametrize(("name", "change", "expected", "severity"), FAULTS)
def test_one_table_judges_for_the_doctor_selection_and_the_fleet(
    simulate, name, change, expected, severity
):
    uuid, unfit = plant(simulate, change, name), severity is ERROR
    machine = mr.capture()
    diagnosis = mr.diagnose(machine)
    assert (found(diagnosis), diagnosis.findings[0].gpu) == ([(expected, severity)], uuid)
    assert [[fault.id for fault in gpu.faults] for gpu in mr.scan().gpus] == [
        [expected] * unfit,
        *[[]] * 7,
    ]
    for choose in mr.select, lambda need: mr.lease(need).gpus:
        assert (uuid in [gpu.uuid for gpu in choose(mr.Requirements("all"))]) != unfit
    assert len(mr.select(mr.Requirements("all", healthy=False))) == 8

    saved = mr.Machine.from_json(machine.to_json())
    assert mr.diagnose(saved) == mr.diagnose(pickle.loads(pickle.dumps(machine))) == diagnosis
    assert found(mr.diagnose(machine.anonymized())) == found(diagnosis)
    simulate(name)
    odd = cluster.compare([saved], baseline=mr.capture()).odd
    assert [each.id for each in odd[saved.name]] == ["simulated", expected]


@pytest.mark.parametrize(
    ("name", "status"),
    [
        ("hgx_h100", {"remap_uncorrectable": 511, "remap_correctable": 10}),
        ("hgx_h100", {"pcie_replays": 10**6, "pcie_replays_growth": 31, "nvlink_replays": 357}),
        *[
            ("hgx_h100", {"fabric_health_mask": mask, "fabric_health_summary": 1})
            for mask in (0x80, 0xAA, 0x51AA)
        ],
        ("hgx_h100", {"virtualization": 1, "licensed": False}),
        ("hgx_h100", {"virtualization": 2, "load": 99, "clock": 345, "throttling": 0}),
        ("hgx_h100", {"load": 100, "clock": 345, "throttling": 0x1}),
        ("hgx_h100", {"load": 100, "clock": 600, "throttling": 0x4, "milliwatts": 690_000}),
        ("hgx_h100", {"load": 100, "clock": 585, "max_clock": 1590, "throttling": 0}),
        ("hgx_h100", {"load": 40, "clock": 210, "throttling": 0}),
        ("hgx_h100", {"milliwatt_limit": 500_000, "default_milliwatt_limit": 500_000}),
        ("v100_cube_mesh", {"retired_single": 30, "retired_double": 30}),
    ],
)
def test_readings_just_inside_their_limits_raise_no_alarm(simulate, name, status):
    plant(simulate, {"status": status}, name)
    assert found(mr.diagnose()) == []


@pytest.mark.parametrize(
    "name",
    [
        "hgx_b200",
        "gb200",
        "cloud_t4",
        "a100_mig_535",
        "nvlinks_unused_by_design",
        "dgx_spark",
        "dgx2",
        "mixed_models",
        "driver_525",
        "two_3090s_of_different_makers",
    ],
)
def test_a_healthy_machine_gives_no_finding(simulate, name):
    simulate(name)
    assert found(mr.diagnose()) == []
    assert run_command("doctor", "--strict").stdout.splitlines()[-1].startswith("ok  CUDA starts")


@pytest.mark.parametrize(
    ("name", "expected", "words"),
    [
        ("ecc_errors", [("ecc_errors", ERROR)], "GPU 1 "),
        ("remap_failed", [("needs_reset", ERROR), ("remap_failed", ERROR)], "drain_and_reset"),
        ("needs_reset", [("needs_reset", ERROR)], "GPU 0 "),
        ("one_gpu_off_nvlink", [("nvlink_down", WARNING)], "GPU 2 "),
        ("cloud_x8", [("narrow_pcie", INFO)], "None is needed"),
        ("seven_of_eight", [("gpu_missing", WARNING)], "7 of 8"),
        ("fabric_in_progress", [("fabric_manager", ERROR)], "ib_umad is not loaded.*nvlsm"),
        ("blackwell_closed_module", [("closed_module", ERROR)], "nvidia-open"),
        ("mps_unreachable", [("mps_unreachable", ERROR)], "nvidia-cuda-mps-control"),
        ("wsl_linux_libcuda", [("wsl_shadowed_libcuda", ERROR)], "x86_64-linux-gnu/libcuda"),
        ("wsl_no_driver", [("no_driver", ERROR)], "driver in Windows"),
        ("orin_no_video_group", [("video_group", ERROR)], "`video` group"),
        ("no_gpudirect", [("no_gpudirect", INFO)], "IOMMU translates.*DMA-BUF"),
        ("xid149_fatal_nvlink_gb200", [("hardware_xid", ERROR), ("other_xid", INFO)], "^GPU 3 "),
        ("xid94_in_mig_instance", [("hardware_xid", WARNING)], "^GPU-bf45516d .*in MIG instance 5"),
        ("sxid_fatal_nvswitch_a100", [("switch_xid", ERROR)], "SXid 20034.*C6:00.0.*LTSSM"),
        ("xid119_gsp_bug_driver525", [("hardware_xid", ERROR)], "^(?!.*eplace).*firmware first"),
        (
            "pascal_dropped_by_driver_595",
            [("module_not_loaded", ERROR)],
            "^(?!.*Secure).*Install driver 580.xx",
        ),
        ("hmm_init_error3_l20", [("cuda_failed", ERROR)], "^(?!.*eboot).*uvm_disable_hmm=1"),
        (
            "gke_driver_off_library_path",
            [("no_driver", ERROR)],
            "Add /usr/local/nvidia/lib64 to LD_",
        ),
        (
            "confidential_vm_not_ready_h100",
            [("not_ready", ERROR)],
            "^(?!.*Fabric).*is not set.*-srs 1",
        ),
        ("vgpu_unlicensed_a10", [("unlicensed", ERROR)], "no licence.*nvidia-gridd"),
        ("gb200_container_without_imex", [("no_imex_channel", INFO)], "NVIDIA_IMEX_CHANNELS"),
        ("gb10_stuck_low_clock", [("stuck_clock", WARNING)], "799 of 3003 MHz at 96% load"),
    ],
)
def test_machines_from_public_reports(simulate, name, expected, words):
    simulate(name)
    diagnosis = mr.diagnose()
    assert found(diagnosis) == expected
    assert re.search(words, said(diagnosis))


def test_a_valid_mask_is_not_blamed_for_a_shadowed_library(simulate):
    simulate("wsl_linux_libcuda")
    os.environ["CUDA_VISIBLE_DEVICES"] = "0"
    assert found(mr.diagnose()) == [("wsl_shadowed_libcuda", ERROR)]


def test_a_gb200_is_not_told_to_start_fabric_manager(simulate):
    plant(simulate, {"status": {"fabric_state": "in_progress"}}, "gb200")
    assert "runs no Fabric Manager" in mr.diagnose().findings[0].remedy
    health = mr.scan().gpus[1].health
    assert (health.fabric_state, health.fabric_clique) == ("completed", 2)
    assert health.fabric_cluster not in mr.scan().anonymized().to_json()


def test_an_old_drivers_fabric_is_read_too(simulate):
    simulate("hgx_h100", driver={"version": "535.54.03", "cuda": 12020, "error": 802})
    assert {fault.id for gpu in mr.scan().gpus for fault in gpu.faults} == {"fabric_manager"}


def test_a_slice_is_as_sick_as_its_parent_which_is_named_once(simulate):
    uuid = plant(simulate, {"status": {"ecc_uncorrected": 1}}, "mig")
    assert [finding.gpu for finding in mr.diagnose().findings] == [uuid]
    with pytest.raises(mr.SelectionError, match="faulty memory"):
        mr.select()


def test_too_few_gpus(simulate):
    simulate("seven_of_eight")
    assert found(mr.diagnose(expect_gpus=8))[0] == ("too_few_gpus", ERROR)
    assert "1 warning" in run_command("doctor").stdout
    assert "7 working GPUs, not 8" in run_command("doctor", "--expect-gpus", 8, status=1).stdout
    assert command_json("doctor", "--strict", status=1)["ok"] is False
    run_command("doctor", "--expect-gpus", 7, CUDA_VISIBLE_DEVICES="0")
    assert "negative" in run_command("doctor", "--expect-gpus", -1, status=2).stderr
    simulate("seven_of_eight", files={"/.dockerenv": ""})
    (seen,) = command_json("doctor")["findings"]
    assert (seen["id"], seen["severity"]) == ("gpu_missing", "info")


def test_the_commands_skip_a_sick_gpu_and_say_why(simulate):
    simulate("ecc_errors")
    _, sick, healthy, _ = (gpu["uuid"] for gpu in machine_file("ecc_errors")["gpus"])
    for arguments in (["pick"], ["run", "--", "printenv", "CUDA_VISIBLE_DEVICES"]):
        done = run_command(*arguments)
        assert done.stdout == f"{healthy}\n"
        assert re.fullmatch(
            r"mrcudapy: skipped: GPU 1 .* faulty memory \[ecc_errors\]\n", done.stderr
        )
    allowed = run_command("pick", "--allow-unhealthy")
    assert (allowed.stdout, allowed.stderr) == (f"{sick}\n", "")
    assert "1 uncorrected ECC error" in command_json("pick", "-n", 4, status=1)["reasons"][sick][0]
    assert (
        "faulty memory"
        in run_command("run", "-n", 4, "--wait", "forever", "true", status=125).stderr
    )

    report = run_command(COLUMNS="160").stdout.splitlines()
    assert [line.split()[0] for line in report if "sick" in line] == ["1", "sick"]
    for command in ([], ["show"]):
        assert [len(gpu["faults"]) for gpu in command_json(*command)["gpus"]] == [0, 1, 0, 0]
    assert run_command("doctor", status=1).stdout.splitlines()[-1].startswith("failed  1 error.")


@pytest.mark.parametrize(
    ("name", "cause"),
    [("old_driver", "the driver is too old"), ("fabric_in_progress", "nvlink fabric")],
)
def test_run_does_not_start_a_job_where_cuda_cannot(simulate, name, cause):
    simulate(name)
    done = run_command("run", "echo", "started", status=125)
    assert (done.stdout, cause in done.stderr.lower()) == ("", True)


def test_the_fp64_peak_follows_the_card(simulate):
    plant(simulate, {"attributes": {"SingleToDoublePrecisionPerfRatio": 64}}, "h100")
    for each in (mr.capture().gpus[0], mr.Device(0)):
        assert each.peak_fp64_tflops == pytest.approx(each.peak_fp32_tflops / 64)


CALLS = {
    "nvmlDeviceGetFieldValues": {"recovery", "memory_repair", "nvlink_errors"},
    "nvmlDeviceGetTotalEccErrors": {"ecc"},
    "nvmlDeviceGetSramEccErrorStatus": {"sram"},
    "nvmlDeviceGetGpuFabricInfoV": {"fabric"},
    "nvmlDeviceValidateInforom": {"inforom"},
    "nvmlDeviceGetUnrepairableMemoryFlag_v1": {"unrepairable"},
    "nvmlDeviceGetRepairStatus": {"spares"},
    "nvmlDeviceGetPcieReplayCounter": {"pcie_replays"},
    "nvmlDeviceGetEnforcedPowerLimit": {"power_limit"},
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize(("code", "reason"), [(4, "permission"), (13, "lacks the call")])
def test_what_cannot_be_read_is_listed_and_is_no_fault(simulate, call, code, reason):
    uuid = plant(simulate, {"nvml": {call: code, "nvmlDeviceGetGpuFabricInfo": code}})
    diagnosis = mr.diagnose()
    assert {(each.check, each.gpu) for each in diagnosis.unchecked} == {
        (check, uuid) for check in CALLS[call]
    }
    assert all(reason in each.reason for each in diagnosis.unchecked)
    assert (found(diagnosis), mr.select()[0].uuid) == ([], uuid)


@pytest.mark.parametrize("call", ["nvmlDeviceGetFieldValues", "nvmlDeviceValidateInforom"])
def test_a_reading_that_hangs_costs_only_the_timeout(simulate, call):
    simulate("hgx_h100", faults=[{"call": call, "sleep": 99}])
    start = time.monotonic()
    result = command_json("doctor", "--timeout", "2s", status=1)
    assert time.monotonic() - start < 20
    assert [finding["id"] for finding in result["findings"]] == ["no_answer"]
    assert "inforom" in {each["check"] for each in result["unchecked"]}


def test_the_doctor_lists_what_it_could_not_check(simulate):
    plant(simulate, {"nvml": {"nvmlDeviceGetSramEccErrorStatus": 4}}, files={"/dev/kmsg": False})
    *_, sram, xids, _, last = run_command("doctor", COLUMNS="160").stdout.splitlines()
    assert sram.startswith("unchecked  sram of GPU 0: ")
    assert xids.startswith("unchecked  xids of GPU 0-7: the kernel log cannot be read")
    assert last == "ok  CUDA starts and sees 8 GPUs. 2 checks could not be made."


def test_a_scan_and_an_old_snapshot_say_what_they_lack(simulate):
    simulate("h100")
    assert {"cuda_start", "inforom", "temperature"} <= {
        each.check for each in mr.diagnose(mr.scan()).unchecked
    }
    old = mr.Machine.load(TESTS / "python" / "data" / "snapshot_1.0.json")
    assert {"recovery", "memory_repair", "xids"} <= {
        each.check for each in mr.diagnose(old).unchecked
    }
    for name in "snapshot_1.0.json", "snapshot_1.1.json", "recorded_h100.json":
        old = mr.diagnose(mr.Machine.load(TESTS / "python" / "data" / name))
        assert {"unrepairable", "spares", "ready_state"} <= {each.check for each in old.unchecked}


def test_the_manual_lists_every_check():
    rules = (TESTS.parent / "cpp" / "src" / "health" / "rules.cpp").read_text()
    manual = (TESTS.parent / "docs" / "health.md").read_text()
    checks = re.findall(r'\{"(\w+)", judge_', rules)
    assert (len(checks) > 15, [check for check in checks if f"| `{check}` |" not in manual]) == (
        True,
        [],
    )


def test_show_gives_firmware_and_fabric(simulate):
    simulate("gb200")
    shown = run_command("show", "0", COLUMNS="160").stdout
    for words in (
        "VBIOS 97.00.B9.00.69, InfoROM G548.0201.00.06, GSP 580.173.02",
        "completed, clique 2",
        "passthrough",
    ):
        assert words in shown
    assert (
        json.loads(run_command("snapshot").stdout)["gpus"][0]["health"]["default_power_limit_w"]
        == 1200
    )


def test_the_manuals_probe_fails_on_a_sick_machine_alone(simulate):
    manual = (TESTS.parent / "docs" / "health.md").read_text()
    arguments = re.findall(r'[^ ,"]+', re.search(r"command: \[mrcudapy, (.*)\]", manual)[1])
    gpus = tiny(8)
    simulate("hgx_h100", gpus=gpus)
    assert "ok  CUDA starts" in run_command(*arguments, CUDA_VISIBLE_DEVICES="0").stdout
    gpus[0]["status"] = {"ecc_uncorrected": 1}
    simulate("hgx_h100", gpus=gpus)
    assert "ecc_errors" in run_command(*arguments, status=1, CUDA_VISIBLE_DEVICES="0").stdout


@pytest.mark.parametrize(
    ("change", "count", "expected"),
    [
        ({"nvlinks_down": 9}, 5, "nvlink_down"),
        ({"nvlinks_down": 18}, 8, "nvlink_down"),
        ({"status": {"pcie_width": 4}}, 7, "narrow_pcie"),
        ({"status": {"milliwatt_limit": 500_000}}, 7, "low_power_limit"),
    ],
)
def test_a_fault_that_most_siblings_share_is_found(simulate, change, count, expected):
    simulate("hgx_h100", gpus=changed_gpus("hgx_h100", dict.fromkeys(range(count), change)))
    assert found(mr.diagnose()) == [(expected, WARNING)] * count


def test_cuda_accel_skips_a_sick_gpu_unless_told(simulate):
    plant(simulate, {"status": {"ecc_uncorrected": 3}})
    (skipped,) = mr.CUDAAccel().skipped
    assert (skipped.ordinal, "has faulty memory" in skipped.reason) == (0, True)
    assert mr.CUDAAccel(allow_unhealthy=True).num_devices() == len(mr.devices()) == 8


@pytest.mark.parametrize(
    ("arguments", "status"),
    [([], 0), (["topo"], 0), (["pick"], 1), (["snapshot"], 1), (["run", "true"], 125)],
)
def test_no_command_outlasts_a_hung_driver(simulate, arguments, status):
    simulate("h100", faults=[{"call": "nvmlDeviceGetFieldValues", "sleep": 999}])
    done = run_command(*arguments[:1], "--timeout", "2s", *arguments[1:], status=status)
    assert "no answer" in done.stdout + done.stderr or arguments == ["topo"]


def test_strict_fails_on_a_gpu_with_no_readings(simulate):
    plant(simulate, {"nvml": {"*": 4}})
    assert "1 unread GPU" in run_command("doctor", "--strict", status=1).stdout


def test_a_pipe_among_the_snapshots_is_a_row(tmp_path):
    os.mkfifo(tmp_path / "node.json")
    assert [row.error for row in cluster.load_all(tmp_path)] == ["it is a pipe, not a file"]
