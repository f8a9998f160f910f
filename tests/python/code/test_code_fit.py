"""Which GPUs and drivers run some code, and the commands that ask."""

import importlib.util
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import mrcudapy as mr
from builds import built, container, gencode, image, library, program
from support import command_json, run_command
from test_code_reading import link

ALL, SOME, NONE = mr.Coverage.ALL, mr.Coverage.SOME, mr.Coverage.NONE
MESHLIB = ["sm_52", "sm_60", "sm_61", "sm_70", "sm_75", "sm_86", "sm_89", "compute_89"]


def device(capability, driver):
    return mr.DeviceInfo(driver[0] * 1000 + driver[1] * 10, 12000, *capability, 0, "")


@pytest.fixture
def fatbin(tmp_path):
    def write(*units, name="k.fatbin"):
        (tmp_path / name).write_bytes(b"".join(container(*unit) for unit in units))
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    ("images", "capability", "driver", "coverage", "jit", "words"),
    [
        (MESHLIB, (8, 6), (12, 0), ALL, False, None),
        (MESHLIB, (8, 0), (12, 8), NONE, False, "-gencode arch=compute_80,code=sm_80"),
        (MESHLIB, (8, 0), (12, 8), NONE, False, "add 80 to CMAKE_CUDA_ARCHITECTURES"),
        (MESHLIB, (9, 0), (12, 0), ALL, True, "the first launch stalls"),
        (["sm_90"], (12, 0), (13, 0), NONE, False, "with CUDA 12.8 or later"),
        ([image("sm_80", (1, 8))], (7, 0), (13, 0), NONE, False, "build it with CUDA 12 and"),
        ([image("compute_80", (8, 7))], (9, 0), (12, 7), NONE, False, "driver 570 or later"),
        ([image("compute_80", (8, 7))], (9, 0), (12, 8), ALL, True, "stalls"),
        ([image("compute_80", (8, 5))], (9, 0), (12, 5), ALL, True, "stalls"),
        (["sm_90", image("compute_90", (8, 8))], (9, 0), (12, 0), ALL, False, None),
        ([image("sm_90", zstd=True)], (9, 0), (12, 2), NONE, False, "driver 550 or later"),
        ([image("sm_90", zstd=True)], (9, 0), (12, 4), ALL, False, None),
        ([image("sm_90", (1, 8))], (9, 0), (12, 8), NONE, False, "driver 580 or later"),
        ([image("sm_120", (1, 8))], (12, 0), (12, 8), ALL, False, None),
    ],
)
def test_the_rules(fatbin, images, capability, driver, coverage, jit, words):
    code = mr.GpuCode.read(fatbin(images))
    info = device(capability, driver)
    fit = code.fit(info)
    assert (fit.coverage, fit.needs_jit) == (coverage, jit)
    assert words in fit.reasons[0] if words else fit.reasons == []
    assert info.fitForComputations()
    assert info.fitForComputations(code=code) == bool(fit) == (coverage is ALL)


def test_check_and_fit_agree(fatbin):
    gpus = [mr.Machine.example(name).gpus[0] for name in ("h100", "v100_cube_mesh")]
    seen = set()
    for kind in ("sm", "compute"):
        for target in ("60", "70", "72", "80", "90", "90a", "100f"):
            name = f"{kind}_{target}"
            by_code = mr.Requirements(code=mr.GpuCode.read(fatbin([name])))
            for gpu in gpus:
                fits = bool(mr.check(gpu, mr.Requirements(architectures=[name])))
                assert bool(mr.check(gpu, by_code)) == fits, (name, gpu)
                seen.add(fits)
    assert seen == {True, False}


def test_every_obstacle_is_told_at_once(fatbin):
    fit = mr.GpuCode.read(fatbin([image("sm_90", (1, 8))])).fit(device((8, 0), (12, 8)))
    assert "install driver 580" in fit.reasons[0]
    assert "build it with CUDA 12 and -gencode arch=compute_80" in fit.reasons[1]


