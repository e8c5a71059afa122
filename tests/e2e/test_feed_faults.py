"""The feed under kills, partitions, reshaping and slow subscribers."""

import contextlib
import os
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from harness import admin_pb2, get_reason, log_pb2, read_records, run_cli, wait_until
from harness.feed import Subscriber, feed_pb2, feed_pb2_grpc, group_by_key, propose
from harness.shards import Counters, Keyspace

KIB = 1 << 10
MIB = 1 << 20
OFTEN = {"interval_ms": 100}
NODES = ["n1", "n2", "n3"]


def lead_at(cluster, group, node):
    request = admin_pb2.TransferLeadershipRequest(group=group, node=node.name)
    node.admin.TransferLeadership(request, timeout=30)


def assert_counted_once(copy, counters):
    changes = group_by_key(copy.rows)
    for key, count in counters.counts.items():
        assert [int(value) for _, value in changes[key]] == list(range(1, count + 1))


def assert_every_position_resumes_exactly(subscriber, keys):
    counts = {tuple(cursor): count for cursor, count in keys.selection.cursors}
    resumed = [subscriber.add(keyspace=keys.handshake.name, cursor=cursor) for cursor in counts]
    for copy, count in zip(subscriber.catch_up(*resumed), counts.values(), strict=True):
        assert group_by_key(copy.rows) == group_by_key(keys.rows[count:])


@pytest.mark.slow
def test_rebuilt_state_equals_the_sources_after_kills_splits_merges_and_moves(make_cluster):
    cluster = make_cluster(4, flags=["--split-size", "64KiB", "--merge-delay", "300ms"])
    keyspace = Keyspace(cluster, "keys")
    cluster.create_group("log", voters=NODES)
    filler = [b"%03d/key" % number for number in range(150)]
    counted = [key + b"/count" for key in filler[::60]]
    wanted = {"keyspace": "keys", "contents": True, "previous_values": True}

    with Subscriber(*cluster) as live, Subscriber(*cluster) as absent:
        keys, log = live.follow(**wanted), live.follow(group="log")
        late = absent.follow(**wanted)

        def go_on(step):
            propose(cluster[0], "log", step)
            counters.wait_for_progress()
            live.wait(lambda: step in log.records, step)

        with Counters(keyspace, counted, retrying=True, pause_s=0.03) as counters:
            keyspace.fill(filler, b"v" * KIB)
            shards = keyspace.wait_for_shards(lambda shards: len(shards) >= 3)
            go_on(b"split")

            victim = live.node
            lead_at(cluster, "log", victim)
            victim.kill()
            victim.start()
            go_on(b"killed")
            assert live.node is not victim

            # The replicas that the stream reads go elsewhere.
            for name in ("log", shards[0].group.name):
                nodes = [replica.node for replica in cluster.get_group(name).replicas]
                [spare] = {node.name for node in cluster} - set(nodes)
                leaving = live.node.name if live.node.name in nodes else nodes[0]
                cluster.cli("group", "move", name, "--from", leaving, "--to", spare)
            go_on(b"moved")

            keyspace.call("Batch", operations=[{"delete": {"key": key}} for key in filler[1:]])
            keyspace.wait_for_shards(lambda shards: len(shards) == 1)
            go_on(b"merged")

        values = keyspace.read()
        live.wait(lambda: keys.values == values and not keys.boundaries, "the last changes")
        # This one's cursor is from before it all, and its node has died since.
        absent.wait(lambda: late.values == values, "the whole history")
    assert_counted_once(keys, counters)
    assert group_by_key(late.rows) == group_by_key(keys.rows)
    assert log.records == read_records(cluster[0], "log")


