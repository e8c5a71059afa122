"""The key-value stores that are compared, and the ways to call each."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass

from harness.bare_server import start_bare_server
from harness.etcd_cluster import ETCDS, find_etcd_leader, start_etcd_cluster
from measuring import start_cluster

NATIVE = "Flotilla"
COMPATIBLE = "Flotilla, etcd API"
BARE = "bare nghttp2"
ONE_LOOP, TWO_LOOPS = "one node, 1 loop", "one node, 2 loops"
# Where three members share few cores, one thread each serves some writes better.
ONE_THREAD = "etcd 3.6, 1 thread"
ETCD_SIDES = ETCDS | {ONE_THREAD: ETCDS["etcd 3.6"]}


@dataclass
class Store:
    """`ways` has a name for each way to call it, and what makes its flags for `flotilla bench`.

    The first is the one for work that is not tried in every way.
    """

    system: str
    nodes: list
    ways: dict[str, Callable[[], list[str]]]


def aim_at(nodes, connections=None):
    """Without `connections`, our own API sends each call straight to its leader."""
    endpoints = f"--endpoints={','.join(node.address for node in nodes)}"
    return [endpoints, f"--connections={connections}"] if connections else [endpoints]


def describe_shards(count):
    return f"{count} shard{'s' * (count > 1)}"


def _make_etcd_ways(nodes, find_leader):
    return {
        "leader": lambda: ["--api=etcd", *aim_at([find_leader()], 1)],
        "all nodes": lambda: ["--api=etcd", *aim_at(nodes, len(nodes))],
    }


@contextlib.contextmanager
def start_etcd(options, system):
    thread_count = 1 if system == ONE_THREAD else None
    with start_etcd_cluster(ETCD_SIDES[system], options.dir, thread_count) as members:
        yield Store(system, members, _make_etcd_ways(members, lambda: find_etcd_leader(members)))


@contextlib.contextmanager
def start_compatible(options):
    with start_cluster(options) as cluster:
        cluster.create_keyspace("etcd", etcd=True)
        ways = _make_etcd_ways(cluster.nodes, lambda: cluster.find_leader("etcd:0"))
        yield Store(COMPATIBLE, cluster.nodes, ways)


@contextlib.contextmanager
def start_native(options, shards, system=NATIVE, connections=None, **shape):
    # The number of shards stays what the report says.
    flags = ["--split-size=0", "--split-rate=0", "--merge-delay=0"]
    with start_cluster(options, flags, **shape) as cluster:
        cluster.create_keyspace("bench", hashed=True, shards=shards)
        aim = ["--keyspace=bench", *aim_at(cluster.nodes, connections)]
        yield Store(system, cluster.nodes, {describe_shards(shards): lambda: aim})


def start_single_node(options, system):
    """The shards and the connections are enough to give both loops a share."""
    loops = {ONE_LOOP: 1, TWO_LOOPS: 2}[system]
    return start_native(options, 16, system, connections=4, size=1, loops=loops)


@contextlib.contextmanager
def start_bare(options):
    with start_bare_server(options.keys) as server:
        yield Store(BARE, [server], {"3 connections": lambda: aim_at([server], 3)})
