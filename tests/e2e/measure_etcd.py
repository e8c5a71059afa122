"""Measures the etcd API: a paged list against two etcds, many tenants, and a large one.

tests/bench/etcd runs it. Exits 0 if every target is met, 1 if one is missed, and 2 if it could not
measure. docs/benchmarks.md has the method.
"""

import collections
import contextlib
import os
import queue
import re
import statistics
import sys
import time
from pathlib import Path

from harness import wait_until
from harness.etcd_api import Etcd, prefix_end, rpc_pb2
from harness.etcd_cluster import ETCDS, find_etcd_leader, start_etcd_cluster
from harness.ports import HOST
from measuring import KIB, MIB, SETTLING_S, get_cpu_s, make_parser, run_parts, start_cluster

# isort: split
import grpc  # After the harness, which sets its environment.

OURS = "Flotilla, etcd API"
PREFIX = b"/registry/pods/"
PAGE_KEYS = 500


@contextlib.contextmanager
def start_system(options, system):
    """Yields the nodes, and a function that finds their leader."""
    if system in ETCDS:
        with start_etcd_cluster(ETCDS[system], options.dir) as members:
            yield members, lambda: find_etcd_leader(members)
    else:
        with start_cluster(options) as cluster:
            cluster.create_keyspace("etcd", etcd=True)
            yield cluster.nodes, lambda: cluster.find_leader("etcd:0")


def connect(stack, address):
    options = [("grpc.max_receive_message_length", -1), ("grpc.use_local_subchannel_pool", 1)]
    return Etcd(stack.enter_context(grpc.insecure_channel(address, options)))


def make_key(number):
    return PREFIX + b"%010d" % number


