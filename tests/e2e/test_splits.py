"""Shards split on command, by size and by load, and clients notice nothing."""

import random
import time

import pytest

from harness import admin_pb2, refused, wait_until
from harness.shards import Counters, Keyspace

KIB = 1024
MIB = 1024 * KIB
LAYOUTS = pytest.mark.parametrize(
    "layout", [{}, {"hashed": True, "shards": 1}], ids=["ordered", "hashed"]
)


def make_keys(count, stem=b"key/"):
    return [b"%s%06d" % (stem, number) for number in range(count)]


@LAYOUTS
def test_split_on_command_halves_a_shard_under_writes(cluster, name, layout):
    keyspace = Keyspace(cluster, name, **layout)
    keys = make_keys(2000)
    keyspace.fill(keys, b"v" * 100)
    first_page = keyspace.call("Scan", prefix=b"key/", limit=700)

    with Counters(keyspace, [b"a", b"b", b"y", b"z"]) as counters:
        counters.wait_for_progress()
        keyspace.split(group=keyspace.get_shards()[0].group.name)
        shards = keyspace.wait_for_shards(lambda shards: len(shards) == 2)
        counters.wait_for_progress()

    counts = [keyspace.count_keys(shard) for shard in shards]
    assert sum(counts) == len(keys) + 4
    assert min(counts) > 0.4 * len(keys)
    rest = keyspace.call("Scan", prefix=b"key/", page_token=first_page.next_page_token, limit=1)
    assert rest.items[0].key == keys[700]
    assert set(keyspace.read()) == {*keys, *counters.counts}


@pytest.mark.threads
def test_leases_deadlines_and_request_ids_go_to_the_child(cluster, name):
    keyspace = Keyspace(cluster, name, unit_depth=1)
    keyspace.fill([b"a/gone", b"z/gone"], b"old")
    deletion = {"range": {"start": b"a"}, "request_id": b"delete"}
    assert keyspace.call("Delete", **deletion).deleted == 2
    lease = keyspace.call("GrantLease", key=b"z/", ttl_ms=60_000).lease.id
    put = {"key": b"z/leased", "value": b"first", "lease": lease, "request_id": b"put"}
    first = keyspace.call("Put", **put)
    keyspace.call("Put", key=b"z/leased", value=b"second", lease=lease)
    started = time.monotonic()
    keyspace.fill([b"a/timed", b"z/timed"], b"soon gone", ttl_ms=2000)

    keyspace.split(key=b"m")
    keyspace.wait_for_shards(lambda shards: len(shards) == 2)

    again = keyspace.call("Put", **put)
    assert again.revision == first.revision
    assert keyspace.call("Delete", **deletion).deleted == 2
    for node in cluster.nodes:
        tokens = [first.token, again.token]
        found = keyspace.call("Get", node, key=b"z/leased", tokens=tokens)
        assert (found.item.value, found.item.version) == (b"second", 2)
    with refused("COMPACTED"):
        keyspace.call("Get", key=b"z/leased", revision=first.revision)
    assert not keyspace.call("Get", key=b"a/timed", revision=first.revision).found

    wait_until(lambda: list(keyspace.read()) == [b"z/leased"], "the timed keys to expire")
    assert time.monotonic() - started >= 2
    assert keyspace.call("KeepLeaseAlive", key=b"z/", id=lease).lease.key_count == 1
    assert keyspace.call("RevokeLease", key=b"z/", id=lease).deleted == 1


