"""Packages that will not load, as public reports tell of them, and healthy ones like them."""

import json
import os
import shutil

import pytest
from venvs import H100, SUFFIX, WORKS, Venv, commands, install_torch, kinds, search_path

import mrcudapy as mr
from builds import container
from support import command_json, run_command

ERROR, WARNING, INFO = mr.Severity.ERROR, mr.Severity.WARNING, mr.Severity.INFO
PRELOAD = """import ctypes, os
def preload():
    ctypes.CDLL(os.path.dirname(__file__) + "/../nvidia/%s")
"""


@pytest.fixture
def env(tmp_path):
    return Venv(tmp_path / "my venv")


def install_cusparse(env):
    link = env.library("nvidia/nvjitlink/lib/libnvJitLink.so.12", defines="new", versioned=True)
    env.install("nvidia-nvjitlink-cu12")
    name, runpath = "nvidia/cusparse/lib/libcusparse.so.12", "$ORIGIN/../../nvjitlink/lib"
    sparse = env.library(name, link, calls="new", runpath=runpath, gpu=H100)
    env.install("nvidia-cusparse-cu12", requires=["nvidia-nvjitlink-cu12"])
    return sparse


def stale_jitlink(env):
    stale = env.library(env.root / "cuda" / "libnvJitLink.so.12", defines="old", versioned=True)
    search_path(stale.parent)
    return stale


def test_a_stale_library_that_hides_the_wheels(env):
    install_torch(env, install_cusparse(env), requires=["nvidia-cusparse-cu12"])
    assert (env.run("import torch"), env.judge("torch")) == (None, ("ALL", []))
    stale = stale_jitlink(env)
    coverage, (problem,) = env.judge("torch")
    assert (coverage, "undefined symbol: new" in env.run("import torch")) == ("NONE", True)
    for part in "the symbol new", f"takes {stale}", f"not {env.site}/nvidia/nvjitlink/lib/":
        assert part in problem.evidence
    assert env.run("import torch", first=commands(problem)) is None


@pytest.mark.parametrize(
    ("call", "fails"), [("preload()", False), ("try: pass\nexcept OSError: preload()", True)]
)
def test_a_stale_library_is_no_error_if_the_package_preloads_its_own(env, call, fails):
    start = PRELOAD % "nvjitlink/lib/libnvJitLink.so.12" + call
    install_torch(env, install_cusparse(env), start=start, requires=["nvidia-cusparse-cu12"])
    stale_jitlink(env)
    assert bool(env.run("import torch")) == fails
    assert env.judge("torch")[0] == ("NONE" if fails else "UNKNOWN")


@pytest.mark.parametrize(
    ("call", "coverage"), [("preload()", "ALL"), ("", "UNKNOWN"), (None, "NONE")]
)
def test_a_wheel_that_no_search_path_leads_to(env, call, coverage):
    cublas = env.library("nvidia/cublas/lib/libcublas.so.12")
    env.install("nvidia-cublas-cu12")
    env.library("ort/provider.so", cublas, gpu=H100)
    env.write(
        "ort/__init__.py", "" if call is None else PRELOAD % "cublas/lib/libcublas.so.12" + call
    )
    env.install("ort")
    found, problems = env.judge("ort")
    assert (found, env.run(WORKS.format("ort")) is None) == (coverage, coverage == "ALL")
    for problem in problems:
        assert ("ort.preload()" in problem.remedy) == (call == "")
        assert env.run(WORKS.format("ort"), first=commands(problem)) is None


@pytest.mark.parametrize(
    ("opens", "coverage"),
    [
        ("libcublas.so.12", "NONE"),
        ("libcublas.so.12 libcublas.so.13", "ALL"),
        ("libnccl.so.77 libcublas.so.13", "ALL"),
    ],
)
def test_a_library_that_is_opened_by_name(env, opens, coverage):
    search_path(env.library("nvidia/cu13/lib/libcublas.so.13").parent)
    env.install("nvidia-cublas", "13.1")
    env.library("ct2/libct2.so", opens=opens, gpu=H100)
    env.write("ct2/__init__.py")
    env.install("ct2", INSTALLER="uv\n")
    if coverage == "NONE" and env.run("import ctypes; ctypes.CDLL('libcublas.so.12')") is None:
        pytest.skip("this system has cuBLAS 12")
    found, problems = env.judge("ct2")
    assert (found, env.run(WORKS.format("ct2")) is None) == (coverage, coverage == "ALL")
    for problem in problems:
        assert "needs libcublas.so.12" in problem.cause
        assert "has libcublas.so.13" in problem.evidence
        assert (
            f"uv pip install --python '{env.python}' 'nvidia-cublas-cu12==12.*'" in problem.remedy
        )


