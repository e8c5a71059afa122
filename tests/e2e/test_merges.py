"""Small, cold shards merge, and clients notice nothing."""

import random
import time

import pytest

from harness import admin_pb2, refused
from harness.shards import Counters, Keyspace

KIB = 1024
FLAGS = ["--split-size", "64KiB", "--merge-delay", "300ms"]
KEYS = [b"%03d/key" % number for number in range(200)]


def grow(keyspace, **fields):
    keyspace.fill(KEYS, b"v" * KIB, **fields)
    return keyspace.wait_for_shards(lambda shards: len(shards) >= 4)


@pytest.mark.threads
@pytest.mark.parametrize("layout", [{}, {"hashed": True, "shards": 1}], ids=["ordered", "hashed"])
def test_shards_merge_after_deletes_with_their_leases_and_request_ids(make_cluster, layout):
    keyspace = Keyspace(make_cluster(flags=FLAGS), "shrinking", unit_depth=1, **layout)
    grow(keyspace)
    puts = []
    for unit in (b"000/", b"070/", b"140/", b"199/"):
        lease = keyspace.call("GrantLease", key=unit, ttl_ms=600_000).lease.id
        put = {"key": unit + b"leased", "value": b"first", "lease": lease, "request_id": b"put"}
        puts.append((put, keyspace.call("Put", **put)))
        keyspace.call("Put", key=put["key"], value=b"second", lease=lease)
        keyspace.call("Put", key=unit + b"timed", value=b"v", ttl_ms=600_000)
    first_page = keyspace.call("Scan", range={"start": b"070/l"}, limit=1)

    with Counters(keyspace, [b"001/count", b"100/count", b"198/count"], pause_s=0.02) as counters:
        keyspace.call("Batch", operations=[{"delete": {"key": key}} for key in KEYS])
        keyspace.wait_for_shards(lambda shards: len(shards) == 1)
        counters.wait_for_progress()

    rest = keyspace.call("Scan", range={"start": b"070/l"}, page_token=first_page.next_page_token)
    assert [item.key for item in rest.items[:3]] == [b"070/timed", b"100/count", b"140/leased"]
    assert 500_000 < rest.items[0].remaining_ms <= 600_000
    for put, first in puts:
        again = keyspace.call("Put", **put)
        assert again.revision == first.revision
        found = keyspace.call("Get", key=put["key"], tokens=[first.token, again.token])
        assert (found.item.value, found.item.version) == (b"second", 2)
        with refused("COMPACTED"):
            keyspace.call("Get", key=put["key"], revision=first.revision)
        assert keyspace.call("RevokeLease", key=put["key"], id=put["lease"]).deleted == 1


def test_shards_merge_after_expiry_but_not_across_a_boundary_that_was_asked_for(make_cluster):
    keyspace = Keyspace(make_cluster(flags=FLAGS), "rolling", split_at=[b"100/"])
    grow(keyspace)
    keyspace.split(key=b"150/")
    keyspace.fill(KEYS, b"v" * KIB, ttl_ms=200)
    shards = keyspace.wait_for_shards(lambda shards: len(shards) == 3)
    assert [shard.range_start for shard in shards] == [b"", b"100/", b"150/"]
    assert not keyspace.read()


@pytest.mark.slow
def test_merge_into_a_neighbour_on_another_node_waits_while_that_is_down(make_cluster):
    cluster = make_cluster(flags=FLAGS)
    keyspace = Keyspace(cluster, "apart", replicas=1, split_at=[b"m"])
    keyspace.fill([b"a", b"z"], b"v")
    keeper, donor = (cluster.find_leader(shard.group.name) for shard in keyspace.get_shards())
    assert keeper is not donor
    keeper.kill()
    request = admin_pb2.UnsplitShardRequest(keyspace=keyspace.name, key=b"m")
    donor.admin.UnsplitShard(request, timeout=30)

    until = time.monotonic() + 2
    while time.monotonic() < until:
        keyspace.call("Put", key=b"z", value=b"served")
        assert not any(shard.group.reshaping for shard in keyspace.get_shards())
        time.sleep(0.05)
    keeper.start()
    keyspace.wait_for_shards(lambda shards: len(shards) == 1)
    assert keyspace.read() == {b"a": b"v", b"z": b"served"}


@pytest.mark.slow
def test_merges_survive_kills(make_cluster):
    cluster = make_cluster(flags=["--split-size", "32KiB", "--merge-delay", "300ms"])
    keyspace = Keyspace(cluster, "shrinking")
    keyspace.fill(KEYS, b"v" * KIB)
    keyspace.wait_for_shards(lambda shards: len(shards) >= 7)
    counted = [key + b"/count" for key in KEYS[::50]]

    with Counters(keyspace, counted, retrying=True, pause_s=0.05) as counters:
        for part in (KEYS[:100], KEYS[100:]):
            wait_for_merge = keyspace.expect_reshaping()
            keyspace.call("Batch", operations=[{"delete": {"key": key}} for key in part])
            victim = wait_for_merge()
            time.sleep(random.uniform(0, 0.02))
            victim.kill()
            victim.start()
            counters.wait_for_progress()
        keyspace.wait_for_shards(lambda shards: len(shards) == 1)

    keyspace.assert_replicas_agree()
    assert keyspace.read() == {key: b"%d" % count for key, count in counters.counts.items()}
