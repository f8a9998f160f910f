"""The commands that read a machine."""

import json
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import mrcudapy as mr
from support import changed_gpus, command_json, cuda_helper_of, run_command, wait_until

READERS = [[], ["show"], ["topo"], ["doctor"]]


@pytest.mark.parametrize(
    ("name", "cause"), [("no_driver", "No CUDA driver found"), ("no_gpu", "No CUDA device found")]
)
def test_no_gpu_is_an_answer(simulate, name, cause):
    simulate(name)
    for command in READERS[:3]:
        output = run_command(*command).stdout
        assert cause in output
        assert "mrcudapy --example hgx_h100" in output
    assert command_json()["diagnosis"]["findings"][0]["cause"].lower() == cause.lower()
    assert command_json("doctor", status=1)["ok"] is False


def rows_of(*command, **options):
    """Each line of the output, as its columns."""
    lines = run_command(*command, COLUMNS="200", **options).stdout.splitlines()
    return [re.split(r" {2,}", line.strip()) for line in lines]


def test_the_installed_script_works_without_a_driver(driverless):
    script = shutil.which("mrcudapy")
    assert "No CUDA driver found" in subprocess.check_output([script], text=True)


def test_the_report(simulate):
    changes = {1: {"used_memory": 60 << 30, "status": {"load": 97}}, 7: {"lost": True}}
    simulate("hgx_h100", gpus=changed_gpus("hgx_h100", changes))
    output = run_command(CUDA_VISIBLE_DEVICES="1,0,9").stdout
    row = next(line for line in output.splitlines() if line.startswith("  0")).split()
    assert row[5:10] + row[11:] == ["9.0", "19.2", "GiB", "79.2", "GiB", "97%", "18"]
    for part in [
        "1 of 1 pair over NV18",
        "5 x NVIDIA H100 80GB HBM3: hidden by",
        "position 7 in nvidia-smi's order: the GPU has fallen",
        "'9' is out of range",
    ]:
        assert part in output
    assert command_json()["gpus"][1]["last_status"]["load_percent"] == 97


def test_the_report_says_when_free_memory_is_the_hosts(simulate):
    simulate("jetson_thor", files={"/proc/meminfo": "MemAvailable: 5242880 kB\n"})
    rows = rows_of()
    assert rows[2] == ["GPU", "Name", "CC", "Free", "Total", "Used"]
    assert rows[3][:4] == ["0", "NVIDIA Thor", "11.0", "5 GiB"]
    assert rows[-1] == ["note", "Free memory is the host's MemAvailable."]


def test_a_bad_lock_folder_does_not_stop_the_report(simulate, lock_folder):
    simulate("h100")
    lock_folder.touch()
    assert [gpu["lease_holders"] for gpu in command_json()["gpus"]] == [[]]


def test_show_lists_facts_readings_and_attributes(simulate):
    busy = {"used_memory": 1 << 30, "processes": [4242], "status": {"ecc_corrected": 3}}
    simulate("h100", gpus=changed_gpus("h100", {0: busy}))
    brief, whole = rows_of("show"), rows_of("show", "--attributes")
    shown = dict(row for row in brief if len(row) == 2)
    assert shown["Compute"] == "capability 9.0, 132 SMs, 16,896 cores, default mode"
    assert shown["Memory"] == "79.2 GiB, 78.2 GiB free, 50 MiB L2"
    assert shown["ECC errors"] == "3 corrected, 0 uncorrected"
    assert shown["Processes"] == "4242, python, 1 GiB"
    assert shown["WarpSize"] == "32 threads"
    assert whole[: len(brief)] == brief
    assert dict(whole[len(brief) + 1 :]) == {
        name.name: str(value) for name, value in mr.Device(0).attributes().items()
    }


def test_show_takes_a_hidden_gpu_by_its_uuid(simulate):
    simulate("driver_525")
    rows = rows_of("show", mr.scan().gpus[1].uuid[:12], CUDA_VISIBLE_DEVICES="0")
    assert rows[2] == ["Hidden GPU", "NVIDIA A100-SXM4-80GB"]
    assert ["Hidden", "hidden by CUDA_VISIBLE_DEVICES='0'"] in rows


def test_the_doctor_gives_cause_evidence_and_remedy(simulate):
    simulate("h100")
    assert rows_of("doctor")[-1] == ["ok", "CUDA starts and sees 1 GPU."]
    simulate("hgx_h100", driver={"error": 802})
    (finding,) = mr.diagnose().findings
    first, *rest = rows_of("doctor", status=1)[2:]
    assert (first[0], first[1].lower()) == ("error", f"{finding.cause.lower()} [fabric_manager]")
    assert rest == [
        ["evidence", finding.evidence],
        ["remedy", finding.remedy],
        [""],
        ["failed", "1 error."],
    ]


def test_a_wide_matrix_continues_in_blocks():
    arguments = ["topo", "--example", "v100_cube_mesh"]
    rows = [line.split() for line in run_command(*arguments, COLUMNS="20").stdout.splitlines()]
    assert [row for row in rows if row[:1] == ["3"]][:2] == [
        ["3", "N2", "N1", "N2", "."],
        ["3", "sys", "sys", "sys", "N1"],
    ]


