"""Measures three nodes with many groups, with a flooded group, and with many keys.

tests/bench/scale runs it. Exits 0 if every target is met, 1 if one is missed, and 2 if it could not
measure. docs/benchmarks.md has the method.
"""

import collections
import contextlib
import json
import os
import re
import statistics
import subprocess
import sys
import threading
import time
from pathlib import Path

from harness import admin_pb2, kv_pb2, run_cli, wait_until
from harness.cli import start_cli
from measuring import (
    KIB,
    MIB,
    PATIENCE_S,
    SETTLING_S,
    get_cpu_s,
    make_parser,
    run_parts,
    start_cluster,
)

# isort: split

BATCH = 1000  # Operations in a call, and shards in a keyspace.
VALUE_BYTES = 100


# ---- Looking at nodes ----


def count_peer_bytes(cluster):
    ports = " or ".join(f"sport = :{node.peer_port}" for node in cluster.nodes)
    sockets = subprocess.check_output(["ss", "--tcp", "--info", "--numeric", ports], text=True)
    return sum(map(int, re.findall(r"bytes_(?:sent|received):(\d+)", sockets)))


def get_disk_bytes(node):
    used = 0
    for path in node.data_dir.rglob("*"):
        with contextlib.suppress(FileNotFoundError):
            used += path.stat().st_blocks * 512
    return used


def get_written_bytes(node):
    counts = Path(f"/proc/{node.process.pid}/io").read_text()
    return int(re.search(r"^write_bytes: (\d+)", counts, re.MULTILINE)[1])


def list_shards(node, keyspace):
    request = admin_pb2.GetKeyspaceRequest(name=keyspace, page_size=BATCH)
    shards = []
    while not shards or request.page_token:
        page = node.admin.GetKeyspace(request, timeout=60)
        shards += page.shards
        request.page_token = page.next_page_token
    return shards


# ---- Loads ----


def reach(node, shards, action, stopping=None):
    """Has each of the (keyspace, key) pairs take one "put" or "get", trying again if need be."""
    deadline = time.monotonic() + 120
    while shards and not (stopping and stopping.is_set()):
        assert time.monotonic() < deadline, f"{len(shards)} groups took no {action}"
        keys = collections.defaultdict(list)
        for keyspace, key in shards:
            keys[keyspace].append(key)
        calls = {}
        for keyspace, listed in keys.items():
            operations = [{action: {"key": key}} for key in listed]
            request = kv_pb2.BatchRequest(keyspace=keyspace, operations=operations)
            calls[keyspace] = node.kv.Batch.future(request, timeout=60)
        shards = [
            (keyspace, key)
            for keyspace, call in calls.items()
            for place, key in enumerate(keys[keyspace])
            if call.exception() or call.result().results[place].HasField("error")
        ]


