"""Choosing and leasing on machines as they are really built."""

import os
import shutil
import sys

import pytest

import mrcudapy as mr
from support import changed_gpus, command_json, in_fork, machine_file, run_command, run_python

GIB = 1 << 30
LIST_DEVICES = "import mrcudapy; print(*[device.uuid for device in mrcudapy.devices()])"


def indices(need):
    return [gpu.index for gpu in mr.select(need)]


def seen_by_its_job(held):
    return run_python(LIST_DEVICES, **held.environ).split()


@pytest.mark.parametrize(
    ("count", "chosen"), [(2, [4, 5]), (4, [4, 5, 6, 7]), (5, [3, 4, 5, 6, 7])]
)
def test_numa_breaks_ties(simulate, count, chosen):
    simulate("all_sys")
    assert indices(mr.Requirements(count)) == chosen


def test_numa_never_outranks_a_link(simulate):
    links = machine_file("all_sys")["links"]
    links[3][4] = links[4][3] = "PHB"
    simulate("all_sys", links=links)
    assert [indices(mr.Requirements(count)) for count in (2, 3)] == [[3, 4], [3, 4, 5]]


def test_cards_of_one_name_are_numbered_as_cuda_numbers_them(simulate):
    simulate("same_name_other_clocks")
    fastest, slowest = run_python(LIST_DEVICES).split()
    job = ["--", sys.executable, "-c", "import os; print(os.environ['CUDA_VISIBLE_DEVICES'])"]
    with mr.lease() as held:
        assert held.gpus[0].uuid == fastest
        assert run_command("run", "--indices", *job).stdout == "1\n"
    os.environ["CUDA_VISIBLE_DEVICES"] = "0"
    assert mr.lease().gpus[0].uuid == fastest
    os.environ["CUDA_VISIBLE_DEVICES"] = slowest
    assert "is not certain" in run_command("run", "--indices", *job, status=125).stderr


def test_a_jetsons_uuid_has_one_spelling(simulate):
    bare = "a1b2c3d4-0000-4000-8000-000000000001"
    simulate("h100", gpus=[{"model": "orin", "uuid": bare, "pci": "0000:00:00.0"}])
    with mr.lease() as held:
        assert [held.gpus[0].uuid] == seen_by_its_job(held) == [f"GPU-{bare}"]
        assert held.gpus[0].status().temperature_c is not None


def test_an_exclusive_gpu_under_mps_is_usable_idle_and_shared(simulate):
    simulate("mps_exclusive")
    need = mr.Requirements(idle=True)
    with mr.lease(need, share=2) as first, mr.lease(need, share=2):
        assert first.gpus[0].mps
        assert mr.upload([1], first.devices[0]).download().tolist() == [1]


def test_an_exclusive_gpu_without_mps_is_held(simulate):
    simulate("mps_exclusive", files=None)
    with pytest.raises(mr.SelectionError, match="exclusive mode, and held"):
        mr.lease()


def simulate_grace(simulate, cached_kib, **changes):
    files = {}
    if cached_kib:
        changes["memory_numa"] = 1
        files["/sys/devices/system/node/node1/meminfo"] = (
            f"Node 1 MemTotal:  99614720 kB\nNode 1 FilePages:   {cached_kib} kB\n"
        )
    simulate(
        "gh200_cached_pages", gpus=changed_gpus("gh200_cached_pages", {0: changes}), files=files
    )


@pytest.mark.parametrize(
    ("processes", "cached_kib", "idle"),
    [([], None, True), ([7], None, False), ([], 3 << 20, True), ([], 1 << 20, False)],
)
def test_cached_pages_do_not_make_a_grace_gpu_busy(simulate, processes, cached_kib, idle):
    simulate_grace(simulate, cached_kib, processes=processes)
    assert bool(mr.check(mr.scan().gpus[0], mr.Requirements(idle=True))) == idle


@pytest.mark.parametrize(("cached_gib", "jobs"), [(0, 0), (69, 0), (1, 1)])
def test_the_queue_does_not_take_cached_pages_for_a_job(simulate, cached_gib, jobs):
    simulate_grace(simulate, cached_gib << 20, processes=[], used_memory=70 * GIB)
    assert len(command_json("queue")["others"]) == jobs


def test_memory_that_cached_pages_hold_is_named(simulate):
    simulate("gh200_cached_pages")
    (gpu,) = mr.scan().gpus
    (reason,) = mr.check(gpu, mr.Requirements(min_free_memory=gpu.total_memory)).reasons
    assert "drop_caches" in reason


