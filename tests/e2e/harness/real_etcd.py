"""Runs one member of a real etcd on the loopback address."""

import os
import shutil
import subprocess

import grpc

from harness.ports import HOST, PortBlock
from harness.waiting import wait_until

# Debian's, unless the caller names another.
ETCD_BINARY = shutil.which(os.environ.get("ETCD_BINARY", "etcd"))


class RealEtcd:
    """With an `authority` it also has `tls_address`, where clients need one of its certificates."""

    def __init__(self, directory, *flags, authority=None):
        directory.mkdir(exist_ok=True)
        self.data, self._log = directory / "data", directory / "log"
        self._ports = PortBlock()
        self.address, self.tls_address, peer = (f"{HOST}:{self._ports.take()}" for _ in range(3))
        urls = f"http://{self.address}" + (f",https://{self.tls_address}" if authority else "")
        self.flags = [
            *("--data-dir", self.data, "--listen-peer-urls", f"http://{peer}"),
            *("--initial-advertise-peer-urls", f"http://{peer}"),
            *("--initial-cluster", f"default=http://{peer}"),
            *("--listen-client-urls", urls, "--advertise-client-urls", urls),
            *("--heartbeat-interval", "10", "--election-timeout", "100", "--bcrypt-cost", "4"),
            *flags,
        ]
        if authority:
            self.flags += ["--cert-file", authority.leaf, "--key-file", authority.leaf_key]
            self.flags += ["--client-cert-auth", "--trusted-ca-file", authority.certificate]
        self._process = None

    def open_channel(self):
        options = {"grpc.max_receive_message_length": -1, "grpc.use_local_subchannel_pool": 1}
        return grpc.insecure_channel(self.address, options.items())

    def _is_ready(self):
        assert self._process.poll() is None, self._log.read_text()
        with self.open_channel() as channel:
            try:
                return channel.unary_unary("/etcdserverpb.Maintenance/Status")(b"", timeout=5)
            except grpc.RpcError:
                return False

    def start(self, *flags):
        environment = {key: os.environ[key] for key in os.environ if not key.startswith("ETCD_")}
        with self._log.open("a") as log:
            command = ["setpriv", "--pdeathsig", "KILL", ETCD_BINARY, *self.flags, *flags]
            self._process = subprocess.Popen(command, stderr=log, env=environment)
        wait_until(self._is_ready, "etcd")

    def kill(self):
        if self._process is not None:
            self._process.kill()
            self._process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *details):
        self.kill()
        self._ports.__exit__(*details)
