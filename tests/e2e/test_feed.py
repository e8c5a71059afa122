"""The feed's stream and its frames. The harness's subscriber checks sequences, hashes and order."""

import hashlib
import os
import time

import grpc
import pytest

from harness import CODES, admin_pb2, get_reason, log_pb2, wait_until
from harness.feed import NO_INDEX, Subscriber, feed_pb2, propose
from harness.shards import Counters, Keyspace

KIB = 1 << 10
MIB = 1 << 20
OFTEN = {"interval_ms": 100}


@pytest.fixture
def subscriber(cluster):
    with Subscriber(cluster[1]) as made:
        yield made


def get_time_ms():
    return time.time_ns() // 1_000_000


def set_index(node, group, blob, base_hash=b""):
    index_hash = hashlib.sha256(blob).digest()[:16]
    request = log_pb2.SetIndexRequest(group=group, hash=index_hash, base_hash=base_hash, blob=blob)
    node.log.SetIndex(request, timeout=30)
    return index_hash


def trim(node, group, before_offset):
    node.log.Trim(log_pb2.TrimRequest(group=group, before_offset=before_offset), timeout=30)


def delete_group(node, name):
    node.admin.DeleteGroup(admin_pb2.DeleteGroupRequest(name=name, confirm=True), timeout=30)


@pytest.mark.threads
def test_one_stream_from_any_node_carries_sources_that_come_and_go(cluster, name, subscriber):
    cluster.create_group(name, voters=["n1"])
    keyspace = Keyspace(cluster, f"{name}-keys", replicas=1, split_at=[b"b/m", b"c"])
    log = subscriber.follow(group=name)
    whole = subscriber.follow(keyspace=keyspace.name)
    prefix = subscriber.follow(keyspace=keyspace.name, key_prefix=b"b/")
    assert subscriber.ordinals == [log, whole, prefix]

    keys, records = [], []
    for node in cluster:
        subscriber.reconnect(node)
        records.append(node.name.encode())
        propose(node, name, records[-1])
        keys.extend(start + records[-1] for start in (b"a/", b"b/a", b"b/z", b"c/"))
        keyspace.fill(keys[-4:], b"v")
        subscriber.wait(
            lambda: (
                (log.records, len(whole.keys), 2 * len(prefix.keys))
                == (records, len(keys), len(keys))
            ),
            "the writes",
        )
        assert len(subscriber.ordinals) == 3
    assert sorted(change.key for change in whole.rows) == sorted(keys)
    assert set(prefix.keys) == {key for key in keys if key.startswith(b"b/")}

    subscriber.drop(whole.selection)
    assert whole.end.cause == feed_pb2.END_CAUSE_DROPPED
    again = subscriber.follow(group=name)
    assert again.frames[0].ordinal == 3
    subscriber.close_sending()
    keyspace.fill([b"b/last"], b"v")
    propose(cluster[0], name, b"last")
    subscriber.wait(lambda: b"b/last" in prefix.keys and again.records == [b"last"], "the rest")


def test_a_group_prefix_takes_in_future_groups_from_their_start(cluster, name, subscriber):
    def create(suffix):
        cluster.create_group(name + suffix)
        propose(cluster[0], name + suffix, b"first")

    def has(suffix, *records):
        copy = selection.copies.get(name + suffix)
        return copy and copy.caught_up and copy.records == list(records)

    # A stream without a source is not silent either.
    unmatched = subscriber.add(group_prefix=f"{name}-none", **OFTEN)
    subscriber.wait(lambda: subscriber.empty_response_count, "an empty response")
    assert unmatched.accepted

    create("-in-old")
    create("-out")
    selection = subscriber.add(group_prefix=f"{name}-in-")
    subscriber.wait(lambda: has("-in-old"), "the group that exists")
    create("-in-new")
    subscriber.wait(lambda: has("-in-new", b"first"), "the new group")
    create("-in-unseen")
    subscriber.reconnect(cluster[2])
    subscriber.wait(lambda: has("-in-unseen", b"first") and has("-in-old"), "the unseen group")

    delete_group(cluster[0], f"{name}-in-old")
    assert subscriber.wait(lambda: selection.error, "the deletion").reason == "NOT_FOUND"
    propose(cluster[0], f"{name}-in-new", b"second")
    subscriber.wait(lambda: has("-in-new", b"first", b"second"), "the others to go on")
    assert (len(selection.copies), unmatched.copies) == (3, {})


