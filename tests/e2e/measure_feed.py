"""Measures the feed of three nodes: catching up, many watched prefixes, and many groups.

tests/bench/feed runs it. Exits 0 if every target is met, 1 if one is missed, and 2 if it could not
measure. docs/benchmarks.md has the method.
"""

import contextlib
import itertools
import resource
import statistics
import sys
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor

from harness import kv_pb2, log_pb2, run_cli, wait_until
from harness.packages import read_package_index
from harness.shards import Keyspace
from harness.stubs import feed_pb2
from measure_scale import BATCH, bench, watch_idleness
from measuring import MIB, PATIENCE_S, get_cpu_s, make_parser, run_parts, start_cluster

# isort: split
import grpc  # After the harness, which sets its environment.
import zstandard

KEYS_A_PREFIX = 10


def cut(joined, sizes):
    bounds = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return [joined[start:end] for start, end in bounds]


class Stream:
    """Receives in a thread, and decodes only when asked, to stay out of a measurement."""

    def __init__(self, node, selections):
        self.responses = []  # As bytes.
        self.decoded_count = 0
        self.keys, self.values = [], []  # A record has no key.
        self.caught_up = set()  # Ordinals.
        self._arrival = threading.Condition()
        self._channel = node.open_channel()
        numbered = [{"id": number, **one} for number, one in enumerate(selections)]
        request = feed_pb2.SubscribeRequest(add=numbered).SerializeToString()
        self._call = self._channel.stream_stream("/flotilla.v1.Feed/Subscribe")(iter([request]))
        self._thread = threading.Thread(target=self._receive)
        self._thread.start()

    def _receive(self):
        with contextlib.suppress(grpc.RpcError):
            for response in self._call:
                with self._arrival:
                    self.responses.append(response)
                    self._arrival.notify()

    def decode_until(self, is_done):
        deadline = time.monotonic() + 120
        while not is_done(self):
            assert time.monotonic() < deadline, "the feed has not sent all that it should"
            assert not self._call.done(), f"the stream has ended: {self._call.details()}"
            with self._arrival:
                has_more = self._arrival.wait_for(
                    lambda: len(self.responses) > self.decoded_count, timeout=1
                )
            if has_more:
                self._decode(self.responses[self.decoded_count])
                self.decoded_count += 1

    def _decode(self, packed):
        response = feed_pb2.SubscribeResponse.FromString(packed)
        assert not response.refusals, response.refusals[0]
        for frame in response.frames:
            assert not frame.HasField("end"), frame
            if frame.HasField("segment"):
                segment = frame.segment
                assert zlib.crc32(segment.data) == segment.crc32, "a segment's checksum is wrong"
                data = zstandard.decompress(segment.data, segment.decoded_bytes)
                rows = feed_pb2.SegmentRows.FromString(data)
                self.keys += cut(rows.keys, rows.key_sizes)
                self.values += cut(rows.values, rows.value_sizes)
            elif frame.HasField("rows"):
                rows = frame.rows
                for change in rows.changes:
                    self.keys.append(change.key)
                    self.values.append(change.current.value)
                self.values += [record.data for record in rows.records]
                if rows.caught_up:
                    self.caught_up.add(frame.ordinal)

    def close(self):
        self._call.cancel()
        self._thread.join()
        self._channel.close()


def subscribe(node, selections):
    return contextlib.closing(Stream(node, selections))


# ---- Catching up ----


def make_histories(row_count):
    """Debian's package index, once in large rows and once in small ones."""
    packages = read_package_index()
    fields = (
        (b"%s/%s" % (package, name), value)
        for package, paragraph in packages.items()
        for name, _, value in (line.partition(b": ") for line in paragraph.splitlines())
        if value and not name.startswith(b" ")
    )
    return {
        "packages": list(packages.items())[:row_count],
        "fields": list(itertools.islice(fields, row_count)),
    }


