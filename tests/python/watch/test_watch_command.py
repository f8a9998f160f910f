"""`mrcudapy watch`, and `run --watch`."""

import json
import os
import pty
import random
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import mrcudapy as mr
from mrcudapy.testing import inject
from support import run_command, saved_machine, tiny, wait_until

MRCUDAPY = [sys.executable, "-m", "mrcudapy"]
COUNTS_SIGNALS = """import signal, sys
wanted = {signal.Signals[sys.argv[1]]}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print("ready", flush=True)
signal.sigwait(wanted)
sys.exit(41 if signal.sigtimedwait(wanted, 0.5) is None else 42)"""


@pytest.fixture(autouse=True)
def _signals():
    """A suite that runs in the background, or under nohup, ignores some, and so would its jobs."""
    for number in signal.SIGINT, signal.SIGHUP, signal.SIGTSTP:
        signal.signal(number, signal.SIG_DFL)


@pytest.fixture
def machine(simulate):
    simulate("hgx_h100", gpus=tiny(3))


def start(*arguments, **options):
    """It has a session of its own, and its job has printed a first line."""
    process = subprocess.Popen(
        [*MRCUDAPY, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        **options,
    )
    process.first_line = process.stdout.readline().strip()
    return process


def left_in(session):
    """The living processes of a session."""
    found = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        try:
            state, _, _, its = path.read_text().rpartition(")")[2].split()[:4]
        except OSError:
            continue
        found += [path.parent.name] * (int(its) == session and state != "Z")
    return found


@pytest.mark.parametrize("command", [["watch"], ["run", "--watch"]])
def test_streams_descriptors_and_the_status_pass_through(machine, command, tmp_path):
    script = (
        "cat; echo said >&2; echo kept >&7; grep SigBlk /proc/self/status; yes | head -1; exit 3"
    )

    def run(*first):
        shell = ["sh", "-c", f'exec "$@" 7>>{tmp_path}/seven', "-", *first, "sh", "-c", script]
        done = subprocess.run(shell, input=b"\xff\n", capture_output=True, check=False)
        return done.returncode, done.stdout, done.stderr

    assert run(*MRCUDAPY, *command, "--") == run()
    assert (tmp_path / "seven").read_text() == "kept\n" * 2


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSEGV, signal.SIGINT, signal.SIGPIPE])
@pytest.mark.unsanitized
def test_it_dies_as_the_job_did(machine, number, tmp_path):
    job = ["sh", "-c", f"ulimit -c 0; kill -{number} $$"]
    assert run_command("watch", "--report", tmp_path / "r", "--", *job, status=-number).stderr == ""
    report = json.loads((tmp_path / "r").read_text())
    assert (report["blame"], report["status"]) == ("program", 128 + number)


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGUSR1", "SIGHUP"])
def test_the_job_gets_a_signal_exactly_once(machine, name, send):
    process = start("watch", "--", sys.executable, "-c", COUNTS_SIGNALS, name)
    wait_until(lambda: len(left_in(process.pid)) == 4)
    send(process.pid, signal.Signals[name])
    process.communicate()
    assert (process.returncode, left_in(process.pid)) == (41, [])


def test_the_job_has_the_terminal(machine):
    pid, terminal = pty.fork()
    if pid == 0:
        job = f"input()\n{COUNTS_SIGNALS}"
        os.execv(sys.executable, [*MRCUDAPY, "watch", "--", sys.executable, "-c", job, "SIGINT"])
    os.write(terminal, b"typed\n")
    said = b""
    while b"ready" not in said:
        said += os.read(terminal, 99)
    wait_until(lambda: len(left_in(pid)) == 4)
    os.write(terminal, b"\x03")
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 41