def test_a_group_prefixs_cursor_loses_the_groups_that_are_gone(cluster, name, subscriber):
    for suffix in "abc":
        cluster.create_group(name + suffix)
    first = subscriber.add(group_prefix=name)
    subscriber.wait(lambda: len(first.cursor) == 3, "the positions")
    cluster[0].admin.SealSource(admin_pb2.SealSourceRequest(group=f"{name}a"), timeout=30)
    subscriber.wait(lambda: first.copies[f"{name}a"].end, "the end")
    for suffix in "ab":
        delete_group(cluster[0], name + suffix)
    propose(cluster[0], f"{name}c", b"once")

    subscriber.reconnect()
    subscriber.wait(lambda: first.copies[f"{name}c"].caught_up, "the group that is left")
    assert (len(first.cursor), first.copies[f"{name}c"].records) == (1, [b"once"])


@pytest.mark.parametrize("kind", ["group", "keyspace"])
def test_the_handshake_tells_of_labels_and_of_a_seal(cluster, name, subscriber, kind):
    before_ms, target = get_time_ms(), {kind: name}
    keyspace = Keyspace(cluster, name, split_at=[b"m"]) if kind == "keyspace" else None
    keyspace or cluster.create_group(name)
    copy = subscriber.follow(**target)
    first = copy.handshake
    assert (first.name, first.complete, list(first.labels), first.metadata) == (name, 0, [], b"")
    assert first.kind == (feed_pb2.SOURCE_KIND_KEYSPACE if keyspace else feed_pb2.SOURCE_KIND_LOG)
    assert (len(first.identity), len(first.lineage)) == (16, 16)
    assert before_ms <= first.anchor_time_ms <= get_time_ms()

    labels = [{"name": "zone", "value": "\u00e9\n"}, {"name": "app", "value": "shop"}]
    request = admin_pb2.LabelSourceRequest(labels=labels, metadata=b"\xff\0", **target)
    cluster[0].admin.LabelSource(request, timeout=30)
    subscriber.wait(lambda: copy.handshake.metadata == b"\xff\0", "the labels")
    assert [label.value for label in copy.handshake.labels] == ["shop", "\u00e9\n"]

    keyspace.fill([b"a", b"z"], b"v") if keyspace else propose(cluster[0], name, b"a", b"z")
    cluster[0].admin.SealSource(admin_pb2.SealSourceRequest(**target), timeout=30)
    with Subscriber(cluster[2]) as other:
        late = other.add(since_time_ms=1, **target)
        other.wait(lambda: late.copy and late.copy.end, "the end")
    subscriber.wait(lambda: copy.end, "the end")
    for each in (copy, late.copy):
        assert (each.end.cause, len(each.rows)) == (feed_pb2.END_CAUSE_COMPLETE, 2)
        assert each.handshake.complete
        assert (each.handshake.identity, each.handshake.lineage) == (first.identity, first.lineage)


def test_a_logs_index_is_carried_untouched_repeated_and_kept_for_retained_rows(
    cluster, name, subscriber
):
    def list_hashes(copy):
        bodies = copy.get("rows") + copy.get("segment")
        return [body.index_hash for body in bodies if getattr(body, "records", True)]

    cluster.create_group(name)
    live = subscriber.follow(group=name)
    assert (live.frames[1].index.hash, live.blobs) == (NO_INDEX, [])
    propose(cluster[0], name, b"none")
    full = set_index(cluster[0], name, b"\xffschema")
    propose(cluster[0], name, b"full")
    delta = set_index(cluster[0], name, b"\0column", base_hash=full)
    propose(cluster[0], name, b"delta")
    subscriber.wait(lambda: len(live.records) == 3, "the records")
    assert list_hashes(live) == [NO_INDEX, full, delta]
    assert live.blobs == [b"\xffschema", b"\0column"]

    newest = set_index(cluster[0], name, b"another")
    trim(cluster[0], name, 2)
    late = subscriber.follow(group=name, contents=True, refresh_interval_ms=1000)
    assert (late.records, list_hashes(late)) == ([b"delta"], [delta])
    blobs = [index.blob for index in late.get("index")]
    assert blobs[:2] == [b"\xffschema", b"\0column"]
    subscriber.wait(
        lambda: [index.hash for index in late.get("index")].count(newest) >= 2, "a repeat"
    )


