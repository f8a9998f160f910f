"""watch(), and its rules of blame."""

import contextlib
import gc
import os
import signal
import subprocess
import sys
import threading
import time

import pytest
from findings import found

import mrcudapy as mr
from mrcudapy import Blame
from mrcudapy.testing import inject
from support import child_processes, threads_named, tiny, wait_until


def report_of(work=lambda: None, *, fails=True, **options):
    with contextlib.suppress(ZeroDivisionError), mr.watch(**options) as watching:
        work()
        if fails:
            raise ZeroDivisionError
    return watching.report


def quarantined():
    return [gpu.index for gpu in mr.scan().gpus if gpu.quarantine]


def test_a_clean_job_on_any_machine(driver):
    report = report_of(fails=False)
    assert (report.blame, report.findings, report.evidence) == (Blame.NONE, [], [])
    assert [each.uuid for each in report.gpus] == [gpu.uuid for gpu in mr.scan().visible]
    assert (driver.started(), child_processes()) == (False, [])
    wait_until(lambda: threads_named("mrcudapy-watch") == 0)


def test_it_gives_energy_peaks_and_time_held_back(simulate):
    status = {"milliwatts": 500_000, "temperature": 61}
    simulate("hgx_h100", gpus=tiny(2, status=status))

    def work():
        inject(overheated=[1])
        time.sleep(0.3)

    report = report_of(work, fails=False)
    cool, hot = report.gpus
    assert cool.energy_j >= 500 * 0.3
    assert (cool.peak_power_w, cool.peak_temperature_c, hot.peak_temperature_c) == (500, 61, 92)
    assert (cool.held_back.heat_s, 0.3 <= hot.held_back.heat_s <= report.seconds) == (0, True)
    assert (report.blame, found(report)) == (Blame.NONE, [("thermal_throttling", 1)])


@pytest.mark.parametrize(
    ("fault", "failed", "succeeded"),
    [
        ({}, "PROGRAM", "NONE"),
        *(({"xid": [f"1:{code}"]}, "HARDWARE", "HARDWARE") for code in (48, 64, 79, 94, 119, 154)),
        ({"lost": [1]}, "HARDWARE", "HARDWARE"),
        ({"ecc_errors": [1]}, "HARDWARE", "HARDWARE"),
        ({"needs_reset": [1]}, "HARDWARE", "HARDWARE"),
        ({"xid": ["1:45", "1:63"]}, "PROGRAM", "NONE"),
        ({"xid": ["1:31"]}, "PROGRAM", "NONE"),
        ({"xid": ["1:43"], "bad_unit": ["1:fp32"]}, "HARDWARE", "NONE"),
        ({"xid": ["1:31"], "busy": [1]}, "UNKNOWN", "NONE"),
        ({"xid": ["1:79"], "busy": [1]}, "HARDWARE", "HARDWARE"),
        ({"xid": ["1:149"]}, "UNKNOWN", "NONE"),
        ({"xid": ["1:92"]}, "UNKNOWN", "NONE"),
        ({"busy": [1]}, "PROGRAM", "NONE"),
        ({"xid": ["2:79"]}, "PROGRAM", "NONE"),  # It is not the job's.
    ],
    ids=str,
)
@pytest.mark.parametrize("fails", [True, False])
def test_blame(simulate, state_folder, fault, failed, succeeded, fails):
    simulate("hgx_h100", gpus=tiny(3))
    report = report_of(lambda: inject(**fault), fails=fails, gpus=[0, 1])
    expected = Blame[failed if fails else succeeded]
    assert (report.blame, bool(report.evidence)) == (expected, expected is not Blame.NONE)
    assert [gpu.faulty for gpu in report.gpus] == [False, expected is Blame.HARDWARE]
    assert len(list(state_folder.glob("*.json"))) == (expected is Blame.HARDWARE)


def test_only_the_gpu_with_the_illegal_access_is_tested(simulate):
    simulate("hgx_h100", gpus=tiny(2))
    report = report_of(lambda: inject(xid=["1:13"]))
    assert [bool(gpu.self_test) for gpu in report.gpus] == [False, True]
    assert "Xid 13" in report.evidence[0]


