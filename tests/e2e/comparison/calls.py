"""Unary calls on key-value stores. Each cluster that is started takes all the work that it can."""

import functools
import itertools
from dataclasses import dataclass

from comparison import stores
from comparison.client import run_bench
from comparison.counts import COUNTS, run_counts
from harness import run_cli
from measuring import PATIENCE_S

KEY_BYTES = 16  # As `flotilla bench` makes them.
VALUE_BYTES = 256


@dataclass(frozen=True)
class Work:
    name: str
    workload: str
    flags: tuple[str, ...] = ("--in-flight=512",)
    tries_every_way: bool = False
    data_factor: int = 1


GETS = Work("gets", "get", tries_every_way=True)
PUTS = Work("puts", "put", tries_every_way=True)
LONE_PUTS = Work("puts, one at a time", "put", ("--in-flight=1",))
BATCHES = Work("puts, 64 a call", "batch", ("--batch-size=64", "--in-flight=64"))
LARGE_PUTS = Work("puts, ten times the data", "put", data_factor=10)
PACED_PUTS = "puts, open loop"

# The parts that want each work, in the order of running: puts change what gets expect.
_PARTS_OF = {
    GETS: {"gets", "bare"},
    PUTS: {"puts", "large"},
    LONE_PUTS: {"latency"},
    BATCHES: {"batch"},
    LARGE_PUTS: {"large"},
}


def _describe_data(options, work):
    return [f"--keys={options.keys * work.data_factor}", f"--value-size={VALUE_BYTES}"]


def _load_keys(options, store, work):
    """So that every put replaces a key, whatever its turn."""
    flags = [*_describe_data(options, work), *next(iter(store.ways.values()))()]
    run_cli("bench", "get", *flags, "--duration=1ms", "--timeout=60s", "-q", timeout_s=PATIENCE_S)


def _measure(options, start, works, results):
    with start() as store:
        for _, alike in itertools.groupby(works, lambda work: work.data_factor):
            for place, work in enumerate(alike):
                if place == 0:
                    _load_keys(options, store, work)
                flags = [*work.flags, *_describe_data(options, work)]
                flags += ["--no-load"] if work.workload == "get" else []
                for way in list(store.ways)[: None if work.tries_every_way else 1]:
                    timing = options.warmup, options.seconds
                    run = run_bench(store.nodes, work.workload, flags + store.ways[way](), *timing)
                    results.add(work.name, store.system, way, run)


def _measure_counts(options, system, results):
    with stores.start_single_node(options, system) as store:
        _load_keys(options, store, GETS)
        results.add(COUNTS, system, next(iter(store.ways)), run_counts(store.nodes[0], options))


def plan_turns(options):
    """A function of the results for each cluster that a round starts."""
    parts, turns = set(options.only), []

    def add(works, start, *arguments):
        if works:
            starter = functools.partial(start, options, *arguments)
            turns.append(functools.partial(_measure, options, starter, works))

    def choose(among):
        return [work for work, wanting in _PARTS_OF.items() if wanting & among]

    against_etcd = choose(parts - {"bare", "large"})
    for system in stores.ETCD_SIDES:
        add(against_etcd if system in options.peers else [], stores.start_etcd, system)
    for shards in options.shards:
        others = set() if shards == max(options.shards) else {"large"}
        add(choose(parts - others), stores.start_native, shards)
    add(choose(parts & {"gets", "puts"}), stores.start_compatible)
    if stores.BARE in options.peers:
        add(choose(parts & {"bare"}), stores.start_bare)
    if "loops" in parts:
        for system in (stores.ONE_LOOP, stores.TWO_LOOPS):
            add([GETS, BATCHES], stores.start_single_node, system)
            turns.append(functools.partial(_measure_counts, options, system))
    return turns


def plan_open_turns(options, results):
    """The faster etcd and Flotilla, each in the way in which it took the most puts."""
    etcd = results.find_best(PUTS.name, stores.ETCD_SIDES)
    ours = results.find_best(PUTS.name, [stores.NATIVE])
    assert ours and (etcd or options.rate), "the open loop needs the figures of `puts`"
    rate = options.rate or round(etcd.get_median("per_second") / 2)

    def measure(start, way, results):
        with start() as store:
            _load_keys(options, store, PUTS)
            flags = [*PUTS.flags, *_describe_data(options, PUTS), *store.ways[way]()]
            flags += [f"--rate={rate}"]
            run = run_bench(store.nodes, "put", flags, options.warmup, options.open_seconds)
            results.add(PACED_PUTS, store.system, way, run)

    shards = next(count for count in options.shards if stores.describe_shards(count) == ours.way)
    sides = [(functools.partial(stores.start_native, options, shards), ours.way)]
    if etcd is not None:
        sides += [(functools.partial(stores.start_etcd, options, etcd.system), etcd.way)]
    return [functools.partial(measure, *side) for side in sides]
