"""The wheel as a C++ SDK."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import SIMULATOR_DIR, TESTS, run_command

pytestmark = pytest.mark.skipif(SIMULATOR_DIR is not None, reason="tests the shipped library")
PROJECT = TESTS / "downstream" / "plain"
EXPECTED = "16 pairs\nthe helper answered\nnot found\n"


def test_a_cmake_project_builds_against_a_moved_copy(tmp_path):
    package = Path(run_command("--cmake-dir").stdout.strip())
    shutil.copytree(package.parents[2], tmp_path / "moved")
    moved = tmp_path / "moved" / package.relative_to(package.parents[2])
    subprocess.check_call(["cmake", "-S", PROJECT, "-B", tmp_path, f"-Dmrcudapy_DIR={moved}"])
    subprocess.check_call(["cmake", "--build", tmp_path])
    assert subprocess.check_output([tmp_path / "consumer"], text=True) == EXPECTED


def test_scikit_build_core_finds_us_with_no_hints(tmp_path):
    pytest.importorskip("scikit_build_core")
    project = shutil.copytree(PROJECT, tmp_path / "project")
    (project / "pyproject.toml").write_text(
        '[build-system]\nrequires = []\nbuild-backend = "scikit_build_core.build"\n'
        '[project]\nname = "consumer"\nversion = "1"\n'
    )
    options = [
        "--no-build-isolation",
        "--no-index",
        "-w",
        tmp_path,
        f"-Cbuild-dir={tmp_path}/build",
    ]
    subprocess.check_call([sys.executable, "-m", "pip", "wheel", project, *options])
    assert subprocess.check_output([tmp_path / "build" / "consumer"], text=True) == EXPECTED
