"""A cluster of real processes on loopback, which must all exit cleanly when it is closed."""

import contextlib
import json
import secrets
import shutil
import signal

from harness.cli import run_cli
from harness.disk import Disk
from harness.network import Network
from harness.node import Node
from harness.ports import PortBlock
from harness.stubs import admin_pb2
from harness.waiting import wait_until


class Cluster:
    """Nodes n1, n2, ..., found by position or by name: cluster[0] is cluster["n1"].

    `flags`, `env` and `wrapper` apply to every node. With `proxied`, peers reach each other through
    `cluster.network`, which can cut them off. With `disks`, each `node.disk` controls its syncs.
    """

    def __init__(
        self,
        directory,
        size=3,
        *,
        loops=2,
        flags=(),
        env=(),
        wrapper=(),
        proxied=False,
        disks=False,
    ):
        self.directory = directory
        self._resources = contextlib.ExitStack()
        self.ports = self._resources.enter_context(PortBlock())
        self.nodes = [Node(f"n{i + 1}", directory, self.ports) for i in range(size)]
        self._made_nodes = []
        self._loops, self._flags, self._env, self._wrapper = loops, flags, env, wrapper
        self._disks = disks

        self.secret_file = directory / "secret"
        self.secret_file.touch(mode=0o600)
        self.secret_file.write_text(secrets.token_hex(32))

        peers = {node: node.peer_address for node in self.nodes}
        if proxied:
            self.network = self._resources.enter_context(Network(self.nodes, self.ports))
            peers = self.network.addresses
        self.founders = ",".join(f"{node.name}={address}" for node, address in peers.items())

        for node in self.nodes:
            self._equip(node)
            node.settings["founders"] = self.founders

    def _equip(self, node):
        node.settings |= {"secret-file": self.secret_file, "loops": self._loops}
        node.flags += self._flags
        node.env.update(self._env)
        node.wrapper += self._wrapper
        if self._disks:
            node.disk = Disk(node.data_dir.with_suffix(".disk"))
            node.env |= node.disk.env
        self._made_nodes.append(node)

    @property
    def endpoints(self):
        return ",".join(node.address for node in self.nodes)

    def add_node(self, name=None, *, start=True, flags=()):
        """A node that joins through the running ones, by default the next of n1, n2, ...

        Peers reach it directly, not through `cluster.network`.
        """
        number = len(self._made_nodes) + 1
        node = Node(f"n{number}", self.directory, self.ports)
        node.name = node.settings["name"] = name or node.name
        self._equip(node)
        node.settings["join"] = ",".join(member.peer_address for member in self.get_running())
        node.flags += flags
        self.nodes.append(node)
        if start:
            node.start()
        return node

    def forget(self, node):
        """Takes a node that is down out of `nodes` and `endpoints`. The cluster is not told."""
        assert node.process is None, f"{node.name} is running"
        self.nodes.remove(node)

    def __getitem__(self, key):
        if isinstance(key, str):
            return {node.name: node for node in self.nodes}[key]
        return self.nodes[key]

    def get_running(self):
        return [node for node in self.nodes if node.process is not None]

    def get_others(self, *nodes):
        return [node for node in self.nodes if node not in nodes]

    def start(self):
        """Starts every node that is down, and waits until the catalog and `default` are led."""
        for node in self.nodes:
            if node.process is None:
                node.start(wait=False)
        for node in self.nodes:
            node.wait_ready()

        def is_whole(node):
            status = node.admin.GetStatus(admin_pb2.GetStatusRequest())
            return not status.stale and status.live_node_count == len(self.nodes)

        wait_until(lambda: all(map(is_whole, self.nodes)), "the nodes to hear each other")
        default = self[0].admin.GetKeyspace(admin_pb2.GetKeyspaceRequest())
        self.find_leader(default.shards[0].group.name)

    def stop(self):
        """Sends SIGTERM to all at once, and asserts that each exits with 0."""
        self._end_all(signal.SIGTERM, 0)

    def kill(self):
        """Sends SIGKILL to all at once."""
        self._end_all(signal.SIGKILL, -signal.SIGKILL)

    def restart(self):
        self.stop()
        self.start()

    def _end_all(self, signal_number, exit_code):
        running, failures = self.get_running(), []
        for node in running:
            node.send_signal(signal_number)
        for node in running:
            try:
                node.wait_exit(exit_code)
            except AssertionError as failure:
                failures.append(str(failure))
        assert not failures, "\n".join(failures)

    def check(self):
        for node in self.nodes:
            node.check()

    def cli(self, *arguments, **options):
        """Runs a client command against this cluster. Takes the options of run_cli."""
        return run_cli(*arguments, "--endpoints", self.endpoints, **options)

    def cli_json(self, *arguments, **options):
        return json.loads(self.cli(*arguments, "-o", "json", **options).stdout)

    def create_group(self, name, **spec):
        request = admin_pb2.CreateGroupRequest(name=name, **spec)
        return self.get_running()[0].admin.CreateGroup(request, timeout=30).group

    def create_keyspace(self, name, **spec):
        request = admin_pb2.CreateKeyspaceRequest(name=name, **spec)
        return self.get_running()[0].admin.CreateKeyspace(request, timeout=30).keyspace

    def get_group(self, name, via=None):
        node = via or self.get_running()[0]
        return node.admin.GetGroup(admin_pb2.GetGroupRequest(name=name), timeout=30)

    def find_leader(self, group, via=None):
        """Waits until the group has a leader, and returns its node."""
        return self[wait_until(lambda: self.get_group(group, via).group.leader, "a leader")]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self._resources:
            for node in self._made_nodes:
                self._resources.callback(node.channel.close)
            for node in self.get_running():
                if node.disk:
                    node.disk.heal()
                node.resume()
            self.stop()
            self.check()
        # The logs stay, for the report of a test that failed.
        for node in self._made_nodes:
            shutil.rmtree(node.data_dir, ignore_errors=True)