def test_a_node_that_is_cut_off_says_so_and_then_goes_on_without_a_gap(make_cluster):
    """It misses a split, and so many entries that it needs a snapshot."""
    cluster = make_cluster(proxied=True, flags=["--flush-interval", "100ms", "--log-slack", "1"])
    lonely = cluster[2]
    keyspace = Keyspace(cluster, "keys")
    cluster.create_group("log", voters=NODES)
    shard = keyspace.get_shards()[0].group.name
    for group, node in (("catalog", cluster[0]), (shard, cluster[0]), ("log", lonely)):
        lead_at(cluster, group, node)

    def write(count):
        for _ in range(count):
            keyspace.fill([b"a", b"z"], os.urandom(8))

    with Subscriber(lonely) as subscriber:
        keys = subscriber.follow(keyspace="keys", contents=True, **OFTEN)
        log = subscriber.follow(group="log", **OFTEN)
        write(2)
        subscriber.wait(lambda: len(keys.rows) == 4, "the first changes")
        replicas = cluster.get_group(shard).replicas
        last_index = max(replica.last_index for replica in replicas)

        cluster.network.cut_off(lonely)
        with pytest.raises(grpc.RpcError):
            request = log_pb2.ProposeRequest(group="log", records=[b"never committed"])
            lonely.log.Propose(request, timeout=0.3)
        subscriber.wait(lambda: keys.stall and log.stall, "the stalls")
        assert shard in keys.stall.error.message
        assert "log" in log.stall.error.message
        for copy in (keys, log):
            start = len(copy.frames)
            subscriber.wait_for_frames(copy, 3)
            assert all(frame.HasField("stall") for frame in copy.frames[start:])

        def is_trimmed():
            write(1)
            replicas = [one for one in cluster.get_group(shard).replicas if one.reachable]
            return all(one.first_index > last_index + 1 for one in replicas)

        wait_until(is_trimmed, "the shard's log to be trimmed")
        keyspace.split(key=b"m")
        write(2)
        propose(cluster[0], "log", b"committed", request_id=b"id")

        cluster.network.heal()
        write(2)
        values = keyspace.read()
        subscriber.wait(lambda: keys.values == values and log.records, "the node to catch up")
        subscriber.wait(lambda: not keys.stall and not log.stall, "the stalls to end")
        lonely.wait_for_log("installed a snapshot")
        assert log.records == [b"committed"]
        assert_every_position_resumes_exactly(subscriber, keys)


def test_a_node_that_is_cut_off_does_not_claim_that_nothing_is_new(make_cluster):
    cluster = make_cluster(proxied=True)
    lonely = cluster[2]
    lead_at(cluster, "catalog", cluster[0])
    with Subscriber(lonely) as subscriber:
        subscriber.add(group_prefix="new", **OFTEN)
        subscriber.wait(lambda: subscriber.empty_response_count, "an empty response")
        cluster.network.cut_off(lonely)
        cluster[0].admin.CreateGroup(
            admin_pb2.CreateGroupRequest(name="new", voters=["n1"]), timeout=30
        )
        with pytest.raises(grpc.RpcError) as caught:
            subscriber.wait(lambda: False, "the end of the stream", timeout_s=20)
        assert get_reason(caught.value) == "NO_QUORUM"

    def watch_once(*arguments):
        flags = ["--once", "--endpoints", lonely.address, "--timeout", "500ms"]
        return run_cli("watch", *arguments, *flags, exit_code=5).stderr

    with ThreadPoolExecutor() as pool:
        groups = pool.submit(watch_once, "--group-prefix", "new")
        assert "not in touch with a leader of default" in watch_once()
        assert "not in touch with a leader of the catalog" in groups.result()


def test_a_replica_that_applies_a_split_late_skips_nothing(make_cluster):
    cluster = make_cluster(proxied=True)
    keyspace = Keyspace(cluster, "keys")
    for group in ("catalog", keyspace.get_shards()[0].group.name):
        lead_at(cluster, group, cluster[0])
    with Subscriber(cluster[2]) as subscriber:
        keys = subscriber.follow(keyspace="keys", contents=True)
        cluster.network.cut_off(cluster[2])
        keyspace.fill([b"a", b"z"], b"before")
        keyspace.split(key=b"m")
        keyspace.fill([b"a", b"z"], b"after")
        cluster.network.heal()
        keyspace.fill([b"a", b"z"], b"healed")
        subscriber.wait(lambda: len(keys.rows) == 6, "the changes")
        assert keys.values == keyspace.read()
        assert_every_position_resumes_exactly(subscriber, keys)


