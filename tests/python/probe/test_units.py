"""The self-test's units, its verdict on speed, and several GPUs at once."""

import re
import time

import pytest
from findings import found
from planting import INSTRUCTIONS

import mrcudapy as mr
from mrcudapy import cluster
from mrcudapy.testing import inject
from support import DEEP, SLOWNESS, child_processes, command_json, run_command, tiny


def run_once(**options):
    return mr.self_test(mr.scan().visible[0], 0, **options)


def diagnosis_after(seconds=0, **options):
    machine = mr.capture()
    machine = machine.with_results(self_tests=mr.self_test_all(None, seconds, **options))
    return machine, mr.diagnose(machine)


def test_every_unit_of_a_hopper_card_runs_on_every_multiprocessor(gpu):
    card, result = mr.capture().visible[0], mr.self_test(0, 1)
    if card.compute_capability != (9, 0):
        pytest.skip("needs a Hopper GPU")
    everywhere = card.attributes[mr.Attribute.MULTIPROCESSOR_COUNT]
    assert {unit.name: unit.multiprocessors for unit in result.units} == {
        **dict.fromkeys([*INSTRUCTIONS, "full_load"], everywhere),
        **dict.fromkeys(["memory", "upload", "download"], 0),
    }
    assert [unit.name for unit in result.units if unit.voted] == ["special", "full_load"]
    assert [unit.name for unit in result.units if unit.lagging or not unit.rate] == []
    assert result.ok
    assert min(result.power_w, result.clock_mhz, result.temperature_c) > 0


@pytest.mark.parametrize("unit", [*INSTRUCTIONS, "full_load"])
def test_a_fault_of_each_unit_is_named(simulate, unit):
    simulate("hgx_h100", gpus=tiny(bad_unit=unit, bad_multiprocessor=1))
    result = run_once()
    (wrong,) = result.mismatches
    assert (wrong.test, wrong.multiprocessor, wrong.expected ^ wrong.found) == (unit, 1, 1)
    reason = mr.scan().gpus[0].quarantine.reason
    assert re.search(
        rf"{unit} on multiprocessor 1 .* \(bit 0\); the seed was {result.seed}", reason
    )


def test_the_seed_repeats_the_data(simulate):
    simulate("hgx_h100", gpus=tiny(bad_unit="tensor_tf32"))
    first, second = run_once(), run_once()
    assert first.mismatches != second.mismatches
    assert run_once(seed=first.seed).mismatches == first.mismatches
    (again,) = command_json("doctor", *DEEP, "--seed", first.seed, status=1)["self_tests"]
    assert again["mismatches"][0]["expected"] == first.mismatches[0].expected
    with pytest.raises(ValueError, match="seed"):
        run_once(seed=-1)


@pytest.mark.parametrize(
    ("machine", "has", "reason"),
    [
        ("gtx970", "", "it needs compute capability 7.0"),
        ("v100", "fp16", "it needs compute capability 7.5"),
        ("t4", "fp16 int8", "it needs compute capability 8.0"),
        ("a100", "fp16 bf16 tf32 fp64 int8", "it needs compute capability 8.9"),
        ("rtx4090", "fp16 bf16 tf32 int8 fp8", "tensor cores lack FP64"),
        ("rtx4090 --driver 535", "fp16 bf16 tf32 int8", "it needs driver 550"),
        ("h100 --driver 525", "fp16 bf16 tf32 fp64 int8 fp8", "tested"),
        ("b200", "fp16 bf16 tf32 fp64 int8", "tcgen05"),
    ],
)
def test_a_card_gets_the_parts_that_it_has(simulate, machine, has, reason):
    simulate("no_driver")
    doctor = ["simulate", *machine.split(), "--", "mrcudapy", "doctor", *DEEP, "--strict"]
    said = run_command(*doctor, COLUMNS="200").stdout
    assert (" ".join(re.findall(r"^tensor_(\w+) ", said, re.M)), reason in said) == (has, True)