@pytest.mark.parametrize("name", ["ort", "ort-gpu"])
@pytest.mark.parametrize("order", [("ort-gpu", "ort"), ("ort", "ort-gpu")])
def test_a_cpu_build_and_a_gpu_build_in_one_folder(env, order, name):
    for each in order:
        if each == "ort-gpu":
            env.library("ort/libprovider.so", gpu=H100)
        env.extension("ort/_core", defines="gpu" if each == "ort-gpu" else "cpu")
        env.write("ort/__init__.py", "from . import _core")
        env.install(each)
    coverage, problems = env.judge(name)
    assert coverage == ("NONE" if order[1] == "ort" else "ALL")
    for problem in problems:
        assert f"{order[1]} 1.0 has overwritten files of {order[0]} 1.0" in problem.cause
        assert commands(problem).endswith("--force-reinstall --no-deps ort-gpu==1.0")


def test_two_families_of_cuda_matter_only_where_they_clash(env):
    cudnn = env.library("nvidia/cudnn/lib/libcudnn.so.9", defines="twelve")
    env.install("nvidia-cudnn-cu12")
    env.library("nvidia/cu13/lib/libcublas.so.13")
    env.install("nvidia-cublas", "13.0")
    start = PRELOAD % "cudnn/lib/libcudnn.so.9" + "preload()"
    install_torch(env, cudnn, start=start, requires=["nvidia-cudnn-cu12 (==1.0)"])
    assert env.judge("torch") == ("ALL", [])
    env.library("nvidia/cudnn/lib/libcudnn.so.9", defines="thirteen")
    env.install("nvidia-cudnn-cu13")
    coverage, (problem,) = env.judge("torch")
    assert (coverage, "Keep only nvidia-cudnn-cu12" in problem.remedy) == ("NONE", True)


def install_vision(env, torch, requires="torch==2.4.0"):
    env.library("vision/_C.so", torch, calls="op", gpu=H100)
    env.library("vision.libs/libnvjpeg-0a1b.so.12", gpu=H100)
    load = "ctypes.CDLL(__path__[0] + '/_C.so')"
    env.write("vision/__init__.py", f"import ctypes, torch\ntry: {load}\nexcept OSError: pass")
    env.install("vision", requires=[requires] if requires else [])


@pytest.mark.parametrize("requires", ["torch==2.4.0", None])
def test_an_extension_finds_what_torch_has_loaded(env, requires):
    install_vision(env, install_torch(env), requires)
    assert (env.run(WORKS.format("vision")), env.judge("vision")) == (None, ("ALL", []))


@pytest.mark.parametrize(
    ("requires", "cure"),
    [("torch==2.4.0", "pip install vision torch==2.9.0`"), ("torch", "built for torch 2.9.0")],
)
def test_an_extension_for_another_torch(env, requires, cure):
    install_vision(env, install_torch(env), requires)
    env.library("torch/lib/libtorch.so", defines="renamed_op")
    shutil.rmtree(env.site / "torch-2.4.0.dist-info")
    env.new.append(env.site / f"torch/_C{SUFFIX}")
    env.install("torch", "2.9.0")
    assert env.run("import vision") is None  # It swallows the failure.
    coverage, (problem, *_) = env.judge("vision")
    assert (coverage, "undefined symbol: op" in env.run(WORKS.format("vision"))) == ("NONE", True)
    assert ("the symbol op" in problem.evidence, cure in problem.remedy) == (True, True)


def test_a_cpu_build_where_one_for_cuda_was_meant(env):
    cuda = env.library(env.root / "libtorch_cuda.so", defines="op")
    install_torch(env, version="2.4.0+cpu")
    install_vision(env, cuda)
    for name in "torch", "vision":
        coverage, problems = env.judge(name)
        assert (coverage, kinds(problems)) == ("NONE", [("cpu_build", ERROR)])


@pytest.mark.parametrize(
    ("start", "severity"),
    [
        ("", INFO),
        ("try: from . import extra\nexcept ImportError: pass", INFO),
        ("if 0: from . import extra", INFO),
        ("from .inner import thing", ERROR),
        ("try: import pkg.extra\nexcept ImportError as error: raise SystemExit(error)", ERROR),
    ],
)
def test_a_part_is_optional_unless_it_is_imported_at_the_start(env, start, severity):
    env.extension("pkg/_core", gpu=H100)
    env.extension("pkg/extra", env.library(env.root / "libcutensor.so.2"))
    env.write("pkg/inner.py", "from .extra import __name__ as thing")
    env.write("pkg/__init__.py", f"from . import _core\n{start}")
    env.install("pkg")
    coverage, problems = env.judge("pkg")
    assert kinds(problems) == [("library_missing", severity)]
    assert (coverage, env.run("import pkg") is None) == (
        ("NONE", False) if severity is ERROR else ("ALL", True)
    )