@pytest.mark.parametrize(
    ("change", "blame", "words"),
    [
        ({"nvml": {"nvmlDeviceRegisterEvents": 3}}, "UNKNOWN", "does not give its events"),
        ({"status": {"ecc_uncorrected": 1}}, "UNKNOWN", "since before the job"),
        ({"status": {"recovery_action": "reset"}}, "UNKNOWN", "needs a reset"),
        ({"lost": True}, "UNKNOWN", "even before the job"),
        ({"processes": [7], "status": {"new_xids": [31]}}, "UNKNOWN", "another process"),
        (
            {"used_memory": 4 << 30, "total_memory": 5 << 30, "status": {"new_xids": [31]}},
            "UNKNOWN",
            "another",
        ),
    ],
)
def test_what_was_so_before_the_job(simulate, change, blame, words):
    simulate("hgx_h100", gpus=[tiny(**change)[0], tiny(2)[1]])
    assert report_of(fails=False).blame is Blame.NONE
    report = report_of()
    assert (report.blame.name, words in report.evidence[0]) == (blame, True)
    assert quarantined() == []


def test_a_job_whose_only_gpu_was_out_of_action_had_no_chance(simulate):
    simulate("hgx_h100", gpus=tiny(status={"recovery_action": "reset"}))
    assert (report_of().blame, quarantined()) == (Blame.HARDWARE, [0])


def test_a_helper_that_was_killed_is_replaced(simulate):
    simulate("hgx_h100", gpus=tiny())
    came = threading.Event()
    with mr.watch(on_fault=lambda _: came.set()):
        os.kill(child_processes()[0], signal.SIGKILL)
        inject(xid=["0:79"])
        assert came.wait(30)


def replace_helper(watching):
    before = watching.report.seconds
    [helper] = child_processes()
    os.kill(helper, signal.SIGKILL)
    wait_until(lambda: watching.report.seconds != before)


def test_the_report_goes_on_where_a_killed_helper_left_it(simulate):
    simulate("hgx_h100", gpus=tiny(2, status={"milliwatts": 500_000}))
    with mr.watch() as watching:
        start = time.monotonic()
        time.sleep(1)
        inject(xid=["0:31", "1:13"])
        wait_until(lambda: all(gpu.events for gpu in watching.report.gpus))
        before = watching.report
        replace_helper(watching)
        inject(xid=["0:31"])
        wait_until(lambda: watching.report.gpus[0].events != before.gpus[0].events)
        least = time.monotonic() - start
    report = watching.report
    assert min(report.seconds, report.gpus[0].energy_j / 500) >= least - 0.01
    [again], [once] = (gpu.events for gpu in report.gpus)
    assert (again.count, again.first_s, once) == (
        2,
        before.gpus[0].events[0].first_s,
        before.gpus[1].events[0],
    )
    assert found(report) == found(before) != []


def test_a_watch_outlasts_any_number_of_its_helpers(simulate):
    simulate("hgx_h100", gpus=tiny())
    with mr.watch() as watching:
        for _ in range(5):
            replace_helper(watching)
        inject(lost=[0])
    assert watching.report.blame is Blame.HARDWARE


def test_helpers_that_keep_crashing_start_once_a_second(simulate):
    slow_start = {"call": "nvmlEventSetCreate", "sleep": 0.1}
    simulate(
        "hgx_h100", gpus=tiny(), faults=[slow_start, {"call": "nvmlEventSetWait_v2", "signal": 9}]
    )
    helpers, start = set(), time.monotonic()
    with mr.watch() as watching:
        while time.monotonic() < start + 1.5:
            helpers.update(child_processes())
        most = time.monotonic() - start + 1
    assert len(helpers) <= most
    assert [each.reason for each in watching.report.unchecked] == [
        "the helper crashed with signal 9"
    ]


def test_a_new_helper_hears_though_the_last_one_could_not(simulate):
    simulate("hgx_h100", gpus=tiny(nvml={"nvmlDeviceRegisterEvents": 3}))
    with mr.watch() as watching:
        simulate("hgx_h100", gpus=tiny(status={"new_xids": [31]}))
        replace_helper(watching)
    assert [event.xid.code for event in watching.report.gpus[0].events or []] == [31]


