"""What the tests with etcd's own programs share."""

import contextlib
import subprocess

from harness.ports import HOST, PortBlock
from harness.stubs import admin_pb2


@contextlib.contextmanager
def run_process(*command, **options):
    guarded = ["setpriv", "--pdeathsig", "KILL", *map(str, command)]
    with subprocess.Popen(guarded, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def run_etcd(directory):
    """Yields the address of an empty etcd, which may not listen yet."""
    with PortBlock() as ports:
        address = f"{HOST}:{ports.take()}"
        flags = [f"--{kind}-client-urls=http://{address}" for kind in ("listen", "advertise")]
        flags += [f"--listen-peer-urls=http://{HOST}:{ports.take()}", f"--data-dir={directory}"]
        flags += ["--unsafe-no-fsync", "--bcrypt-cost=4", "--log-level=panic"]
        with run_process("current-etcd", *flags):
            yield address


def make_tenant(cluster):
    """Makes the keyspace of unmapped callers, and returns the nodes, its leader first."""
    cluster.create_keyspace("etcd", etcd=True)
    made = cluster[0].admin.GetKeyspace(admin_pb2.GetKeyspaceRequest(name="etcd"))
    leader = cluster.find_leader(made.shards[0].group.name)
    return [leader, *cluster.get_others(leader)]