def test_a_keyspaces_index_is_its_shard_map_and_a_split_is_a_delta(cluster, name, subscriber):
    keyspace = Keyspace(cluster, name, split_at=[b"m/"], unit_depth=1)
    copy = subscriber.follow(keyspace=name, refresh_interval_ms=1000)
    full = copy.frames[1].index
    assert (full.base_hash, copy.boundaries, copy.layout.unit_depth) == (b"", [b"m/"], 1)

    keyspace.split(key=b"t/")
    subscriber.wait(lambda: copy.boundaries == [b"m/", b"t/"], "the split")
    [delta] = (index for index in copy.get("index") if index.base_hash)
    assert (delta.base_hash, list(delta.shards.boundaries)) == (full.hash, [b"t/"])
    keyspace.fill([b"n/", b"u/"], b"v")
    subscriber.wait(lambda: len(copy.keys) == 2, "rows under the new index")
    subscriber.wait(lambda: not copy.get("index")[-1].base_hash, "the full index again")
    assert list(copy.get("index")[-1].shards.boundaries) == [b"m/", b"t/"]


def test_a_position_does_not_grow_with_the_number_of_shards(cluster, name, subscriber):
    sizes = []
    for count in (2, 16):
        keyspace = Keyspace(cluster, f"{name}-{count}", hashed=True, shards=count, replicas=1)
        copy = subscriber.follow(keyspace=keyspace.name)
        keyspace.fill((b"%d" % number for number in range(100)), b"v")
        subscriber.wait(lambda copy=copy: len(copy.keys) == 100, "the keys")
        assert (copy.layout.hashed, len(copy.boundaries)) == (True, count - 1)
        sizes.append(max(rows.position.ByteSize() for rows in copy.get("rows")))
    # A part names its range, and an inner one has two ends.
    assert sizes[1] <= sizes[0] + 16


def test_a_transaction_is_never_torn_and_has_previous_values_on_request(cluster, name, subscriber):
    keyspace = Keyspace(cluster, name, no_split=True)
    values = {b"%d" % number: os.urandom(MIB) for number in range(5)}
    for key, value in values.items():
        keyspace.call("Put", key=key, value=value)
    plain = subscriber.follow(keyspace=name)
    live = subscriber.follow(keyspace=name, previous_values=True)
    start = live.selection.cursor

    operations = [{"put": {"key": key, "value": b"new"}} for key in values]
    keyspace.call("Txn", then_operations=[*operations, {"delete": {"key": b"0"}}])
    past = subscriber.follow(keyspace=name, previous_values=True, cursor=start)
    subscriber.wait(lambda: plain.rows and live.rows, "the transaction")
    for copy in (plain, live, past):
        [changes] = copy.batches
        assert len({change.revision for change in changes}) == 1
        assert copy.values == dict.fromkeys(list(values)[1:], b"new")
    assert not any(change.HasField("previous") for change in plain.rows)
    for copy in (live, past):
        assert all(change.previous.value == values[change.key] for change in copy.rows[1:5])
        assert any(body.continued for body in copy.get("rows") + copy.get("segment"))


def test_many_prefixes_get_past_a_transaction_that_is_larger_than_a_page(cluster, name, subscriber):
    keyspace = Keyspace(cluster, name, no_split=True)
    keys = [b"%02d" % number for number in range(40)]
    keyspace.call("Put", key=b"unwatched", value=b"v")
    operations = [{"put": {"key": key, "value": b"v"}} for key in keys]
    keyspace.call("Txn", then_operations=[*operations, {"put": {"key": b"x", "value": bytes(MIB)}}])

    selections = [subscriber.add(keyspace=name, key_prefix=key, after_revision=0) for key in keys]
    subscriber.reconnect()  # Sends them in one request, so that they are behind together.
    assert [list(copy.keys) for copy in subscriber.catch_up(*selections)] == [[key] for key in keys]


def test_a_quiet_group_gives_empty_frames_and_its_clock_and_stays_asleep(cluster, name, subscriber):
    def is_quiet():
        return all(replica.quiet for replica in cluster.get_group(name).replicas)

    cluster.create_group(name, voters=["n1", "n2"])
    with Subscriber(cluster[2]) as remote:
        followed = [
            (each, each.follow(group=name, refresh_interval_ms=1000, **OFTEN))
            for each in (subscriber, remote)
        ]
        wait_until(is_quiet, "the group to go quiet")
        for each, copy in followed:
            count = len(copy.get("clock_offset"))
            while len(copy.get("clock_offset")) < count + 2:
                each.wait_for_frames(copy, 1)
                assert is_quiet()
            assert len(copy.get("rows")) > len(copy.get("clock_offset"))
            assert not copy.rows
            assert not copy.get("stall")

        # The newest offset turns a record's timeline into the wall clock.
        propose(cluster[0], name, b"wakes")
        for each, copy in followed:
            [record] = each.wait(lambda copy=copy: copy.rows, "the record")
            offset_ms = copy.get("clock_offset")[-1].offset_ms
            wall_ms = copy.handshake.anchor_time_ms + record.timeline_ms + offset_ms
            assert abs(wall_ms - record.time_ms) < 1000