def test_whole_gpus_beside_slices_can_be_leased(simulate):
    simulate("mig_beside_whole_gpus")
    assert [gpu.parent_uuid is not None for gpu in mr.scan().visible] == [True]
    held = [mr.lease(mr.Requirements(2)), mr.lease(mr.Requirements(min_free_memory=20 * GIB))]
    held += [mr.lease(), mr.lease()]
    assert [[gpu.index for gpu in each.gpus] for each in held] == [[1, 2], [3], [0], [0]]
    for each in held:
        assert seen_by_its_job(each) == [gpu.uuid for gpu in each.gpus]


def test_each_slice_in_the_mask_can_be_leased_and_no_other_gpu(simulate):
    simulate("mig_beside_whole_gpus")
    slices = [gpu.uuid for gpu in mr.scan().gpus if gpu.parent_uuid]
    for mask in (",".join(slices), "0"):
        os.environ["CUDA_VISIBLE_DEVICES"] = mask
        with pytest.raises(mr.SelectionError, match="can use only one slice") as caught:
            mr.lease(mr.Requirements(2))
        assert not caught.value.waiting_can_help
        with mr.lease() as first, mr.lease() as second:
            assert seen_by_its_job(first) + seen_by_its_job(second) == slices
            with pytest.raises(mr.SelectionError):
                mr.lease()


def test_from_driver_570_cuda_lists_a_slice_of_each_gpu_instance(simulate):
    simulate("mig_shared_memory")
    slices = mr.scan().gpus[1:]
    assert [gpu.gpu_instance_id for gpu in slices] == [1, 1, 2, 3, 4]
    assert [gpu.ordinal for gpu in slices] == [0, None, 1, 2, 3]
    with mr.lease(mr.Requirements(4)) as held:
        assert seen_by_its_job(held) == [gpu.uuid for gpu in slices if gpu.ordinal is not None]
    with pytest.raises(mr.SelectionError):
        mr.select(mr.Requirements(5))


@pytest.mark.parametrize(("machine", "share"), [("mig_shared_memory", 1), ("h100", 2)])
def test_memory_is_promised_once(simulate, machine, share):
    simulate(machine)
    big, half = (mr.Requirements(min_free_memory=size * GIB) for size in (60, 33))
    with mr.lease(big, share=share), pytest.raises(mr.SelectionError) as caught:
        mr.lease(big, share=share)
    assert "60.0 GiB is promised to other leases" in str(caught.value)
    assert caught.value.waiting_can_help
    with mr.lease(half, share=share) as first, mr.lease(half, share=share) as second:
        assert first.gpus[0].total_memory == second.gpus[0].total_memory


def test_removing_the_lock_folder_does_not_free_a_gpu(simulate, lock_folder):
    simulate("h100")
    with mr.lease() as held:
        shutil.rmtree(lock_folder)
        lock_folder.mkdir()
        for attempt in (mr.select, mr.lease):
            assert f"leased by pid {os.getpid()}" in str(in_fork(attempt))
        assert in_fork(lambda: (os.environ.update(held.environ), mr.lease().held)) == (None, True)
    assert mr.lease().held


def test_a_relative_lock_folder_is_refused(simulate, tmp_path):
    simulate("h100")
    os.chdir(tmp_path)
    os.environ["MRCUDAPY_LOCK_DIR"] = "here"
    with pytest.raises(ValueError, match="MRCUDAPY_LOCK_DIR must be an absolute path, not 'here'"):
        mr.lease()
    assert not (tmp_path / "here").exists()


CRASH = {"faults": [{"call": "cudaGetDeviceCount", "signal": 9}]}


def test_a_crash_of_the_helper_does_not_end_the_wait(simulate):
    simulate("faster_card_last")
    mr.scan()
    simulate("faster_card_last", **CRASH)  # Each new helper reads the file again.
    with pytest.raises(mr.SelectionError, match="crashed") as caught:
        mr.lease()
    assert caught.value.waiting_can_help
    assert mr.lease(timeout=60, on_wait=lambda ahead: simulate("faster_card_last")).held


def test_a_helper_that_always_crashes_ends_it(simulate):
    simulate("faster_card_last", **CRASH)
    with pytest.raises(mr.SelectionError, match="crashed"):
        mr.lease(timeout=float("inf"))


def test_inside_a_job_pick_judges_real_memory(simulate):
    simulate("h100", gpus=changed_gpus("h100", {0: {"used_memory": 75 * GIB}}))
    with mr.lease(mr.Requirements(min_free_memory=GIB)) as held:
        refused = run_command("pick", "--min-free", "70GiB", status=1, **held.environ)
        assert "4.2 GiB is free" in refused.stderr
        assert run_command("pick", "--min-free", "4GiB", **held.environ).stdout
