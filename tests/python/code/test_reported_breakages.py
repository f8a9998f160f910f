"""Broken installs from public reports, rebuilt small. Each comment names a GitHub issue."""

import os
from ctypes.util import find_library

import pytest
from venvs import H100, Venv, commands, compile_library, install_torch, search_path

from support import command_json, run_command


@pytest.fixture
def env(tmp_path):
    return Venv(tmp_path / "my venv")


def broken(env, name, error, code=None):
    """The first problem of a package that really fails with this error."""
    assert error in env.run(code or f"import {name}")
    coverage, problems = env.judge(name)
    assert coverage == "NONE"
    return problems[0]


def import_failure(env, name, status=1):
    arguments = ["fits", name, "--import", "--python", env.python, "--example", "h100"]
    return command_json(*arguments, status=status)["imports"][name]


def install_flash(env, *needs, requires=("torch",), **more):
    """Its extension lies beside its folder."""
    env.extension("flash_cuda", *needs, gpu=H100, **more)
    env.write("flash/interface.py", "import torch\nimport flash_cuda")
    env.write("flash/__init__.py", "from flash import interface")
    env.install("flash", requires=requires, WHEEL="Tag: cp3-cp3-linux_x86_64")


def install_nccl(env, cuda, defines):
    path = env.library("nvidia/nccl/lib/libnccl.so.2", defines=defines)
    env.install(f"nvidia-nccl-cu{cuda}")
    return path


def install_torch_with_nccl(env):
    nccl = install_nccl(env, 12, "ncclNew")
    requires = ["nvidia-nccl-cu12==1.0"]
    return install_torch(env, nccl, calls="ncclNew", requires=requires)


def versioned(path, version):
    script = path.with_name("versions")
    path.parent.mkdir(parents=True, exist_ok=True)
    script.write_text(f"{version} {{ global: *; }};")
    source = "int recent(void) { return 0; }"
    return compile_library(path, source, flags=[f"-Wl,--version-script={script}", "-nostdlib"])


# Dao-AILab/flash-attention 1644
def test_an_extension_for_the_other_cpp_abi(env):
    install_flash(env, install_torch(env), calls="_ZN3c105ErrorC2ESs")
    problem = broken(env, "flash", "undefined symbol")
    assert ("c10::Error" in problem.evidence, "for torch 2.4.0" in problem.remedy) == (True, True)


# Dao-AILab/flash-attention 1708
def test_an_extension_for_a_newer_glibc(env):
    libc = versioned(env.root / "new/libc.so.6", "GLIBC_2.99")
    install_flash(env, install_torch(env), libc, calls="recent")
    assert "needs glibc 2.99" in broken(env, "flash", "GLIBC_2.99").cause


# k2-fsa/k2 1045
@pytest.mark.unsanitized
def test_an_old_libstdcpp_that_torch_has_loaded(env):
    old = versioned(env.site / "torch/lib/libstdc++.so.6", "GLIBCXX_3.4")
    new = versioned(env.root.parent / "new/libstdc++.so.6", "GLIBCXX_3.4.30")
    install_flash(env, install_torch(env, old), new, calls="recent", runpath=new.parent)
    problem = broken(env, "flash", "GLIBCXX_3.4.30")
    assert f"takes {old}" in problem.evidence
    assert env.run("import flash", first=commands(problem)) is None


# vllm-project/vllm 52300
@pytest.mark.skipif(bool(find_library("cublas")), reason="needs a system with no cuBLAS")
def test_an_extension_for_a_newer_cuda_than_torchs(env):
    env.library("nvidia/cuda_runtime/lib/libcudart.so.11.0")
    env.install("nvidia-cuda-runtime-cu11")
    torch = install_torch(env, requires=["nvidia-cuda-runtime-cu11"])
    install_flash(env, torch, env.library(env.root / "libcublas.so.13"))
    assert "Install a build for 11" in broken(env, "flash", "libcublas.so.13").remedy


# rwth-i6/returnn 1802
def test_nccl_for_another_cuda_overwrites_torchs(env):
    install_torch_with_nccl(env)
    install_nccl(env, 11, "ncclOld")
    assert "Keep only nvidia-nccl-cu12" in broken(env, "torch", "ncclNew").remedy


# pytorch/pytorch 186591, after the advice given there
@pytest.mark.skipif(bool(find_library("nccl")), reason="needs a system with no NCCL")
def test_removing_one_nccl_takes_the_others_file(env):
    install_torch_with_nccl(env)
    install_nccl(env, 11, "ncclOld")
    env.uninstall("nvidia-nccl-cu11")
    problem = broken(env, "torch", "libnccl.so.2")
    assert commands(problem).endswith("--force-reinstall --no-deps nvidia-nccl-cu12==1.0")