@pytest.mark.parametrize(
    ("name", "coverage"), [("libbnb_cuda118.so", "ALL"), ("libother.so", "SOME")]
)
def test_a_part_that_lacks_cudas_own_library(env, name, coverage):
    env.library("bnb/libbnb_cuda128.so", gpu=H100)
    env.library(f"bnb/{name}", env.library(env.root / "libcusparse.so.3"), gpu=H100)
    env.install("bnb")
    assert env.judge("bnb")[0] == coverage


def test_a_library_that_the_import_opens_is_not_optional(env):
    env.library("pkg/libgood.so", gpu=H100)
    env.library("pkg/libops.so", env.library(env.root / "libextra.so"))
    env.write("pkg/__init__.py", 'import ctypes\nctypes.CDLL(f"{__path__[0]}/libops.so")')
    env.install("pkg")
    assert (env.judge("pkg")[0], "libextra.so" in env.run("import pkg")) == ("NONE", True)


def test_a_plugin_may_use_a_symbol_of_the_packages_other_library(env):
    env.library("ort/libprovider.so", calls="host", gpu=H100)
    env.library("ort/libshared.so", defines="host")
    env.install("ort")
    assert env.judge("ort") == ("ALL", [])


def test_an_extension_for_another_python(env):
    path = env.extension("pkg/_core", gpu=H100)
    env.new = [path.rename(path.with_name("_core.cpython-34-x86_64-linux-gnu.so"))]
    env.write("pkg/__init__.py", "from . import _core")
    env.install("pkg")
    coverage, (problem,) = env.judge("pkg")
    assert (coverage, "another Python" in problem.cause) == ("NONE", True)
    env.extension("pkg/_core", gpu=H100)
    assert env.judge("pkg") == ("ALL", [])


@pytest.mark.parametrize("bundled", ["libcublas.so.12", "libnvshmem_host.so.3"])
def test_nvidias_bundled_library_does_not_hide_that_the_kernels_fail(env, bundled):
    gone = env.library("elsewhere/libnccl.so.97")
    env.new = []
    env.library(f"pkg/{bundled}", gpu=H100)
    env.library("pkg/libkernels.so", gone, gpu=H100)
    env.write("pkg/__init__.py")
    env.install("pkg")
    gone.unlink()
    assert env.judge("pkg")[0] == "NONE"


def test_a_python_that_leaves_a_process_behind_is_heard(env, tmp_path):
    env.library("pkg/libkernels.so", gpu=H100)
    (wrapper := tmp_path / "python").write_text(f'#!/bin/sh\nsleep 5 &\nexec "{env.python}" "$@"')
    wrapper.chmod(0o755)
    os.environ["MRCUDAPY_TIMEOUT"] = "4"
    assert mr.GpuCode.of_package("pkg", python=wrapper).architectures == H100


def test_a_python_that_hangs_is_given_up(tmp_path):
    (hanging := tmp_path / "python").write_text("#!/bin/sh\nsleep 60")
    hanging.chmod(0o755)
    os.environ["MRCUDAPY_TIMEOUT"] = "0.2"
    with pytest.raises(ValueError, match=r"gave no answer in 0\.2 s"):
        mr.GpuCode.of_package("pkg", python=hanging)


def test_an_environment_with_no_cuda_says_so(env):
    said = run_command("fits", "--python", env.python, "--example", "h100").stderr
    assert f"no package of {env.python} uses CUDA" in said


def test_a_package_is_judged_by_its_plugin(env):
    env.write("jax/__init__.py")
    env.install("jax", requires=['jax-plugin[libs]; extra == "cuda"'])
    coverage, (problem,) = env.judge("jax")
    assert (coverage, commands(problem).endswith("'jax[cuda]==1.0'")) == ("NO_CODE", True)
    env.library("jax_plugins/cuda/plugin.so", gpu=H100)
    env.install("jax-plugin")
    assert env.judge("jax") == ("ALL", [])


