"""Leases and plain times to live, on real clocks."""

import time

import pytest

from harness import kv_pb2, refused, wait_until

HOUR_MS = 3_600_000


class Space:
    """A new keyspace, reached through one node."""

    def __init__(self, cluster, name, **spec):
        cluster.create_keyspace(name, **spec)
        self.name, self.kv = name, cluster[0].kv

    def call(self, method, **fields):
        request = getattr(kv_pb2, f"{method}Request")(keyspace=self.name, **fields)
        return getattr(self.kv, method)(request, timeout=30)

    def grant(self, ttl_ms=HOUR_MS, **fields):
        return self.call("GrantLease", ttl_ms=ttl_ms, **fields).lease.id

    def put(self, key, **fields):
        return self.call("Put", key=key, **fields)

    def list_keys(self):
        return [item.key for item in self.call("Scan").items]


@pytest.fixture
def space(cluster, name):
    return Space(cluster, name, no_split=True)


def test_revoking_a_lease_deletes_its_keys_in_one_revision(space):
    lease = space.grant()
    for key in (b"c", b"a", b"b", b"taken-off", b"deleted"):
        space.put(key, lease=lease)
    space.put(b"taken-off")
    revision = space.call("Delete", key=b"deleted").revision

    assert space.call("Get", key=b"a").item.lease == lease
    assert space.call("Txn", compares=[{"key": b"a", "lease": lease}]).succeeded
    shown = space.call("GetLease", id=lease, list_keys=True, start_after=b"a")
    assert (shown.lease.ttl_ms, shown.lease.key_count, shown.keys) == (HOUR_MS, 3, [b"b", b"c"])
    assert 0 < shown.lease.remaining_ms <= HOUR_MS

    revoked = space.call("RevokeLease", id=lease, request_id=b"end")
    assert (revoked.deleted, revoked.revision) == (3, revision + 1)
    assert space.call("RevokeLease", id=lease, request_id=b"end") == revoked
    assert space.list_keys() == [b"taken-off"]
    for method in ("RevokeLease", "KeepLeaseAlive", "GetLease"):
        with refused("NOT_FOUND"):
            space.call(method, id=lease)
    with refused("NOT_FOUND"):
        space.put(b"late", lease=lease)


@pytest.mark.threads
def test_a_lease_ends_by_itself_but_not_before_its_last_renewal_runs_out(space):
    lease = space.grant(3000)
    space.put(b"k", lease=lease)
    wait_until(lambda: space.call("GetLease", id=lease).lease.remaining_ms < 2500, "time to pass")

    renewed_at = time.monotonic()
    assert space.call("KeepLeaseAlive", id=lease).lease.remaining_ms == 3000
    wait_until(lambda: not space.list_keys(), "the lease to end")
    assert time.monotonic() - renewed_at > 2.99
    with refused("NOT_FOUND"):
        space.call("KeepLeaseAlive", id=lease)


def test_a_ttl_works_on_any_shard_and_a_later_put_replaces_it(cluster, name):
    space = Space(cluster, name, hashed=True, shards=4)
    puts = [{"key": b"%d" % number, "ttl_ms": 300} for number in range(20)]
    puts += [{"key": b"0"}, {"key": b"1", "ttl_ms": HOUR_MS}]
    space.call("Batch", operations=[{"put": put} for put in puts])

    wait_until(lambda: space.list_keys() == [b"0", b"1"], "the other keys to expire")
    assert space.call("Get", key=b"0").item.remaining_ms == 0
    assert 300 < space.call("Get", key=b"1").item.remaining_ms <= HOUR_MS


@pytest.mark.parametrize("layout", [{"split_at": [b"b/"]}, {"hashed": True, "shards": 4}])
def test_a_lease_covers_one_unit(cluster, name, layout):
    space = Space(cluster, name, unit_depth=1, **layout)
    lease = space.grant(key=b"c/any")
    space.put(b"c/1", lease=lease)
    space.put(b"c/2/x", lease=lease)
    for stray in (b"a/1", b"c", b"d/1"):
        with refused("CROSS_SHARD"):
            space.put(stray, lease=lease)
    with refused("CROSS_SHARD"):
        space.call("KeepLeaseAlive", key=b"d/", id=lease)
    for fields in ({}, {"key": b"c/", "id": 7}):
        with refused("INVALID_ARGUMENT"):
            space.grant(**fields)
    assert space.call("RevokeLease", key=b"c/", id=lease).deleted == 2


def test_a_grant_may_choose_its_id_or_be_repeated(space):
    assert space.grant(id=2**63 - 1) == 2**63 - 1
    with refused("ALREADY_EXISTS"):
        space.grant(id=2**63 - 1)
    assert space.grant(request_id=b"id") == space.grant(request_id=b"id") != space.grant()
    for fields in ({"ttl_ms": 0}, {"ttl_ms": 10**13 + 1}, {"id": 2**63}):
        with refused("INVALID_ARGUMENT"):
            space.grant(**fields)
    with refused("INVALID_ARGUMENT"):
        space.call("GetLease")


def test_a_long_list_of_keys_comes_in_parts(space):
    lease = space.grant()
    keys = [b"%03d" % number + b"-" * 16_000 for number in range(100)]
    space.call("Batch", operations=[{"put": {"key": key, "lease": lease}} for key in keys])

    first = space.call("GetLease", id=lease, list_keys=True)
    rest = space.call("GetLease", id=lease, list_keys=True, start_after=first.keys[-1])
    assert (first.more, rest.more) == (True, False)
    assert [*first.keys, *rest.keys] == keys


def test_deadlines_and_request_ids_outlast_the_death_of_every_node(make_cluster):
    cluster = make_cluster()
    space = Space(cluster, "kept", no_split=True)
    space.put(b"lasting", lease=space.grant())
    first = space.put(b"plain", request_id=b"id")
    brief = space.grant(2500)
    puts = [{"key": b"leased", "lease": brief}, {"key": b"timed", "ttl_ms": 2500}]
    space.call("Txn", then_operations=[{"put": put} for put in puts])

    cluster.kill()
    cluster.start()
    space.kv = cluster[1].kv
    assert space.put(b"plain", request_id=b"id") == first
    wait_until(lambda: space.list_keys() == [b"lasting", b"plain"], "the deadlines to pass")