# pytorch/pytorch 119932, where another package has brought its own NCCL
def test_an_old_nccl_in_ld_preload(env):
    install_torch_with_nccl(env)
    os.environ["LD_PRELOAD"] = str(env.library(env.root.parent / "other/libnccl.so.2"))
    problem = broken(env, "torch", "ncclNew")
    assert env.run("import torch", first=commands(problem)) is None


# NVIDIA/nccl 1180
def test_an_nccl_wheel_that_is_older_than_torch_asks_for(env):
    install_torch_with_nccl(env)
    env.uninstall("nvidia-nccl-cu12")
    env.library("nvidia/nccl/lib/libnccl.so.2", defines="ncclOld")
    env.install("nvidia-nccl-cu12", "0.9")
    assert commands(broken(env, "torch", "ncclNew")).endswith("install nvidia-nccl-cu12==1.0")


# microsoft/BitBLAS 39
@pytest.mark.parametrize(
    ("start", "fails"), [("import torch", True), ("def later(): import torch", False)]
)
def test_a_package_that_imports_a_broken_torch_and_does_not_link_to_it(env, start, fails):
    install_torch_with_nccl(env)
    env.library("blas/libkernels.so", gpu=H100)
    env.write("blas/utils.py", start)
    env.write("blas/__init__.py", "from . import utils")
    env.install("blas", requires=["torch"])
    env.library("nvidia/nccl/lib/libnccl.so.2", defines="ncclOld")
    if fails:
        assert "ncclNew" in broken(env, "blas", "ncclNew").evidence
    else:
        assert (env.run("import blas"), env.judge("blas")[0] == "NONE") == (None, False)


def test_a_required_package_may_share_symbols_through_python_code(env):
    env.library("base/libshared.so", defines="shared")
    env.extension("base/_core", calls="shared")
    opens = "import ctypes\nctypes.CDLL(__path__[0] + '/libshared.so', ctypes.RTLD_GLOBAL)"
    env.write("base/__init__.py", f"{opens}\nfrom . import _core")
    env.install("base")
    env.library("user/libkernels.so", gpu=H100)
    env.write("user/__init__.py", "import base")
    env.install("user", requires=["base"])
    assert (env.run("import user"), env.judge("user")) == (None, ("ALL", []))


# facebookresearch/faiss 2892
@pytest.mark.parametrize(
    ("name", "gpu"), [("faiss", "faiss-gpu"), ("faiss-gpu", "faiss-gpu"), ("faiss", "faiss")]
)
@pytest.mark.parametrize("order", [("gpu", "cpu"), ("cpu", "gpu")])
def test_a_cpu_build_that_overwrites_only_python_files(env, order, name, gpu):
    for each in order:
        env.extension(f"faiss/_swig_{each}", gpu=H100 * (each == "gpu"))
        env.write("faiss/__init__.py", f"from . import _swig_{each}")
        env.install(gpu if each == "gpu" else "faiss-cpu")
    if order[1] == "gpu":
        assert (env.run("from faiss import _swig_gpu"), env.judge(name)[0]) == (None, "ALL")
    else:
        problem = broken(env, name, "AttributeError", "import faiss; faiss._swig_gpu")
        assert f"Keep only {gpu}:" in problem.remedy


# gpustack/gpustack 5459
@pytest.mark.parametrize("name", ["cupy", "cupy-cuda13x"])
def test_two_cupys_of_which_the_last_lacks_its_cuda(env, name):
    search_path(env.library(env.root / "cuda/libcublas.so.13").parent)
    for cuda, folder in (13, "cuda"), (11, "elsewhere"):
        env.extension("cupy/_core", env.library(env.root / folder / f"libcublas.so.{cuda}"))
        env.write("cupy/__init__.py", "from . import _core")
        env.install(f"cupy-cuda{cuda}x")
    problem = broken(env, name, "libcublas.so.11", "import cupy")
    assert "Keep only cupy-cuda13x" in problem.remedy


# danielgatis/rembg 706
@pytest.mark.parametrize("name", ["ort", "ort-gpu"])
@pytest.mark.parametrize("core", ["_core.so", "_core.py"])
def test_removing_the_cpu_build_guts_the_gpu_build(env, name, core):
    env.library("ort/capi/libprovider.so", gpu=H100)
    for each in "ort-gpu", "ort":
        (env.library if core.endswith(".so") else env.write)(f"ort/capi/{core}")
        env.write("ort/__init__.py", "Session = 1")
        env.install(each)
    env.uninstall("ort")
    problem = broken(env, name, "AttributeError", "import ort; ort.Session")
    assert commands(problem).endswith("--force-reinstall --no-deps ort-gpu==1.0")
    assert import_failure(env, name)


