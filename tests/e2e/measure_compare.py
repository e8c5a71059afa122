"""Measures Flotilla, two etcds, Dragonboat and a bare HTTP/2 server in turn.

tests/bench/compare runs it. Exits 0 if every target is met, 1 if one is missed or a call fails or a
write is not read back, and 2 if it could not measure. docs/benchmarks.md has the method.
"""

import shutil
import subprocess
import sys
import time
from pathlib import Path

from comparison import calls, streams, tables
from comparison.chart import write_chart
from comparison.results import Results
from comparison.stores import BARE, ETCD_SIDES
from comparison.targets import find_ratios
from harness.etcd_cluster import ETCDS
from measuring import FAILURES, MIB, make_parser, run_benchmark

PARTS = ("puts", "gets", "latency", "open-loop", "batch", "streams", "bare", "large", "loops")
PEERS = {program: system for system, program in ETCDS.items()}
PEERS |= {"dragonboat": streams.DRAGONBOAT, "nghttp2": BARE}


def describe_peers(options):
    for system, program in ETCDS.items():
        if system in options.peers:
            assert shutil.which(program), f"{program} is missing; tests/bench/compare installs it"
            print(subprocess.check_output([program, "--version"], text=True).splitlines()[0])
    if streams.DRAGONBOAT in options.peers and "streams" in options.only:
        assert shutil.which(options.dragonboat), "tests/bench/compare builds Dragonboat's program"


def describe_load(options):
    data_mib = options.keys * (calls.KEY_BYTES + calls.VALUE_BYTES) / MIB
    print(
        f"{options.rounds} rounds of {options.seconds:g} s on {options.keys:,} keys: "
        f"{data_mib:.0f} MiB without history, or {10 * data_mib:.0f} MiB with ten times the data. "
        f"Our cache has {options.cache_mib} MiB, three quarters of it for blocks."
    )


def run_rounds(title, count, turns, results):
    """Each round begins with another system. If one fails, the others still get their turns."""
    for number in range(count if turns else 0):
        print(f"{title} {number + 1} of {count}", file=sys.stderr)
        started, first = time.monotonic(), number * len(turns) // count
        for turn in turns[first:] + turns[:first]:
            try:
                turn(results)
            except FAILURES as error:
                results.add_failure(f"{title} {number + 1}: {error}")
        print(f"  (it took {time.monotonic() - started:.0f} s)", file=sys.stderr)


def measure(options, report):
    describe_peers(options)
    describe_load(options)
    results = Results()
    try:
        turns = calls.plan_turns(options) + streams.plan_turns(options)
        run_rounds("round", options.rounds, turns, results)
        if "open-loop" in options.only:
            turns = calls.plan_open_turns(options, results)
            run_rounds("open loop", options.open_rounds, turns, results)
    finally:
        # What was measured before a failure is still shown.
        ratios = find_ratios(options, results)
        tables.add_series(report, results)
        if ratios:
            tables.add_ratios(report, ratios)
        if options.json:
            tables.write_json(options.json, results, ratios)
        if options.chart and ratios:
            write_chart(options.chart, ratios)
    assert not results.failures, "\n- ".join(["some figures are missing:", *results.failures])


def parse_options():
    parser = make_parser("compare", __doc__, PARTS)
    add = parser.add_argument
    add("--peers", nargs="+", choices=PEERS, default=list(PEERS), help="measure only these")
    add("--alone", action="store_true", help="measure no peer")
    add("--rounds", type=int, default=3, help="of which the median counts")
    add("--seconds", type=float, default=4, help="measured in each run")
    add("--warmup", type=float, default=1, help="seconds before that; twice in `streams`")
    add("--keys", type=int, default=100_000, help="`large` has ten times as many")
    add("--cache-mib", type=int, default=256, help="our nodes' cache, whatever the memory limit")
    add("--shards", type=int, nargs="+", default=[1, 16], help="to try; `large` has the most")
    add("--groups", type=int, nargs="+", default=[48, 1000], help="of `streams`")
    add("--open-seconds", type=float, default=300, help="of each run of `open-loop`")
    add("--open-rounds", type=int, default=1, help="of `open-loop`")
    add("--rate", type=int, help="of `open-loop`, if not half of the faster etcd's puts")
    add("--json", type=Path, metavar="FILE", help="write every run there")
    add("--chart", type=Path, metavar="FILE", help="draw the ratios there, in SVG")
    add("--dragonboat", default="dragonboat", help="tests/bench/dragonboat, built")
    add("--dragonboat-workers", type=int, default=4, help="to step, to apply, and log stores")
    options = parser.parse_args()

    options.peers = set() if options.alone else {PEERS[name] for name in options.peers}
    options.peers |= {side for side, name in ETCD_SIDES.items() if PEERS[name] in options.peers}
    options.flag.append(f"--cache-size={options.cache_mib}MiB")
    options.only = set(options.only or PARTS)
    counts = [
        options.rounds,
        options.open_rounds,
        options.cache_mib,
        *options.shards,
        *options.groups,
    ]
    counts += [options.dragonboat_workers, *([] if options.rate is None else [options.rate])]
    if min(counts) < 1 or min(options.seconds, options.open_seconds) < 0.1 or options.warmup < 0:
        parser.error("counts must be above zero, runs at least 0.1 s, and --warmup not negative")
    if options.keys < 64:
        parser.error("--keys must be at least 64, for a batch")
    if "open-loop" in options.only:
        options.only.add("puts")  # They choose its rate and its ways.
        if options.rate is None and not options.peers & set(ETCDS):
            parser.error("without an etcd, `open-loop` needs --rate; or choose parts with --only")
    for path in filter(None, (options.json, options.chart)):
        if path.is_dir() or not path.parent.is_dir():
            parser.error(f"{path} is a folder, or is in none")
    return options


if __name__ == "__main__":
    sys.exit(run_benchmark("compare", measure, parse_options()))