def test_shards_split_by_size_and_one_huge_unit_raises_an_alarm(make_cluster):
    cluster = make_cluster(flags=["--split-size", "128KiB"])
    keys = make_keys(600, stem=b"")
    growing = [Keyspace(cluster, "ordered"), Keyspace(cluster, "hashed", hashed=True, shards=1)]
    lumpy = Keyspace(cluster, "lumpy", unit_depth=1)
    lumpy.fill([b"a/small", *make_keys(200, stem=b"huge/"), b"z/small"], b"v" * KIB)
    for keyspace in growing:
        keyspace.fill(keys, b"v" * KIB)

    for keyspace in growing:
        shards = keyspace.wait_for_shards(
            lambda shards, keyspace=keyspace: max(map(keyspace.count_keys, shards)) < 128
        )
        assert min(map(keyspace.count_keys, shards)) > 128 / 4
        assert list(keyspace.read()) == keys

    def list_alarms():
        return cluster[0].admin.ListAlarms(admin_pb2.ListAlarmsRequest()).alarms

    [alarm] = wait_until(list_alarms, "an alarm")
    [shard] = lumpy.get_shards()
    assert (alarm.kind, alarm.group) == (admin_pb2.ALARM_KIND_OVERSIZED, shard.group.name)
    lumpy.call("Put", key=b"huge/more", value=b"still taken")
    lumpy.delete(prefix=b"huge/")
    wait_until(lambda: not list_alarms(), "the alarm to end")


def test_spread_load_splits_a_shard_and_one_hot_unit_does_not(make_cluster):
    cluster = make_cluster(flags=["--split-rate", "10", "--split-delay", "1s"])
    spread, focused = (Keyspace(cluster, name, unit_depth=1) for name in ("spread", "focused"))
    focused.fill([b"a/cold", b"z/cold"], b"v")
    with (
        Counters(focused, [b"hot/1", b"hot/2"], pause_s=0),
        Counters(spread, [b"a/1", b"b/1", b"c/1", b"d/1"], pause_s=0),
    ):
        spread.wait_for_shards(lambda shards: len(shards) > 2)
    assert len(focused.get_shards()) == 1


@pytest.mark.slow
def test_splits_survive_kills_and_a_node_that_sleeps_through_them(make_cluster):
    cluster = make_cluster(flags=["--split-size", "64KiB"])
    keyspace = Keyspace(cluster, "growing")
    keys = make_keys(600)
    rounds = [keys[i::3] for i in range(3)]
    counted = [key + b"/count" for key in keys[::150]]

    with Counters(keyspace, counted, retrying=True, pause_s=0.02) as counters:
        for batch in rounds[:2]:
            wait_for_split = keyspace.expect_reshaping()
            keyspace.fill(batch, b"v" * KIB)
            victim = wait_for_split()
            time.sleep(random.uniform(0, 0.1))
            victim.kill()
            victim.start()
            counters.wait_for_progress()
        cluster[2].kill()
        counters.wait_for_progress()
        keyspace.fill(rounds[2], b"v" * KIB)
        keyspace.wait_for_shards(lambda shards: max(map(keyspace.count_keys, shards)) < 64)
        cluster[2].start()

    keyspace.assert_replicas_agree()
    assert set(keyspace.read()) == {*keys, *counted}


@pytest.mark.release
@pytest.mark.slow
def test_split_of_64_mib_in_values_of_1_kib_pauses_for_under_a_second(make_cluster):
    """The pause grows with the number of keys and request ids, so small values take longer."""
    cluster = make_cluster(flags=["--split-size", "0"])
    keyspace, neighbour = Keyspace(cluster, "large"), Keyspace(cluster, "neighbour")
    keyspace.fill(make_keys(64 * MIB // (10 + KIB)), random.randbytes(KIB))

    with Counters(keyspace, [b"a", b"z"]) as own, Counters(neighbour, [b"other"]) as others:
        own.wait_for_progress()
        keyspace.split(group=keyspace.get_shards()[0].group.name)
        keyspace.wait_for_shards(lambda shards: len(shards) == 2)
        own.wait_for_progress()

    longest_s = own.longest_round_s | others.longest_round_s
    print(f"longest write and read, in seconds: {longest_s}")
    assert longest_s[b"z"] < 1
    assert max(longest_s[b"a"], longest_s[b"other"]) < 0.5
