"""Records into many groups: ProposeStream over gRPC, and Dragonboat with its clients in process."""

import functools
import itertools

from comparison.client import run_bench
from comparison.results import Run
from comparison.stores import NATIVE, aim_at
from harness import admin_pb2
from harness.dragonboat_cluster import start_dragonboat_cluster
from measuring import start_cluster

DRAGONBOAT = "Dragonboat"
RECORD_SIZES = (16, 256)
PACKED = 64  # Records in a proposal, where there is more than one.

_IN_FLIGHT = {1: 65536, PACKED: 2048}  # Proposals in all groups together, by the records in each.
_MAX_DEPTH = 1024  # In one group. Dragonboat queues 2,048, and refuses more.
_CASES = list(itertools.product((1, PACKED), RECORD_SIZES))


def name_work(groups, record_bytes, packing):
    return f"{record_bytes} B records, {groups:,} groups, {packing} a proposal"


def _choose_depth(groups, packing):
    return max(1, min(_IN_FLIGHT[packing] // groups, _MAX_DEPTH))


def _get_warmup_s(options):
    """Deep pipelines take longer to fill, and Go's heap to grow."""
    return 2 * options.warmup


def _measure_flotilla(options, groups, results):
    with start_cluster(options) as cluster:
        for number in range(groups):
            request = admin_pb2.CreateGroupRequest(name=f"g{number}")
            cluster[0].admin.CreateGroup(request, timeout=60)
        for number in range(groups):
            cluster.find_leader(f"g{number}")
        for packing, record_bytes in _CASES:
            depth = _choose_depth(groups, packing)
            flags = ["--groups-prefix=g", f"--groups={groups}", *aim_at(cluster.nodes)]
            flags += [f"--value-size={record_bytes}", f"--batch-size={packing}"]
            flags += [f"--in-flight={groups * depth * packing}"]
            run = run_bench(
                cluster.nodes, "log-stream", flags, _get_warmup_s(options), options.seconds
            )
            results.add(name_work(groups, record_bytes, packing), NATIVE, f"{depth} deep", run)


def _count_wrong_replicas(nodes, acknowledged):
    """`acknowledged` has a list of tallies, by group, from each load of each node so far."""
    expected = [
        {name: sum(tally[name] for tally in tallies) for name in ("count", "checksum")}
        for tallies in zip(*acknowledged, strict=True)
    ]
    for node in nodes:
        node.send()
    return sum(
        found != wanted
        for node in nodes
        for found, wanted in zip(node.receive(), expected, strict=True)
    )


def _run_dragonboat(options, nodes, acknowledged, packing, **load):
    for node in nodes:
        node.send(
            load=load | {"warmup_seconds": _get_warmup_s(options), "seconds": options.seconds}
        )
    outcomes = [node.receive() for node in nodes]
    rate = packing * sum(outcome["per_second"] for outcome in outcomes)
    assert rate > 0, "Dragonboat completed nothing"
    tallies = [outcome["acknowledged"] for outcome in outcomes]
    acknowledged += tallies
    errors = {
        "FAILED": sum(outcome["failures"] for outcome in outcomes),
        "WRONG_REPLICA": _count_wrong_replicas(nodes, acknowledged),
    }
    written = packing * sum(tally["count"] for tally in itertools.chain(*tallies))
    return Run(
        per_second=rate,
        nodes_cpu_us=1e6 * sum(outcome["busy_cores"] for outcome in outcomes) / rate,
        read_back=0 if errors["WRONG_REPLICA"] else written,
        errors={reason: count for reason, count in errors.items() if count},
    )


def _measure_dragonboat(options, groups, results):
    flags = [f"-groups={groups}", f"-workers={options.dragonboat_workers}"]
    with start_dragonboat_cluster(options.dragonboat, options.dir, flags) as nodes:
        acknowledged = []
        for packing, record_bytes in _CASES:
            depth = _choose_depth(groups, packing)
            # It has no records of its own, so a packed proposal is their bytes in a row.
            load = {"record_bytes": record_bytes * packing, "depth": depth}
            run = _run_dragonboat(options, nodes, acknowledged, packing, **load)
            results.add(name_work(groups, record_bytes, packing), DRAGONBOAT, f"{depth} deep", run)


def plan_turns(options):
    """A function of the results for each cluster that a round starts."""
    sides = [_measure_dragonboat] * (DRAGONBOAT in options.peers) + [_measure_flotilla]
    counts = options.groups if "streams" in options.only else []
    return [functools.partial(side, options, groups) for groups in counts for side in sides]