@pytest.mark.parametrize(
    ("change", "finding", "words"),
    [
        ({"speed": 0.9}, None, ""),
        ({"speed": 0.7}, "slow_gpu", "70% of its best sibling's"),
        ({"rates": {"memory": 1e9}}, "slow_gpu", "memory gave"),
        ({"rates": {"upload": 1e9}}, None, ""),
        ({"slow_multiprocessor": 3}, "slow_multiprocessor", "multiprocessor 3 took"),
    ],
)
def test_slow_is_a_warning(simulate, change, finding, words):
    gpus = tiny(3)
    gpus[1] |= change
    simulate("hgx_h100", gpus=gpus)
    machine, diagnosis = diagnosis_after()
    slow = [each for each in diagnosis.findings if each.id.startswith("slow")]
    expected = [(finding, mr.Severity.WARNING, machine.gpus[1].uuid)] if finding else []
    assert [(each.id, each.severity, each.gpu) for each in slow] == expected
    assert all(words in each.evidence for each in slow)
    assert (diagnosis.ok, mr.scan().gpus[1].quarantine) == (True, None)


def test_a_gpu_with_no_sibling_is_slow_only_far_below_its_peak(simulate):
    for speed, slow in (0.4, False), (0.2, True):
        simulate("hgx_h100", gpus=tiny(speed=speed))
        ids = [each["id"] for each in command_json("doctor", *DEEP)["findings"]]
        assert ("slow_gpu" in ids) == slow


def test_speed_is_not_judged_beside_another_job(simulate):
    gpus = tiny(2)
    gpus[1] |= {"speed": 0.5, "processes": [7], "status": {"load": 100}}
    simulate("hgx_h100", gpus=gpus)
    machine, diagnosis = diagnosis_after(force=True)
    assert ("slow_gpu" in dict(found(diagnosis)), machine.gpus[1].self_test.rates) == (False, {})
    assert any("its speed was not judged" in each.reason for each in diagnosis.unchecked)


def test_the_fleet_finds_its_straggler(simulate, tmp_path):
    for node, speed in enumerate([1, 0.97, 0.6, 1]):
        simulate("hgx_h100", gpus=tiny(speed=speed))
        run_command("snapshot", *DEEP, "--name", f"node{node}", f"{tmp_path}/")
    odd = cluster.compare(cluster.load_all(tmp_path)).odd
    slow = {node: [e.detail for e in its if e.id == "slow"] for node, its in odd.items()}
    (detail,) = slow.pop("node2")
    assert (detail.startswith("GPU 0 has self-test rate "), any(slow.values())) == (True, False)


def test_time_held_back_is_reported(simulate):
    simulate("hgx_h100", gpus=tiny(status={"throttling": 0x44}))
    result = mr.self_test(0, 1)
    assert 0 < result.held_back.power_limit_s == result.held_back.heat_s <= result.seconds
    assert (result.held_back.hardware_s, result.ok) == (0, True)


def test_no_gpu_takes_full_load_before_the_slowest_is_ready(simulate):
    gpus = tiny(2)
    gpus[1]["attributes"] = gpus[1]["attributes"] | {"ComputeCapabilityMajor": 6}
    # Only the first has tensor cores, whose code it takes a second to load.
    simulate("hgx_h100", gpus=gpus, faults=[{"call": "cudaLibraryLoadData", "nth": 3, "sleep": 1}])
    steps = []
    results = mr.self_test_all(None, 0, progress=lambda step, *_: steps.append(step))
    assert all(results)
    assert steps[4:6] == ["full load"] * 2


def test_a_gpu_that_hangs_does_not_stop_the_others(simulate):
    fault = {"kind": "upload", "from": 1, "to": 1, "effect": "hang"}
    simulate("hgx_h100", gpus=tiny(3), link_faults=[fault])
    results = mr.self_test_all(None, 0, timeout=3 * SLOWNESS)
    assert [(each.ok, each.faulty) for each in results] == [(1, 0), (0, 1), (1, 0)]
    assert (results[0].peers, child_processes()) == ([results[2].uuid], [])