def test_a_reason_gives_the_path_inside_the_target(fatbin, tmp_path):
    (tmp_path / "old").mkdir()
    fatbin(["sm_70"], name="old/k.fatbin")
    for target in (tmp_path, f"{tmp_path}/"):
        assert mr.GpuCode.read(target).fit((9, 0)).reasons[0].startswith("old/k.fatbin has no")


@pytest.mark.parametrize("capability", [(0, 0), (80, 0), (8, -1), "sm_80", (8,)])
def test_an_impossible_capability_is_refused(fatbin, capability):
    with pytest.raises((TypeError, ValueError), match=r"such as \(8, 0\)"):
        mr.GpuCode.read(fatbin(["sm_80"])).fit(capability)


def test_each_unit_is_judged(fatbin):
    fit = mr.GpuCode.read(fatbin(["sm_80", "sm_90"], ["sm_80"], ["sm_90"])).fit((9, 0))
    assert (fit.coverage, fit.units, fit.runnable_units) == (SOME, 3, 2)
    assert "no code for capability 9.0 in 1 of its 3 units, only sm_80" in fit.reasons[0]


@pytest.mark.parametrize("flags", ["", "-Xfatbin -compress-all", "-rdc=true"])
def test_the_link_steps_container_does_not_count(flags):
    fit = mr.GpuCode.read(program("sm_75", "compute_75", flags=flags)).fit((9, 0))
    assert (fit.coverage, fit.needs_jit, fit.units) == (ALL, True, 1)


@pytest.mark.parametrize(("built_as", "coverage"), [("compute_80", ALL), ("sm_80", NONE)])
def test_relocatable_code_runs_only_if_all_of_it_does(built_as, coverage):
    assert mr.GpuCode.read(program(built_as, flags="-rdc=true")).fit((9, 0)).coverage is coverage


def test_a_unit_with_no_kernel_does_not_count():
    spare = built("no_kernel.o", f"-c no_kernel.cu {gencode('sm_75')}")
    assert mr.GpuCode.read(program("sm_90", flags=str(spare))).fit((9, 0)).coverage is ALL


def test_a_unit_for_one_other_model_counts_only_if_nothing_else_runs(fatbin):
    code = mr.GpuCode.read(fatbin(["sm_80", "sm_90"], ["sm_120a"], ["sm_90a"]))
    assert [code.fit((major, 0)).coverage for major in (8, 9, 10, 12)] == [ALL, ALL, NONE, SOME]


def test_nvidias_libraries_neither_hide_nor_spoil_the_answer(fatbin, tmp_path):
    fatbin(["sm_80"], ["sm_90"], name="libcublasLt.so.13")
    assert mr.GpuCode.read(tmp_path).fit((9, 0)).coverage is ALL
    fatbin(["sm_90", "sm_100"])
    code = mr.GpuCode.read(tmp_path)
    assert [code.fit((major, 0)).coverage for major in (8, 9, 10)] == [NONE, ALL, SOME]
    assert code.architectures == ["sm_90", "sm_100"]


def test_a_needed_library_does_not_hide_that_the_program_cannot_run(tmp_path):
    needed = built("libneeded.so", f"-shared -Xcompiler -fPIC other.cu {gencode('sm_90')}")
    flags = f"-L{needed.parent} -Xlinker --no-as-needed,-lneeded,-rpath,{needed.parent}"
    code = mr.GpuCode.read(program("sm_80", flags=flags))
    assert [code.fit((major, 0)).coverage for major in (8, 9)] == [SOME, NONE]


def test_every_name_of_a_device_gives_one_answer(driver, fatbin):
    code = mr.GpuCode.read(fatbin(["compute_50"]))
    ways = [mr.scan().visible[0], mr.Device(0), mr.getDeviceInfo(), 0, "cuda:0"]
    assert [code.fit(way) for way in ways] == [code.fit(mr.Device(0).compute_capability)] * 5
    assert code.fit(mr.DeviceInfo(0, 12000, 9, 0, 0, "")).reasons == ["there is no driver"]


