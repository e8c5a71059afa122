"""Measures etcd watches with etcd's own client: their latency beside etcd's, and a crowd of them.

tests/bench/watch runs it. Exits 0 if every target is met, 1 if one is missed, and 2 if it could not
measure. docs/benchmarks.md has the method.
"""

import collections
import contextlib
import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness.access import LockedCluster
from harness.etcd_cluster import ETCDS
from measure_etcd import OURS, start_system
from measuring import KIB, PATIENCE_S, get_cpu_s, make_parser, run_parts

LOADS = {"one put at a time": ["-writers=1", "-pause=2ms"], "64 puts in flight": ["-writers=64"]}
SPARE_FILES = 1000


def run_latency(options, writer, watcher, flags):
    command = [options.client, f"-write-to={writer.address}", f"-watch-at={watcher.address}"]
    command += [f"-duration={options.seconds}s", *flags, "latency"]
    return json.loads(subprocess.check_output(command, timeout=PATIENCE_S))


def measure_latency(options, report):
    runs = collections.defaultdict(lambda: collections.defaultdict(list))
    systems = [*ETCDS, OURS]
    for number in range(options.rounds):
        for system in systems[number % 3 :] + systems[: number % 3]:
            with start_system(options, system) as (nodes, find_leader):
                for load, flags in LOADS.items():
                    leader = find_leader()
                    follower = next(node for node in nodes if node is not leader)
                    for place, watcher in {"the leader": leader, "a follower": follower}.items():
                        figures = run_latency(options, leader, watcher, flags)
                        runs[f"{load}, watched at {place}"][system].append(figures)

    for title, by_system in runs.items():
        report.begin(f"from a put to its event: {title}")
        medians = collections.defaultdict(dict)
        for system, figures in by_system.items():
            for name in figures[0]:
                medians[name][system] = statistics.median(run[name] for run in figures)
            report.add(system, round(medians["rate"][system]), "puts/s")
            report.add("  p50", medians["p50_ms"][system], "ms")
            report.add("  p99", medians["p99_ms"][system], "ms")
        for name in ("p50", "p99"):
            delays = medians[f"{name}_ms"]
            ratio = delays[OURS] / min(map(delays.get, ETCDS))
            report.add(f"{name} over the faster etcd's", ratio, "x", at_most=1)


@contextlib.contextmanager
def start_crowd(options, tls_flags, writer, watcher):
    """Yields a function that has the client take a step, and returns the seconds that it took."""
    command = ["setpriv", "--pdeathsig", "KILL", options.client, *tls_flags]
    command += [f"-write-to={writer.address}", f"-watch-at={watcher.address}"]
    command += [f"-connections={options.connections}", "crowd"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as client:

        def take_step(name):
            if name != "open":  # It does that unasked.
                print(name, file=client.stdin, flush=True)
            line = client.stdout.readline()
            assert line, f"the client failed at `{name}`"
            return json.loads(line)["seconds"]

        try:
            yield take_step
        finally:
            client.kill()


@contextlib.contextmanager
def start_locked_tenant(options):
    """Yields the cluster, and the client's flags for a certificate that leads to the tenant."""
    with (
        tempfile.TemporaryDirectory(prefix="flotilla-watch-", dir=options.dir) as directory,
        LockedCluster(Path(directory), loops=options.loops, flags=options.flag) as cluster,
    ):
        for node in cluster.nodes:
            node.settings["log-level"] = None
        cluster.start()
        certificate, key = cluster.authority.issue("apiserver")
        selector = {"issuer": cluster.authority.certificate.read_text(), "name": "apiserver"}
        cluster.create_keyspace("tenant", etcd=True, selectors={"certificates": [selector]})
        yield (
            cluster,
            [f"-ca={cluster.authority.certificate}", f"-cert={certificate}", f"-key={key}"],
        )


def measure_cpu_for_each_put(options, tls_flags, writer, node):
    """In microseconds of the node, which hands the events to one watch more."""
    before_s = get_cpu_s(node)
    rate = run_latency(options, writer, node, [*tls_flags, "-pause=2ms"])["rate"]
    return 1e6 * (get_cpu_s(node) - before_s) / (rate * options.seconds)


def measure_crowd(options, report):
    report.begin(f"{options.connections:,} TLS connections to one node, each with a watch")
    file_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    assert file_limit >= options.connections + SPARE_FILES, f"`ulimit -Hn` is only {file_limit}"
    with start_locked_tenant(options) as (cluster, tls_flags):
        writer = cluster.find_leader("tenant:0")
        node = cluster.get_others(writer)[0]
        bare_us = measure_cpu_for_each_put(options, tls_flags, writer, node)
        bare_bytes = node.get_memory_bytes()
        with start_crowd(options, tls_flags, writer, node) as take_step:
            report.add("all connected and watching", take_step("open"), "s")
            report.add(
                "each key put, and its event in", take_step("write") + take_step("await"), "s"
            )
            grown = node.get_memory_bytes() - bare_bytes
            report.add("memory for each connection", grown / options.connections / KIB, "KiB")

            before_s = get_cpu_s(node)
            time.sleep(options.seconds)
            report.add("idle: CPU", 100 * (get_cpu_s(node) - before_s) / options.seconds, "%")
            report.add("CPU for a put of another key: without them", bare_us, "us")
            report.add(
                "  with them", measure_cpu_for_each_put(options, tls_flags, writer, node), "us"
            )

            for how, end in {"stopped": node.stop, "killed": node.kill}.items():
                end()
                take_step("write")
                started = time.monotonic()
                node.start()
                take_step("await")
                report.add(
                    f"{how}: from its start until each has what it missed",
                    time.monotonic() - started,
                    "s",
                )
                report.add("  CPU of the node", get_cpu_s(node), "s")
            take_step("write")
            take_step("await")  # Any event that came twice has shown by now.


PARTS = {"latency": measure_latency, "crowd": measure_crowd}


def parse_options():
    parser = make_parser("watch", __doc__, PARTS)
    parser.add_argument("--client", required=True, help="tests/etcd/watchbench, built")
    parser.add_argument("--connections", type=int, default=12_000, help="of `crowd`")
    parser.add_argument("--seconds", type=int, default=4, help="measured in each run")
    parser.add_argument("--rounds", type=int, default=3, help="of `latency`; the median counts")
    options = parser.parse_args()
    if min(options.connections, options.seconds, options.rounds) <= 0:
        parser.error("the numbers must be above zero")
    return options


if __name__ == "__main__":
    sys.exit(run_parts("watch", PARTS, parse_options()))
