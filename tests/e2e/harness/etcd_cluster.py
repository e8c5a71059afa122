"""Three members of a real etcd, set up for benchmarks."""

import contextlib
import os
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import grpc

from harness.etcd_api import Etcd
from harness.ports import HOST, PortBlock
from harness.waiting import wait_until

ETCDS = {"etcd 3.4": "etcd", "etcd 3.6": "current-etcd"}  # Debian's, and that of tests/etcd.


def _is_leader(member):
    assert member.process.poll() is None, member.log_path.read_text()[-2000:]
    with contextlib.suppress(grpc.RpcError), grpc.insecure_channel(member.address) as channel:
        status = Etcd(channel).call("Status", timeout=5)
        return status.leader == status.header.member_id
    return False


def find_etcd_leader(members):
    return wait_until(lambda: next(filter(_is_leader, members), None), "etcd's leader")


@contextlib.contextmanager
def start_etcd_cluster(program, parent_directory, thread_count=None):
    """Yields members that have an `address` and a `process`, as our nodes do."""
    environment = {key: value for key, value in os.environ.items() if not key.startswith("ETCD_")}
    environment |= {"GOMAXPROCS": str(thread_count)} if thread_count else {}
    with contextlib.ExitStack() as stack:
        scratch = tempfile.TemporaryDirectory(prefix="flotilla-etcd-", dir=parent_directory)
        folder, ports = Path(stack.enter_context(scratch)), stack.enter_context(PortBlock())
        peers = {name: f"http://{HOST}:{ports.take()}" for name in ("n1", "n2", "n3")}
        members = []
        for name, peer in peers.items():
            address, log_path = f"{HOST}:{ports.take()}", folder / f"{name}.log"
            command = [
                *("setpriv", "--pdeathsig", "KILL", program, "--name", name),
                *("--data-dir", folder / name, "--quota-backend-bytes", str(8 << 30)),
                *("--listen-client-urls", f"http://{address}", "--listen-peer-urls", peer),
                *("--advertise-client-urls", f"http://{address}"),
                *("--initial-advertise-peer-urls", peer, "--logger", "zap", "--log-level", "error"),
                *("--snapshot-count", "100000"),  # The default of 3.4; that of 3.6 is a tenth.
                *("--initial-cluster", ",".join(map("=".join, peers.items()))),
            ]
            with log_path.open("wb") as log:
                process = subprocess.Popen(command, env={"GOGC": "400"} | environment, stderr=log)
            stack.enter_context(process)
            stack.callback(process.kill)
            members.append(SimpleNamespace(address=address, process=process, log_path=log_path))
        find_etcd_leader(members)
        yield members
    os.sync()