def load(client, numbers, value_bytes):
    """Puts values that do not compress, and returns the last revision."""
    step, calls, revision = min(128, MIB // value_bytes), collections.deque(), 0
    for first in range(0, len(numbers), step):
        puts = [
            {"request_put": {"key": make_key(number), "value": os.urandom(value_bytes)}}
            for number in numbers[first : first + step]
        ]
        calls.append(client.kv.Txn.future(rpc_pb2.TxnRequest(success=puts), timeout=60))
        while len(calls) > (4 if first + step < len(numbers) else 0):
            revision = max(revision, calls.popleft().result().header.revision)
    return revision


def read_memory(node, field="VmRSS"):
    status = Path(f"/proc/{node.process.pid}/status").read_text()
    return int(re.search(rf"^{field}:\s+(\d+)", status, re.MULTILINE)[1]) * KIB


# ---- A paged list ----


def list_in_pages(clients, key_count):
    """As kube-apiserver does, which spreads its calls over the nodes."""
    start, revision, listed = PREFIX, 0, 0
    while listed < key_count:
        client = clients[listed // PAGE_KEYS % len(clients)]
        page = client.range(start, prefix_end(PREFIX), limit=PAGE_KEYS, revision=revision)
        assert page.count == key_count - listed
        listed += len(page.kvs)
        assert page.kvs[-1].key == make_key(listed - 1)
        start, revision = page.kvs[-1].key + b"\0", revision or page.header.revision


def measure_list(options, report):
    report.begin(f"a list of {options.keys:,} keys of 1 KiB, in pages of {PAGE_KEYS}")
    medians = {}
    for system in (*ETCDS, OURS):
        with start_system(options, system) as (nodes, _), contextlib.ExitStack() as stack:
            clients = [connect(stack, node.address) for node in nodes]
            load(clients[0], range(options.keys), KIB)
            time.sleep(SETTLING_S)
            for node in nodes:
                Path(f"/proc/{node.process.pid}/clear_refs").write_text("5")  # Resets the peak.
            before = [read_memory(node) for node in nodes]
            seconds = []
            for _ in range(options.rounds):
                clients[0].put(b"/elsewhere")  # No list may profit from the counts of the last.
                started = time.monotonic()
                list_in_pages(clients, options.keys)
                seconds.append(time.monotonic() - started)
            medians[system] = statistics.median(seconds)
            report.add(system, medians[system], "s")
            growth = [
                read_memory(node, "VmHWM") - was for node, was in zip(nodes, before, strict=True)
            ]
            report.add("  most that a node's memory grew", max(growth) / MIB, "MiB")
    report.add("over the faster etcd", medians[OURS] / min(map(medians.get, ETCDS)), "x", at_most=1)


# ---- Many tenants ----


def open_watch(stack, client):
    requests = queue.SimpleQueue()
    stack.callback(requests.put, None)
    requests.put(rpc_pb2.WatchRequest(create_request={"key": b"\0", "range_end": b"\0"}))
    stream = client.watch.Watch(iter(requests.get, None))
    stack.callback(stream.cancel)
    assert next(stream).created


def measure_idle(options, report):
    count = options.tenants
    report.begin(
        f"{count} idle tenants, each with a port, 100 keys of 1 KiB and a watch on each node"
    )
    with start_cluster(options) as cluster, contextlib.ExitStack() as stack:
        for place, node in enumerate(cluster.nodes):
            node.settings["etcd-port-offset"] = place * count
        cluster.restart()
        time.sleep(SETTLING_S)
        before = [read_memory(node) for node in cluster.nodes]
        for number in range(count):
            port = options.first_port + number
            cluster.create_keyspace(f"t{number}", etcd=True, selectors={"port": port})
            clients = [connect(stack, f"{HOST}:{port + place * count}") for place in range(3)]
            load(clients[0], range(100), KIB)
            for client in clients:
                open_watch(stack, client)
        time.sleep(SETTLING_S)
        cpu_s = [get_cpu_s(node) for node in cluster.nodes]
        time.sleep(options.seconds)
        busiest = max(get_cpu_s(node) - was for node, was in zip(cluster.nodes, cpu_s, strict=True))
        growth = max(
            read_memory(node) - was for node, was in zip(cluster.nodes, before, strict=True)
        )
        report.add("memory of a node, for each", growth / count / KIB, "KiB", at_most=1024)
        report.add("CPU of a node, for all", 100 * busiest / options.seconds, "%")


# ---- A large tenant ----


def measure_large(options, report):
    value_bytes, step = 16 * KIB, 16384
    key_count = int(options.gib * (1 << 30)) // value_bytes
    report.begin(f"a tenant of {options.gib:g} GiB in {key_count:,} keys, on {options.nodes} nodes")
    with start_cluster(options, size=options.nodes) as cluster:
        cluster.create_keyspace("etcd", etcd=True)
        with report.timing("loading", cluster.nodes), contextlib.ExitStack() as stack:
            client = connect(stack, cluster[0].address)
            for first in range(0, key_count, step):
                revision = load(client, range(first, min(first + step, key_count)), value_bytes)
                client.call("Compact", revision=revision)
        cluster.kill()
        started = time.monotonic()
        for node in cluster.nodes:
            node.start(wait=False)

        def serves(node):
            with contextlib.suppress(grpc.RpcError), contextlib.ExitStack() as stack:
                client = connect(stack, node.address)
                assert client.put(b"/elsewhere").header.revision > revision
                return all(client.get(make_key(number)) for number in (0, key_count - 1))
            return False

        for node in cluster.nodes:
            wait_until(lambda node=node: serves(node), "the tenant", timeout_s=600)
        report.add(
            "from kill -9 until all read and write", time.monotonic() - started, "s", at_most=10
        )
        report.add("memory of a node", max(map(read_memory, cluster.nodes)) / MIB, "MiB")


PARTS = {"list": measure_list, "idle": measure_idle, "large": measure_large}


def parse_options():
    parser = make_parser("etcd", __doc__, PARTS)
    parser.add_argument("--keys", type=int, default=100_000, help="of `list`")
    parser.add_argument("--seconds", type=int, default=4, help="for which `idle` measures the CPU")
    parser.add_argument(
        "--rounds", type=int, default=3, help="of `list`, of which the median counts"
    )
    parser.add_argument("--tenants", type=int, default=200, help="of `idle`")
    parser.add_argument("--first-port", type=int, default=9000, help="of three for each of those")
    parser.add_argument("--gib", type=float, default=10, help="of `large`")
    parser.add_argument("--nodes", type=int, default=3, help="of `large`")
    options = parser.parse_args()
    numbers = ("keys", "seconds", "rounds", "tenants", "first_port", "gib", "nodes")
    if min(getattr(options, name) for name in numbers) <= 0:
        parser.error("the numbers must be above zero")
    return options


if __name__ == "__main__":
    sys.exit(run_parts("etcd", PARTS, parse_options()))
