"""What GpuCode finds in files, folders, wheels and packages."""

import ctypes
import os
import pickle
import resource
import shutil
import struct
import subprocess
import sys
import zipfile
from importlib import metadata

import pytest

import mrcudapy as mr
from builds import built, container, gencode, image, library, program
from support import SANITIZED, pickled_copies, run_python

BOTH = gencode("sm_80", "compute_80")


def names(code):
    return [file.path.rsplit("/", 1)[-1] for file in code.files]


def link(output, *flags):
    """A file with no GPU code, which needs the libraries that `flags` name."""
    output.parent.mkdir(parents=True, exist_ok=True)
    lenient = "-Wl,--no-as-needed,--unresolved-symbols=ignore-all"
    command = ["cc", "-x", "c", "-", lenient, *map(str, flags), "-o", output]
    subprocess.run(command, input=b"int main() {}", check=True)
    return output


def wheel_of(path, members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as wheel:
        for name, data in members.items():
            wheel.writestr(name, data)
    return path


@pytest.mark.parametrize(
    ("name", "arguments", "architectures"),
    [
        ("solver", f"kernel.cu main.cpp {BOTH}", ["sm_80", "compute_80"]),
        ("whole.o", f"-c kernel.cu {BOTH}", ["sm_80", "compute_80"]),
        ("relocatable.o", f"-dc kernel.cu {BOTH}", ["sm_80", "compute_80"]),
        ("libsolver.a", f"-lib kernel.cu no_kernel.cu {BOTH}", ["sm_80", "compute_80"]),
        ("kernel.fatbin", f"-fatbin kernel.cu {BOTH}", ["sm_80", "compute_80"]),
        (
            "kernel.fatbin",
            f"-fatbin kernel.cu {gencode('sm_100f', 'sm_90a')}",
            ["sm_90a", "sm_100f"],
        ),
        ("kernel.cubin", "-cubin kernel.cu -arch=sm_90a", ["sm_90a"]),
        ("kernel.cubin", "-cubin kernel.cu -arch=sm_120", ["sm_120"]),
        ("kernel.ptx", "-ptx kernel.cu -arch=compute_80", ["compute_80"]),
        ("lto.o", f"-dc kernel.cu {gencode('lto_80')}", ["lto_80"]),
    ],
)
def test_each_kind_of_file(name, arguments, architectures):
    code = mr.GpuCode.read(built(name, arguments))
    assert (code.architectures, names(code), code.missing) == (architectures, [name], [])
    assert [units.count for units in code.files[0].units] == [1]


@pytest.mark.parametrize("target", ["sm_70", "sm_90a", "sm_100", "sm_100a"])
def test_a_cubin_from_cuda_12(tmp_path, target):
    nvcc = pytest.importorskip("nvidia.cuda_nvcc")
    if not metadata.version("nvidia-cuda-nvcc-cu12").startswith("12.9"):
        pytest.skip("needs the ptxas of CUDA 12.9")
    text = f".version 8.8\n.target {target}\n.address_size 64\n.visible .entry k() {{ ret; }}"
    (tmp_path / "k.ptx").write_text(text)
    ptxas = f"{nvcc.__path__[0]}/bin/ptxas"
    subprocess.run([ptxas, "k.ptx", "-arch", target, "-o", "k.cubin"], cwd=tmp_path, check=True)
    code = mr.GpuCode.read(tmp_path / "k.cubin")
    assert (code.architectures, code.files[0].cuda_version) == ([target], None)


def test_common_architectures_are_those_of_every_unit(tmp_path):
    path = tmp_path / "mixed.fatbin"
    path.write_bytes(
        container("sm_80", "sm_90") + bytes(24) + container("sm_90", "sm_90a", "sm_80")
    )
    (file,) = mr.GpuCode.read(path).files
    assert file.architectures == ["sm_80", "sm_90", "sm_90a"]
    assert file.common_architectures == ["sm_80", "sm_90"]


@pytest.mark.parametrize("way", ["runpath", "rpath", "variable", "rpath handed down"])
def test_a_programs_answer_includes_what_it_needs(tmp_path, way):
    (tmp_path / "lib").mkdir()
    shutil.copy(library("sm_80"), tmp_path / "lib")
    needs = [f"-L{tmp_path}/lib", "-lsolver"]
    if way == "rpath handed down":
        link(tmp_path / "lib" / "libmiddle.so", "-shared", *needs)
        needs[1] = "-lmiddle"
    if way == "variable":
        os.environ["LD_LIBRARY_PATH"] = str(tmp_path / "lib")
    else:
        tags = "--enable-new-dtags" if way == "runpath" else "--disable-new-dtags"
        needs.append(f"-Wl,{tags},-rpath,$ORIGIN/../lib")
    (tmp_path / "elsewhere").symlink_to(link(tmp_path / "bin" / "app", *needs))
    code = mr.GpuCode.read(tmp_path / "elsewhere")
    assert (code.architectures, code.missing) == (["sm_80"], [])
    assert [(f.path, f.dependency) for f in code.files] == [(f"{tmp_path}/lib/libsolver.so", True)]


def test_a_library_that_is_not_found_is_named(tmp_path):
    code = mr.GpuCode.read(link(tmp_path / "app", f"-L{library('sm_80').parent}", "-lsolver"))
    fit = code.fit((8, 0))
    assert (code.missing, fit.coverage) == (["libsolver.so"], mr.Coverage.UNKNOWN)
    assert "needs libsolver.so, which was not found" in fit.reasons[0]


def test_a_shared_runtime_gives_the_version_of_cuda(tmp_path):
    runtime = link(tmp_path / "sdk" / "libcudart.so", "-shared", "-Wl,-soname,libcudart.so.13")
    code = mr.GpuCode.read(link(tmp_path / "app", f"-L{runtime.parent}", "-lcudart"))
    fit = code.fit(mr.DeviceInfo(12080, 12080, 9, 0, 0, ""))
    assert (code.files[0].cuda_version, fit.coverage) == ((13, 0), mr.Coverage.NONE)


def test_a_folder_goes_on_past_what_it_cannot_read(tmp_path):
    whole = library("sm_80").read_bytes()
    (tmp_path / "deep").mkdir()
    (tmp_path / "deep" / "libgood.so.1").write_bytes(whole)
    (tmp_path / "libgood.so").symlink_to("deep/libgood.so.1")
    (tmp_path / "libcut.so").write_bytes(whole[:-100])
    (tmp_path / "deep" / "up").symlink_to(tmp_path)
    (tmp_path / "itself").symlink_to("itself")
    (tmp_path / "nowhere").symlink_to("gone")
    os.mkfifo(tmp_path / "pipe.so")
    wheel_of(tmp_path / "a.whl", {"a/k.fatbin": container("sm_80")})
    code = mr.GpuCode.read(tmp_path)
    assert names(code) == ["k.fatbin", "libgood.so.1", "libcut.so"]
    fit = code.fit((8, 0))
    assert (fit.coverage, fit.runnable_units, bool(fit)) == (mr.Coverage.UNKNOWN, 2, True)
    assert fit.reasons == ["libcut.so is cut short or damaged: its section table is incomplete"]


@pytest.mark.parametrize("content", [b"", b"#!/bin/sh\ntouch ran\n", bytes(5000)])
def test_a_file_with_no_gpu_code_is_an_answer(tmp_path, content):
    (tmp_path / "file").write_bytes(content)
    fit = mr.GpuCode.read(tmp_path / "file").fit((9, 0))
    assert (fit.coverage, "no compiled code at all" in fit.reasons[0]) == (
        mr.Coverage.NO_CODE,
        True,
    )


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("libsolver.so.1.2", b"", "is empty"),
        ("kernel.cubin", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        ("libsolver.a", bytes(5000), "not the kind of file that its name says"),
    ],
)
def test_a_binary_that_is_not_one_is_not_called_a_cpu_build(tmp_path, name, content, message):
    (tmp_path / "libc.so").write_text("/* GNU ld script */\nGROUP ( libc.so.6 )\n")
    assert mr.GpuCode.read(tmp_path).fit((9, 0)).coverage is mr.Coverage.NO_CODE
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=message):
        mr.GpuCode.read(tmp_path / name)
    assert mr.GpuCode.read(tmp_path).fit((9, 0)).coverage is mr.Coverage.UNKNOWN


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("whole.o", f"-c kernel.cu {BOTH}"),
        ("libsolver.a", f"-lib kernel.cu no_kernel.cu {BOTH}"),
        ("kernel.fatbin", f"-fatbin kernel.cu {BOTH}"),
    ],
)
def test_a_file_that_is_cut_short_is_refused(tmp_path, name, arguments):
    whole = built(name, arguments).read_bytes()
    for size in range(9, len(whole), 202):  # Odd, so never at the end of an archive's member.
        (tmp_path / name).write_bytes(whole[:size])
        with pytest.raises(ValueError, match=f"{name} is cut short"):
            mr.GpuCode.read(tmp_path / name)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (struct.pack("<IHHQ", 0xBA55ED50, 2, 16, 0), "unknown layout"),
        (container("sm_80") + b"junk" * 8, "unknown layout"),
        (container(bytes(64)), "unknown layout"),
        (b"\x7fELF\x01\x01" + bytes(100), "not for a 64-bit little-endian machine"),
        (b"\x7fELF\x02\x01" + bytes(100), "no section table"),
        (b"!<thin>\n", "thin archive"),
        (b"MZ\x90\0", "Windows file"),
        (b"\x1f\x8b\x08", "Unpack it"),
        (b".version 8.0\n.target other\n", "version or target is unknown"),
    ],
)
def test_an_unknown_layout_is_never_guessed_at(tmp_path, content, message):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        mr.GpuCode.read(tmp_path / "file")