def load_keys(cluster, keyspace, count):
    """Puts distinct keys, in runs of a thousand neighbours that are scattered over the keyspace."""
    mark = b"########"
    puts = [
        {"put": {"key": mark + b"/%03d" % number, "value": os.urandom(VALUE_BYTES)}}
        for number in range(BATCH)
    ]
    template = kv_pb2.BatchRequest(keyspace=keyspace, operations=puts).SerializeToString()
    methods = [
        node.channel.unary_unary(
            "/flotilla.v1.KV/Batch", response_deserializer=kv_pb2.BatchResponse.FromString
        )
        for node in cluster.nodes
    ]
    calls = collections.deque()

    def finish_oldest():
        for result in calls.popleft().result().results:
            assert not result.HasField("error"), result.error

    for run in range(count // BATCH):
        request = template.replace(mark, b"%08x" % (run * 0x9E3779B1 % (1 << 32)))
        calls.append(methods[run % len(methods)].future(request, timeout=60))
        if len(calls) > 2 * len(methods):
            finish_oldest()
    while calls:
        finish_oldest()


@contextlib.contextmanager
def keep_writing(node, keyspace, key):
    """Yields a list that gains the seconds of each put, of which one is made every 5 ms or so."""
    latencies, stopping = [], threading.Event()

    def write():
        while not stopping.wait(0.005):
            started = time.monotonic()
            reach(node, [(keyspace, key)], "put", stopping)
            latencies.append(time.monotonic() - started)

    thread = threading.Thread(target=write)
    thread.start()
    try:
        yield latencies
    finally:
        stopping.set()
        thread.join()


def describe_bench(cluster, keyspace, seconds, *flags):
    timing = ["--warmup=1s", f"--duration={seconds}s", "--timeout=30s", "--quiet", "--output=json"]
    return ["bench", "put", "-k", keyspace, "--endpoints", cluster.endpoints, *timing, *flags]


def bench(cluster, keyspace, seconds, *flags):
    command = describe_bench(cluster, keyspace, seconds, *flags)
    return json.loads(run_cli(*command, timeout_s=PATIENCE_S).stdout)


# ---- Many groups ----


def make_groups(cluster, count):
    """Returns a keyspace and a key in it for each."""
    shards = []
    for first in range(0, count, BATCH):
        keys = [b"%04d" % number for number in range(min(BATCH, count - first))]
        cluster.create_keyspace(f"many-{first}", split_at=keys[1:])
        shards += [(f"many-{first}", key) for key in keys]
    return shards


def find_leaders(node, shards):
    """The leader's name and the term, for each of the shards in order."""
    names = dict.fromkeys(keyspace for keyspace, _ in shards)
    return [(one.group.leader, one.group.term) for name in names for one in list_shards(node, name)]


def watch_idleness(cluster, seconds):
    """The busiest node's share of a core, and the bytes a second between all nodes."""
    cpu_s, peer_bytes = [get_cpu_s(node) for node in cluster.nodes], count_peer_bytes(cluster)
    time.sleep(seconds)
    spent_s = max(get_cpu_s(node) - before for node, before in zip(cluster, cpu_s, strict=True))
    return spent_s / seconds, (count_peer_bytes(cluster) - peer_bytes) / seconds


def measure_idle_groups(options, report, cluster, count):
    time.sleep(2)
    _, bare_traffic = watch_idleness(cluster, 3)
    bare_memory = [node.get_memory_bytes() for node in cluster.nodes]
    with report.timing("made, and each has taken a write", cluster.nodes, at_most=30):
        shards = make_groups(cluster, count)
        reach(cluster[0], shards, "put")

    time.sleep(SETTLING_S)
    share, traffic = watch_idleness(cluster, options.seconds)
    grown = max(
        node.get_memory_bytes() - bare for node, bare in zip(cluster, bare_memory, strict=True)
    )
    report.add("idle: CPU of the busiest node", 100 * share, "%", at_most=2)
    report.add("idle: peer traffic", round(traffic), "B/s")
    report.add("idle: that, over a new cluster's", traffic / bare_traffic, "x", at_most=1.2)
    # With fewer groups, what any load makes a node allocate weighs on each.
    bound_kib = 16 if count >= 10_000 else None
    report.add("idle: memory a replica", grown / count / KIB, "KiB", at_most=bound_kib)
    return shards


def measure_absence(report, cluster, shards):
    witness, _, victim = cluster.nodes
    before = find_leaders(witness, shards)
    led = [one for one, (leader, _) in zip(shards, before, strict=True) if leader == victim.name]
    report.add("groups that the killed node led", len(led), "")
    victim.kill()
    with report.timing("each of them has taken a write", cluster.get_running(), at_most=5):
        reach(witness, led, "put")
    time.sleep(3)
    after = find_leaders(witness, shards)
    others = [(old, new) for old, new in zip(before, after, strict=True) if old[0] != victim.name]
    report.add("other groups that changed term", sum(old[1] != new[1] for old, new in others), "")

    with keep_writing(witness, "default", b"busy") as latencies:
        with report.timing("restarted, and has served a read of each", cluster.nodes, at_most=10):
            victim.start()
            reach(victim, shards, "get")
        time.sleep(3)
    report.add("slowest write to a busy group meanwhile", max(latencies), "s", at_most=1)


def measure_groups(options, report):
    for count in options.groups:
        report.begin(f"{count:,} groups")
        with start_cluster(options) as cluster:
            measure_absence(report, cluster, measure_idle_groups(options, report, cluster, count))


def measure_recovery(options, report):
    for count in options.groups:
        report.begin(f"recovering {count:,} groups")
        with start_cluster(options) as cluster:
            shards = make_groups(cluster, count)
            survivor, *lost = cluster.nodes
            reach(survivor, shards, "put")
            time.sleep(SETTLING_S)
            for node in lost:
                node.kill()
            time.sleep(3)
            recover = ["recover", "--endpoints", survivor.address]
            with report.timing("planned", [survivor]):
                run_cli(*recover, timeout_s=PATIENCE_S)
            with report.timing("recovered, and each has taken a write", [survivor], at_most=60):
                fenced = ",".join(node.name for node in lost)
                run_cli(*recover, "--fenced", fenced, "--yes", timeout_s=PATIENCE_S)
                reach(survivor, shards, "put")


def measure_spread(options, report):
    report.begin("writes spread over groups")
    rates = {16: [], 1000: []}
    for _ in range(options.rounds):
        for count, runs in rates.items():
            with start_cluster(options) as cluster:
                cluster.create_keyspace("spread", hashed=True, shards=count)
                runs.append(bench(cluster, "spread", options.seconds)["operations_per_second"])
    few, many = (statistics.median(runs) for runs in rates.values())
    report.add("puts on 16 groups", round(few), "/s")
    report.add("puts on 1,000 groups", round(many), "/s")
    report.add("the second over the first", many / few, "x", at_least=0.5)


# ---- Neighbours ----


def lead_from(cluster, keyspace, node):
    request = admin_pb2.TransferLeadershipRequest(group=f"{keyspace}:0", node=node.name)
    node.admin.TransferLeadership(request, timeout=30)


def measure_flood(options, report):
    report.begin("a neighbour flooded with 1 MiB values")
    with start_cluster(options) as cluster:
        cluster[0].admin.SetBalancing(admin_pb2.SetBalancingRequest(paused=True), timeout=30)
        for keyspace in ("quiet", "flooded"):
            cluster.create_keyspace(keyspace, no_split=True)
            lead_from(cluster, keyspace, cluster[0])

        def sum_terms():
            groups = cluster[0].admin.ListGroups(admin_pb2.ListGroupsRequest(), timeout=30).groups
            return sum(group.term for group in groups)

        def count_flood_puts():
            request = kv_pb2.GetRequest(keyspace="flooded", key=b"none")
            return cluster[0].kv.Get(request, timeout=30).revision

        def probe():
            return bench(cluster, "quiet", options.seconds, "--in-flight=1")["latency_ms"]

        terms, alone, beside, rates = sum_terms(), [], [], []
        flags = ["--value-size=1MiB", "--keys=256", "--in-flight=16"]
        for _ in range(options.rounds):
            alone.append(probe())
            command = describe_bench(cluster, "flooded", options.seconds + 2, *flags)
            with start_cli(*command) as flood:
                time.sleep(0.5)  # It starts unhindered.
                before, started = count_flood_puts(), time.monotonic()
                beside.append(probe())
                rates.append((count_flood_puts() - before) / (time.monotonic() - started))
                assert json.loads(flood.stdout.read())["error_count"] == 0, "the flood had errors"
            time.sleep(options.seconds)
        elections = sum_terms() - terms
        unhindered = bench(cluster, "flooded", options.seconds, *flags)["operations_per_second"]

    def get_median(runs, name):
        return float(statistics.median(run[name] for run in runs))

    report.add("the flood, alone", float(unhindered), "MiB/s")
    report.add("the flood, beside the quiet group", float(statistics.median(rates)), "MiB/s")
    for name in ("p50", "p99", "max"):
        report.add(f"{name} of the quiet group's puts, alone", get_median(alone, name), "ms")
        report.add(f"{name} beside the flood", get_median(beside, name), "ms")
    ratio = get_median(beside, "p99") / get_median(alone, "p99")
    report.add("p99 beside the flood, over alone", ratio, "x", at_most=5)
    report.add("elections", elections, "", at_most=0)


def measure_split(options, report):
    report.begin("a split of 64 MiB")
    with start_cluster(options, ["--split-size=1GiB"]) as cluster:
        node = cluster[0]
        cluster.create_keyspace("large")
        load_keys(cluster, "large", 64 * MIB // (VALUE_BYTES + len("########/000")))
        time.sleep(SETTLING_S)
        with (
            keep_writing(node, "large", b"0") as lower,
            keep_writing(node, "large", b"z") as upper,
            keep_writing(node, "default", b"other") as other,
        ):
            request = admin_pb2.SplitShardRequest(keyspace="large", key=b"8")
            with report.timing("the whole split", cluster.nodes):
                node.admin.SplitShard(request, timeout=60)
                wait_until(
                    lambda: not any(shard.group.reshaping for shard in list_shards(node, "large")),
                    "the split to end",
                    PATIENCE_S,
                )
    report.add("slowest write to the half that moves", max(upper), "s", at_most=1)
    report.add("slowest write to the half that stays", max(lower), "s", at_most=1)
    report.add("slowest write to another group", max(other), "s")


# ---- Many keys ----


def has_rebuilt(cluster):
    """Whether the last node is fit to stand in for the first."""
    check = admin_pb2.CheckSafeToStopRequest(nodes=[cluster[0].name])
    time.sleep(0.2)
    return cluster[0].admin.CheckSafeToStop(check, timeout=60).safe


def measure_keyspace(options, report, count):
    report.begin(f"{count:,} keys")
    with start_cluster(options) as cluster:
        witness, _, victim = cluster.nodes
        cluster.create_keyspace("data")
        with report.timing("loaded", cluster.nodes):
            load_keys(cluster, "data", count)
        with report.timing("flushed and compacted", cluster.nodes):
            time.sleep(SETTLING_S)
            wait_until(lambda: watch_idleness(cluster, 1)[0] < 0.1, "idleness", PATIENCE_S)
        shards = [("data", shard.range_start or b"0") for shard in list_shards(witness, "data")]
        report.add("shards", len(shards), "")
        figures = {
            "disk": (get_disk_bytes(victim) / MIB, "MiB"),
            "memory": (victim.get_memory_bytes() / MIB, "MiB"),
        }

        victim.kill()
        started = time.monotonic()
        victim.start()
        reach(victim, shards, "get")
        figures["restart after kill -9"] = (time.monotonic() - started, "s")

        victim.kill()
        victim.wipe()
        started = time.monotonic()
        victim.start()
        wait_until(lambda: has_rebuilt(cluster), "the rebuild", PATIENCE_S)
        figures["rebuild of a wiped node"] = (time.monotonic() - started, "s")
        report.add("written by the node that was rebuilt", get_written_bytes(victim) / MIB, "MiB")
    for what, figure in figures.items():
        report.add(what, *figure)
    return figures


def measure_data(options, report):
    small = measure_keyspace(options, report, options.keys // 10)
    large = measure_keyspace(options, report, options.keys)
    report.begin("ten times the keys")
    for what, (value, _) in large.items():
        report.add(what, value / small[what][0], "x", at_most=10)


PARTS = {
    "groups": measure_groups,
    "recovery": measure_recovery,
    "spread": measure_spread,
    "flood": measure_flood,
    "split": measure_split,
    "data": measure_data,
}


def parse_options():
    parser = make_parser("scale", __doc__, PARTS)
    parser.add_argument("--groups", type=int, nargs="+", default=[1000, 10000], help="how many")
    parser.add_argument("--keys", type=int, default=20_000_000, help="in the larger run of `data`")
    parser.add_argument("--seconds", type=int, default=8, help="measured in each run")
    parser.add_argument("--rounds", type=int, default=3, help="of `spread` and `flood`")
    options = parser.parse_args()
    if min(*options.groups, options.seconds, options.rounds) <= 0 or options.keys < 10 * BATCH:
        parser.error(f"the numbers must be above zero, and --keys at least {10 * BATCH}")
    return options


if __name__ == "__main__":
    sys.exit(run_parts("scale", PARTS, parse_options()))