def test_a_folder_that_an_uninstall_left_is_no_import(env):
    env.write("gone/__pycache__/old.cpython-312.pyc")
    env.write("space/inner/part.py")
    assert "no module" in import_failure(env, "gone")
    assert import_failure(env, "space", status=0) is None


# vllm-project/vllm 3784, with the checkout in PYTHONPATH
def test_a_checkout_that_hides_the_installed_package(env):
    for top in env.site, env.root / "checkout":
        env.write(top / "vllm/__init__.py", "import vllm._C")
    env.extension("vllm/_C", gpu=H100)
    env.install("vllm")
    os.environ["PYTHONPATH"] = str(env.root / "checkout")
    problem = broken(env, "vllm", "No module named 'vllm._C'")
    assert (f"{env.root}/checkout" in problem.evidence, "PYTHONPATH" in problem.remedy) == (1, 1)
    env.extension(str(env.root / "checkout/vllm/_C"), gpu=H100)
    env.extension("vllm/_C", calls="gone", gpu=H100)
    env.install("vllm")
    assert (env.run("import vllm"), env.judge("vllm")) == (None, ("ALL", []))


# pytorch/pytorch 104259
def test_nvidias_wheels_in_another_site_folder_than_torch(env):
    cusparse = env.library("nvidia/cusparse/lib/libcusparse.so.77")
    info = env.install("nvidia-cusparse-cu12")
    (other := env.root / "other").mkdir()
    env.write("other.pth", str(other))
    install_torch(env, cusparse, requires=["nvidia-cusparse-cu12"])
    for path in info, env.site / "nvidia":
        path.rename(other / path.name)
    problem = broken(env, "torch", "libcusparse.so.77")
    assert env.run("import torch", first=commands(problem)) is None


# SYSTRAN/faster-whisper 516
@pytest.mark.parametrize("part", ["libcudnn_ops_infer.so.8", "libcudnn_ops.so.9"])
def test_a_bundled_cudnn_without_the_parts_that_it_opens(env, part):
    cudnn = env.library(f"ct2.libs/libcudnn-0a1b.so.{part[-1]}.1.0", opens=part)
    env.library("ct2/libct2.so", cudnn, gpu=H100, rpath="$ORIGIN/../ct2.libs")
    env.write("ct2/__init__.py")
    env.install("ct2")
    use = f"import ctypes; exit(ctypes.CDLL('{cudnn}').work())"
    if env.run(use) is None:
        pytest.skip("this system has cuDNN")
    coverage, (problem,) = env.judge("ct2")
    assert (coverage, f"nvidia-cudnn-cu12=={part[-1]}.*" in problem.remedy) == ("SOME", True)
    search_path(env.library(f"nvidia/cudnn/lib/{part}").parent)
    env.install("nvidia-cudnn-cu12")
    assert (env.run(use), env.judge("ct2")) == (None, ("ALL", []))


# OpenNMT/CTranslate2 1849
@pytest.mark.parametrize(("glibc", "coverage"), [("2.40", "ALL"), ("2.41", "NONE")])
@pytest.mark.unsanitized
def test_a_library_that_asks_for_an_executable_stack(env, glibc, coverage):
    core = compile_library(env.site / "ct" / "libct.so", "", flags=["-Wl,-z,execstack"])
    env.extension("ct/_ext", core, gpu=H100, rpath="$ORIGIN")
    env.write("ct/__init__.py", "from ct import _ext")
    env.install("ct")
    source = f'const char* gnu_get_libc_version(void) {{ return "{glibc}"; }}'
    version = compile_library(env.root.parent / "version.so", source)
    arguments = ["fits", "ct", "--python", env.python, "--example", "h100"]
    said = run_command(*arguments, status=coverage == "NONE", LD_PRELOAD=version, COLUMNS="900")
    assert (f"patchelf --clear-execstack '{core}'" in said.stdout) == (coverage == "NONE")


def test_the_cure_for_a_stale_rpath_works_from_a_folder_with_a_space(env):
    stale = versioned(env.root.parent / "old" / "libsolve.so", "OLD")
    own = versioned(env.site / "solver" / "libsolve.so", "NEW")
    env.new.append(own)
    env.extension("solver/_C", own, calls="recent", gpu=H100, rpath=f"{stale.parent}:$ORIGIN")
    env.write("solver/__init__.py", "from solver import _C")
    env.install("solver")
    cure = commands(broken(env, "solver", "NEW"))
    assert env.run("import solver", first=f"cd /\n{cure}") is None
