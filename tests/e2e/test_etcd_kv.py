"""etcd's KV and Lease services where they meet our bounds, our nodes and our own API.

tests/etcd compares their every reply with a real etcd's.
"""

import contextlib
import queue

import grpc
import pytest

from harness import Cluster, kv_pb2, wait_until
from harness.etcd_api import Etcd, etcd_error, prefix_end, rpc_pb2

MIB = 1 << 20
SORT = rpc_pb2.RangeRequest


@pytest.fixture(scope="module")
def tenant(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("tenant")) as cluster:
        cluster.start()
        cluster.create_keyspace("etcd", etcd=True)
        yield cluster


@pytest.fixture(scope="module")
def clients(tenant):
    options = [("grpc.max_receive_message_length", -1)]
    with contextlib.ExitStack() as stack:
        yield [Etcd(stack.enter_context(node.open_channel(options))) for node in tenant.nodes]


@pytest.fixture
def etcd(clients):
    return clients[0]


@pytest.fixture
def span(name):
    prefix = f"{name}/".encode()
    return prefix, prefix_end(prefix)


def put_all(etcd, keys, value=b"", **fields):
    for first in range(0, len(keys), 128):
        puts = [{"request_put": dict(key=key, value=value, **fields)} for key in keys[first:][:128]]
        etcd.call("Txn", success=puts)


def test_pages_count_what_is_left_whichever_node_is_asked(clients, span):
    start, end = span
    keys = [start + b"%04d" % number for number in range(1000)]
    put_all(clients[0], keys)
    revision = clients[0].range(start).header.revision
    clients[0].delete(keys[500], keys[900])
    # The second list meets the counts that the first has left, from before their start.
    for limit in (70, 330):
        for number, first in enumerate(range(0, len(keys), limit)):
            after = keys[first - 1] + b"\0" if first else start
            page = clients[number % 3].range(after, end, limit=limit, revision=revision)
            assert [pair.key for pair in page.kvs] == keys[first : first + limit]
            assert (page.count, page.more) == (len(keys) - first, first + limit < len(keys))
    assert clients[0].range(start, end, limit=1).count == 600


@pytest.mark.release  # It moves 200 MiB, which takes the sanitizers ten times as long.
def test_ranges_beyond_one_read_of_the_shard(etcd, span):
    start, end = span
    keys = [start + b"%02d" % number for number in range(62)]
    revisions = [etcd.put(key, bytes([key[-1]]) * MIB).header.revision for key in keys]

    whole = etcd.range(start, keys[9])
    assert [(pair.key, pair.value) for pair in whole.kvs] == [
        (key, bytes([key[-1]]) * MIB) for key in keys[:9]
    ]
    assert etcd.range(start, end, count_only=True).count == 62
    latest = etcd.range(start, end, limit=2, sort_target=SORT.MOD, sort_order=SORT.DESCEND)
    assert ([pair.key for pair in latest.kvs], latest.count) == ([keys[61], keys[60]], 62)
    late = etcd.range(start, end, limit=2, min_mod_revision=revisions[20])
    assert ([pair.key for pair in late.kvs], late.more, late.count) == (keys[20:22], True, 62)

    page = etcd.range(start, end, limit=10_000)
    assert 20 <= len(page.kvs) <= 30
    assert [pair.key for pair in page.kvs] == keys[: len(page.kvs)]
    assert (page.more, page.count) == (True, 62)
    with pytest.raises(grpc.RpcError, match="read the range in pages"):
        etcd.range(start, end)

    # Too much for a reply, so it must not happen at all.
    with pytest.raises(grpc.RpcError, match="the reply would hold more than"):
        etcd.delete(start, end, prev_kv=True)
    deleted = etcd.delete(start, end)
    assert (deleted.deleted, deleted.header.revision) == (62, revisions[-1] + 1)


