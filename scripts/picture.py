"""Draw docs/report.svg from what the command prints in an 80-column terminal."""

import io
import os
import subprocess
import sys
from pathlib import Path

from rich.console import Console
from rich.text import Text

TARGET = Path(__file__).resolve().parent.parent / "docs" / "report.svg"
COMMANDS = ["--example h100", "topo --example v100_cube_mesh"]


def main() -> None:
    terminal = {**os.environ, "FORCE_COLOR": "1", "NO_COLOR": "", "TERM": "xterm", "COLUMNS": "80"}
    console = Console(record=True, width=80, file=io.StringIO())
    for command in COMMANDS:
        output = subprocess.check_output(
            [sys.executable, "-m", "mrcudapy", *command.split()], env=terminal, text=True
        )
        console.print(Text(f"$ mrcudapy {command}", "bold"), Text.from_ansi(output), sep="\n")
    TARGET.write_text(console.export_svg(title="mrcudapy", unique_id="report"))


if __name__ == "__main__":
    main()