def test_topo_of_too_many_groups_lists_none():
    document = mr.Machine.example("h100").to_dict()
    document["gpus"] = [
        document["gpus"][0] | {"uuid": f"GPU-{n:08x}-0000-0000-0000-000000000000", "ordinal": n}
        for n in range(72)
    ]
    access = [[int(a // 3 != b // 3) for b in range(72)] for a in range(72)]
    document["peers"] = {"ordinals": list(range(72)), "access": access}
    result = command_json("topo", "--from", "-", stdin=json.dumps(document))
    assert (result["cliques"], result["islands"]) == (None, [list(range(72))])


def test_ctrl_c_is_quiet(simulate):
    simulate("h100", faults=[{"call": "cudaGetDeviceCount", "sleep": 1000}])
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # A shell ignores it for background jobs.
    with subprocess.Popen(
        [sys.executable, "-m", "mrcudapy", "doctor"], stderr=subprocess.PIPE
    ) as process:
        wait_until(lambda: cuda_helper_of(process.pid))
        process.send_signal(signal.SIGINT)
        assert (process.stderr.read(), process.wait()) == (b"", 130)


def test_the_version_and_the_cmake_folder():
    assert run_command("--version").stdout == f"mrcudapy {mr.__version__}\n"
    assert Path(run_command("--cmake-dir").stdout.strip(), "mrcudapyConfig.cmake").is_file()


def test_topo_reads_at_a_glance(simulate):
    simulate("dgx2")
    rows = [line.split() for line in run_command("topo").stdout.splitlines()]
    assert ["15", *["N6"] * 15, "."] in rows
    mesh = run_command("topo", "--example", "v100_cube_mesh").stdout
    assert "0   . NV1 NV1 NV2 NV2 sys sys sys" in mesh
    assert "All-to-all groups: 0-3 | 4-7" in mesh
    assert command_json("topo", "--example", "v100_cube_mesh")["pair_count"] == 16


@pytest.mark.parametrize("command", READERS, ids=str)
def test_foreign_text_stays_text_in_80_columns(simulate, command):
    name = "[bold red]x[/] :smile: \x1b[2J\x9b\u202e" + "W" * 90
    odd = {0: {"name": name, "status": {"pcie_width": 1}}}
    simulate("hgx_h100", gpus=changed_gpus("hgx_h100", odd))
    output = run_command(*command).stdout
    assert max(map(len, output.splitlines())) <= 80
    assert all(line.isprintable() for line in output.split("\n"))
    assert command == ["topo"] or "[bold red]x[/] :smile:" in output


def test_colour_is_for_terminals_that_want_it():
    arguments = ["--example", "hgx_h100"]
    assert "\x1b[" in run_command(*arguments, FORCE_COLOR="1", TERM="xterm", NO_COLOR="").stdout
    assert (
        "\x1b[" not in run_command(*arguments, FORCE_COLOR="1", TERM="xterm", NO_COLOR="1").stdout
    )
    assert run_command(*arguments, PYTHONIOENCODING="ascii").stdout.count("H100 80GB") == 8


def test_a_closed_pipe_is_quiet():
    command = [sys.executable, "-m", "mrcudapy", "show", "--example", "hgx_h100"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_snapshots_go_to_a_pipe_a_file_or_a_folder(simulate, tmp_path):
    simulate("driver_525")
    piped = run_command("snapshot", "--name", "rack/7").stdout
    assert command_json("--from", "-", stdin=piped)["name"] == "rack/7"
    run_command("snapshot", f"{tmp_path}/all/", "--from", "-", stdin=piped)
    assert mr.Machine.load(tmp_path / "all" / "rack_7.json") == mr.Machine.from_json(piped)
    hidden = json.loads(run_command("snapshot", "--anonymize").stdout)
    assert hidden["name"].startswith("host-")
    assert hidden["gpus"][0]["uuid"] not in piped


def test_show_json_spells_a_gpu_as_a_snapshot_does():
    (shown,) = command_json("--example", "h100", "show", "0")["gpus"]
    (saved,) = json.loads(mr.Machine.example("h100").to_json())["gpus"]
    assert {key: shown[key] for key in saved} == saved
    assert (shown["cuda_cores"], shown["params"]["WarpSize"]) == (16896, 32)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--from", "/absent.json"], "/absent.json: No such file"),
        (["topo", "--from", __file__], "not valid JSON"),
        (["--example", "b200"], "invalid choice"),
        (["show", "9", "--example", "h100"], "there is no GPU '9'"),
        (["--example", "h100", "topo", "--from", "x"], "exclude each other"),
        (["snapshot", "--example", "h100", "/absent/x.json"], "/absent/x.json: No such file"),
        (["--example", "h100", "fleet", "x"], "fleet takes neither --from nor --example"),
        (["bench", "--example", "h100"], "holds no measurements"),
        (["verify", "--example", "h100"], "holds no verdicts"),
        (["verify", "0", "--example", "h100"], "name no GPU"),
    ],
)
def test_bad_input_exits_2(arguments, message):
    done = run_command(*arguments, status=2)
    assert (message in done.stderr, done.stdout) == (True, "")