def test_a_slow_subscriber_holds_no_writer_up_and_reads_history(cluster, name):
    cluster.create_group(name, voters=["n1"])
    records = [os.urandom(MIB // 2) for _ in range(48)]
    with Subscriber(cluster[0]) as slow, Subscriber(cluster[0]) as quick:
        behind, ahead = slow.follow(group=name), quick.follow(group=name)
        for count, record in enumerate(records, start=1):
            propose(cluster[0], name, record)
            quick.wait(lambda count=count: len(ahead.batches) == count, "the record")
        slow.wait(lambda: len(behind.rows) == len(records), "the backlog")
        assert behind.records == records
        assert behind.get("segment")
    cluster.cli("group", "delete", name, "--yes")


def test_a_large_change_for_many_streams_does_not_overflow_their_connection(cluster, name):
    """All its copies together are more than a node queues for one connection."""
    keyspace = Keyspace(cluster, name, replicas=1)
    keyspace.call("Put", key=b"key", value=bytes(2 * MIB))
    wanted = {"keyspace": name, "previous_values": True, "history_as_rows": True}
    request = feed_pb2.SubscribeRequest(add=[wanted])

    def find_rows(call, condition):
        frames = (frame for response in call for frame in response.frames)
        return next(frame.rows for frame in frames if condition(frame.rows))

    def take_revision(call):
        return find_rows(call, lambda rows: rows.changes).revision

    options = [("grpc.max_receive_message_length", 8 * MIB), ("grpc.http2.bdp_probe", 0)]
    with cluster[0].open_channel(options) as channel, Subscriber(cluster[0]) as other:
        stub = feed_pb2_grpc.FeedStub(channel)
        calls = [stub.Subscribe(iter([request]), timeout=60) for _ in range(48)]
        for call in calls:
            find_rows(call, lambda rows: rows.caught_up)
        revision = keyspace.call("Put", key=b"key", value=bytes(2 * MIB)).revision
        # By then the node could have read it for all of them.
        for _ in range(6):
            other.follow(since_time_ms=1, keyspace=name)
        with ThreadPoolExecutor(len(calls)) as pool:
            assert set(pool.map(take_revision, calls)) == {revision}
    cluster.cli("keyspace", "delete", name, "--yes")


def test_a_node_refuses_selections_beyond_its_memory_until_some_go(cluster, name):
    Keyspace(cluster, name, hashed=True, shards=32, replicas=1)
    with Subscriber(cluster[0]) as subscriber:
        wanted = {"keyspace": name, "key_prefix": b"k" * 16 * KIB, "interval_ms": 60_000}
        selections = [subscriber.add(**wanted) for _ in range(200)]
        subscriber.wait(lambda: all(one.accepted or one.error for one in selections), "answers")
        assert selections[100].accepted
        assert selections[-1].error.reason == "OVERLOADED"
        for selection in selections[:2]:
            subscriber.drop(selection)
        another = subscriber.add(**wanted)
        subscriber.wait(lambda: another.accepted, "room")
    cluster.cli("keyspace", "delete", name, "--yes")


def test_hundreds_of_slow_watches_each_get_every_change_or_compacted(cluster, name):
    keyspace = Keyspace(cluster, name, replicas=1)
    keys = [b"%03d" % number for number in range(200)]
    with Subscriber(cluster[0]) as subscriber:
        selections = [subscriber.add(keyspace=name, key_prefix=key, contents=True) for key in keys]
        copies = subscriber.catch_up(*selections)
        for _ in range(12):
            keyspace.fill(keys, os.urandom(8 * KIB))
        keyspace.call("Compact", revision=keyspace.call("Put", key=b"x", value=b"v").revision)
        keyspace.fill(keys, b"last")

        def is_over(copy):
            return copy.end or list(copy.values.values()) == [b"last"]

        subscriber.wait(lambda: all(map(is_over, copies)), "every watch")
    assert any(copy.end for copy in copies)
    for copy in copies:
        assert [row.current.version for row in copy.rows] == list(range(1, len(copy.rows) + 1))
        assert copy.end.error.reason == "COMPACTED" if copy.end else len(copy.rows) == 13
    cluster.cli("keyspace", "delete", name, "--yes")


@pytest.mark.release
def test_subscribers_that_do_not_read_cost_bounded_memory(make_cluster):
    cluster = make_cluster(1)
    [node], backlog_bytes, count = cluster, 64 * MIB, 16
    cluster.create_group("log")
    for _ in range(backlog_bytes // MIB):
        propose(node, "log", os.urandom(MIB))
    with contextlib.ExitStack() as stack:
        first, *stuck, last = (stack.enter_context(Subscriber(node)) for _ in range(count + 2))
        first.follow(group="log", contents=True)
        before = node.get_memory_bytes()
        for subscriber in stuck:
            subscriber.add(group="log", contents=True)
        # By then the node could have read it all for the others too.
        last.follow(group="log", contents=True)
        assert node.get_memory_bytes() - before < count * backlog_bytes / 4


def test_a_cursor_of_another_cluster_is_refused_and_a_stopping_node_says_so(cluster, make_cluster):
    other = make_cluster(1)
    with Subscriber(other[0]) as there, Subscriber(cluster[0]) as here:
        cursor = there.follow(keyspace="").selection.cursor
        assert here.fail(keyspace="", cursor=cursor).reason == "LINEAGE_MISMATCH"
        other.stop()
        with pytest.raises(grpc.RpcError) as caught:
            there.wait(lambda: False, "the end of the stream")
        assert get_reason(caught.value) == "CLOSED"