def test_a_new_helper_that_cannot_hear_says_so_and_keeps_what_was_heard(simulate):
    simulate("hgx_h100", gpus=tiny(status={"new_xids": [31]}))
    with mr.watch() as watching:
        wait_until(lambda: watching.report.gpus[0].events)
        simulate("hgx_h100", gpus=tiny(nvml={"nvmlDeviceRegisterEvents": 3}))
        replace_helper(watching)
    assert [event.xid.code for event in watching.report.gpus[0].events] == [31]
    assert "the driver does not give its events" in [e.reason for e in watching.report.unchecked]


def test_a_long_report_reaches_a_new_helper(simulate):
    codes = list(range(200, 400))
    simulate("hgx_h100", gpus=tiny(8, status={"new_xids": codes}))
    with mr.watch() as watching:
        wait_until(lambda: all(len(gpu.events) == len(codes) for gpu in watching.report.gpus))
        replace_helper(watching)
    assert {event.count for gpu in watching.report.gpus for event in gpu.events} == {2}


def test_a_new_ecc_error_counts_beside_old_ones(simulate):
    simulate("hgx_h100", gpus=tiny(status={"ecc_uncorrected": 1}))
    assert report_of(lambda: inject(ecc_errors=[0])).blame is Blame.HARDWARE


@pytest.mark.parametrize("name", ["no_driver", "no_gpu"])
def test_with_nothing_to_watch_it_does_not_guess(simulate, name):
    simulate(name)
    assert (report_of().blame, report_of(fails=False).blame) == (Blame.UNKNOWN, Blame.NONE)


def test_the_jobs_own_context_is_no_stranger(simulate):
    simulate("hgx_h100", gpus=tiny(processes=[os.getpid()], status={"new_xids": [31]}))
    report = report_of()
    assert (report.blame, report.gpus[0].shared) == (Blame.PROGRAM, False)


def test_on_fault_comes_at_once_and_once_for_each_gpu(simulate):
    simulate("hgx_h100", gpus=tiny(3))
    faults = []
    with mr.watch(on_fault=faults.append) as watching:
        inject(xid=["0:48", "0:79", "1:31", "2:79"])
        wait_until(lambda: len(faults) == 2 and watching.report.blame is Blame.HARDWARE)
    assert sorted(each.gpu for each in faults) == sorted(e.uuid for e in watching.report.gpus[::2])


def test_a_fault_with_no_event_is_found_by_sampling(simulate):
    simulate("hgx_h100", gpus=tiny(nvml={"nvmlDeviceRegisterEvents": 3}))
    came = threading.Event()
    with mr.watch(on_fault=lambda _: came.set()):
        inject(lost=[0])
        assert came.wait(30)


def test_a_slow_callback_delays_no_quarantine_and_is_waited_for(simulate):
    simulate("hgx_h100", gpus=tiny())
    saved = []

    def save(_fault):
        wait_until(quarantined)
        time.sleep(1.5)
        saved.append(True)

    report = report_of(lambda: inject(xid=["0:48"]), on_fault=save, timeout=1)
    assert (saved, report.unchecked) == ([True], [])


def test_an_error_in_the_callback_is_shown_and_harms_nothing(simulate):
    simulate("hgx_h100", gpus=tiny())
    errors = []
    sys.unraisablehook = lambda raised: errors.append(str(raised.exc_value))
    with mr.watch(on_fault=lambda _: watching.finish()) as watching:
        inject(xid=["0:79"])
    assert watching.report.blame is Blame.HARDWARE
    assert errors == ["a watch cannot be finished from its own on_fault"]


def test_a_storm_is_summed_up(simulate):
    simulate("hgx_h100", gpus=tiny(status={"new_xids": [13, 31] * 4000}))
    (gpu,) = report_of(fails=False).gpus
    assert [(each.xid.code, each.count) for each in gpu.events] == [(13, 4000), (31, 4000)]