def test_it_is_suspended_and_continued_with_the_job(machine):
    command = [*MRCUDAPY, "watch", "--", "sh", "-c", "echo $$; exec cat"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, preexec_fn=os.setpgrp, **pipes) as process:
        job = Path(f"/proc/{int(process.stdout.readline())}/status")
        process.send_signal(signal.SIGTSTP)
        assert os.WSTOPSIG(os.waitpid(process.pid, os.WUNTRACED)[1]) == signal.SIGTSTP
        wait_until(lambda: "(stopped)" in job.read_text())
        process.send_signal(signal.SIGCONT)
    assert process.returncode == 0


def test_it_sums_up_what_held_the_job_back(simulate):
    simulate("hgx_h100", gpus=tiny(status={"throttling": 0x20}))
    (line,) = run_command("watch", "--", "sleep", "0.5").stderr.splitlines()
    assert line.startswith("mrcudapy: GPU 0 (NVIDIA H100 80GB HBM3) was held back by heat for ")


def test_a_report_that_cannot_be_saved_keeps_the_jobs_status(machine, tmp_path):
    (folder := tmp_path / "gone").mkdir()
    job = ["sh", "-c", f"rm -r {folder}; exit 3"]
    said = run_command("watch", "--report", folder / "r", "--", *job, status=3).stderr
    assert "the report was not saved" in said


def test_it_says_when_a_job_that_succeeded_was_not_watched(simulate):
    simulate("no_driver")
    assert "faults may have been missed" in run_command("watch", "--", "true").stderr


def test_without_stop_on_fault_the_job_goes_on(machine):
    process = start("watch", "--", "sh", "-c", "echo; read x; exit 4", stdin=subprocess.PIPE)
    inject(xid=["1:48"])
    wait_until(lambda: mr.scan().gpus[1].quarantine)
    said = process.communicate("\n")[1]
    assert (process.returncode, "the hardware is to blame: GPU 1" in said) == (4, True)


def test_a_job_is_stopped_politely_at_first_with_its_children(machine, tmp_path):
    orphan = "(setsid sh -c 'trap \"\" TERM; echo $$; exec sleep 999' &)"
    script = f"trap 'touch {tmp_path}/saved; exit 0' TERM; {orphan}; sleep 999 & wait"
    process = start("watch", "--stop-on-fault", "--grace", "1s", "--", "sh", "-c", script)
    inject(xid=["2:79"])
    process.communicate()
    assert process.returncode == -signal.SIGTERM
    assert (tmp_path / "saved").exists()
    assert left_in(process.pid) + left_in(int(process.first_line)) == []


@pytest.mark.parametrize(("xids", "status"), [([48], 75), ([], 3), ([31], 3), ([149], 3)])
def test_the_fault_status_is_for_the_hardware_alone(simulate, xids, status):
    simulate("hgx_h100", gpus=tiny(status={"new_xids": xids}))
    run_command("watch", "--fault-status", "75", "--", "sh", "-c", "exit 3", status=status)


def test_a_killed_watcher_leaves_the_job_and_its_lease(machine):
    script = "echo $CUDA_VISIBLE_DEVICES; read x; echo done"
    process = start("run", "--watch", "--", "sh", "-c", script, stdin=subprocess.PIPE)
    process.kill()
    process.wait()
    wait_until(lambda: len(left_in(process.pid)) == 1)
    with pytest.raises(mr.SelectionError):
        mr.lease(mr.Requirements(3))
    assert process.communicate("\n")[0] == "done\n"
    wait_until(lambda: not left_in(process.pid))
    assert mr.lease(mr.Requirements(3)).held


def test_a_driver_that_hangs_holds_up_neither_start_nor_exit(machine):
    inject(hung=True)
    said = run_command("watch", "--timeout", "1s", "--", "sh", "-c", "exit 3", status=3).stderr
    assert "it cannot be told whose fault this was" in said


