"""Counts the instructions that three nodes run for each operation, under valgrind's callgrind.

tests/bench/instructions runs it. Exits 0 if no count is over the stored one by more than the bound,
1 if one is, and 2 if it could not measure. docs/benchmarks.md has the method.
"""

import argparse
import contextlib
import functools
import json
import platform
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path

from harness import ROOT, Cluster, admin_pb2, kv_pb2, log_pb2, wait_until
from harness.etcd_api import rpc_pb2
from harness.lockstep import LockstepClient

TABLE = ROOT / "tests/bench/instructions.json"
BOUND_PERCENT = 5
IDLE_SECONDS = 5
KEY_COUNT, VALUE_BYTES, ROUND_SIZE = 4096, 256, 64
STREAM_ROUNDS, PROPOSALS_IN_ROUND, RECORDS_IN_PROPOSAL, RECORD_BYTES = 64, 64, 16, 16

CALLGRIND = ["valgrind", "--tool=callgrind", "--instr-atstart=no"]
# A compaction falls into whichever workload makes the eighth file, so it is not counted.
CALLGRIND += ["--toggle-collect=rocksdb::DBImpl::BGWorkCompaction*", "--collect-atstart=yes"]
# What the clock would start comes at a different point of each run, so it is put off.
FLAGS = ["--flush-interval=1h", "--scrub-interval=0", "--slow-call=0"]
TIMING = ["--heartbeat=5s", "--election-min=30s", "--election-max=60s"]


# ---- The workloads. Each checks its replies, and returns the number of its operations. ----


def draw_rounds(seed):
    """Every key once, in an order and with values that are the same in each run."""
    draw = random.Random(seed)
    numbers = draw.sample(range(KEY_COUNT), KEY_COUNT)
    pairs = [{"key": b"bench/%010d" % n, "value": draw.randbytes(VALUE_BYTES)} for n in numbers]
    return [pairs[start : start + ROUND_SIZE] for start in range(0, KEY_COUNT, ROUND_SIZE)]


def put(client):
    for pairs in draw_rounds("put"):
        client.call_all("/flotilla.v1.KV/Put", [kv_pb2.PutRequest(**pair) for pair in pairs])
    return KEY_COUNT


def get(client):
    for pairs in draw_rounds("put"):
        requests = [kv_pb2.GetRequest(key=pair["key"]) for pair in pairs]
        replies = client.call_all("/flotilla.v1.KV/Get", requests)
        values = [kv_pb2.GetResponse.FromString(reply).item.value for reply in replies]
        assert values == [pair["value"] for pair in pairs], "a get has the wrong value"
    return KEY_COUNT


def batch(client, keyspace=""):
    for pairs in draw_rounds("batch"):
        request = kv_pb2.BatchRequest(keyspace=keyspace, operations=[{"put": p} for p in pairs])
        (reply,) = client.call_all("/flotilla.v1.KV/Batch", [request])
        results = kv_pb2.BatchResponse.FromString(reply).results
        assert [result.WhichOneof("kind") for result in results] == ["put"] * ROUND_SIZE, results
    return KEY_COUNT


def log_stream(client):
    draw = random.Random("log")
    stream = client.open_stream("/flotilla.v1.Log/ProposeStream")

    def draw_request():
        records = [draw.randbytes(RECORD_BYTES) for _ in range(RECORDS_IN_PROPOSAL)]
        return log_pb2.ProposeStreamRequest(proposal={"group": "log", "records": records})

    for _ in range(STREAM_ROUNDS):
        replies = client.exchange(stream, [draw_request() for _ in range(PROPOSALS_IN_ROUND)])
    count = STREAM_ROUNDS * PROPOSALS_IN_ROUND * RECORDS_IN_PROPOSAL
    last = log_pb2.ProposeStreamResponse.FromString(replies[-1])
    assert last.appended.next_offset == count, f"records are missing: {last}"
    return count


