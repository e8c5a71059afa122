"""Measures the latency of writes under both policies, on three nodes whose syncs are slowed.

tests/bench/policy runs it. Exits 0 if every target is met, 1 if one is missed, and 2 if it could
not measure. docs/benchmarks.md has the method.
"""

import contextlib
import json
import statistics
import sys

from harness import admin_pb2
from harness.cli import start_cli
from measuring import make_parser, run_parts, start_cluster

POLICIES = {"durable": admin_pb2.POLICY_DURABLE, "replicated": admin_pb2.POLICY_REPLICATED}
TARGET_FLAGS = {"put": "--keyspace", "log-append": "--group"}
SLOW_MS = 10  # From here on a lone writer has a target. Many wait for the CPU as well.


@contextlib.contextmanager
def start_slow_cluster(options, delay_ms):
    """It has a keyspace and a log group named for each policy."""
    with start_cluster(options, disks=True) as cluster:
        for name, policy in POLICIES.items():
            cluster.create_keyspace(name, policy=policy)
            cluster.create_group(name, policy=policy)
        for node in cluster:
            node.disk.slow_down(delay_ms)
        yield cluster


def start_bench(cluster, options, workload, name, in_flight):
    flags = ["--in-flight", in_flight, "--duration", f"{options.seconds}s", "-o", "json"]
    target = [TARGET_FLAGS[workload], name, "--endpoints", cluster.endpoints]
    return start_cli("bench", workload, *target, *flags)


def finish_bench(process):
    output, errors = process.communicate()
    assert process.returncode == 0, errors
    figures = json.loads(output)
    return figures["latency_ms"] | {"rate": figures["operations_per_second"]}


def add_medians(report, name, runs):
    medians = {key: statistics.median(run[key] for run in runs) for key in runs[0]}
    report.add(f"{name}: p50", float(medians["p50"]), "ms")
    report.add(f"{name}: p99", float(medians["p99"]), "ms")
    report.add(f"{name}: writes", round(medians["rate"]), "/s")
    return medians


def measure_latency(options, report):
    for delay_ms in options.delays:
        with start_slow_cluster(options, delay_ms) as cluster:
            for workload, in_flight in (("put", 1), ("log-append", 1), ("put", 64)):
                report.begin(f"{workload}, {in_flight} in flight, syncs {delay_ms} ms slower")
                runs = {name: [] for name in POLICIES}
                for _ in range(options.rounds):
                    for name, figures in runs.items():
                        with start_bench(cluster, options, workload, name, in_flight) as bench:
                            figures.append(finish_bench(bench))
                durable, replicated = (add_medians(report, *each) for each in runs.items())
                report.add(
                    "p50 of durable over replicated",
                    durable["p50"] / replicated["p50"],
                    "x",
                    at_least=5 if delay_ms >= SLOW_MS and in_flight == 1 else None,
                )


def measure_neighbour(options, report):
    report.begin(f"a durable log beside a busy keyspace, syncs {SLOW_MS} ms slower")
    runs = {name: [] for name in POLICIES}
    with start_slow_cluster(options, SLOW_MS) as cluster:
        for _ in range(options.rounds):
            for name, figures in runs.items():
                with (
                    start_bench(cluster, options, "put", name, 8) as busy,
                    start_bench(cluster, options, "log-append", "durable", 1) as bench,
                ):
                    figures.append(finish_bench(bench))
                    finish_bench(busy)
    durable, replicated = (add_medians(report, f"beside {name}", runs[name]) for name in runs)
    report.add("p50, the second over the first", replicated["p50"] / durable["p50"], "x")


PARTS = {"latency": measure_latency, "neighbour": measure_neighbour}


def parse_options():
    parser = make_parser("policy", __doc__, PARTS)
    parser.add_argument("--delays", type=int, nargs="+", default=[0, 10], help="ms for each sync")
    parser.add_argument("--seconds", type=int, default=3, help="measured in each run")
    parser.add_argument("--rounds", type=int, default=3, help="of which the median counts")
    options = parser.parse_args()
    if min(options.seconds, options.rounds) <= 0 or min(options.delays) < 0:
        parser.error("the numbers must be above zero, and no delay below it")
    return options


if __name__ == "__main__":
    sys.exit(run_parts("policy", PARTS, parse_options()))