def test_fits_gives_a_table_of_targets_against_models(simulate, fatbin):
    simulate("mixed_models")
    models = {gpu.name: gpu.compute_capability for gpu in mr.scan().visible}
    oldest = "sm_{}{}".format(*min(models.values()))
    anywhere, old = fatbin(["compute_50"], name="[red]a"), fatbin([oldest], name="b\x1b[2J")
    assert "runs, from PTX" in run_command("fits", anywhere, "json").stdout
    output = run_command("fits", anywhere, old, status=1, COLUMNS="400").stdout
    assert all(word in output for word in [*models, "[red]a", "cannot run", "-gencode"])
    assert "\x1b" not in output
    result = command_json("fits", anywhere, old, status=1)
    assert [{gpu["fit"]["coverage"] for gpu in each["gpus"]} for each in result["targets"]] == [
        {"all"},
        {"all", "none"},
    ]


def test_fits_judges_another_machine(fatbin):
    path = fatbin(["sm_70"])
    assert "runs" in run_command("fits", path, "--example", "v100_cube_mesh").stdout
    snapshot = mr.Machine.example("h100").to_json()
    assert "cannot run" in run_command("fits", path, "--from", "-", stdin=snapshot, status=1).stdout


def test_with_no_gpu_fits_lists_the_generations(simulate, fatbin):
    simulate("no_driver")
    lines = run_command("fits", fatbin(MESHLIB), COLUMNS="200").stdout.splitlines()
    rows = dict(map(str.strip, line.split("  ", 1)) for line in lines if "  " in line)
    assert "Rubin 10.7" in rows["runs, from PTX"]
    old = "Maxwell 5.2, Pascal 6.0/6.1, Volta 7.0, Turing 7.5"
    assert rows["runs"] == f"{old}, Ampere 8.6/8.8, Ada 8.9"
    assert rows["runs, from PTX"].startswith("Hopper 9.0")
    assert rows["cannot run"] == "Maxwell 5.0, Ampere 8.0, Orin 8.7"


def test_a_bad_target_does_not_stop_the_others(fatbin):
    done = run_command(
        "fits", "no-such-thing", fatbin(["sm_90"]), "sh", "--example", "h100", status=2
    )
    assert "'no-such-thing' is not a file, a package" in done.stderr
    assert ("runs" in done.stdout, "no GPU code" in done.stdout) == (True, True)


def test_pick_and_run_take_only_a_gpu_that_can_run_the_target(simulate, fatbin):
    simulate("mixed_models")
    slow = mr.scan().visible[2]
    path = fatbin(["sm_{}{}".format(*slow.compute_capability)])
    assert run_command("pick", "--for", path).stdout.strip() == slow.uuid
    job = ["--", "printenv", "CUDA_VISIBLE_DEVICES"]
    assert run_command("run", "--for", path, *job).stdout.strip() == slow.uuid
    assert "has no CUDA code" in run_command("run", "--for", "json", *job, status=125).stderr
    assert "only once" in run_command("pick", "--for", path, "--for", path, status=2).stderr


@pytest.mark.parametrize(
    ("units", "finding", "status", "words"),
    [
        (None, "no_gpu_code", 1, "CPU-only build"),
        ([[image("sm_90", (1, 8))]], "code_cannot_run", 1, "Install driver 580 or later"),
        ([["sm_90"], ["sm_80"]], "code_runs_in_part", 0, "arch=compute_90,code=sm_90"),
        ([["compute_80"]], "code_needs_jit", 0, "first launch stalls"),
    ],
)
def test_doctor_for_a_target(simulate, fatbin, units, finding, status, words):
    simulate("hgx_h100", driver={"cuda": 12080, "version": "570.86.15"})
    result = command_json("doctor", "--for", fatbin(*units) if units else "sh", status=status)
    (found,) = [each for each in result["findings"] if "code" in each["id"]]
    assert (found["id"], words in str(found)) == (finding, True)


