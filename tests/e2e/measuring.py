"""What the benchmarks share: their options, their cluster, their report and their exit codes."""

import argparse
import contextlib
import ctypes
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import Cluster, run_cli

# isort: split
import grpc  # After the harness, which sets its environment.

KIB = 1 << 10
MIB = 1 << 20
PATIENCE_S = 600
SETTLING_S = 13  # Groups go quiet after 1 s, and their state is flushed after 10 s.
FAILURES = (AssertionError, OSError, grpc.RpcError, subprocess.SubprocessError)  # To measure.

_LIBC = ctypes.CDLL(None)


class Report:
    """Prints Markdown tables, each row as it comes."""

    FIGURES = (("What", -56), ("Figure", 10), ("Unit", -6), ("Target", -22))

    def __init__(self):
        self.missed = []
        self._title = ""
        self._widths = []

    def begin(self, title, columns=FIGURES):
        """A column is a heading and a width, which is negative for text."""
        self._title = title
        headings, self._widths = zip(*columns, strict=True)
        print(f"\n{title} (load {os.getloadavg()[0]:.1f})\n")
        self.add_row(*headings)
        self.add_row(*("-" * abs(width) for width in self._widths))

    def add_row(self, *cells):
        padded = ("%*s" % pair for pair in zip(self._widths, cells, strict=True))  # noqa: UP031
        print(f"| {' | '.join(padded)} |")

    def judge(self, what, value, *, at_most=None, at_least=None):
        """Notes a miss, and returns the target and the verdict in words."""
        if at_most is None and at_least is None:
            return ""
        is_met = (at_most is None or value <= at_most) and (at_least is None or value >= at_least)
        if not is_met:
            self.missed.append(f"{self._title}: {what}")
        bound = f"at most {at_most:g}" if at_least is None else f"at least {at_least:g}"
        return f"{bound}: {'met' if is_met else 'MISSED'}"

    def add(self, what, value, unit, **bound):
        figure = f"{value:,}" if isinstance(value, int) else f"{value:,.2f}"
        self.add_row(what, figure, unit, self.judge(what, value, **bound))

    @contextlib.contextmanager
    def timing(self, what, nodes, at_most=None):
        """Adds the time that the block takes, and the CPU time that `nodes` spend meanwhile."""
        before = {node: get_cpu_s(node) if node.process else 0 for node in nodes}
        started = time.monotonic()
        yield
        self.add(what, time.monotonic() - started, "s", at_most=at_most)
        self.add("  CPU of the nodes", sum(get_cpu_s(node) - before[node] for node in nodes), "s")


def get_process_cpu_s(process):
    """Of all its threads, those that have ended too."""
    clock = ctypes.c_int()
    failure = _LIBC.clock_getcpuclockid(process.pid, ctypes.byref(clock))
    assert not failure, f"process {process.pid}: {os.strerror(failure)}"
    return time.clock_gettime(clock.value)


def get_cpu_s(node):
    return get_process_cpu_s(node.process)


@contextlib.contextmanager
def start_cluster(options, flags=(), disks=False, size=3, loops=None):
    with (
        tempfile.TemporaryDirectory(prefix="flotilla-bench-", dir=options.dir) as directory,
        Cluster(
            Path(directory),
            size,
            loops=loops or options.loops,
            flags=[*flags, *options.flag],
            disks=disks,
        ) as cluster,
    ):
        for node in cluster.nodes:
            # The harness turns the balancer off, and the debug log on.
            node.settings |= {"balance-interval": None, "log-level": None}
        cluster.start()
        yield cluster
    os.sync()


def make_parser(program, description, parts):
    parser = argparse.ArgumentParser(
        prog=f"tests/bench/{program}",
        description=description,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    parser.add_argument("--only", action="append", choices=parts, help="run this part, not all")
    parser.add_argument("--loops", type=int, help="of each node, if not its default")
    parser.add_argument("--flag", action="append", default=[], help="for the nodes: --flag=--a=b")
    parser.add_argument("--dir", default="/var/tmp", help="where the scratch folders go")
    return parser


def describe_setting(options):
    assert Path(options.dir).is_dir(), f"{options.dir} is not a folder"
    ask = ["findmnt", "--noheadings", "--output=FSTYPE", "--target", options.dir]
    filesystem = subprocess.check_output(ask, text=True).split()[0]
    assert filesystem not in ("tmpfs", "ramfs"), f"{options.dir} is in memory; use --dir"
    version = run_cli("version").stdout.splitlines()[0]
    print(f"{version}; {len(os.sched_getaffinity(0))} cores, on {filesystem}")


def run_benchmark(program, measure, options):
    """Calls `measure(options, report)`, and returns the exit code."""
    report = Report()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        describe_setting(options)
        measure(options, report)
    except FAILURES as error:
        print(f"{program}: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print(f"{program}: interrupted", file=sys.stderr)
        return 2
    print("\nmissed:" if report.missed else "\nevery target is met", *report.missed, sep="\n- ")
    return 1 if report.missed else 0


def run_parts(program, parts, options):
    """Runs the chosen parts one after another, and returns the exit code."""

    def measure(options, report):
        for name in options.only or parts:
            started = time.monotonic()
            parts[name](options, report)
            print(f"\n({name} took {time.monotonic() - started:.0f} s)")

    return run_benchmark(program, measure, options)