def test_an_extra_shows_the_libraries_whose_names_are_made_at_run_time(env):
    env.extension("cupy/_core", gpu=H100)
    extra = ["cuda-toolkit[cufft,nvrtc]==11.*", "nvidia-cudnn-cu11<9,>=8.2"]
    env.install("cupy", requires=[f'{each}; extra == "ctk"' for each in extra])
    env.library("nvidia/cudnn/lib/libcudnn.so.8")
    env.library("nvidia/cufft/lib/libcufft.so.10")
    env.install("nvidia-cufft-cu11")
    coverage, (problem,) = env.judge("cupy")
    assert (coverage, commands(problem).endswith("'cupy[ctk]==1.0'")) == ("UNKNOWN", True)
    env.library("nvidia/cuda_nvrtc/lib/libnvrtc.so.11")
    env.install("nvidia-cuda-nvrtc-cu11")
    assert env.judge("cupy") == ("ALL", [])


@pytest.mark.parametrize(
    ("records", "advice"),
    [
        (
            {"WHEEL": "Tag: cp3-manylinux_2_28_x86_64"},
            "install a build of the package that has sm_120, such as one made with CUDA 12.8",
        ),
        ({"WHEEL": "Tag: cp3-none-linux_x86_64"}, "-gencode arch=compute_120"),
    ],
)
def test_the_advice_suits_how_it_was_installed(env, records, advice):
    env.extension("flash/_C", install_torch(env), gpu=["sm_80", "sm_90a"])
    env.install("flash", requires=["torch"], **records)
    code = mr.GpuCode.of_package("flash", python=env.root)
    fit = code.fit((12, 0))
    assert (code.problems, fit.coverage.name, advice in fit.reasons[0]) == ([], "NONE", True)


def test_a_version_that_was_not_asked_for_is_a_doubt_even_if_it_links(env):
    install_vision(env, install_torch(env), "torch==2.3.1")
    coverage, (problem,) = env.judge("vision")
    assert (coverage, "asks for torch==2.3.1" in problem.evidence) == ("UNKNOWN", True)


def test_a_wheel_that_was_required_and_removed(env):
    nccl = env.library(env.root / "libnccl.so.77")
    install_torch(env, nccl, requires=['nvidia-nccl-cu12==2.20.5; platform_system == "Linux"'])
    coverage, (problem,) = env.judge("torch")
    assert (coverage, commands(problem).endswith("install nvidia-nccl-cu12==2.20.5")) == (
        "NONE",
        True,
    )


def test_builds_for_other_versions_of_cuda_than_torchs_are_one_problem(env):
    env.library("nvidia/cu13/lib/libcudart.so.13")
    env.install("nvidia-cuda-runtime", "13.0")
    install_torch(env, requires=["nvidia-cuda-runtime"])
    for cuda in "11.0", "11.8":
        env.library(
            f"bnb/libbnb_cuda{cuda.replace('.', '')}.so",
            env.library(env.root / f"libcudart.so.{cuda}"),
            gpu=H100,
        )
    env.install("bnb", requires=["torch"])
    coverage, (problem,) = env.judge("bnb")
    assert (coverage, commands(problem).endswith("--upgrade --no-deps bnb")) == ("NONE", True)


def test_a_project_of_ones_own_is_rebuilt_and_not_fetched(env):
    env.extension(str(env.root / "src/mine/_C"), calls="gone", gpu=H100)
    (env.root / "src/mine/__init__.py").write_text("from . import _C")
    env.write("mine.pth", f"{env.root}/src")
    origin = {"url": env.root.as_uri(), "dir_info": {"editable": True}}
    env.install("mine", **{"direct_url.json": json.dumps(origin)})
    coverage, (problem,) = env.judge("mine")
    assert (coverage, commands(problem).endswith(f"-e '{env.root}'")) == ("NONE", True)


def test_a_file_that_is_gone_from_nvidias_wheel(env):
    part = env.library("nvidia/cudnn/lib/libcudnn_ops.so.9")
    env.install("nvidia-cudnn-cu12")
    install_torch(env, requires=["nvidia-cudnn-cu12"])
    part.unlink()
    coverage, (problem,) = env.judge("torch")
    assert (coverage, problem.evidence) == ("UNKNOWN", f"{part} is gone")


def cut(path):
    path.write_bytes(path.read_bytes()[:3000])


def loop(path):
    path.unlink()
    path.symlink_to(path.name)


