"""Measures the peak memory of a backup and a restore, at one size and at ten times that.

tests/bench/backup runs it. Exits 0 if memory stays flat, and 1 if it does not.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import BINARY, ENVIRONMENT, Cluster, admin_pb2
from harness.feed import propose
from harness.shards import Keyspace

MIB = 1 << 20
ROW_BYTES = 1024
ROWS_A_CALL = 1000
# Flat: ten times the data adds at most this to a command, and this share of itself to a node.
MAX_COMMAND_GROWTH_MIB = 8
MAX_NODE_GROWTH = 0.1


def fill(cluster, size_mib):
    """Half keys and half records, each half compressible. Shards split as they grow."""
    history = admin_pb2.Retention(max_bytes=MIB)
    keyspace = Keyspace(cluster, "large", history=history)
    cluster.create_group("large")
    for call in range(size_mib * MIB // 2 // ROW_BYTES // ROWS_A_CALL):
        rows = [os.urandom(ROW_BYTES // 2).ljust(ROW_BYTES) for _ in range(ROWS_A_CALL)]
        puts = [{"put": {"key": b"%08d-%04d" % (call, i), "value": v}} for i, v in enumerate(rows)]
        assert not any(
            one.HasField("error") for one in keyspace.call("Batch", operations=puts).results
        )
        propose(cluster[0], "large", *rows)
    keyspace.wait_for_shards(lambda _: True)


def measure(cluster, *arguments):
    """Returns seconds, and the peaks in MiB of the command and of the largest node."""
    for node in cluster.nodes:
        Path(f"/proc/{node.process.pid}/clear_refs").write_text("5")
    started, peak_kib = time.monotonic(), 0
    command = [BINARY, *arguments, "--endpoints", cluster.endpoints]
    with subprocess.Popen(command, env=ENVIRONMENT, stdout=subprocess.DEVNULL) as process:
        # The kernel's own count for a child includes this process, from before the exec.
        while process.poll() is None:
            for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
                peak_kib = int(line.split()[1]) if line.startswith("VmHWM:") else peak_kib
            time.sleep(0.01)
    assert process.returncode == 0
    node_mib = max(node.get_memory_bytes("VmHWM") for node in cluster.nodes) / MIB
    return time.monotonic() - started, peak_kib / 1024, node_mib


def measure_size(size_mib, cache_size):
    figures = {}
    with tempfile.TemporaryDirectory(prefix="flotilla-backup-") as name:
        directory = Path(name)
        file = directory / "file"
        for step in ("backup", "restore"):
            (directory / step).mkdir()
            with Cluster(directory / step, loops=1, flags=["--cache-size", cache_size]) as cluster:
                cluster.start()
                if step == "backup":
                    fill(cluster, size_mib)
                    cluster.restart()  # So that nothing of the filling counts.
                figures[step] = seconds, command_mib, node_mib = measure(cluster, step, file)
                print(
                    f"{step} of {size_mib} MiB, in a file of {file.stat().st_size / MIB:.0f} MiB: "
                    f"{seconds:.1f} s, with peaks of {command_mib:.0f} MiB in the command and "
                    f"{node_mib:.0f} MiB in a node"
                )
    return figures


def main():
    parser = argparse.ArgumentParser(prog="tests/bench/backup", description=__doc__)
    parser.add_argument("--size-mib", type=int, default=100, help="of the smaller data")
    parser.add_argument("--cache-size", default="32MiB", help="of each node, which fills it")
    options = parser.parse_args()
    small, large = (measure_size(n * options.size_mib, options.cache_size) for n in (1, 10))
    missed = [
        step
        for step in small
        if large[step][1] - small[step][1] > MAX_COMMAND_GROWTH_MIB
        or large[step][2] - small[step][2] > MAX_NODE_GROWTH * 9 * options.size_mib
    ]
    print(f"not flat: {', '.join(missed)}" if missed else "memory is flat")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
