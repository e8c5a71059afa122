"""`flotilla dev`: a local cluster of child processes."""

import contextlib
import os
import re
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from harness import BINARY, ENVIRONMENT, run_cli, wait_until


def is_running(pid):
    try:
        return "(zombie)" not in Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return False


class Dev:
    def __init__(self, process, output_path):
        self.process = process
        self._output_path = output_path

    def wait_for(self, pattern):
        return wait_until(lambda: re.search(pattern, self._output_path.read_text()), pattern)

    def wait_ready(self):
        output = self.wait_for("Ctrl-C stops").string
        self.endpoints = re.search(r"FLOTILLA_ENDPOINTS=(\S+)", output)[1]
        self.pids = [int(pid) for pid in re.findall(r"n\d+ +127\.0\.0\.1:\d+ +(\d+)", output)]

    def cli(self, *arguments):
        return run_cli(*arguments, "--timeout=20s", env={"FLOTILLA_ENDPOINTS": self.endpoints})


@pytest.fixture
def start_dev(tmp_path):
    with contextlib.ExitStack() as stack:

        def start(*flags):
            with (tmp_path / "output").open("w") as output:
                process = subprocess.Popen(
                    ["setpriv", "--pdeathsig", "KILL", BINARY, "dev", *map(str, flags)],
                    cwd=tmp_path,
                    env=ENVIRONMENT,
                    stdout=output,
                    stderr=output,
                )
            stack.callback(process.wait, 40)
            stack.callback(process.terminate)
            dev = Dev(process, tmp_path / "output")
            dev.wait_ready()
            return dev

        yield start


def test_a_cluster_serves_outlives_a_kill_and_keeps_its_data(start_dev, ports, tmp_path):
    dev = start_dev("--port", ports.first)
    assert dev.endpoints == ",".join(f"127.0.0.1:{ports.first + 10 * i}" for i in range(3))
    assert (tmp_path / "flotilla-dev/secret").stat().st_mode & 0o077 == 0
    dev.cli("put", "greeting", "hello")
    etcdctl = ["etcdctl", "--endpoints", f"127.0.0.1:{ports.first}", "put", "a", "b"]
    assert subprocess.check_output(etcdctl, text=True) == "OK\n"
    assert dev.cli("get", "a", "--keyspace", "etcd").stdout == "b\n"

    os.kill(dev.pids[0], signal.SIGKILL)
    dev.wait_for("n1 was killed by signal 9")
    assert dev.cli("get", "greeting").stdout == "hello\n"
    restarted = int(dev.wait_for(r"n1 restarted as pid (\d+)\n")[1])

    dev.process.send_signal(signal.SIGINT)
    assert dev.process.wait(40) == 0
    assert not any(map(is_running, [*dev.pids, restarted]))
    assert start_dev().cli("get", "greeting").stdout == "hello\n"


def test_the_nodes_stop_when_dev_is_killed(start_dev, ports):
    dev = start_dev("--port", ports.first, "--nodes", 2)
    assert len(dev.pids) == 2
    dev.process.kill()
    wait_until(lambda: not any(map(is_running, dev.pids)), "the nodes to stop")


def test_a_node_that_fails_is_reported_and_stays_down(start_dev, ports, tmp_path):
    dev = start_dev("--port", ports.first, "--nodes", 1)
    (tmp_path / "flotilla-dev/n1/stamp").write_text("damaged")
    os.kill(dev.pids[0], signal.SIGKILL)
    dev.wait_for(r"n1 exited with code 65 and stays down.*\n.*stamp is damaged")
    assert dev.process.wait(40) == 65


def test_a_busy_port_or_directory_and_another_shape_are_refused(start_dev, ports, tmp_path):
    command = ["dev", "--dir", tmp_path / "mine", "--port", ports.first]
    with socket.create_server(("127.0.0.1", ports.first + 21)):
        error = run_cli(*command, exit_code=75).stderr
    assert f"127.0.0.1:{ports.first + 21} is in use" in error
    assert "--port" in error

    dev = start_dev(*command[1:], "--nodes", 1)
    assert "is in use by another process" in run_cli(*command, exit_code=75).stderr
    dev.process.terminate()
    assert dev.process.wait(40) == 0
    assert "made with --nodes 1" in run_cli(*command, "--nodes", 3, exit_code=78).stderr
    assert "--nodes must be at least 1" in run_cli(*command, "--nodes", 0, exit_code=64).stderr