def test_a_job_on_four_of_eight_loses_one_and_finishes_on_others(simulate, tmp_path):
    simulate("hgx_h100")
    script = "echo $CUDA_VISIBLE_DEVICES; [ $MRCUDAPY_ATTEMPT = 2 ] || sleep 999"
    flags = ["-n", 4, "--retries", 2, "--report", tmp_path / "r"]
    process = start("run", *flags, "--", "sh", "-c", script)
    victim = mr.scan().find(process.first_line.split(",")[2])
    inject(xid=[f"{victim.index}:79"])
    second = process.communicate()[0].strip().split(",")
    assert "No GPU that answers" in run_command("quarantine").stdout
    assert (process.returncode, len(second), victim.uuid in second) == (0, 4, False)
    report = json.loads((tmp_path / "r").read_text())
    assert [each["blame"] for each in (*report["earlier_attempts"], report)] == ["hardware", "none"]


@pytest.mark.parametrize(
    ("xids", "retries", "attempts", "status"),
    [([], 2, "1", 3), ([31], 2, "1", 3), ([48], 1, "1 2", 75), ([48], 9, "1 2 3", 75)],
)
def test_only_the_hardwares_failure_is_retried(simulate, xids, retries, attempts, status):
    simulate("hgx_h100", gpus=tiny(3))
    faults = f"xid=[f'{{m.scan().visible[0].index}}:{{each}}' for each in {xids}]"
    job = f"""import os, mrcudapy as m, mrcudapy.testing as t
print(os.environ["MRCUDAPY_ATTEMPT"], flush=True); t.inject({faults}); exit(3)"""
    flags = ["--retries", retries, "--fault-status", 75]
    done = run_command("run", *flags, "--", sys.executable, "-c", job, status=status)
    assert done.stdout.split() == attempts.split()
    assert ("cannot be started again" in done.stderr) == (retries == 9)


def test_a_job_that_was_cancelled_is_not_retried(machine):
    script = "trap 'echo; read x' INT; echo; sleep 999 & wait; exit 1"
    process = start("run", "--retries", 1, "--", "sh", "-c", script, stdin=subprocess.PIPE)
    process.send_signal(signal.SIGINT)
    process.stdout.readline()
    inject(xid=["0:79"])
    assert "attempt 2" not in process.communicate()[1]


def test_a_job_that_finished_is_not_run_again(machine):
    # It keeps the watcher from seeing the fault until it has ended.
    injection = "from mrcudapy.testing import inject; inject(xid=['0:48'])"
    script = f'kill -STOP $PPID; {sys.executable} -c "{injection}"; echo done; '
    script += "(sleep 1; kill -CONT $PPID) &"
    done = run_command("run", "-n", 2, "--retries", 2, "--", "sh", "-c", script)
    assert (done.stdout, "is now quarantined" in done.stderr) == ("done\n", True)


def test_a_retry_avoids_a_gpu_that_could_not_be_quarantined(simulate, tmp_path):
    simulate("hgx_h100", gpus=[*tiny(status={"new_xids": [48]}), tiny(2)[1]])
    script = "echo $CUDA_VISIBLE_DEVICES; [ $MRCUDAPY_ATTEMPT = 2 ] || exec sleep 999"
    done = run_command(
        "run", "--retries", 1, "--", "sh", "-c", script, MRCUDAPY_STATE_DIR="/dev/null/x"
    )
    assert done.stdout.split()[-1] == mr.scan().gpus[1].uuid


def test_a_report_to_a_stream_spares_what_is_there(machine, tmp_path):
    (log := tmp_path / "log").write_text("old\n")
    with log.open("a") as file:
        command = [*MRCUDAPY, "watch", "--report", "/dev/stdout", "--", "echo", "new"]
        subprocess.run(command, stdout=file, check=True)
    assert json.loads(log.read_text().removeprefix("old\nnew\n"))["blame"] == "none"


def test_signals_reach_a_job_that_is_being_stopped(machine):
    script = "trap 'echo' TERM; trap 'exit 6' USR1; echo; while :; do sleep 0.05; done"
    process = start("watch", "--stop-on-fault", "--grace", "1h", "--", "sh", "-c", script)
    inject(xid=["0:79"])
    process.stdout.readline()
    process.send_signal(signal.SIGUSR1)
    process.communicate()
    assert process.returncode == 6