def etcd_put(client):
    for pairs in draw_rounds("put"):
        client.call_all("/etcdserverpb.KV/Put", [rpc_pb2.PutRequest(**pair) for pair in pairs])
    return KEY_COUNT


def etcd_get(client):
    for pairs in draw_rounds("put"):
        requests = [rpc_pb2.RangeRequest(key=pair["key"]) for pair in pairs]
        replies = client.call_all("/etcdserverpb.KV/Range", requests)
        values = [rpc_pb2.RangeResponse.FromString(reply).kvs[0].value for reply in replies]
        assert values == [pair["value"] for pair in pairs], "a range has the wrong value"
    return KEY_COUNT


# In order, since a get reads what the put before it wrote. True for those that write.
WORKLOADS = {
    "put": (put, True),
    "get": (get, False),
    "batch": (batch, True),
    "log-stream": (log_stream, True),
    "etcd-put": (etcd_put, True),
    "etcd-get": (etcd_get, False),
}


# ---- Counting ----


def tell_callgrind(cluster, *words):
    pipe = f"--vgdb-prefix={cluster.directory}/vgdb"
    # Without ptrace: a node's own timers wake it soon enough to take the command.
    commands = [
        ["vgdb", pipe, "--max-invoke-ms=0", f"--pid={node.process.pid}", *words] for node in cluster
    ]
    running = [
        subprocess.Popen(c, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) for c in commands
    ]
    for process in running:
        complaint = process.communicate(timeout=60)[1]
        assert process.returncode == 0, f"vgdb failed: {complaint.decode()}"


