"""Whether the self-test's kernels find faults that are planted in them, on a real GPU."""

import os
import random
import subprocess

import pytest
from planting import INSTRUCTIONS, LIBRARY, with_flipped_bit, with_lag

import mrcudapy as mr
from builds import TOOLKIT
from support import command_json


@pytest.fixture
def doctor(real_gpu, tmp_path):
    if not LIBRARY.is_dir() or mr.scan().visible[0].compute_capability != (9, 0):
        pytest.skip("needs the test build, and a Hopper GPU")

    def run(ptx="-\n", status=0, **variables):
        (path := tmp_path / "planted.ptx").write_text(ptx)
        variables |= {"LD_LIBRARY_PATH": library_path(), "PLANTED_PTX": str(path)}
        return command_json("doctor", "--deep", "--duration", "0", status=status, **variables)

    return run


def library_path():
    return f"{LIBRARY}:{os.environ.get('LD_LIBRARY_PATH', '')}".rstrip(":")


@pytest.mark.parametrize("one_in", [1, 10**6])
@pytest.mark.parametrize("unit", INSTRUCTIONS)
def test_a_flipped_bit_is_blamed_on_its_unit_and_multiprocessor(doctor, unit, one_in):
    chance = random.Random(f"{unit} {one_in}")
    # The last bit is the hardest to see. The first multiprocessors are those that vote.
    bit, place = (0, chance.randrange(114)) if one_in > 1 else (chance.randrange(32), 0)
    (test,) = doctor(with_flipped_bit(unit, place, bit, one_in), status=1)["self_tests"]
    (wrong,) = test["mismatches"]
    assert (wrong["test"], wrong["multiprocessor"], test["faulty"]) == (unit, place, True)
    if unit != "atomics":  # Its results are sums of what the operations found.
        assert wrong["expected"] ^ wrong["found"] == 1 << bit


def test_a_multiprocessor_that_lags_is_named(doctor):
    findings = doctor(with_lag("tensor_bf16", 57))["findings"]
    (evidence,) = (each["evidence"] for each in findings if each["id"] == "slow_multiprocessor")
    assert evidence.startswith("multiprocessor 57 ")


@pytest.mark.parametrize(("capability", "tensor"), [(61, 0), (70, 1), (75, 2), (89, 6)])
def test_the_kernels_of_older_cards_agree_with_the_cpu(doctor, capability, tensor):
    (test,) = doctor(PLANTED_CAPABILITY=str(capability))["self_tests"]
    ran = [each["name"] for each in test["units"] if each["multiprocessors"]]
    assert (len(ran), test["mismatches"]) == (8 + tensor + 1, [])


@pytest.mark.parametrize("unit", ["fp64", "shuffle", "tensor_fp8"])
def test_a_planted_kernel_assembles(unit, tmp_path):
    if not TOOLKIT.is_dir():
        pytest.skip("needs ptxas")
    (path := tmp_path / "planted.ptx").write_text(with_flipped_bit(unit, 3, 0, 1000))
    command = [TOOLKIT / "bin" / "ptxas", "-arch=sm_90a", path, "-o", tmp_path / "planted.cubin"]
    assert subprocess.run(command, check=False).returncode == 0