def test_a_bad_link_is_an_error_and_quarantines_neither_end(simulate):
    fault = {"kind": "write", "from": 0, "to": 2, "effect": "corrupt"}
    simulate("hgx_h100", gpus=tiny(3), link_faults=[fault])
    machine, diagnosis = diagnosis_after()
    (finding,) = (each for each in diagnosis.findings if each.severity is mr.Severity.ERROR)
    assert (finding.id, finding.gpu) == ("self_test_failed", machine.gpus[0].uuid)
    assert "to GPU 2 (NVIDIA H100 80GB HBM3), kernel write: the bytes that" in finding.evidence
    assert [gpu.quarantine for gpu in mr.scan().gpus] == [None] * 3


def test_a_fault_is_recorded_while_a_burn_in_goes_on(simulate):
    gpus = tiny(2)
    gpus[1]["bad_unit"] = "fp64"
    simulate("hgx_h100", gpus=gpus)
    start = time.monotonic()

    def stop_once_recorded(_step, done, _total):
        if mr.scan().gpus[1].quarantine or time.monotonic() > start + 60:
            raise InterruptedError(done)

    with pytest.raises(InterruptedError):
        mr.self_test_all(None, 3600, progress=stop_once_recorded)
    assert (mr.scan().gpus[1].quarantine is not None, child_processes()) == (True, [])


def test_a_fault_in_a_later_pass_is_shown_at_once_and_can_be_repeated(simulate):
    simulate("hgx_h100", gpus=tiny())
    steps = []

    def break_it_under_load(step, *_):
        steps.append(step)
        if step == "full load":
            inject(bad_unit=["0:fp64"])

    late = mr.self_test(0, 600, progress=break_it_under_load)
    assert (late.passes > 1, steps[-1].startswith("failed: GPU 0")) == (True, True)
    assert run_once(seed=late.seed).mismatches == late.mismatches


def test_a_driver_that_stalls_quarantines_nothing(simulate, state_folder):
    simulate("hgx_h100", gpus=tiny(2))
    results = mr.self_test_all(None, 600, timeout=3, progress=lambda *_: inject(hung=True))
    assert [(each.ok, each.faulty) for each in results] == [(False, False)] * 2
    assert list(state_folder.iterdir()) == []


def test_what_changes_in_mid_test_counts(simulate):
    simulate("hgx_h100", gpus=tiny())
    steps, usual = [], run_once()

    def interfere(step, *_):
        steps.append(step)
        if step == "full load":
            inject(slow=[0], busy=[0])
        if steps.count("full load") == 2:
            inject(bad_unit=["0:full_load"])

    result = mr.self_test(0, 600, progress=interfere)
    rates = [each.rate for test in (usual, result) for each in test.units if each.name == "memory"]
    assert (rates[1] / rates[0], result.shared) == (pytest.approx(0.5, rel=0.05), True)


@pytest.mark.parametrize(
    ("machine", "unit", "reason"),
    [
        (
            {"gpus": [{"model": "t4", "name": "NVIDIA GeForce GTX 1650"}]},
            "tensor_fp16",
            "no tensor",
        ),
        (
            {"faults": [{"call": "cudaLibraryLoadData", "nth": 3, "error": 222}]},
            "tensor_fp8",
            "code",
        ),
    ],
)
def test_what_cannot_be_tried_is_left_out(simulate, machine, unit, reason):
    simulate("h100", **machine)
    result = run_once()
    assert result.ok
    assert reason in {each.name: each.skipped for each in result.units}[unit]


def test_the_simulators_flags(simulate):
    simulate("no_driver")
    machine = ["simulate", "h100", "--gpus", "3"]
    faults = ["--slow", "1", "--bad-unit", "2:shuffle"]
    said = run_command(*machine, *faults, "--", "mrcudapy", "doctor", *DEEP, status=1).stdout
    assert re.findall(r"GPU (\d) .*\[(s\w+)\]", said) == [
        ("2", "self_test_failed"),
        ("1", "slow_gpu"),
    ]
    for mistake in "2:tensor", "2", "9:fp32":
        assert "bad_unit: " in run_command(*machine, "--bad-unit", mistake, status=125).stderr
