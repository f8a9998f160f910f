"""The examples, and every Python block in the manual, run as written."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from builds import built
from support import SIMULATOR_DIR, TESTS, installed_library, manual_blocks, run_command, run_python

EXAMPLES = TESTS.parent / "examples"
BLOCKS = manual_blocks()


@pytest.mark.parametrize("built_ahead", [False, True])
def test_signals(gpu, built_ahead):
    source = EXAMPLES / "signals.cu"
    files = [built("signals.fatbin", f"-fatbin -arch=sm_90 {source}")] if built_ahead else []
    done = subprocess.run(
        [sys.executable, source.with_suffix(".py"), *files], capture_output=True, text=True
    )
    if SIMULATOR_DIR:  # It checks each launch, and runs none.
        assert done.stderr.startswith("the GPUs counted [0 0 0 ")
    else:
        assert (done.stdout, done.stderr) == ("7999992 samples, counted as NumPy counts them\n", "")


def within_budget(output):
    return 0 < int(re.fullmatch(r"250 MiB clipped, (\d+) MiB used\n?", output)[1]) <= 64


def test_in_parts(real_gpu):
    assert within_budget(run_python((EXAMPLES / "in_parts.py").read_text()))


def test_in_parts_in_cpp(real_gpu, tmp_path):
    library, program = installed_library(), tmp_path / "in_parts"
    flags = ["-std=c++20", f"-I{library.parent.parent}/include", f"-Wl,-rpath,{library.parent}"]
    subprocess.run(["c++", *flags, EXAMPLES / "in_parts.cpp", library, "-o", program], check=True)
    assert within_budget(subprocess.check_output([program], text=True))


def broken_promises(code, output):
    """A comment such as "# prints: 3" promises a whole line, after that of the promise before."""
    lines = iter(output.splitlines())
    return [text for text in re.findall(r"# prints: (.*)", code) if text not in lines]


@pytest.mark.parametrize(
    ("output", "broken"),
    [("1\nother\n2", []), ("1\n12", ["2"]), ("2\n1", ["2"]), ("", ["1", "2"])],
)
def test_promises_are_whole_lines_in_order(output, broken):
    assert broken_promises("a()  # prints: 1\nb()  # prints: 2\n", output) == broken


@pytest.mark.parametrize("name", BLOCKS)
def test_the_manual(gpu, name, tmp_path, request):
    if "distributed" in BLOCKS[name]:
        pytest.importorskip("distributed")
    if "import torch" in BLOCKS[name]:
        request.getfixturevalue("real_gpu")
        pytest.importorskip("torch")
    os.chdir(tmp_path)
    output = run_python(BLOCKS[name])
    if not (
        SIMULATOR_DIR and re.search(r"mr\.(Kernel|Module)", BLOCKS[name])
    ):  # The simulator runs no user kernel.
        assert broken_promises(BLOCKS[name], output) == [], output


def test_the_readmes_cpp_runs(simulate, tmp_path):
    (code,) = re.findall(r"```cpp\n(.*?)```", (TESTS.parent / "README.md").read_text(), re.S)
    library, program = installed_library(), tmp_path / "main"
    flags = ["-std=c++20", f"-I{library.parent.parent}/include", "-xc++", "-", "-xnone", library]
    subprocess.run(["c++", *flags, "-o", program], input=code, text=True, check=True)
    output = run_command("simulate", "v100_cube_mesh", "--", program).stdout
    assert [line.split(":")[0] for line in output.splitlines()] == ["0", "3"]


def test_the_tutorial_runs_with_no_gpu(driverless, tmp_path):
    blocks = re.findall(
        r"```(\w+)\n(.*?)```", (TESTS.parent / "docs/tutorial.md").read_text(), re.S
    )
    (_, shell), *steps = blocks
    typed = "".join(
        code if kind == "sh" else f"python <<'END'\n{code}END\n" for kind, code in steps
    )
    # The first job keeps its GPUs until the queue has shown the second, however slow the machine.
    shown = "until mrcudapy queue --json | grep -A1 '\"waiters\"' | grep -q '{'; do sleep 0.1; done"
    typed = typed.replace("sleep 5", "sh -c 'until [ -e seen ]; do sleep 0.1; done'")
    typed = typed.replace("sleep 2; mrcudapy queue", f"{shown}; mrcudapy queue; touch seen")
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    done = subprocess.run(
        shell.split(),
        input=typed,
        text=True,
        capture_output=True,
        cwd=tmp_path,
        env=os.environ | {"PATH": path},
        timeout=200,
    )
    assert done.returncode == 1, done.stderr  # The last doctor's.
    assert done.stdout.count("[ecc_errors]") == 4
    assert "working on GPU 1\n[3. 4.]" in done.stdout
    assert "waiting for 4 GPUs" in done.stderr


def test_the_training_loop_survives_its_gpu(simulate, tmp_path):
    page, code = (
        (TESTS.parent / "docs/watching.md").read_text(),
        (EXAMPLES / "train.py").read_text(),
    )
    assert re.search(r"```py\n(.*?)```", page, re.S)[1] in code
    (tmp_path / "train.py").write_text(code)
    (command,) = re.findall(r"^mrcudapy simulate .*", page, re.M)
    # The fault comes once there is a checkpoint, however slow the machine.
    dies = "until [ -e checkpoint.npz ]; do sleep 0.05; done; python -c '%s'"
    dies %= 'from mrcudapy import testing; testing.inject(xid=["0:79"])'
    machine, job = command.replace("@2s", "@1h").split(" -- ", 1)
    os.chdir(tmp_path)
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    words = [*machine.split(), "--", "sh", "-c", f"({dies}) & {job}"]
    said = subprocess.check_output(words, env=os.environ | {"PATH": path}, text=True)
    first, second, last = said.splitlines()
    assert (first, last) == ("attempt 1 starts at step 0", "finished, with weights of 60")
    assert re.fullmatch("attempt 2 starts at step [1-5]0", second)
