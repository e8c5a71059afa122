"""Runs clang-tidy on C files, but for those that have passed with the very same input.

Usage: tidy.py BUILD_DIRECTORY CACHE_DIRECTORY FILE...
"""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path.cwd()


def read_input(file: Path, entry: dict[str, str]) -> bytes:
    """Its flags, its settings, and its text with all that it includes, wherever the checkout is."""
    command = shlex.split(entry["command"])
    flags = command[: command.index("-o")]
    text = subprocess.check_output(
        [*flags, "-E", "-P", "-fdirectives-only", file], cwd=entry["directory"]
    )
    settings = (folder / ".clang-tidy" for folder in file.parents if folder.is_relative_to(ROOT))
    parts = [shlex.join(flags).encode(), *(one.read_bytes() for one in settings if one.exists())]
    return b"\0".join([*parts, file.read_bytes(), text]).replace(bytes(ROOT), b"")


def main(build: str, cache: str, *names: str) -> int:
    entries = json.loads(Path(build, "compile_commands.json").read_text())
    entries_by_file = {Path(entry["file"]): entry for entry in entries}
    version = subprocess.check_output(["clang-tidy", "--version"])
    Path(cache).mkdir(parents=True, exist_ok=True)

    def passes(name: str) -> bool:
        mark = None
        if entry := entries_by_file.get(ROOT / name):
            mark = Path(cache, hashlib.sha256(version + read_input(ROOT / name, entry)).hexdigest())
            if mark.exists():
                return True
        result = subprocess.run(
            ["clang-tidy", "-p", build, "--quiet", name],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        print(re.sub(r"(?m)^\d+ warnings? generated\.\n", "", result.stdout), end="")
        if mark is not None and result.returncode == 0:
            mark.touch()
        return result.returncode == 0

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return 0 if all(list(pool.map(passes, names))) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
