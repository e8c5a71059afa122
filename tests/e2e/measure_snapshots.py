"""Measures the memory that moving a large group takes, and disk use under steady overwrites.

tests/bench/snapshot runs it. Exits 0 if every target is met, and 1 if one is missed.
"""

import argparse
import contextlib
import os
import sys
import tempfile
import time
from pathlib import Path

from harness import Cluster, admin_pb2, kv_pb2, log_pb2, wait_until
from harness.cli import start_cli

MIB = 1 << 20
VALUE_BYTES = 64 << 10
VALUES_A_CALL = 32
MAX_EXTRA_MIB = 100
MAX_GROWTH = 1.25  # Of the peak disk use in the last third of a run, over that before it.
SHORT_HISTORY = admin_pb2.Retention(max_age_ms=1000, max_bytes=MIB)


@contextlib.contextmanager
def start_cluster():
    with (
        tempfile.TemporaryDirectory(prefix="flotilla-snapshot-") as directory,
        Cluster(Path(directory), loops=1) as cluster,
    ):
        cluster.start()
        yield cluster


def fill_group(cluster, kind, size_mib):
    """Makes a group of incompressible values on two nodes, and returns its name."""
    if kind == "log":
        name = cluster.create_group("large", replicas=2).name
    else:
        cluster.create_keyspace("large", replicas=2, no_split=True)
        name = "large:0"
    leader = cluster.find_leader(name)
    for call in range(size_mib * MIB // VALUE_BYTES // VALUES_A_CALL):
        values = [os.urandom(VALUE_BYTES) for _ in range(VALUES_A_CALL)]
        if kind == "log":
            leader.log.Propose(log_pb2.ProposeRequest(group=name, records=values), timeout=60)
        else:
            batch = kv_pb2.BatchRequest(keyspace="large")
            for number, value in enumerate(values):
                put = batch.operations.add().put
                put.key, put.value = b"%08d-%d" % (call, number), value
            assert not any(one.HasField("error") for one in leader.kv.Batch(batch).results)
    return name


def measure_move(kind, size_mib):
    with start_cluster() as cluster:
        name = fill_group(cluster, kind, size_mib)
        # With cold caches, all that the transfer touches counts as extra.
        cluster.restart()
        sender = cluster.find_leader(name)
        before = cluster.get_group(name).group
        (receiver,) = (node for node in cluster.nodes if node.name not in before.voters)
        resting = {}
        for node in (sender, receiver):
            Path(f"/proc/{node.process.pid}/clear_refs").write_text("5")
            resting[node] = node.get_memory_bytes()

        started = time.monotonic()
        add = admin_pb2.ChangeMembersRequest(group=name, add_learner=receiver.name, no_wait=True)
        sender.admin.ChangeMembers(add)
        installed = f"group {before.id}: installed a snapshot"
        wait_until(lambda: installed in receiver.read_log(), "the snapshot", timeout_s=900)
        seconds = time.monotonic() - started
        extra = [(node.get_memory_bytes("VmHWM") - resting[node]) / MIB for node in resting]
        elections = cluster.get_group(name).group.term - before.term
    print(
        f"{kind}: {size_mib} MiB in {seconds:.0f} s and {elections} elections, with "
        f"{extra[0]:.0f} MiB more memory on the sender and {extra[1]:.0f} MiB on the receiver"
    )
    return max(extra) < MAX_EXTRA_MIB and elections == 0


def get_disk_mib(node):
    used = 0
    for path in node.data_dir.rglob("*"):
        with contextlib.suppress(FileNotFoundError):
            used += path.stat().st_blocks * 512
    return used // MIB


def measure_disk(title, duration_s, *, shards, node_down):
    with start_cluster() as cluster:
        cluster.create_keyspace("hot", hashed=True, shards=shards, history=SHORT_HISTORY)
        if node_down:
            cluster[2].stop()
        endpoints = ",".join(node.address for node in cluster.get_running())
        load = [
            "bench",
            "put",
            "--keyspace",
            "hot",
            "--keys",
            max(shards, 64),
            "--value-size",
            "128KiB",
        ]
        load += ["--in-flight", 16, "--duration", f"{duration_s}s", "--endpoints", endpoints, "-q"]
        samples = []
        with start_cli(*load) as bench:
            while bench.poll() is None:
                samples.append(get_disk_mib(cluster[0]))
                time.sleep(0.5)
            summary = bench.stdout.read()
        if node_down:
            started = time.monotonic()
            cluster[2].start()
            wait_until(lambda: has_caught_up(cluster), "the node to catch up", timeout_s=900)
            summary += f"The node caught up in {time.monotonic() - started:.0f} s.\n"
    step = max(1, len(samples) // 9)
    peaks = [max(samples[start : start + step]) for start in range(0, len(samples), step)]
    print(f"{title}: MiB on the disk, the peak of each {step / 2:.0f} s: {peaks}\n{summary}")
    split = 2 * len(samples) // 3
    return max(samples[split:]) <= MAX_GROWTH * max(samples[:split])


def has_caught_up(cluster):
    """Whether the last node is fit to stand in for the first."""
    check = admin_pb2.CheckSafeToStopRequest(nodes=[cluster[0].name])
    return cluster[0].admin.CheckSafeToStop(check, timeout=60).safe


def main():
    cases = {
        "kv": lambda: measure_move("kv", options.size_mib),
        "log": lambda: measure_move("log", options.size_mib),
        "steady": lambda: measure_disk("all up", options.seconds, shards=1, node_down=False),
        "down": lambda: measure_disk("one down", options.seconds, shards=1, node_down=True),
        "many": lambda: measure_disk(
            f"one down, {options.groups} groups",
            options.seconds,
            shards=options.groups,
            node_down=True,
        ),
    }
    parser = argparse.ArgumentParser(prog="tests/bench/snapshot", description=__doc__)
    parser.add_argument("--only", action="append", choices=cases, help="run this case, not all")
    parser.add_argument("--size-mib", type=int, default=1024, help="of the group that moves")
    parser.add_argument("--seconds", type=int, default=180, help="of overwrites, in each case")
    parser.add_argument("--groups", type=int, default=2000, help="in the case `many`")
    options = parser.parse_args()
    missed = [name for name in options.only or cases if not cases[name]()]
    print(f"missed: {', '.join(missed)}" if missed else "every target is met")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