def test_why_a_file_is_unreadable_is_no_remedy(simulate, fatbin, tmp_path):
    simulate("h100")
    fatbin(["sm_90"], ["sm_80"])
    (tmp_path / "libcut.so").write_bytes(library("sm_80").read_bytes()[:3000])
    code = mr.GpuCode.read(tmp_path)
    (problem,) = (file.problem for file in code.files if file.problem)
    (found,) = (e for e in mr.diagnose(code=code).findings if e.id == "code_runs_in_part")
    assert problem in found.evidence
    assert (found.remedy[:8], found.remedy[-15:]) == ("Build it", "ARCHITECTURES).")


def test_doctor_never_passes_what_it_could_not_judge(simulate, tmp_path):
    simulate("h100")
    app = link(tmp_path / "app", f"-L{library('sm_80').parent}", "-lsolver")
    assert "code" in [each["check"] for each in command_json("doctor", "--for", app)["unchecked"]]
    run_command("doctor", "--strict", "--for", "json", status=1)
    assert "1 unjudged target" in run_command("doctor", "--strict", "--for", app, status=1).stdout


def test_strict_passes_only_what_is_known_to_run_whole(simulate, fatbin, tmp_path):
    simulate("h100")
    whole = fatbin(["sm_90"])
    run_command("fits", "--strict", whole)
    link(tmp_path / "app", f"-L{library('sm_80').parent}", "-lsolver")
    assert "1 unjudged" in run_command("doctor", "--strict", "--for", tmp_path, status=1).stdout
    for target in (tmp_path, "sh", fatbin(["sm_90"], ["sm_80"], name="part")):
        run_command("fits", target)
        run_command("fits", "--strict", target, status=1)
    simulate("no_driver")
    run_command("fits", "--strict", whole, status=1)


def test_a_file_that_hides_a_package_is_pointed_out(fatbin, tmp_path):
    os.chdir(tmp_path)
    fatbin(["sm_90"], name="numpy")
    assert "not the installed package" in run_command("fits", "numpy", "--example", "h100").stderr


def test_error_209_points_to_fits(simulate):
    simulate("h100", faults=[{"call": "cudaMalloc", "error": 209}])
    with pytest.raises(mr.CudaError, match="`mrcudapy fits PROGRAM`"):
        mr.DeviceArray.empty(4, "float32")


def test_it_predicts_real_launches(real_gpu):
    alone = [f"sm_{target}" for target in ("75", "86", "90", "90a", "100")]
    alone += [f"compute_{target}" for target in ("75", "90", "90a")]
    mixed = [
        "sm_100f compute_100f",
        "sm_75 compute_75",
        "sm_80 sm_120 compute_120",
        "sm_80 sm_90 compute_90",
    ]
    builds = [
        (images.split(), flags)
        for flags in ["", "-rdc=true", "-Xfatbin -compress-all", "-G"]
        for images in alone + mixed
    ]
    with ThreadPoolExecutor() as pool:
        paths = list(pool.map(lambda each: program(*each[0], flags=each[1]), builds))
        statuses = list(pool.map(lambda path: subprocess.run([path]).returncode, paths))
    gpu = mr.scan().visible[0]
    predicted = [mr.GpuCode.read(path).fit(gpu).coverage for path in paths]
    launched = [ALL if status == 0 else NONE for status in statuses]
    assert list(zip(builds, predicted, strict=True)) == list(zip(builds, launched, strict=True))
    assert (len(builds), set(predicted)) == (48, {ALL, NONE})


def test_it_agrees_with_pytorch(real_gpu):
    if not importlib.util.find_spec("torch"):
        pytest.skip("needs PyTorch")
    code = mr.GpuCode.of_package("torch")
    assert "torch" not in sys.modules
    import torch

    (main,) = [file for file in code.files if file.path.endswith("/libtorch_cuda.so")]
    assert main.common_architectures == torch.cuda.get_arch_list()
    assert code.fit(0).coverage is ALL
    assert mr.GpuCode.of_this_process().fit(0).coverage is ALL
