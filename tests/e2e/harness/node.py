"""One `flotilla serve` process, across its restarts, and a client's stubs for it."""

import http.client
import re
import shutil
import signal
import subprocess
import threading
from pathlib import Path

import grpc

from harness.cli import BINARY, ENVIRONMENT, check_no_sanitizer_report
from harness.ports import HOST
from harness.stubs import admin_pb2_grpc, kv_pb2_grpc, log_pb2_grpc
from harness.waiting import wait_until

NEXT_BINARY = BINARY.with_name("flotilla_next")  # The same, one payload version ahead.

_CHANNEL_OPTIONS = [
    ("grpc.enable_http_proxy", 0),
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 100),
]


class Node:
    """Change `settings`, `flags`, `env`, `wrapper` or `binary` before start() to run it otherwise.

    `settings` maps flag names to values, None leaving one out; `flags` are added after them.
    A `wrapper` command must end up as the node's own process, as `strace -D` and `prlimit` do.
    """

    def __init__(self, name, directory, ports):
        self.name = name
        self.data_dir = directory / name
        self.log_path = directory / f"{name}.log"
        # Most tests place replicas and leaders themselves.
        self.settings = {"name": name, "data-dir": self.data_dir, "balance-interval": "0"}
        self.settings["log-level"] = "debug"  # No line about a group is left out.
        self.flags = []
        self.env = {}
        self.wrapper = []
        self.binary = BINARY
        self.disk = None
        self.credentials = None  # Of its channels, and `http_tls` of its probes: see secure().
        self.http_tls = None
        self.process = None  # Set from start() until the test has seen the exit.
        self._ports = ports
        self._take_ports()

    def _take_ports(self):
        self.port, self.peer_port, self.http_port = (self._ports.take() for _ in range(3))
        self.address = f"{HOST}:{self.port}"
        self.peer_address = f"{HOST}:{self.peer_port}"
        self.http_address = f"{HOST}:{self.http_port}"
        self.settings |= {
            "listen": self.address,
            "peer-listen": self.peer_address,
            "http-listen": self.http_address,
        }
        self._open_stubs()

    def secure(self, credentials, http_tls):
        """Has its stubs use gRPC channel credentials, and its probes an ssl.SSLContext."""
        self.credentials, self.http_tls = credentials, http_tls
        self.channel.close()
        self._open_stubs()

    def _open_stubs(self):
        self.channel = self.open_channel()
        self.kv = kv_pb2_grpc.KVStub(self.channel)
        self.log = log_pb2_grpc.LogStub(self.channel)
        self.admin = admin_pb2_grpc.AdminStub(self.channel)

    def __repr__(self):
        return self.name

    def open_channel(self, options=(), credentials=None, **arguments):
        """A connection of its own, which the caller closes."""
        options = [*_CHANNEL_OPTIONS, *options]
        if credentials := credentials or self.credentials:
            return grpc.secure_channel(self.address, credentials, options, **arguments)
        return grpc.insecure_channel(self.address, options, **arguments)

    def get_arguments(self):
        """What follows `flotilla` on this node's command line."""
        arguments = ["serve"]
        for flag, value in self.settings.items():
            if value is not None:
                arguments += [f"--{flag}", value]
        return [str(argument) for argument in [*arguments, *self.flags]]

    def start(self, *, wait=True):
        assert self.process is None, f"{self.name} is already running"
        assert self.binary.exists(), f"build {self.binary}, or name another in FLOTILLA_BINARY"
        # The node must not outlive a killed test run. The signal comes when the thread ends.
        on_main_thread = threading.current_thread() is threading.main_thread()
        guard = ["setpriv", "--pdeathsig", "KILL"] if on_main_thread else []
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(
                [*guard, *self.wrapper, self.binary, *self.get_arguments()],
                env=ENVIRONMENT | self.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        if wait:
            self.wait_ready()

    def wait_ready(self):
        """Until it takes calls, which is before it has caught up."""

        def is_ready():
            self._check_alive()
            try:
                return self.http_get("/readyz")[1] in (b"ok\n", b"catching up\n")
            except OSError:
                return False

        wait_until(is_ready, f"{self.name} to be ready", timeout_s=60)
        check_health = self.channel.unary_unary("/grpc.health.v1.Health/Check")
        check_health(b"", wait_for_ready=True, timeout=30)

    def http_get(self, path):
        """Returns the status and the body."""
        connection = (
            http.client.HTTPSConnection(HOST, self.http_port, timeout=10, context=self.http_tls)
            if self.http_tls
            else http.client.HTTPConnection(HOST, self.http_port, timeout=10)
        )
        try:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read()
        finally:
            connection.close()

    def send_signal(self, number):
        self.process.send_signal(number)

    def pause(self):
        self.send_signal(signal.SIGSTOP)
        tasks = Path(f"/proc/{self.process.pid}/task")
        wait_until(
            lambda: all("(stopped)" in path.read_text() for path in tasks.glob("*/status")),
            f"{self.name} to pause",
        )

    def resume(self):
        self.send_signal(signal.SIGCONT)

    def wait_exit(self, exit_code=0, timeout_s=30):
        """Waits for the process to end, asserts its exit code unless None, and returns that."""
        process, self.process = self.process, None
        try:
            actual = process.wait(timeout_s)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
            raise AssertionError(f"{self.name} did not exit within {timeout_s} s") from None
        log = self.read_log()
        check_no_sanitizer_report(self.name, log)
        assert exit_code in (None, actual), (
            f"{self.name} exited with {actual}, not {exit_code}:\n{log[-8000:]}"
        )
        return actual

    def kill(self):
        self.send_signal(signal.SIGKILL)
        self.wait_exit(-signal.SIGKILL)

    def stop(self):
        self.send_signal(signal.SIGTERM)
        self.wait_exit()

    def restart(self):
        self.stop()
        self.start()

    def wipe(self):
        """Empties the data directory of a node that is down."""
        assert self.process is None, f"{self.name} is running"
        shutil.rmtree(self.data_dir)

    def change_ports(self):
        """Gives a node that is down three other ports, and its stubs a channel to the new one."""
        assert self.process is None, f"{self.name} is running"
        self.channel.close()
        self._take_ports()

    def reload(self):
        """Sends SIGHUP, and returns the line in which the node says what came of it."""

        def find_outcomes():
            return re.findall(r"^.*\breload: .*$", self.read_log(), re.MULTILINE)

        earlier_count = len(find_outcomes())
        self.send_signal(signal.SIGHUP)
        return wait_until(lambda: find_outcomes()[earlier_count:], f"{self.name} to reload")[0]

    def wait_for_log(self, text):
        wait_until(lambda: text in self.read_log(), f"{self.name} to log '{text}'")

    def read_log(self):
        """The standard output and error of all its runs."""
        return self.log_path.read_text(errors="replace") if self.log_path.exists() else ""

    def get_memory_bytes(self, field="VmRSS"):
        """Resident memory now, or with "VmHWM" at its peak."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return 1024 * int(re.search(rf"{field}:\s*(\d+) kB", status)[1])

    def check(self):
        """Asserts that it has no sanitizer report, and has not ended unless the test saw it."""
        check_no_sanitizer_report(self.name, self.read_log())
        if self.process is not None:
            self._check_alive()

    def _check_alive(self):
        exit_code = self.process.poll()
        assert exit_code is None, f"{self.name} exited with {exit_code}:\n{self.read_log()[-8000:]}"
