"""etcd tenants that every node of a cluster serves on a port of their own."""

import os
import subprocess

import grpc

from harness.cluster import Cluster
from harness.etcd_api import Etcd
from harness.ports import HOST


class Tenant:
    """Whatever keyspace has `port`: tenant[0] is a client at the first node."""

    def __init__(self, name, port, channels):
        self.name, self.port, self.channels = name, port, channels
        self._clients = [Etcd(channel) for channel in channels]

    def __getitem__(self, position):
        return self._clients[position]

    def wait_ready(self):
        for channel in self.channels:
            grpc.channel_ready_future(channel).result(30)

    def etcdctl(self, *words):
        command = ["etcdctl", f"--endpoints={HOST}:{self.port}", "--command-timeout=30s", *words]
        environment = {"PATH": os.environ["PATH"]}
        done = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def dump(self):
        return list(self[0].range(b"\0", b"\0").kvs)


class TenantCluster(Cluster):
    def _equip(self, node):
        node.settings["etcd-port-offset"] = len(self._made_nodes)
        super()._equip(node)

    def reserve_tenant(self, name):
        """Takes its ports, and makes no keyspace."""
        ports = [self.ports.take() for _ in self.nodes]
        options = [
            ("grpc.enable_http_proxy", 0),
            ("grpc.max_receive_message_length", -1),
            ("grpc.initial_reconnect_backoff_ms", 100),
            ("grpc.max_reconnect_backoff_ms", 100),
        ]
        channels = [grpc.insecure_channel(f"{HOST}:{port}", options) for port in ports]
        return Tenant(name, ports[0], [self._resources.enter_context(each) for each in channels])

    def create_tenant(self, name, **spec):
        tenant = self.reserve_tenant(name)
        self.create_keyspace(name, etcd=True, selectors={"port": tenant.port}, **spec)
        tenant.wait_ready()
        return tenant