DAMAGE = {
    "cut": lambda env: cut(env.site / "torch/lib/libtorch.so"),
    "emptied": lambda env: (env.site / f"torch/_C{SUFFIX}").write_bytes(b""),
    "deleted": lambda env: (env.site / f"torch/_C{SUFFIX}").unlink(),
    "loop": lambda env: loop(env.site / "torch/lib/libtorch.so"),
    "no record": lambda env: next(env.site.glob("torch-*/RECORD")).unlink(),
    "junk record": lambda env: next(env.site.glob("torch-*/RECORD")).write_bytes(b'\xff\0".so'),
    "lying record": lambda env: next(env.site.glob("torch-*/RECORD")).write_text(
        f"torch/_C{SUFFIX},sha256=x,7"
    ),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_is_named_and_never_runs(env, damage):
    install_torch(env)
    DAMAGE[damage](env)
    coverage, problems = env.judge("torch")
    assert coverage == ("NONE" if env.run("import torch") else "UNKNOWN")
    assert "--force-reinstall --no-deps torch==2.4.0" in problems[0].remedy
    assert [code.name for code in mr.GpuCode.of_environment(env.python)] == ["torch"] or damage in (
        "cut",
        "loop",
    )


@pytest.mark.parametrize(
    "python", ["/bin/true", "/bin/sh", "/etc/passwd", "/etc", "no-such-python"]
)
def test_a_python_that_is_none(python):
    with pytest.raises(ValueError, match=r"is no (working )?Python"):
        mr.GpuCode.of_package("numpy", python=python)


@pytest.mark.parametrize("variable", ["VIRTUAL_ENV", "CONDA_PREFIX"])
def test_the_active_environment_comes_before_ours(env, variable):
    env.library("rich/libk.so", gpu=H100)
    env.write("rich/__init__.py", "raise SystemExit('imported')")
    env.install("rich")
    os.environ.pop("VIRTUAL_ENV", None)
    os.environ[variable] = str(env.root)
    assert mr.GpuCode.of_package("rich").architectures == H100
    assert mr.GpuCode.of_package("numpy").compiled
    with pytest.raises(LookupError, match="no package named 'numpy'"):
        mr.GpuCode.of_package("numpy", python=env.python)


def test_an_editable_install_under_another_name(env):
    env.library(env.root / "src/solver/libk.so", gpu=H100)
    (env.root / "src/solver/__init__.py").touch()
    env.write("_project.pth", f"{env.root}/src\n")
    env.install("project", **{"direct_url.json": json.dumps({"dir_info": {"editable": True}})})
    assert env.judge("project") == env.judge("solver") == ("ALL", [])


def test_the_commands(env, simulate):
    simulate("h100")
    install_torch(env, install_cusparse(env), requires=["nvidia-cusparse-cu12"])
    env.extension("plain/_core")
    env.install("plain")
    there = ["--python", env.python]
    result = command_json("fits", "--import", *there)
    assert ([each["name"] for each in result["targets"]], result["imports"]) == (
        ["torch"],
        {"torch": None},
    )
    stale = env.library(env.root / "cuda" / "libnvJitLink.so.12", versioned=True)
    broken = {
        "LD_LIBRARY_PATH": f"{stale.parent}:{os.environ.get('LD_LIBRARY_PATH', '')}",
        "COLUMNS": "500",
    }
    output = run_command("fits", "--import", *there, status=1, **broken).stdout
    assert all(words in output for words in ("cannot run", "export LD_LIB", "import: ImportError"))
    findings = command_json("doctor", "--for", "torch", *there, status=1, **broken)["findings"]
    assert [each["id"] for each in findings] == ["library_mismatch"]
    refusal = run_command("run", "--for", "torch", *there, "--", "true", status=125, **broken)
    assert "another libnvJitLink.so.12 hides" in refusal.stderr
    simulate("no_driver")
    run_command("fits", "torch", *there, status=1, **broken)


@pytest.mark.parametrize(
    ("start", "words"),
    [("import time; time.sleep(60)", "not finished"), ("import os; os.abort()", "crashed")],
)
@pytest.mark.unsanitized
def test_an_import_that_hangs_or_crashes(env, start, words):
    env.write("pkg.py", start)
    arguments = ["fits", "pkg", "--import", "--python", env.python, "--example", "h100"]
    assert words in command_json(*arguments, status=1, MRCUDAPY_TIMEOUT="0.8")["imports"]["pkg"]


@pytest.mark.parametrize("beside", ["kernels/all.fatbin", "solver.libs/all.fatbin", "all.fatbin"])
@pytest.mark.parametrize("extension", [False, True])
def test_gpu_code_beside_a_package_is_read(env, beside, extension):
    env.write("solver/__init__.py")
    if extension:
        env.extension("solver/_C")
    env.write(beside).write_bytes(container("sm_90"))
    env.install("solver")
    assert env.judge("solver") == ("ALL", [])