def test_an_unknown_kind_of_image_matters_only_if_no_other_suits(tmp_path):
    (tmp_path / "file").write_bytes(container("sm_80", image("sm_90", kind=77)))
    code = mr.GpuCode.read(tmp_path / "file")
    assert [code.fit((major, 0)).coverage.name for major in (8, 9)] == ["ALL", "UNKNOWN"]


def test_what_is_no_file_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "loop").symlink_to("loop")
    for path in (tmp_path / "pipe", "/dev/zero"):
        with pytest.raises(ValueError, match="a pipe, a socket or a device"):
            mr.GpuCode.read(path)
    with pytest.raises(OSError, match="Too many levels of symbolic links"):
        mr.GpuCode.read(tmp_path / "loop")
    with pytest.raises(FileNotFoundError):
        mr.GpuCode.read(tmp_path / "absent")


def test_memory_does_not_grow_with_the_file(tmp_path):
    with (tmp_path / "big.fatbin").open("wb") as file:
        for _ in range(200):
            file.write(container("sm_80", "sm_90") * 1000)
        file.truncate(200 << 20)
    with zipfile.ZipFile(tmp_path / "big.whl", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as wheel:
        wheel.write(tmp_path / "big.fatbin", "big.fatbin")
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    for name in ("big.fatbin", "big.whl"):
        assert mr.GpuCode.read(tmp_path / name).fit((9, 0)).runnable_units == 200_000
    if not SANITIZED:  # A sanitizer keeps what is freed.
        assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 20 << 10


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_STORED])
def test_a_wheel_reads_as_its_files_do_and_is_not_extracted(tmp_path, method):
    path = program("sm_80", "compute_80")
    members = {"a/solver": path.read_bytes(), "a/__init__.py": "", "a/empty/": ""}
    (file,) = mr.GpuCode.read(wheel_of(tmp_path / "a.whl", members, method)).files
    assert (file.path, file.units) == (
        f"{tmp_path}/a.whl/a/solver",
        mr.GpuCode.read(path).files[0].units,
    )
    assert [each.name for each in tmp_path.iterdir()] == ["a.whl"]