def test_the_job_can_close_its_output_and_gets_no_locale(machine):
    bare = {k: v for k, v in os.environ.items() if not k.startswith(("LC_", "LANG"))}
    script = 'echo "[$LC_CTYPE]"; exec >&-; read x'
    process = start("watch", "--", "sh", "-c", script, stdin=subprocess.PIPE, env=bare)
    assert (process.first_line, process.stdout.read()) == ("[]", "")
    process.communicate()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["watch", "--report", "/no/such/folder/r"], "No such file"),
        (["watch", "--fault-status", "256"], "from 1 to 255"),
        (["run", "--retries", "-1"], "must not be negative"),
    ],
)
def test_a_mistake_shows_before_the_job_starts(machine, flags, words):
    done = run_command(*flags, "--", "echo", "ran", status=125)
    assert (done.stdout, words in done.stderr) == ("", True)


def try_mix(seed, folder):
    """One job with a child, on the first two of three GPUs."""
    chance = random.Random(seed)
    xids = [
        (chance.randrange(3), chance.choice([13, 31, 45, 48, 63, 79, 95, 119]))
        for _ in range(chance.randrange(3))
    ]
    shared, stops = chance.random() < 0.25, chance.random() < 0.5
    ending = chance.choice(["exit 0", "exit 0", "exit 7", "kill -KILL $$", "TERM", "HUP"])
    gpus = tiny(3, processes=[7] * shared)
    variables = {"MRCUDAPY_MACHINE": saved_machine("hgx_h100", gpus=gpus)}
    variables |= dict.fromkeys(["MRCUDAPY_STATE_DIR", "MRCUDAPY_LOCK_DIR"], str(folder))
    environment = os.environ | variables | {"CUDA_VISIBLE_DEVICES": "0,1"}
    script = f"sleep 999 & trap 'kill $!; exit 9' TERM HUP; echo; read x; kill $!; {ending}"
    flags = ["--report", folder / "report", "--fault-status", 75, *["--stop-on-fault"] * stops]
    process = start(
        "watch", *flags, "--", "sh", "-c", script, stdin=subprocess.PIPE, env=environment
    )
    injection = f"from mrcudapy.testing import inject; inject(xid={[f'{g}:{x}' for g, x in xids]})"
    subprocess.run([sys.executable, "-c", injection], env=environment, check=True)
    if ending.isupper():
        process.send_signal(signal.Signals[f"SIG{ending}"])
        process.wait()
    process.communicate("\n")

    ours = [(gpu, code) for gpu, code in xids if gpu < 2]
    broken = {gpu for gpu, code in ours if code in (48, 79, 95, 119)}
    is_unclear = shared and any(code in (13, 31) for _, code in ours)
    blame = "none" if ending == "exit 0" else "unknown" if is_unclear else "program"
    status = {"exit 0": 0, "exit 7": 7, "kill -KILL $$": -9}.get(ending, 9)
    report = json.loads((folder / "report").read_text())
    assert report["blame"] == ("hardware" if broken else blame), seed
    # A job that is cancelled as its GPU fails may end either way.
    allowed = {status} if not broken else {75, 9, -15} if ending.isupper() else {75}
    assert process.returncode in allowed, seed
    assert len(list(folder.glob("*.json"))) == len(broken), seed
    wait_until(lambda: not left_in(process.pid))


@pytest.mark.parametrize("count", [12, pytest.param(200, marks=pytest.mark.soak)])
def test_random_mixes_of_faults_exits_and_signals(machine, tmp_path_factory, count):
    folders = [tmp_path_factory.mktemp("mix") for _ in range(count)]
    with ThreadPoolExecutor(3) as pool:
        assert len(list(pool.map(try_mix, range(count), folders))) == count
