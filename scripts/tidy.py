"""Run clang-tidy over a build's sources, skipping those that passed and have not changed since."""

import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def check(build: Path, entry: dict[str, str]) -> bool:
    # Ninja rebuilds an object when its source, headers or flags change.
    built = (Path(entry["directory"]) / entry["output"]).stat().st_mtime
    stamp = build / "tidy" / hashlib.sha256(entry["file"].encode()).hexdigest()
    if stamp.exists() and stamp.stat().st_mtime > max(
        built, (ROOT / ".clang-tidy").stat().st_mtime
    ):
        return True
    done = subprocess.run(
        ["clang-tidy", "--quiet", "-p", build, entry["file"]],
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode:
        print(done.stdout or done.stderr, flush=True)
    else:
        stamp.touch()
    return done.returncode == 0


def main() -> int:
    build = Path(sys.argv[1])
    (build / "tidy").mkdir(exist_ok=True)
    entries = {e["file"]: e for e in json.loads((build / "compile_commands.json").read_text())}
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(lambda entry: check(build, entry), entries.values()))
    print(f"clang-tidy: {results.count(True)} of {len(results)} files are clean")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