def test_a_bad_wheel_is_refused(tmp_path):
    path = wheel_of(tmp_path / "a.whl", {"a.so": library("sm_80").read_bytes()})
    whole = path.read_bytes()
    path.write_bytes(whole[:-30])
    with pytest.raises(ValueError, match=r"a\.whl is cut short, or is not a wheel"):
        mr.GpuCode.read(path)
    path.write_bytes(whole[:300] + bytes(200) + whole[500:])
    assert "cannot be unpacked" in mr.GpuCode.read(path).files[0].problem
    wheel_of(path, {"a.so": container("sm_80")}, zipfile.ZIP_BZIP2)
    assert "not compressed as wheels are" in mr.GpuCode.read(path).files[0].problem
    wheel_of(path, {"a.so": bytes(257 << 20)})
    with pytest.raises(ValueError, match="inflates to more than 256 MiB"):
        mr.GpuCode.read(path)


@pytest.mark.parametrize("name", ["solver", "solver.inner", "solver.inner.native", "Solver-GPU"])
def test_a_package_is_read_and_not_imported(tmp_path, name):
    (tmp_path / "solver" / "inner").mkdir(parents=True)
    (tmp_path / "solver" / "__init__.py").write_text("raise SystemExit('imported')")
    shutil.copy(library("sm_80"), tmp_path / "solver" / "inner" / "native.so")
    info = tmp_path / "solver_gpu-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: solver-gpu\nVersion: 1\n")
    (info / "RECORD").write_text("solver/__init__.py,,\nsolver/inner/native.so,,\n")
    sys.path.insert(0, str(tmp_path))
    code = mr.GpuCode.of_package(name)
    assert (code.name, code.architectures, "solver" in sys.modules) == (name, ["sm_80"], False)