def test_catching_up_is_segments_and_then_rows_with_no_gap_and_no_repeat(cluster, name, subscriber):
    keyspace = Keyspace(cluster, name, split_at=[b"1"])
    lease = keyspace.call("GrantLease", key=b"0leased", ttl_ms=600_000).lease.id
    keyspace.call("Put", key=b"0leased", value=b"v", lease=lease)
    keyspace.call("Put", key=b"timed", value=b"", ttl_ms=600_000)
    for value in (b"a", b"b"):
        keyspace.fill((b"%04d" % number for number in range(0, 2000, 2)), value * 2 * KIB)
    keyspace.delete(prefix=b"000")

    start = {"keyspace": name, "since_time_ms": 1, "previous_values": True}
    with Counters(keyspace, [b"0count", b"count"]) as counters:
        packed = subscriber.follow(**start)
        plain = subscriber.follow(history_as_rows=True, **start)
        cut = subscriber.follow(keyspace=name, contents=True)
        counters.wait_for_progress()
        subscriber.wait(lambda: any(rows.changes for rows in packed.get("rows")), "live rows")
    values = keyspace.read()
    subscriber.wait(lambda: packed.values == plain.values == cut.values == values, "all keys")

    def sort(copy):
        return sorted(copy.rows, key=lambda change: (change.key, change.revision))

    assert sort(packed) == sort(plain)
    assert cut.keys == plain.keys
    assert not plain.get("segment")
    segments = packed.get("segment")
    assert sum(segment.decoded_bytes for segment in segments) > 4 * MIB
    assert sum(len(segment.data) for segment in segments) < MIB
    cuts = [one for one in cut.get("segment") if one.kind == feed_pb2.SEGMENT_KIND_CONTENTS]
    assert sorted(one.range.start for one in cuts if not one.continued) == [b"", b"1"]


def test_a_subscriber_starts_from_now_a_cursor_a_time_or_the_contents(cluster, name, subscriber):
    keyspace, group = Keyspace(cluster, name, no_split=True), f"{name}-log"
    cluster.create_group(group)

    def write(value):
        propose(cluster[0], group, value)
        return keyspace.call("Put", key=b"key", value=value).revision

    def follow_both(**start):
        return subscriber.follow(keyspace=name, **start), subscriber.follow(group=group, **start)

    revision = write(b"1")
    since_ms = get_time_ms() + 1
    wait_until(lambda: get_time_ms() > since_ms, "the clock")
    keys_cursor, log_cursor = (copy.selection.cursor for copy in follow_both())
    write(b"2")
    starts = {
        b"3": follow_both(),
        b"23": (
            *follow_both(since_time_ms=since_ms),
            subscriber.follow(keyspace=name, cursor=keys_cursor),
            subscriber.follow(keyspace=name, after_revision=revision),
            subscriber.follow(group=group, cursor=log_cursor, contents=True),
            subscriber.follow(group=group, from_offset=1),
        ),
        b"123": follow_both(since_time_ms=since_ms - 3_600_000),
    }
    keys, log = follow_both(contents=True)
    assert (keys.values, keys.rows, log.records) == ({b"key": b"2"}, [], [b"1", b"2"])
    write(b"3")

    def join(copy):
        is_log = copy.handshake.name == group
        return b"".join(copy.records if is_log else (row.current.value for row in copy.rows))

    for expected, copies in starts.items():
        for copy in copies:
            subscriber.wait(lambda copy=copy: join(copy).endswith(b"3"), "the last write")
            assert join(copy) == expected


