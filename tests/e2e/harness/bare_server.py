"""Builds and runs tests/bench/bare_server.c."""

import contextlib
import socket
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

from harness.ports import HOST, PortBlock
from harness.stubs import ROOT
from harness.waiting import wait_until


def _is_listening(process, port):
    assert process.poll() is None, "the bare server has ended"
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


@contextlib.contextmanager
def start_bare_server(key_count):
    """Yields what has an `address` and a `process`, as our nodes do."""
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="flotilla-bare-"))
        program, source = Path(folder, "bare_server"), ROOT / "tests/bench/bare_server.c"
        flags = ["-O2", "-Wall", "-Wextra", "-Werror", "-lnghttp2", "-ljemalloc"]
        subprocess.run(["cc", source, *flags, "-o", program], check=True)
        port = stack.enter_context(PortBlock()).take()
        command = ["setpriv", "--pdeathsig", "KILL", program, str(port), str(key_count)]
        process = stack.enter_context(subprocess.Popen(command))
        stack.callback(process.kill)
        wait_until(lambda: _is_listening(process, port), "the bare server")
        yield SimpleNamespace(address=f"{HOST}:{port}", process=process)