def test_both_apis_share_keys_revisions_and_leases(tenant, etcd, span):
    key, native = span[0], tenant[1].kv
    lease = etcd.call("LeaseGrant", TTL=100).ID
    native.Put(kv_pb2.PutRequest(keyspace="etcd", key=key, value=b"a", lease=lease), timeout=30)
    previous = etcd.put(key, b"b", prev_kv=True, ignore_lease=True).prev_kv
    assert (previous.value, previous.lease) == (b"a", lease)
    item = native.Get(kv_pb2.GetRequest(keyspace="etcd", key=key), timeout=30).item
    assert (item.value, item.version, item.lease) == (b"b", 2, lease)
    assert item.mod_revision == previous.mod_revision + 1


def test_a_key_that_is_too_long_is_refused_and_is_missing(etcd):
    key = b"k" * (16 * 1024 + 1)
    with pytest.raises(grpc.RpcError, match="a key has 1 to 16384 bytes"):
        etcd.put(key)
    assert (etcd.range(key).count, etcd.delete(key).deleted) == (0, 0)


def test_a_transaction_that_nests_too_deeply_is_refused(etcd, span):
    def nest(depth):
        operation = {"request_put": {"key": span[0], "value": b"%d" % depth}}
        for _ in range(depth):
            operation = {"request_txn": {"success": [operation]}}
        return [operation]

    assert etcd.call("Txn", success=nest(14)).succeeded
    with pytest.raises(grpc.RpcError, match="cannot parse the message"):
        etcd.call("Txn", success=nest(15))
    assert etcd.get(span[0]) == b"14"


def test_a_lease_lists_more_keys_than_one_read_holds(etcd, span):
    lease = etcd.call("LeaseGrant", TTL=100, ID=-7).ID
    keys = [span[0] + b"%04d" % number + b"." * 4000 for number in range(600)]
    put_all(etcd, keys, lease=lease)
    assert list(etcd.call("LeaseTimeToLive", ID=-7, keys=True).keys) == keys
    etcd.call("LeaseRevoke", ID=-7)
    assert etcd.range(*span).count == 0
    with etcd_error("NOT_FOUND", "requested lease not found"):
        etcd.put(span[0], lease=-7)


def test_renewals_are_answered_in_order_and_the_stream_ends_after_them(etcd):
    granted = {etcd.call("LeaseGrant", TTL=ttl).ID: ttl for ttl in (100, 200)} | {12345: 0}
    asked = list(granted) * 100
    requests = (rpc_pb2.LeaseKeepAliveRequest(ID=lease) for lease in asked)
    answers = [(each.ID, each.TTL) for each in etcd.lease.LeaseKeepAlive(requests, timeout=60)]
    assert answers == [(lease, granted[lease]) for lease in asked]


def test_a_stream_may_be_dropped_with_renewals_under_way(tenant, etcd):
    lease, requests = etcd.call("LeaseGrant", TTL=100).ID, queue.SimpleQueue()
    for _ in range(500):
        requests.put(rpc_pb2.LeaseKeepAliveRequest(ID=lease))
    stream = etcd.lease.LeaseKeepAlive(iter(requests.get, None), timeout=60)
    assert next(stream).TTL == 100
    stream.cancel()
    requests.put(None)
    assert etcd.call("LeaseTimeToLive", ID=lease).grantedTTL == 100
    tenant.check()


def test_a_lease_that_ends_takes_its_keys_in_one_revision(etcd, span):
    lease = etcd.call("LeaseGrant", TTL=1)
    assert lease.TTL == 2
    put_all(etcd, [span[0] + b"a", span[0] + b"b"], lease=lease.ID)
    revision = etcd.range(*span).kvs[0].mod_revision
    wait_until(lambda: etcd.call("LeaseTimeToLive", ID=lease.ID).TTL == -1, "the lease to end")
    after = etcd.range(*span)
    assert (after.count, after.header.revision) == (0, revision + 1)