def is_working(node):
    """Whether a thread runs, or waits for the processor or the disk."""
    states = []
    for path in Path(f"/proc/{node.process.pid}/task").glob("*/stat"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            states.append(path.read_text().rpartition(") ")[2][0])
    return "R" in states or "D" in states


def wait_for_rest(cluster):
    def stays_at_rest():
        for _ in range(5):
            if any(map(is_working, cluster)):
                return False
            time.sleep(0.01)
        return True

    wait_until(stays_at_rest, "the nodes to rest", timeout_s=60)


def flush(cluster, spare_group):
    """Has every node write its state down, as it must before it can forget a group."""
    before = {node: set(node.data_dir.rglob("*.sst")) for node in cluster}
    cluster[0].admin.DeleteGroup(admin_pb2.DeleteGroupRequest(name=spare_group), timeout=60)
    wait_until(
        lambda: all(set(node.data_dir.rglob("*.sst")) - before[node] for node in cluster),
        "every node to flush",
        timeout_s=60,
    )
    wait_for_rest(cluster)


def count(cluster, work, profile=None):
    """Returns what `work` does, its seconds, and each node's instructions meanwhile."""
    tell_callgrind(cluster, "zero")
    started = time.monotonic()
    result = work()
    tell_callgrind(cluster, "dump")
    seconds, counts = time.monotonic() - started, []
    for node in cluster:
        (dump,) = cluster.directory.glob(f"callgrind.{node.process.pid}.*")
        counts.append(int(re.search(r"^totals: (\d+)", dump.read_text(), re.MULTILINE)[1]))
        if profile:
            shutil.copy(dump, f"{profile}.{node.name}")
        dump.unlink()
    return result, seconds, counts


def prepare(cluster):
    """The first node leads everything, and the keys exist, so that each put is an overwrite."""
    cluster.start()
    cluster.create_group("log")
    cluster.cli("keyspace", "create", "etcd", "--etcd", "--timeout=30s")
    for name in ["load", *(name for name, (_, writes) in WORKLOADS.items() if writes)]:
        cluster.create_group(f"spare-{name}")
    cluster.cli("timing", "set", "--cluster", *TIMING, "--timeout=30s", "--wait=1m")
    for group in cluster[0].admin.ListGroups(admin_pb2.ListGroupsRequest()).groups:
        if cluster.find_leader(group.name) != cluster[0]:
            cluster.cli("group", "transfer", group.name, "--to", cluster[0].name, "--timeout=30s")
    with LockstepClient(cluster[0]) as client:
        batch(client)
        batch(client, "etcd")
    flush(cluster, "spare-load")


def run_workload(cluster, name):
    work, writes = WORKLOADS[name]
    with LockstepClient(cluster[0]) as client:
        operation_count = work(client)
    if writes:
        flush(cluster, f"spare-{name}")
    return operation_count


def measure(cluster, profiles):
    """Yields each workload's name, and its instructions an operation on each node."""
    tell_callgrind(cluster, "instrumentation", "on")
    # Nodes ping each other by the clock, so a slow run would count more for that.
    _, idle_seconds, idle_counts = count(cluster, lambda: time.sleep(IDLE_SECONDS))
    for name in WORKLOADS:
        work = functools.partial(run_workload, cluster, name)
        operation_count, seconds, counts = count(cluster, work, profiles and profiles / name)
        share = seconds / idle_seconds
        pairs = zip(counts, idle_counts, strict=True)
        yield name, [(busy - share * idle) / operation_count for busy, idle in pairs]


@contextlib.contextmanager
def start_cluster():
    with tempfile.TemporaryDirectory(prefix="flotilla-instructions-") as directory:
        files = [
            f"--callgrind-out-file={directory}/callgrind.%p",
            f"--vgdb-prefix={directory}/vgdb",
        ]
        with Cluster(Path(directory), loops=1, flags=FLAGS, wrapper=CALLGRIND + files) as cluster:
            for node in cluster:
                node.settings["log-level"] = "info"
            prepare(cluster)
            yield cluster


# ---- Judging ----


def load_table(path):
    table = json.loads(path.read_text())
    machine = platform.machine()
    assert table["machine"] == machine, f"{path} is not for {machine}; make one with --rewrite"
    return {name: table["instructions"][name] for name in WORKLOADS}


def run(options):
    stored = {} if options.rewrite else load_table(options.table)
    if options.profiles:
        options.profiles.mkdir(parents=True, exist_ok=True)
    totals, regressions = {}, []
    with start_cluster() as cluster:
        print(f"{'':12}{'leader':>9}{'followers':>11}{'in all':>9}{'stored':>9}{'change':>9}")
        for name, (leader, *followers) in measure(cluster, options.profiles):
            totals[name] = round(leader + sum(followers))
            line = f"{name:12}{leader:9,.0f}{sum(followers):11,.0f}{totals[name]:9,}"
            if stored:
                percent = 100 * (totals[name] / stored[name] - 1)
                line += f"{stored[name]:9,}{percent:+8.1f}%"
                regressions += [name] if percent > options.bound else []
            print(line)
    if options.rewrite:
        table = {"machine": platform.machine(), "instructions": totals}
        options.table.write_text(json.dumps(table, indent=2) + "\n")
        print(f"Wrote {options.table}")
    elif regressions:
        print(f"Over the stored count by more than {options.bound:g}%: {', '.join(regressions)}")
    else:
        print(f"None is over the stored count by more than {options.bound:g}%")
    return 1 if regressions else 0


def main():
    parser = argparse.ArgumentParser(prog="tests/bench/instructions", description=__doc__)
    parser.add_argument("--rewrite", action="store_true", help="store this run's counts")
    parser.add_argument("--table", type=Path, default=TABLE, help="where they are stored")
    parser.add_argument(
        "--bound", type=float, default=BOUND_PERCENT, help="in percent (default: %(default)s)"
    )
    parser.add_argument(
        "--profiles", type=Path, help="a directory for the profiles, for callgrind_annotate"
    )
    options = parser.parse_args()
    try:
        return run(options)
    except Exception:  # Exit code 1 must mean only a regression.
        traceback.print_exc()
        return 2


if __name__ == "__main__":
    sys.exit(main())
