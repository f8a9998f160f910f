"""A lease means what it says, and nothing is handed out that is taken, sick or poor."""

import contextlib
import multiprocessing
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import mrcudapy as mr
from mrcudapy import testing
from support import (
    changed_gpus,
    command_json,
    in_container,
    in_fork,
    pickled_copies,
    require_namespaces,
    run_command,
    run_python,
    small,
    tiny,
)

GIB = 1 << 30
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def lease_of_second(count=1):
    with mr.lease():
        return mr.lease(mr.Requirements(count))


@contextlib.contextmanager
def holding(*arguments, under=()):
    command = [*under, sys.executable, "-m", "mrcudapy", *arguments, "sh", "-c", "echo; cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
        assert job.stdout.readline()
        yield job


def ordinals(devices):
    return [device.ordinal for device in devices]


def test_a_leases_gpus_are_the_default(simulate):
    simulator = simulate("hgx_h100")
    kernel = mr.Kernel("__global__ void k() {}", "k")
    with lease_of_second(2) as held:
        made = [mr.upload([1]), mr.DeviceArray.empty(1, "f4"), mr.CudaStream()]
        assert {each.device for each in made} == {mr.Device("cuda"), held.devices[0]}
        kernel(1)
        mr.pinned_empty(1, "i1")
        assert simulator.contexts == [1]
        assert simulator.last_launch["gpu"] == 1
        assert mr.DevicePool().devices == mr.CUDAAccel().devices == held.devices
        with ThreadPoolExecutor(1) as other:
            assert other.submit(mr.upload, [1]).result().device.ordinal == 1
    assert (mr.upload([1]).device.ordinal, len(mr.DevicePool().devices)) == (0, 8)


def test_a_device_that_is_named_outranks_a_lease_and_one_left_current_does_not(simulate):
    from simulated_libraries import runtime

    simulate("hgx_h100")
    with lease_of_second(2):
        for current, expected in (0, 1), (2, 2):
            runtime("cudaSetDevice", current)
            assert mr.upload([1]).device.ordinal == expected
        with mr.Device(5):
            assert mr.upload([1]).device.ordinal == 5
        assert mr.DevicePool([6]).map(lambda *_: mr.upload([1]).device.ordinal, [0]) == [6]
        assert ordinals(mr.CUDAAccel(device_mask=1).devices) == [0]


def test_each_thread_defaults_to_its_own_lease(simulate):
    simulate("hgx_h100")

    def job():
        with mr.lease():
            return ordinals([mr.upload([1]).device, *mr.DevicePool().devices])

    with mr.lease(), ThreadPoolExecutor(1) as other:
        assert (other.submit(job).result(), job()) == ([1, 1], [2, 0, 2])


def test_a_forked_workers_own_lease_outranks_its_parents(simulate):
    simulate("hgx_h100")

    def worker():
        with mr.lease():
            return ordinals(mr.DevicePool().devices)

    with mr.lease():
        assert in_fork(worker) == [1]


def test_ranks_and_verification_stay_inside_a_lease(simulate):
    simulate("hgx_h100", gpus=small("hgx_h100", count=3))
    with lease_of_second(2) as held:
        assert mr.verify_peers().uuids == [gpu.uuid for gpu in held.gpus]
        assert [mr.bind_rank(rank).ordinal for rank in (0, 1)] == [1, 2]
        assert mr.upload([1]).device.ordinal == 2
        with pytest.raises(ValueError, match="more ranks than GPUs"):
            mr.bind_rank(2)


def test_a_pool_skips_a_sick_gpu_unless_it_is_named(simulate):
    simulate("driver_525")
    mr.quarantine(0, "bad")
    assert ordinals(mr.DevicePool().devices + mr.DevicePool([0]).devices) == [1, 0]
    mr.quarantine(1, "worse")
    with pytest.raises(mr.SelectionError, match=r"(?s)bad.*worse"):
        mr.DevicePool()


def test_a_gpu_that_another_job_has_mostly_filled_is_waited_for(simulate):
    simulate("h100")
    testing.inject(busy=[0])
    with pytest.raises(mr.SelectionError, match=r"uses 71\.3 GiB") as caught:
        mr.lease(timeout=0.1)
    assert caught.value.waiting_can_help
    with mr.lease(mr.Requirements(min_free_memory=GIB), share=2):
        assert "uses 71.3 GiB" in str(in_fork(lambda: mr.lease(share=2)))
    assert "4000000" in run_command("queue").stdout
    assert [job["pid"] for job in command_json("queue")["others"]] == [4_000_000]
    assert mr.unleased_memory(0) / GIB == pytest.approx(71.3, abs=0.05)


def test_the_queue_does_not_call_a_lost_gpu_free(simulate):
    simulate("h100")
    with mr.lease():
        testing.inject(lost=[0])
        said = " ".join(run_command("queue").stdout.split())
        assert [gpu["position"] for gpu in command_json("queue")["failed"]] == [0]
    assert "Nobody holds a GPU," not in said
    assert "The GPU in place 0 does not answer, so its jobs cannot be listed" in said


def test_a_process_does_not_wait_for_its_own_memory(gpu):
    array = mr.DeviceArray.empty(mr.Device(0).total_memory // 10 * 6, "u1")
    assert mr.lease(mr.Requirements("all")).devices[0] == array.device


def test_run_waits_for_a_job_with_no_lease(real_gpu):
    os.environ["CUDA_VISIBLE_DEVICES"] = "0"
    fill = (
        "import mrcudapy as mr; a = mr.DeviceArray.empty(mr.Device(0).total_memory * 6 // 10, 'u1')"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-uc", f"{fill}; print(); input()"], **pipes) as filler:
        filler.stdout.readline()
        assert "uses" in run_command("run", "true", status=125).stderr
        assert command_json("queue")["others"]
        command = [sys.executable, "-m", "mrcudapy", "run", "--wait", "1m", "true"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as job:
            assert "waiting for 1 GPU" in job.stderr.readline()
            filler.communicate("\n")
    assert job.returncode == 0


@pytest.mark.parametrize(("user", "granted"), [("nobody known", False), ("the holder", True)])
def test_memory_is_not_promised_twice_nor_counted_twice(simulate, user, granted):
    simulate("h100")
    with mr.lease(mr.Requirements(min_free_memory=35 * GIB), share=2):
        pid = os.getpid() if user == "the holder" else 4_000_000
        use = {"used_memory": 30 * GIB, "processes": [pid]}
        simulate("h100", gpus=changed_gpus("h100", {0: use}))
        done = run_command(
            "run", "--share", 2, "--min-free", "35G", "true", status=125 * (not granted)
        )
    assert ("is promised" in done.stderr) != granted


@pytest.mark.parametrize("first", [None, GIB])
def test_one_holders_use_does_not_pay_anothers_promise(simulate, first):
    simulate("h100")
    with mr.lease(mr.Requirements(min_free_memory=first), share=4):
        use = {"used_memory": 35 * GIB, "processes": [os.getpid()]}
        simulate("h100", gpus=changed_gpus("h100", {0: use}))
        run = ["run", "--share", "4", "--min-free", "35G"]
        with holding(*run):
            assert "is promised" in run_command(*run, "true", status=125).stderr


def test_a_sharer_does_not_wait_for_a_holders_memory(simulate):
    simulate("h100")
    with mr.lease(share=2):
        use = {"used_memory": 60 * GIB, "processes": [os.getpid()]}
        simulate("h100", gpus=changed_gpus("h100", {0: use}))
        run_command("run", "--share", 2, "true")


def test_all_means_all_that_are_healthy(simulate):
    simulate("hgx_h100", gpus=changed_gpus("hgx_h100", {7: {"status": {"remap_failure": True}}}))
    need = mr.Requirements(count="all")
    assert (need.count, need.to_dict()["count"], pickled_copies(need)) == ("all", "all", [need] * 6)
    assert len(run_command("pick", "-n", "all").stdout.split(",")) == 7
    with mr.lease(), pytest.raises(mr.SelectionError, match="7 GPUs wanted") as caught:
        mr.lease(need, 0.1)
    assert (caught.value.waiting_can_help, len(mr.lease(need).gpus)) == (True, 7)
    for bad in "All", "2", -(2**31):
        with pytest.raises((TypeError, ValueError), match="count must be"):
            mr.Requirements(bad)
    assert "all" in run_command("pick", "-n", "many", status=2).stderr


@pytest.mark.parametrize(
    ("machine", "faults", "words"),
    [
        ("hgx_h100", {"overheated": [0]}, "too hot"),
        ("hgx_h100", {"narrow_pcie": [0]}, "narrow PCIe"),
        ("hgx_h100", {"nvlink_down": [0]}, "fewer NVLinks"),
        ("a5000s_and_display_k620", {}, "far less memory"),
    ],
)
def test_a_poor_gpu_comes_last_and_run_says_when_it_takes_one(simulate, machine, faults, words):
    simulate(machine)
    os.environ["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"
    testing.inject(**faults)
    assert run_command("run", "true").stderr == ""
    with mr.lease(mr.Requirements(len(mr.scan().gpus) - 1)) as held:
        assert 0 not in [gpu.index for gpu in held.gpus]
        assert words in run_command("run", "true").stderr


def test_so_does_a_far_slower_one(simulate):
    slow = {"name": "Slow", "attributes": {"MultiProcessorCount": 20}}
    simulate("hgx_h100", gpus=changed_gpus("hgx_h100", {0: slow}))
    os.environ["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"
    machine = mr.scan()
    assert mr.select()[0].index == 1
    assert ["far fewer cores" in each for each in mr.drawbacks(machine.gpus[0], machine)] == [True]


def test_containers_exclude_each_other_and_share_a_queue_with_no_setting(simulate):
    require_namespaces()
    uuid = f"GPU-{os.getpid():08x}-0000-0000-0000-000000000000"  # Parallel runs share the marks.
    simulate("h100", gpus=[{"model": "h100", "uuid": uuid}])
    del os.environ["MRCUDAPY_LOCK_DIR"]
    run = [*in_container(), sys.executable, "-m", "mrcudapy", "run"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*run, "sh", "-c", "echo; cat"], **pipes) as first:
        first.stdout.readline()
        assert subprocess.run([*run, "true"], capture_output=True).returncode == 125
        assert isinstance(in_fork(mr.lease), mr.SelectionError)
        with subprocess.Popen([*run, "--wait", "1m", "true"], stderr=subprocess.PIPE) as second:
            second.stderr.readline()
            assert [uuid] in [waiter.uuids for waiter in mr.lease_waiters()]
            first.communicate()
    assert second.returncode == 0


def test_a_lease_that_is_dropped_ends_though_a_pool_was_forked(simulate):
    simulate("h100")
    held = mr.lease()
    with multiprocessing.get_context("fork").Pool(1):
        del held
        assert mr.lease().held


def test_but_a_child_keeps_it_when_its_parent_exits(simulate):
    simulate("h100")
    code = """
        import os, time, mrcudapy as mr
        held, parent = mr.lease(), os.getpid()
        if os.fork() == 0:
            while os.getppid() == parent:
                time.sleep(0.01)
            print(len(mr.lease_holders(0)))
    """
    assert run_python(code) == "1"


def test_an_old_variable_does_not_inherit_a_lease_with_the_same_number(simulate):
    simulate("h100")
    with mr.lease() as first:
        stale = first.environ
    for _ in range(64):
        with mr.lease():
            os.environ.update(stale)
            with pytest.raises(mr.SelectionError):
                mr.lease()
            del os.environ["MRCUDAPY_LEASE"]


def test_a_lock_folder_that_is_missing_is_an_error(simulate, tmp_path):
    simulate("h100")
    os.environ["MRCUDAPY_LOCK_DIR"] = str(tmp_path / "typo")
    for call in mr.lease, mr.select, mr.lease_waiters:
        with pytest.raises(FileNotFoundError, match="MRCUDAPY_LOCK_DIR"):
            call()
    assert "MRCUDAPY_LOCK_DIR" in run_command("run", "true", status=125).stderr
    assert not (tmp_path / "typo").exists()


@pytest.mark.parametrize("command", ["bench", "verify"])
@pytest.mark.parametrize("leased", [False, True])
def test_probes_leave_another_jobs_gpu_alone_unless_forced(simulate, command, leased):
    gpus = small("hgx_h100", count=2)
    gpus[0]["processes"] = [] if leased else [7]
    simulate("hgx_h100", gpus=gpus)
    held = leased and mr.lease(label="other")

    def touched(*flags, status):
        result = command_json(command, *flags, status=status)
        return len(result.get("uuids") or result["measurements"]), list(result["skipped"])

    assert touched(status=1) == (1, [gpus[0]["uuid"]])
    assert touched("--force", status=0) == (2, [])
    saved = run_command("snapshot", f"--{command}", status=1).stdout
    assert mr.diagnose(mr.Machine.from_json(saved)).ok
    probe = mr.measure if command == "bench" else lambda gpu: mr.verify_peers([gpu])
    assert isinstance(in_fork(lambda: probe(0)), mr.SelectionError)
    assert not held or probe(0)


def test_a_probe_under_a_shared_lease_needs_the_gpu_to_itself(simulate):
    simulate("hgx_h100", gpus=tiny())
    joined = []
    with mr.lease(share=2) as held:
        join = lambda *_: joined.append(in_fork(lambda: mr.lease(share=2).held))  # noqa: E731
        assert mr.self_test(0, 0, progress=join).ok
        assert {type(each) for each in joined} == {mr.SelectionError}
        with holding("run", "--share", "2"):
            os.environ.update(held.environ)
            assert "leased by" in in_fork(lambda: mr.self_test(0, 0).skipped or "")


def test_equal_pids_in_two_containers_are_told_apart(simulate):
    require_namespaces()
    simulate("hgx_h100", gpus=tiny(2))
    apart = ["unshare", "--pid", "--fork", "--mount-proc"]
    code = """import mrcudapy as mr
with mr.lease(): print(mr.lease_holders(0)[0].command, mr.self_test(0, 0).skipped)"""
    with holding("run", under=apart):
        seen = subprocess.check_output([*apart, sys.executable, "-c", code], text=True)
    assert seen == "None it is leased by pid 1\n"


def test_a_probe_takes_its_turn(simulate):
    simulate("hgx_h100", gpus=small("hgx_h100", count=2))
    with ThreadPoolExecutor(1) as pool, mr.lease():
        pool.submit(mr.lease, mr.Requirements(2), 60)
        while not [waiter for waiter in mr.lease_waiters() if waiter.uuids]:
            time.sleep(0.01)
        assert "ahead in the queue" in mr.self_test(1, 0).skipped


def test_the_report_and_the_queue_show_both_numberings_under_a_mask(simulate):
    simulate("hgx_h100")
    os.environ["CUDA_VISIBLE_DEVICES"] = "6,7"
    with mr.lease():
        assert "GPU 0 (number 6 in nvidia-smi)" in run_command(COLUMNS="200").stdout
        assert "6 (here 0)" in run_command("queue", COLUMNS="200").stdout


def test_a_report_names_programs_and_not_their_arguments(simulate):
    job = {"pid": 7, "name": "/bin/server --token=hunter2"}
    simulate("h100", gpus=changed_gpus("h100", {0: {"processes": [job]}}))
    command = [sys.executable, "-m", "mrcudapy", "run", "sh", "-c", "echo; cat; : hunter2"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        shown = run_command("--json").stdout + run_command("snapshot").stdout
    assert ('"sh"' in shown, "/bin/server" in shown, "hunter2" in shown) == (True, True, False)
