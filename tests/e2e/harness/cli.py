"""Runs the binary under test, which FLOTILLA_BINARY names."""

import contextlib
import os
import re
import subprocess
from pathlib import Path

from harness.stubs import ROOT

BINARY = Path(os.environ.get("FLOTILLA_BINARY", ROOT / "build/flotilla")).resolve()

# Without the caller's own FLOTILLA_* settings. A sanitizer's exit code is none of the product's.
ENVIRONMENT = {key: value for key, value in os.environ.items() if not key.startswith("FLOTILLA_")}
ENVIRONMENT |= {
    "ASAN_OPTIONS": "exitcode=99:verify_asan_link_order=0",
    "UBSAN_OPTIONS": "exitcode=99:print_stacktrace=1",
    # Each node would read all debugging data just to suppress RocksDB's races: see _name_frames().
    "TSAN_OPTIONS": "exitcode=99:halt_on_error=1:symbolize=0"
    f":suppressions={ROOT}/tests/e2e/tsan.supp",
    # OpenSSL's own defaults, as on a stock Debian. Where a machine prefers P-384, handshakes take
    # a fifth of the tests' processor time.
    "OPENSSL_CONF": os.devnull,
}

_SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|FATAL): \w+Sanitizer|: runtime error: ")


def _name_frames(report):
    """Puts functions and lines into the stacks of a report of ThreadSanitizer."""

    def name(frame):
        command = ["addr2line", "-pfie", BINARY.with_name(frame[1]), frame[2]]
        found = subprocess.run(command, capture_output=True, text=True, check=False)
        return f"{found.stdout.strip()} "

    return re.sub(r"<null> <null> (?=\((flotilla\w*)\+(0x\w+)\))", name, report)


def check_no_sanitizer_report(who, output):
    if found := _SANITIZER_REPORT.search(output):
        report = _name_frames(output[found.start() :][:8000])
        raise AssertionError(f"{who} has a sanitizer report:\n{report}")


def run_cli(*arguments, stdin="", env=None, exit_code=0, timeout_s=60):
    """Runs `flotilla ARGUMENTS`, asserts its exit code unless that is None, and returns the result.

    Its output is text, or bytes if `stdin` is bytes.
    """
    result = subprocess.run(
        [BINARY, *(item if isinstance(item, bytes) else str(item) for item in arguments)],
        input=stdin,
        env=ENVIRONMENT | (env or {}),
        capture_output=True,
        text=isinstance(stdin, str),
        timeout=timeout_s,
        check=False,
    )
    stderr = os.fsdecode(result.stderr)
    check_no_sanitizer_report("the command", stderr)
    assert result.returncode >= 0, f"the command crashed:\n{stderr}"
    assert exit_code in (None, result.returncode), (
        f"exit code {result.returncode}:\n{stderr}{os.fsdecode(result.stdout)[-4000:]}"
    )
    return result


@contextlib.contextmanager
def start_cli(*arguments, **options):
    """Yields `flotilla ARGUMENTS` as a process with pipes of text, and kills it afterwards."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    command = [BINARY, *map(str, arguments)]
    with subprocess.Popen(command, env=ENVIRONMENT, text=True, **pipes | options) as process:
        try:
            yield process
        finally:
            process.kill()