def install(folder, name, **texts):
    info = folder / f"{name}-1.dist-info"
    info.mkdir()
    for file, text in {"METADATA": f"Name: {name}\nVersion: 1\n", **texts}.items():
        (info / file).write_text(text)
    sys.path.insert(0, str(folder))


def test_an_extension_beside_its_package_is_read(tmp_path):
    (tmp_path / "solver").mkdir()
    (tmp_path / "solver" / "__init__.py").touch()
    shutil.copy(library("sm_80"), tmp_path / "solver_cuda.so")
    install(tmp_path, "solver", RECORD="solver/__init__.py,,\nsolver_cuda.so,,\n")
    assert mr.GpuCode.of_package("solver").architectures == ["sm_80"]


@pytest.mark.parametrize("space", [" ", ""], ids=["pip", "uv"])
def test_an_editable_install_is_followed_or_refused(tmp_path, space):
    (tmp_path / "solver").mkdir()
    shutil.copy(library("sm_80"), tmp_path / "solver")
    editable = {
        "direct_url.json": '{"dir_info": {"editable": true}}'.replace(" ", space),
        "RECORD": "",
    }
    install(tmp_path, "named", **editable, **{"top_level.txt": "solver\n"})
    install(tmp_path, "unnamed", **editable)
    assert mr.GpuCode.of_package("named").architectures == ["sm_80"]
    with pytest.raises(LookupError, match="editable install"):
        mr.GpuCode.of_package("unnamed")


@pytest.mark.parametrize("name", ["no_such_package", "json.nothing", "", "a/b"])
def test_a_package_that_is_not_installed(name):
    with pytest.raises(LookupError, match="no package named"):
        mr.GpuCode.of_package(name)


def test_reading_loads_nothing_and_this_process_shows_what_is_loaded():
    path = built("libloaded.so", f"-shared -Xcompiler -fPIC kernel.cu {gencode('sm_86')}")
    output = run_python(f"""
        import ctypes, mrcudapy as mr
        mr.GpuCode.read({str(path)!r})
        print(mr.GpuCode.of_this_process().architectures)
        ctypes.CDLL({str(path)!r})
        print(mr.GpuCode.of_this_process().architectures)
    """)
    assert output.splitlines() == ["[]", "['sm_86']"]


def test_a_loaded_library_that_has_been_deleted_is_unknown(tmp_path):
    ctypes.CDLL(str(link(tmp_path / "libgone.so", "-shared")))
    (tmp_path / "libgone.so").unlink()
    assert mr.GpuCode.of_this_process().fit((9, 0)).coverage is mr.Coverage.UNKNOWN


def test_code_travels():
    code = mr.GpuCode.read(library("sm_80"))
    need = mr.Requirements(code=code)
    assert pickled_copies(need) == [need] * (pickle.HIGHEST_PROTOCOL + 1)
    assert pickle.loads(pickle.dumps(code)).to_dict()["files"][0]["units"] == [
        {
            "images": [{"architecture": "sm_80", "cuda_version": "13.0", "zstd": False}],
            "linkage": "whole",
            "count": 1,
        }
    ]