def write_history(cluster, kind, name, rows):
    batches = [rows[first : first + BATCH] for first in range(0, len(rows), BATCH)]

    def put(batch):
        operations = [{"put": {"key": key, "value": value}} for key, value in batch]
        request = kv_pb2.BatchRequest(keyspace=name, operations=operations)
        for result in cluster[0].kv.Batch(request, timeout=60).results:
            assert not result.HasField("error"), result.error

    def propose(batch):
        request = log_pb2.ProposeRequest(group=name, records=[value for _, value in batch])
        cluster[0].log.Propose(request, timeout=60)

    if kind == "keyspace":
        cluster.create_keyspace(name, hashed=True, shards=4)
    else:
        cluster.create_group(name)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(put if kind == "keyspace" else propose, batches))


def get_commands_cpu_s():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def time_watch(node, kind, name, rows, as_rows):
    flags = [f"--{kind}={name}", "--since=1h", "--once", "--count", *["--as-rows"] * as_rows]
    node_s, own_s, started = get_cpu_s(node), get_commands_cpu_s(), time.monotonic()
    result = run_cli("watch", *flags, "--endpoints", node.address, timeout_s=PATIENCE_S)
    elapsed_s = time.monotonic() - started
    assert int(result.stdout) == len(rows), f"`watch` counted {result.stdout}"
    return {
        "watch": elapsed_s,
        "node": get_cpu_s(node) - node_s,
        "own": get_commands_cpu_s() - own_s,
    }


def time_python(node, kind, name, rows, as_rows):
    selection = {kind: name, "since_time_ms": 1, "history_as_rows": as_rows}
    started = time.monotonic()
    with subscribe(node, [selection]) as stream:
        stream.decode_until(lambda one: one.caught_up)
        elapsed_s = time.monotonic() - started
    assert sorted(stream.values) == sorted(value for _, value in rows), "the history differs"
    return {"python": elapsed_s, "bytes": sum(map(len, stream.responses))}


def time_catch_ups(node, *source):
    time_watch(node, *source, True)  # So that no way pays for bringing the history into memory.
    return {
        "rows": time_watch(node, *source, True) | time_python(node, *source, True),
        "new segments": time_watch(node, *source, False),
        "kept segments": time_watch(node, *source, False) | time_python(node, *source, False),
    }


def compare_catch_ups(report, nodes, *source):
    """Each round asks another node, since a node keeps the segments that it has made."""
    rounds = [time_catch_ups(node, *source) for node in nodes]
    ways = {
        way: {what: statistics.median(one[way][what] for one in rounds) for what in figures}
        for way, figures in rounds[0].items()
    }
    for way, figures in ways.items():
        report.add(f"`watch`, by {way}", round(1000 * figures["watch"]), "ms")
        report.add("  its CPU", round(1000 * figures["own"]), "ms")
        report.add("  CPU of the node", round(1000 * figures["node"]), "ms")
    rows, new, kept = ways.values()
    report.add("rows over new segments", rows["watch"] / new["watch"], "x", at_least=5)
    report.add("rows over kept segments", rows["watch"] / kept["watch"], "x", at_least=5)
    report.add("  for a subscriber in Python", rows["python"] / kept["python"], "x")
    report.add("  the bytes sent", rows["bytes"] / kept["bytes"], "x")


def measure_catch_up(options, report):
    with start_cluster(options) as cluster:
        for name, rows in make_histories(options.rows).items():
            for kind in "keyspace", "group":
                size = sum(len(key) * (kind == "keyspace") + len(value) for key, value in rows)
                report.begin(f"catch-up: a {kind} of {len(rows):,} {name}, {size / MIB:.1f} MiB")
                write_history(cluster, kind, f"{kind}-{name}", rows)
                nodes = cluster.nodes[: options.rounds]
                compare_catch_ups(report, nodes, kind, f"{kind}-{name}", rows)


# ---- Many prefixes ----


def write(options, keyspace):
    keys = f"--keys={KEYS_A_PREFIX * options.prefixes}"
    return bench(keyspace.cluster, keyspace.name, options.seconds, keys)["operations_per_second"]


def count_changes(streams):
    """Those that have arrived by the time of the call."""
    for stream, arrived in [(stream, len(stream.responses)) for stream in streams]:
        stream.decode_until(lambda one, count=arrived: one.decoded_count == count)
    return sum(len(stream.keys) for stream in streams)


