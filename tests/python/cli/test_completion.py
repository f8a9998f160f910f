"""The scripts of `mrcudapy completion`, in the real shells."""

import os
import pty
import shutil
import signal

import pytest

from support import run_command

SETUP = {
    "bash": "source ./_mrcudapy",
    "zsh": "fpath+=$PWD; autoload -U compinit; compinit -u -D",
}


@pytest.mark.parametrize("shell", SETUP)
@pytest.mark.parametrize(
    ("typed", "completed"),
    [
        ("quar", "quarantine"),
        ("watch --stop", "watch --stop-on-fault"),
        ("doctor --example v1", "doctor --example v100_cube_mesh"),
        ("fleet --since yes", "fleet --since yesterday.json"),
    ],
)
def test_it_completes(shell, typed, completed, tmp_path):
    if not shutil.which(shell):
        pytest.skip(f"needs {shell}")
    os.chdir(tmp_path)
    (tmp_path / "_mrcudapy").write_text(run_command("completion", shell).stdout)
    (tmp_path / "yesterday.json").touch()
    pid, terminal = pty.fork()
    if pid == 0:
        flag = "--norc" if shell == "bash" else "-f"
        os.execvpe(shell, [shell, flag], os.environ | {"TERM": "xterm", "HOME": str(tmp_path)})

    def read_until(end):
        said = b""
        while end not in said:
            said += os.read(terminal, 4096)
        return said.decode()

    os.write(
        terminal,
        f'{SETUP[shell]}; mrcudapy() {{ echo "<$*>"$((6*7)); }}; echo $((3*33))ready\n'.encode(),
    )
    read_until(b"99ready")
    os.write(terminal, f"mrcudapy {typed}\t\n".encode())
    said = read_until(b">42")
    os.kill(pid, signal.SIGKILL)
    assert f"<{completed}>42" in said