def test_a_reader_that_is_behind_gets_the_checkpoint_first(cluster, name, subscriber):
    cluster.create_group(name)
    cursor = subscriber.follow(group=name).selection.cursor
    token = propose(cluster[0], name, b"a", b"b").token
    propose(cluster[0], name, b"c")
    state = os.urandom(3 * MIB // 2)
    request = log_pb2.WriteCheckpointRequest(
        group=name, token=token, trim=True, data=state, sha256=hashlib.sha256(state).digest()
    )
    cluster[0].log.WriteCheckpoint(iter([request]), timeout=30)

    for start in ({"cursor": cursor}, {"contents": True}):
        copy = subscriber.follow(group=name, **start)
        assert (copy.checkpoint, copy.records) == (state, [b"c"])
    assert subscriber.follow(group=name, from_offset=2).checkpoint is None


def test_a_cursor_that_is_too_old_or_of_another_history_is_refused(cluster, name, subscriber):
    keyspace, group = Keyspace(cluster, name), f"{name}-log"
    cluster.create_group(group)
    keys, log = subscriber.follow(keyspace=name), subscriber.follow(group=group)
    for copy in (keys, log):
        subscriber.drop(copy.selection)
    for value in (b"1", b"2", b"3"):
        propose(cluster[0], group, value)
        revision = keyspace.call("Put", key=b"key", value=value).revision
    keyspace.call("Compact", revision=revision)
    trim(cluster[0], group, 2)
    old_keys = {"keyspace": name, "cursor": keys.selection.cursor}
    old_log = {"group": group, "cursor": log.selection.cursor}
    for start in (old_keys, old_log, {"group": group, "from_offset": 1}):
        error = subscriber.fail(**start)
        assert (error.reason, error.code) == ("COMPACTED", CODES["COMPACTED"].value[0])

    delete_group(cluster[0], group)
    cluster.create_group(group)
    cluster.cli("keyspace", "delete", name, "--yes")
    cluster.create_keyspace(name)
    assert subscriber.fail(**old_log).reason == "LINEAGE_MISMATCH"
    assert subscriber.fail(**old_keys).reason == "LINEAGE_MISMATCH"
    assert subscriber.follow(group=group).handshake.identity != log.handshake.identity


def test_a_bad_selection_is_refused_and_the_stream_goes_on(cluster, name, subscriber):
    cluster.create_group(name)
    log = subscriber.follow(group=name)
    [position] = log.selection.cursor
    narrow = subscriber.follow(keyspace="", key_prefix=name.encode())
    invalid = [
        {},
        {"group": ""},
        {"group": "no\nname"},
        {"group": "catalog"},
        {"group": "default:0"},
        {"group_prefix": "x" * 129},
        {"group": name, "key_prefix": b"k"},
        {"group": name, "after_revision": 1},
        {"group_prefix": name, "from_offset": 0},
        {"keyspace": "", "from_offset": 0},
        {"keyspace": Keyspace(cluster, f"{name}-keys").name, "after_revision": 1},
        {"keyspace": "", "cursor": narrow.selection.cursor},
        {"group": name, "cursor": [b""]},
        {"group": name, "cursor": [position[:-1]]},
        {"group": name, "cursor": [position[:5] + bytes([position[5] ^ 1]) + position[6:]]},
        {"group": name, "interval_ms": 99},
        {"group": name, "interval_ms": 60_001},
        {"group": name, "refresh_interval_ms": 999},
    ]
    for fields in invalid:
        error = subscriber.fail(**fields)
        assert (error.reason, error.code) == ("INVALID_ARGUMENT", 3), fields
        assert error.message.isprintable()
    for fields in ({"key_prefix": b"k" * (16 * KIB + 1)}, {"cursor": [b""] * 65_537}):
        assert subscriber.fail(keyspace="", **fields).reason == "TOO_LARGE"
    for kind in ("group", "keyspace"):
        error = subscriber.fail(**{kind: f"{name}-absent"})
        assert error.reason == "NOT_FOUND"
        assert f"{name}-absent" in error.message

    subscriber.send(drop=[999], add=[log.selection.message])
    assert subscriber.wait(lambda: log.selection.refusal, "a refusal").reason == "ALREADY_EXISTS"
    propose(cluster[0], name, b"still here")
    subscriber.wait(lambda: log.records == [b"still here"], "the record")

    subscriber.add(keyspace="", cursor=[bytes(4 * MIB + 64 * KIB)])
    with pytest.raises(grpc.RpcError) as caught:
        subscriber.wait(lambda: False, "the end of the stream")
    assert get_reason(caught.value) == "TOO_LARGE"


def test_no_progress_overtakes_a_backlog_and_a_watch_without_events_has_some(
    cluster, name, subscriber
):
    keyspace = Keyspace(cluster, name, no_split=True)
    keys = [b"busy/%d" % number for number in range(500)]
    for value in (b"a", b"b", b"c", b"d"):
        keyspace.fill(keys, value * 2 * KIB)
    revision = keyspace.call("Put", key=b"busy/last", value=b"v").revision

    start = {"keyspace": name, "after_revision": 0, "history_as_rows": True, **OFTEN}
    selections = [subscriber.add(key_prefix=prefix, **start) for prefix in (b"busy/", b"idle/")]
    busy, idle = subscriber.catch_up(*selections)
    assert len(busy.batches) > 1
    assert (len(busy.rows), idle.rows) == (4 * len(keys) + 1, [])
    assert max(rows.revision for rows in idle.get("rows")) == revision