def write_watched(options, keyspace):
    """Returns the rate, and the share of the puts that had been sent when the writer stopped."""
    selections = [
        {"keyspace": keyspace.name, "key_prefix": b"bench/%09d" % number}
        for number in range(options.prefixes)
    ]
    shares = [selections[first : first + BATCH] for first in range(0, len(selections), BATCH)]
    with contextlib.ExitStack() as stack:
        streams = [stack.enter_context(subscribe(keyspace.node, share)) for share in shares]
        for stream, share in zip(streams, shares, strict=True):
            stream.decode_until(lambda one, wanted=share: len(one.caught_up) == len(wanted))
        first_revision = keyspace.call("Get", key=b"any").revision
        rate = write(options, keyspace)
        timely_count = count_changes(streams)
        put_count = keyspace.call("Get", key=b"any").revision - first_revision
        wait_until(lambda: count_changes(streams) == put_count, "a change for each put", 120)
    return rate, timely_count / put_count


def measure_prefixes(options, report):
    report.begin(f"a writer, and {options.prefixes:,} watched prefixes on one node")
    alone, watched = [], []
    for _ in range(options.rounds):
        with start_cluster(options) as cluster:
            alone.append(write(options, Keyspace(cluster, "keys", no_split=True)))
        with start_cluster(options) as cluster:
            watched.append(write_watched(options, Keyspace(cluster, "keys", no_split=True)))
    rates, timely_shares = zip(*watched, strict=True)
    loss = 1 - statistics.median(rates) / statistics.median(alone)
    report.add("puts that nobody watches", round(statistics.median(alone)), "/s")
    report.add("puts that are each watched", round(statistics.median(rates)), "/s")
    report.add("the writer's loss", 100 * loss, "%", at_most=20)
    # A feed that fell behind would cost the writer nothing.
    report.add("sent by the time that the writer stops", 100 * min(timely_shares), "%", at_least=95)


# ---- Many groups ----


def count_awake(cluster, names):
    return sum(not all(one.quiet for one in cluster.get_group(name).replicas) for name in names)


def measure_groups(options, report):
    report.begin(f"one stream, and {options.groups:,} groups")
    names = [f"log-{number}" for number in range(options.groups)]
    with start_cluster(options) as cluster, ThreadPoolExecutor(32) as pool:

        def propose(name):
            request = log_pb2.ProposeRequest(group=name, records=[name.encode()])
            cluster[1].log.Propose(request, timeout=60)

        list(pool.map(cluster.create_group, names))
        wait_until(lambda: count_awake(cluster, names) == 0, "the groups to go quiet", PATIENCE_S)
        unfollowed_share, _ = watch_idleness(cluster, options.seconds)
        with subscribe(cluster[0], [{"group_prefix": "log-"}]) as stream:
            with report.timing("each is introduced, and caught up", cluster.nodes):
                stream.decode_until(lambda one: len(one.caught_up) == len(names))
            followed_share, _ = watch_idleness(cluster, options.seconds)
            report.add("idle: CPU of the busiest node, unfollowed", 100 * unfollowed_share, "%")
            report.add("idle: the same, followed", 100 * followed_share, "%")
            report.add("idle: groups that are awake", count_awake(cluster, names), "", at_most=0)
            with report.timing("each has taken a record, which has arrived", cluster.nodes):
                list(pool.map(propose, names))
                stream.decode_until(lambda one: len(one.values) >= len(names))
    heard = set(stream.values) & {name.encode() for name in names}
    report.add("groups whose record has arrived", len(heard), "", at_least=len(names))


PARTS = {"catch-up": measure_catch_up, "prefixes": measure_prefixes, "groups": measure_groups}


def parse_options():
    parser = make_parser("feed", __doc__, PARTS)
    parser.add_argument("--rows", type=int, default=500_000, help="the most in a history")
    parser.add_argument("--prefixes", type=int, default=10_000, help="how many are watched")
    parser.add_argument("--groups", type=int, default=1000, help="how many are followed")
    parser.add_argument("--seconds", type=int, default=5, help="measured in each run")
    parser.add_argument(
        "--rounds", type=int, default=3, help="of `prefixes`; of `catch-up`, up to 3"
    )
    options = parser.parse_args()
    if min(options.rows, options.prefixes, options.groups, options.seconds, options.rounds) <= 0:
        parser.error("the numbers must be above zero")
    return options


if __name__ == "__main__":
    sys.exit(run_parts("feed", PARTS, parse_options()))
