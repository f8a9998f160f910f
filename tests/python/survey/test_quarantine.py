"""A GPU that is known to be bad stays out of selection until it is cleared."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import mrcudapy as mr
from support import (
    DEEP,
    SLOWNESS,
    TESTS,
    child_processes,
    command_json,
    in_container,
    in_fork,
    machine_file,
    pickled_copies,
    require_namespaces,
    run_command,
    small,
    tiny,
)

NOBODY = 65534


def record(index=0):
    return mr.scan().gpus[index]


def reasons(index=0):
    return [entry.reason for entry in record(index).quarantine_history]


def test_a_quarantined_gpu_is_refused_until_it_is_cleared(gpu):
    stale, start = mr.scan(), time.time()
    card, need = stale.visible[0], mr.Requirements(len(stale.visible))
    assert (card.quarantine, card.quarantine_history) == (None, [])
    made = mr.quarantine(card, "wrong sums")
    assert (made.reason, made.by) == ("wrong sums", Path("/proc/self").owner())
    assert start <= made.since <= time.time()
    assert pickled_copies(made) == [mr.scan().find(card).quarantine] * 6
    for attempt in (mr.select, mr.lease, lambda need: mr.select(need, stale)):
        with pytest.raises(mr.SelectionError, match=r"wrong sums.*\[quarantined\]") as caught:
            attempt(need)
        assert not caught.value.waiting_can_help
    assert mr.select(mr.Requirements(need.count, healthy=False))
    mr.clear_quarantine(card.uuid)
    (past,) = mr.select(need)[0].quarantine_history
    assert (past.reason, past.cleared_by, past.cleared_at >= made.since) == (
        "wrong sums",
        made.by,
        True,
    )
    assert not gpu.started()


def test_the_command_and_everything_that_sees_it(simulate, tmp_path):
    simulate("driver_525")
    text = "[red]fan[/red] \x1b[2J\nrattles"
    assert "No GPU is quarantined" in run_command("quarantine").stdout
    run_command("quarantine", "add", "0", text)
    assert command_json("quarantine")["gpus"][0]["quarantine"]["reason"] == text
    assert run_command("pick").stdout.strip() == record(1).uuid
    run_command("snapshot", path := tmp_path / "node.json")
    assert mr.Machine.load(path).gpus[0].quarantine.reason == text
    for command, status in ([], 0), (["quarantine"], 0), (["doctor"], 1), (["fleet", path], 1):
        shown = run_command(*command, status=status, COLUMNS="300").stdout
        assert r"[red]fan[/red] \x1b[2J\nrattles" in shown.replace("x0a", "n")
    assert "rattles" not in run_command("snapshot", "--anonymize").stdout
    run_command("quarantine", "clear", "0")
    assert "was not quarantined" in run_command("quarantine", "clear", "0").stdout
    run_command("doctor")
    assert "rattles" in run_command("show", "0", COLUMNS="300").stdout


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["add", "9", "x"], "there is no GPU"),
        (["add", "0", " "], "reason"),
        (["add", "0", "x" * 1001], "at most 1000 bytes"),
        (["add", "0"], "REASON"),
    ],
)
def test_bad_input_is_refused(simulate, state_folder, arguments, words):
    simulate("h100")
    assert words in run_command("quarantine", *arguments, status=2).stderr
    assert list(state_folder.iterdir()) == []
    with pytest.raises(mr.SnapshotError):
        mr.quarantine(mr.Machine.example("h100").gpus[0], "x")


def test_a_failed_self_test_quarantines_and_a_pass_does_not_clear(simulate):
    simulate("hgx_h100", gpus=[*tiny(stuck_bit=1000), tiny(2)[1]])
    assert "is now quarantined" in run_command("doctor", *DEEP, status=1).stderr
    assert [gpu["index"] for gpu in command_json("pick")["gpus"]] == [1]
    simulate("hgx_h100", gpus=tiny(2))
    assert mr.self_test(0, 0).ok
    assert "failed its self-test: memory" in record().quarantine.reason


@pytest.mark.parametrize(
    ("change", "fault", "quarantined"),
    [
        ({"processes": [7]}, None, False),
        ({}, {"call": "cudaSetDevice", "error": 999}, False),
        ({}, {"call": "nvmlInit_v2", "sleep": 99}, False),
        ({}, {"call": "cudaLaunchKernel", "error": 221}, False),
        *(
            ({}, {"call": "cudaLaunchKernel", "nth": 40, "error": e}, False)
            for e in (102, 702, 810)
        ),
        ({}, {"call": "cudaLaunchKernel", "nth": 1, "error": 700}, True),
        ({}, {"call": "cudaMalloc", "error": 214}, True),
        ({}, {"call": "cudaMemcpyAsync", "signal": 9}, False),
        ({}, {"call": "cudaMemcpyAsync", "error": 719}, True),
        ({}, {"call": "cudaMemcpyAsync", "sleep": 99}, True),
    ],
)
def test_only_a_fault_of_the_gpu_quarantines(simulate, state_folder, change, fault, quarantined):
    simulate("hgx_h100", gpus=tiny())
    card = record()
    simulate("hgx_h100", gpus=tiny(**change), faults=[fault] * bool(fault))
    result = mr.self_test(card, 0, timeout=3 * SLOWNESS)
    assert (result.ok, result.faulty) == (False, quarantined)
    assert any(state_folder.iterdir()) == quarantined


def test_a_timeout_too_short_to_show_a_hang_gives_no_verdict(simulate):
    simulate("hgx_h100", gpus=tiny(), faults=[{"call": "cudaMemcpyAsync", "sleep": 99}])
    assert "too short" in mr.self_test(0, 0, timeout=1).skipped
    assert reasons() == []


def test_a_test_that_could_not_start_does_not_blame_the_card(simulate):
    simulate("hgx_h100", gpus=tiny(), faults=[{"call": "cudaLaunchKernel", "error": 221}])
    (finding,) = mr.diagnose(mr.scan().with_results(self_tests=[mr.self_test(0, 0)])).findings
    assert (finding.id, "Replace" in finding.remedy) == ("self_test_failed", False)


def test_time_spent_suspended_is_no_hang(simulate):
    simulate("hgx_h100", gpus=tiny())
    suspensions = []

    def suspend_soon(*_):
        if not suspensions:
            os.kill(helper := child_processes()[0], signal.SIGSTOP)
            me = os.getpid()
            pause = f"kill -STOP {me}; sleep {6 * SLOWNESS}; kill -CONT {me}"
            script = f"sleep 0.3; {pause}; sleep 0.2; kill -CONT $0"
            suspensions.append(subprocess.Popen(["sh", "-c", script, str(helper)]))

    assert mr.self_test(0, 0.5, timeout=5.5 * SLOWNESS, progress=suspend_soon).ok
    suspensions[0].wait()


@pytest.mark.parametrize(
    ("command", "fault", "quarantined"),
    [
        ("bench", {"kind": "upload", "from": 1, "to": 1}, [1]),
        ("verify", {"kind": "copy", "from": 1, "to": 1}, [1]),
        ("verify", {"kind": "copy", "from": 0, "to": 1}, []),
    ],
)
def test_wrong_bytes_quarantine_if_one_gpu_gave_them(simulate, command, fault, quarantined):
    faults = [fault | {"effect": "vanish"}]
    simulate("hgx_h100", gpus=small("hgx_h100", count=2), link_faults=faults)
    run_command(command, status=1)
    assert [gpu.index for gpu in mr.scan().gpus if gpu.quarantine] == quarantined


def test_a_verdict_stands_if_no_folder_can_be_written(simulate):
    simulate("hgx_h100", gpus=tiny(stuck_bit=1000))
    os.environ["MRCUDAPY_STATE_DIR"] = "/dev/null/state"
    done = run_command("doctor", *DEEP, status=1)
    assert "failed its self-test" in done.stdout
    assert "could not be quarantined" in done.stderr
    assert "/dev/null/state" in run_command("quarantine", "add", "0", "x", status=2).stderr


def test_a_slice_shares_its_cards_quarantine(simulate):
    simulate("mig")
    mr.quarantine(record(1), "bad")
    assert [gpu.quarantine.reason for gpu in mr.scan().gpus] == ["bad"] * 3
    assert [finding.id for finding in mr.diagnose().findings].count("quarantined") == 1
    mr.clear_quarantine(record(2))
    assert not any(gpu.quarantine for gpu in mr.scan().gpus)


def test_clearing_deals_with_the_xids_so_far(simulate):
    address = machine_file("h100")["gpus"][0]["pci"][:-2].lower()

    def faults_with(*seconds, boot="a"):
        log = "".join(f"4,1,{at}000000,-;NVRM: Xid (PCI:{address}): 48, x\n" for at in seconds)
        simulate("h100", files={"/dev/kmsg": log, "/proc/sys/kernel/random/boot_id": boot})
        return [fault["id"] for fault in command_json()["gpus"][0]["faults"]]

    assert faults_with(999_000) == ["hardware_xid"]
    run_command("quarantine", "clear", "0")
    assert faults_with(999_000) == []
    assert faults_with(999_000, 999_001) == ["hardware_xid"]
    assert faults_with(998_000, boot="b") == ["hardware_xid"]


def test_the_history_is_bounded(simulate, state_folder):
    simulate("h100")
    card = record()
    for number in range(50):
        mr.quarantine(card, str(number))
        mr.clear_quarantine(card)
        mr.clear_quarantine(card)
    assert (record().quarantine, reasons()) == (None, [str(n) for n in range(18, 50)])
    assert len(list(state_folder.iterdir())) <= 65


def test_writers_at_once_all_keep_their_entries(simulate):
    simulate("h100")
    card, (gate, opener) = record(), os.pipe()
    writers = []
    for number in range(12):
        if (pid := os.fork()) == 0:
            os.read(gate, 1)
            mr.quarantine(card, f"{number:02}")
            os._exit(0)
        writers.append(pid)
    os.write(opener, b"." * 12)
    assert [os.waitpid(pid, 0)[1] for pid in writers] == [0] * 12
    assert sorted(reasons()) == [f"{number:02}" for number in range(12)]


@pytest.mark.parametrize("on_overflow", [signal.SIG_IGN, signal.SIG_DFL])
def test_a_full_disk_or_a_kill_in_mid_write_loses_nothing(simulate, on_overflow):
    simulate("h100")
    mr.quarantine(card := record(), "first")
    if (pid := os.fork()) == 0:
        signal.signal(signal.SIGXFSZ, on_overflow)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (20, 20))
        with pytest.raises(OSError, match="too large"):
            mr.clear_quarantine(card)
        os._exit(0)
    assert os.waitpid(pid, 0)[1] & 0x7F == signal.SIGXFSZ * (on_overflow == signal.SIG_DFL)
    assert (record().quarantine.reason, reasons()) == ("first", ["first"])


@pytest.mark.parametrize("cleared", [False, True])
@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(path.read_bytes()[:40]),
        lambda path: path.write_bytes(b"{}"),
        lambda path: path.write_text(path.read_text().replace('"1.0"', '"2.0"')),
        lambda path: (path.unlink(), os.mkfifo(path)),
    ],
)
def test_a_damaged_record_never_reads_as_healthy(simulate, state_folder, cleared, damage):
    simulate("h100")
    mr.quarantine(0, "first")
    if cleared:
        mr.clear_quarantine(0)
    damage(path := max(state_folder.iterdir()))
    assert f"{path} is damaged" in record().quarantine.reason
    with pytest.raises(mr.SelectionError, match="damaged"):
        mr.select()
    mr.clear_quarantine(0)
    assert mr.select()


def test_a_folder_that_cannot_be_read_never_reads_as_healthy(simulate, state_folder):
    simulate("h100")
    os.environ["MRCUDAPY_STATE_DIR"] = str(loop := state_folder / "loop")
    loop.symlink_to(loop)
    assert record().quarantine_history is None
    (missed,) = (each for each in mr.diagnose().unchecked if each.check == "quarantine")
    assert str(loop) in missed.reason
    assert str(loop) in run_command("quarantine", status=1).stderr
    for choose in mr.select, mr.lease, lambda: mr.bind_rank(0), mr.DevicePool:
        with pytest.raises(mr.SelectionError, match="loop cannot be read"):
            choose()
    assert mr.select(mr.Requirements(healthy=False))


def test_records_of_format_1_0_open_whole(simulate, state_folder):
    simulate("h100")
    shutil.copytree(TESTS / "python/data/quarantine_1.0", state_folder, dirs_exist_ok=True)
    assert [entry.to_dict() for entry in record().quarantine_history] == [
        {
            "reason": "it failed its self-test",
            "since": 1798000000.5,
            "by": "root",
            "cleared_at": 1798003600.0,
            "cleared_by": "root",
        },
        {
            "reason": "größer",
            "since": 1798007200.0,
            "by": "1000",
            "cleared_at": None,
            "cleared_by": None,
        },
    ]


def test_a_simulation_has_a_folder_of_its_own(state_folder):
    run_command(
        "simulate", "h100", "--", sys.executable, "-m", "mrcudapy", "quarantine", "add", 0, "x"
    )
    assert list(state_folder.iterdir()) == []


def binds_whom():
    """Run with an empty /var/lib. Each step tells whether root, and then a user, sees it."""
    os.umask(0o077)
    card = record()

    def as_user(work):
        def become():
            os.setuid(NOBODY)
            os.environ["XDG_STATE_HOME"] = "/dev/user"
            return work()

        return in_fork(become)

    def seen():
        return [bool(record().quarantine), as_user(lambda: bool(record().quarantine))]

    as_user(lambda: mr.quarantine(card, "mine"))
    steps = [seen()]
    mr.quarantine(card, "everyone's")
    steps += [seen(), type(as_user(lambda: mr.clear_quarantine(card))).__name__, seen()]
    mr.clear_quarantine(card)
    print(json.dumps([*steps, seen(), sorted(os.listdir("/dev/user"))]))  # noqa: PTH208


def test_roots_verdict_binds_everyone_and_a_users_only_that_user(simulate):
    require_namespaces()
    simulate("h100")
    del os.environ["MRCUDAPY_STATE_DIR"]
    os.environ["XDG_STATE_HOME"] = "/dev/root"
    os.environ["PYTHONPATH"] = ":".join([str(Path(__file__).parent), *sys.path])
    command = [sys.executable, "-c", "import test_quarantine as it; it.binds_whom()"]
    assert json.loads(subprocess.check_output(in_container("/var/lib") + command)) == [
        [False, True],
        [True, True],
        "PermissionError",
        [True, True],
        [False, True],
        ["mrcudapy"],
    ]


def test_root_is_told_if_a_full_disk_leaves_others_unbound(simulate, tmp_path):
    require_namespaces()
    simulate("h100")
    del os.environ["MRCUDAPY_STATE_DIR"]
    os.environ["XDG_STATE_HOME"] = str(tmp_path)
    script = 'mount -o remount,size=4k /var/lib; echo >/var/lib/full; "$@" add 0 bad; "$@"'
    command = ["sh", "-c", script, "sh", sys.executable, "-m", "mrcudapy", "quarantine"]
    done = subprocess.run(in_container("/var/lib") + command, capture_output=True, text=True)
    assert "only for this user" in done.stderr
    assert "bad" in done.stdout