@pytest.mark.parametrize("call", ["nvmlEventSetCreate", "nvmlEventSetWait_v2"])
def test_a_driver_that_hangs_gives_unknown(simulate, call):
    simulate("hgx_h100", gpus=tiny(), faults=[{"call": call, "sleep": 999}])
    report = report_of(timeout=1)
    assert (report.blame, report.evidence) == (
        Blame.UNKNOWN,
        ["the driver gave no answer in 1.0 s"],
    )
    assert (child_processes(), quarantined()) == ([], [])


@pytest.mark.parametrize(("number", "blame"), [("SIGTERM", "PROGRAM"), ("SIGKILL", "UNKNOWN")])
def test_its_helper_outlives_a_schedulers_signals(simulate, number, blame):
    simulate("hgx_h100", gpus=tiny())
    report = report_of(lambda: os.kill(child_processes()[0], getattr(signal, number)))
    assert report.blame.name == blame


@pytest.mark.parametrize(
    ("error", "blame"),
    [(KeyboardInterrupt(), "NONE"), (SystemExit(0), "NONE"), (SystemExit("no"), "PROGRAM")],
)
def test_what_counts_as_a_failure(simulate, error, blame):
    simulate("hgx_h100", gpus=tiny())
    with pytest.raises(type(error)), mr.watch() as watching:
        raise error
    assert watching.report.blame.name == blame
    assert watching.finish(failed=True) == watching.report


def test_it_outlives_its_thread_and_a_fork_and_ends_when_dropped(simulate):
    simulate("hgx_h100", gpus=tiny())
    watches = []
    starter = threading.Thread(target=lambda: watches.extend([mr.watch(), mr.watch()]))
    starter.start()
    starter.join()
    if os.fork() == 0:
        watches.pop().finish()
        watches.clear()
        os._exit(0)
    assert os.wait()[1] == 0
    assert watches.pop().finish(failed=True).blame is Blame.PROGRAM
    watches.clear()
    gc.collect()
    assert child_processes() == []


def test_python_may_exit_in_the_middle_of_a_callback(simulate):
    simulate("hgx_h100", gpus=tiny(status={"new_xids": [48]}))
    code = """import threading, time, mrcudapy
came = threading.Event()
def spin(_):
    came.set()
    while True: time.sleep(0.001)
watching = mrcudapy.watch(on_fault=spin)
came.wait()"""
    assert subprocess.run([sys.executable, "-c", code], timeout=60, check=False).returncode == 0


def test_it_takes_the_lease_by_default(simulate):
    simulate("hgx_h100", gpus=tiny(3))
    with mr.lease(mr.Requirements(2)) as held:
        assert [gpu.uuid for gpu in report_of().gpus] == [gpu.uuid for gpu in held.gpus]


def test_bad_arguments(simulate):
    simulate("hgx_h100", gpus=tiny())
    for options, error, words in [
        ({"on_fault": 3}, TypeError, "callable"),
        ({"gpus": [0, 0]}, ValueError, "twice"),
        ({"timeout": -1}, ValueError, "timeout"),
        ({"gpus": mr.Machine.example("h100").gpus}, mr.SnapshotError, "watch"),
    ]:
        with pytest.raises(error, match=words):
            mr.watch(**options)


@pytest.mark.parametrize(
    ("code", "error", "works_again"), [(31, 700, True), (48, 214, False), (79, 999, False)]
)
def test_a_simulated_gpu_behaves_as_its_xid_implies(simulate, code, error, works_again):
    simulate("hgx_h100", gpus=tiny())
    array = mr.DeviceArray.zeros((4,), "float32")
    inject(xid=[f"0:{code}@3600s"])
    assert array.download().sum() == 0
    inject(xid=[f"0:{code}"])
    with pytest.raises(mr.CudaError) as raised:
        array.download()
    again = "import mrcudapy; mrcudapy.DeviceArray.zeros((4,), 'float32').download()"
    done = subprocess.run([sys.executable, "-c", again], capture_output=True, check=False)
    assert (raised.value.code, done.returncode == 0) == (error, works_again)


@pytest.mark.parametrize("text", ["3", "0:79@2", "0:79@-1s", "0:x", "9:79", "0:79@1.2.3s", "0:0"])
def test_a_mistaken_xid_is_refused(simulate, text):
    simulate("hgx_h100", gpus=tiny())
    with pytest.raises(ValueError, match="xid: "):
        inject(xid=[text])
