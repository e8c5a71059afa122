"""Single keys, earlier revisions, transactions, batches and request ids, through grpcio."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import admin_pb2, common_pb2, kv_pb2, refused, wait_until

MIB = 1024 * 1024
STALE = common_pb2.CONSISTENCY_STALE


class Space:
    """A new keyspace, written through one node and read through another."""

    def __init__(self, cluster, name, **spec):
        cluster.create_keyspace(name, **spec)
        self.name, self.writer, self.reader = name, cluster[0].kv, cluster[1].kv

    def put(self, key, value=b"", **fields):
        return self.writer.Put(
            kv_pb2.PutRequest(keyspace=self.name, key=key, value=value, **fields)
        )

    def get(self, key, **fields):
        return self.reader.Get(kv_pb2.GetRequest(keyspace=self.name, key=key, **fields))

    def delete(self, **fields):
        return self.writer.Delete(kv_pb2.DeleteRequest(keyspace=self.name, **fields))

    def compact(self, revision, **fields):
        request = kv_pb2.CompactRequest(keyspace=self.name, revision=revision, **fields)
        return self.writer.Compact(request)

    def txn(self, compares=(), then=(), otherwise=(), **fields):
        request = kv_pb2.TxnRequest(
            keyspace=self.name,
            compares=compares,
            then_operations=then,
            else_operations=otherwise,
            **fields,
        )
        return self.writer.Txn(request)

    def batch(self, operations):
        return self.writer.Batch(kv_pb2.BatchRequest(keyspace=self.name, operations=operations))


def put(key, value=b"", **fields):
    return {"put": {"key": key, "value": value, **fields}}


def get(key, **fields):
    return {"get": {"key": key, **fields}}


def get_reasons(batch):
    return [result.error.reason for result in batch.results]


@pytest.fixture
def space(cluster, name):
    return Space(cluster, name, no_split=True)


@pytest.fixture
def hashed(cluster, name):
    return Space(cluster, f"{name}-hashed", hashed=True, shards=4)


def test_the_default_keyspace_serves_on_every_node(cluster, name):
    key = name.encode() + b"\x00\xff"
    for number, node in enumerate(cluster.nodes):
        node.kv.Put(kv_pb2.PutRequest(key=key, value=bytes([number])))
        for reader in cluster.nodes:
            assert reader.kv.Get(kv_pb2.GetRequest(key=key)).item.value == bytes([number])


def test_a_key_counts_its_versions_until_it_is_deleted(space):
    assert space.get(b"k") == kv_pb2.GetResponse(revision=1)
    assert not space.put(b"k", b"one", return_previous=True).HasField("previous")
    assert space.put(b"k", b"two", return_previous=True).previous.value == b"one"
    second = kv_pb2.KeyValue(key=b"k", value=b"two", create_revision=2, mod_revision=3, version=2)
    assert space.get(b"k") == kv_pb2.GetResponse(found=True, item=second, revision=3)

    deleted = space.delete(key=b"k", return_previous=True)
    assert (deleted.deleted, deleted.revision, list(deleted.previous)) == (1, 4, [second])
    again = space.delete(key=b"k")
    assert (again.deleted, again.revision) == (0, 4)

    space.put(b"k")
    item = space.get(b"k").item
    assert (item.value, item.create_revision, item.version) == (b"", 5, 1)


def test_a_stale_read_sees_the_writes_of_its_tokens(hashed):
    for number in range(20):
        key = b"%d" % number
        token = hashed.put(key, key).token
        assert hashed.get(key, consistency=STALE, tokens=[token]).item.value == key
    tokens = hashed.delete(prefix=b"").tokens
    assert not hashed.get(b"7", consistency=STALE, tokens=tokens).found


def test_earlier_revisions_are_read_until_they_are_compacted(space):
    revisions = [space.put(b"k", b"%d" % number).revision for number in range(40)]
    gone = space.delete(key=b"k").revision
    assert not space.get(b"k", revision=1).found
    assert not space.get(b"k", revision=gone).found
    for number, revision in enumerate(revisions):
        assert space.get(b"k", revision=revision).item.value == b"%d" % number

    assert space.compact(revisions[20]).oldest_revision == revisions[20]
    assert space.compact(revisions[5]).oldest_revision == revisions[20]
    assert space.get(b"k", revision=revisions[20]).item.value == b"20"
    with refused("COMPACTED") as error:
        space.get(b"k", revision=revisions[19])
    assert f"oldest is {revisions[20]}" in error.message
    with refused("PRECONDITION_FAILED"):
        space.get(b"k", revision=gone + 1)
    with refused("PRECONDITION_FAILED"):
        space.compact(gone + 1)
    with refused("INVALID_ARGUMENT"):
        space.compact(0)


def test_compact_addresses_one_shard(hashed):
    first = hashed.put(b"k").revision
    second = hashed.put(b"k").revision
    with refused("CROSS_SHARD"):
        hashed.compact(second)
    hashed.compact(second, key=b"k")
    with refused("COMPACTED"):
        hashed.get(b"k", revision=first)


def test_history_is_dropped_by_age_and_the_latest_value_stays(cluster, name):
    space = Space(cluster, name, history=admin_pb2.Retention(max_age_ms=200))
    first = space.put(b"k", b"old").revision
    space.put(b"k", b"new")
    wait_until(
        lambda: get_reasons(space.batch([get(b"k", revision=first)])) == ["COMPACTED"],
        "the first revision to be compacted",
    )
    assert space.get(b"k").item.value == b"new"


def test_keys_and_values_may_be_as_large_as_their_limits(space):
    key, value = b"k" * 16 * 1024, b"v" * 2 * MIB
    space.put(key, value)
    assert space.put(key, value, return_previous=True).previous.value == value
    assert space.delete(prefix=b"k", return_previous=True).previous[0].key == key


@pytest.mark.parametrize(
    ("fields", "reason", "cause"),
    [
        ({"key": b""}, "INVALID_ARGUMENT", "empty"),
        ({"key": b"k" * 16385}, "TOO_LARGE", "16385.*16384"),
        ({"value": b"v" * (2 * MIB + 1)}, "TOO_LARGE", "2097153.*2097152"),
        ({"request_id": b"r" * 129}, "TOO_LARGE", "129.*128"),
        ({"ttl_ms": 2**64 - 1}, "INVALID_ARGUMENT", "ttl_ms"),
        ({"ttl_ms": 5, "lease": 5}, "INVALID_ARGUMENT", "not both"),
        ({"lease": 2**63}, "INVALID_ARGUMENT", "id"),
        ({"keyspace": "never-made"}, "NOT_FOUND", "never-made"),
    ],
    ids=lambda value: "-".join(value) if isinstance(value, dict) else "",
)
def test_a_bad_put_names_its_cause(cluster, name, fields, reason, cause):
    with refused(reason) as error:
        cluster[0].kv.Put(kv_pb2.PutRequest(**{"key": name.encode(), **fields}))
    assert re.search(cause, error.message)
    assert not cluster[0].kv.Get(kv_pb2.GetRequest(key=name.encode())).found


def test_bad_gets_and_deletes_are_refused(space):
    for fields in ({"consistency": 9}, {"tokens": [b"no token"]}):
        with refused("INVALID_ARGUMENT"):
            space.get(b"k", **fields)
    with refused("INVALID_ARGUMENT"):
        space.get(b"")
    backwards = {"start": b"b", "end": b"a"}
    for fields in ({}, {"key": b""}, {"range": backwards}, {"key": b"k", "page_token": b"t"}):
        with refused("INVALID_ARGUMENT"):
            space.delete(**fields)


def test_a_request_id_makes_a_write_take_effect_once(cluster, space):
    first = space.put(b"k", b"one", request_id=b"id")
    space.put(b"k", b"two")
    space.writer = cluster[2].kv
    assert space.put(b"k", b"one", request_id=b"id") == first
    assert space.get(b"k").item.value == b"two"
    with refused("INVALID_ARGUMENT"):
        space.put(b"k", b"other", request_id=b"id")

    deleted = space.delete(key=b"k", request_id=b"delete")
    changed = space.txn(then=[put(b"k", b"three")], request_id=b"txn")
    assert space.delete(key=b"k", request_id=b"delete") == deleted
    assert space.txn(then=[put(b"k", b"three")], request_id=b"txn") == changed
    assert space.get(b"k").revision == changed.revision


def test_compares_test_every_property(space):
    space.put(b"k", b"first")
    space.put(b"k", b"m")

    def holds(key, op, **operand):
        compare = kv_pb2.Compare(key=key, op=f"COMPARE_OPERATOR_{op}", **operand)
        return space.txn([compare]).succeeded

    properties = {"version": 2, "create_revision": 2, "mod_revision": 3, "lease": 0}
    for field, number in properties.items():
        assert holds(b"k", "EQUAL", **{field: number})
        assert holds(b"k", "LESS", **{field: number + 1})
        assert not holds(b"k", "NOT_EQUAL", **{field: number})
        assert not holds(b"k", "GREATER", **{field: number})
        assert holds(b"missing", "UNSPECIFIED", **{field: 0})
    assert holds(b"k", "GREATER", value=b"a")
    assert holds(b"k", "NOT_EQUAL", value=b"z")
    assert not holds(b"missing", "EQUAL", value=b"")
    assert not holds(b"missing", "NOT_EQUAL", value=b"x")


def test_operations_of_a_transaction_see_earlier_ones_and_share_a_revision(space):
    space.put(b"old/1")
    answer = space.txn(
        [{"key": b"old/1", "version": 0}],
        then=[put(b"wrong")],
        otherwise=[
            get(b"new/1"),
            put(b"new/1", b"a"),
            put(b"new/2", b"b"),
            {"delete": {"prefix": b"old/", "return_previous": True}},
            {"scan": {"limit": 1}},
            {"scan": {"count_only": True}},
        ],
    )
    missed, first, second, deleted, page, count = answer.results
    assert (answer.succeeded, answer.revision) == (False, 3)
    assert (missed.get.found, missed.get.revision) == (False, 2)
    assert first.put.revision == second.put.revision == 3
    assert [item.key for item in deleted.delete.previous] == [b"old/1"]
    assert [item.key for item in page.scan.items] == [b"new/1"]
    assert count.scan.count == 2

    rest = kv_pb2.ScanRequest(keyspace=space.name, page_token=page.scan.next_page_token)
    assert [item.key for item in space.reader.Scan(rest).items] == [b"new/2"]


@pytest.mark.threads
def test_racing_compare_and_swaps_lose_no_increment(cluster, space):
    space.put(b"n", b"0")

    def add_ten(node):
        added = 0
        while added < 10:
            item = node.kv.Get(kv_pb2.GetRequest(keyspace=space.name, key=b"n")).item
            request = kv_pb2.TxnRequest(
                keyspace=space.name,
                compares=[{"key": b"n", "mod_revision": item.mod_revision}],
                then_operations=[put(b"n", b"%d" % (int(item.value) + 1))],
            )
            added += node.kv.Txn(request).succeeded

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(add_ten, cluster.nodes * 2))
    assert space.get(b"n").item.value == b"60"


@pytest.mark.parametrize("layout", [{}, {"hashed": True, "shards": 4}], ids=["ordered", "hashed"])
def test_a_transaction_covers_one_unit(cluster, name, layout):
    space = Space(cluster, name, unit_depth=1, **layout)
    space.put(b"b/1")
    answer = space.txn(then=[put(b"a/1"), put(b"a/2/x"), {"scan": {"prefix": b"a/"}}])
    assert answer.results[2].scan.count == 2

    for stray in (put(b"b/2"), get(b"a"), {"scan": {"prefix": b"a"}}, {"delete": {"prefix": b""}}):
        with refused("CROSS_SHARD"):
            space.txn(then=[put(b"a/3")], otherwise=[stray])
    assert not space.get(b"a/3").found
    assert space.txn(then=[{"delete": {"prefix": b"a/"}}]).results[0].delete.deleted == 2
    assert space.get(b"b/1").found


def test_a_refused_transaction_changes_nothing(space):
    revision = space.put(b"big", b"v" * 2 * MIB).revision
    with refused("TOO_LARGE"):
        space.txn(then=[put(b"k"), get(b"big"), put(b"big", return_previous=True)])
    with refused("NOT_FOUND"):
        space.txn(then=[put(b"k"), put(b"big", lease=77)])
    assert space.get(b"k") == kv_pb2.GetResponse(revision=revision)


def test_a_transaction_that_outgrows_a_log_entry_is_refused(space):
    # A prefix is stored as the two ends of its range, so these 3 MiB become 6.
    with refused("TOO_LARGE"):
        space.txn(
            then=[{"put": {"key": b"a"}}] + [{"delete": {"prefix": b"p" * 16384}}] * 192,
            request_id=b"large",
        )
    assert not space.get(b"a").found


def test_the_fullest_reply_of_a_transaction_fits_a_clients_default_limit(space):
    for letter in (b"a", b"b"):
        space.put(letter * 16384)

    def scan_often(count):
        return space.txn(then=[{"scan": {"limit": 1}}] * count)

    assert all(result.scan.next_page_token for result in scan_often(111).results)
    with refused("TOO_LARGE"):
        scan_often(128)


def test_a_malformed_transaction_is_refused(space):
    for arguments in (
        {},
        {"compares": [{"key": b"k"}]},
        {"compares": [{"key": b"k", "op": 9, "version": 1}]},
        {"then": [{}]},
        {"otherwise": [put(b"")]},
        {"then": [put(b"k", request_id=b"id")]},
        {"then": [put(b"k", keyspace="default")]},
        {"then": [get(b"k", consistency=STALE)]},
    ):
        with refused("INVALID_ARGUMENT"):
            space.txn(**arguments)
    with refused("TOO_LARGE"):
        space.txn(then=[put(b"k")] * 1000, otherwise=[put(b"k")] * 25)
    assert space.txn(then=[put(b"k")] * 1024).revision == 2


@pytest.mark.threads
def test_a_batch_reaches_every_shard_and_answers_in_order(hashed):
    keys = [b"key-%d" % number for number in range(1024)]
    written = hashed.batch([put(key, key) for key in keys])
    assert len(written.tokens) == 4
    assert all(result.put.revision > 1 for result in written.results)
    assert hashed.get(keys[-1], consistency=STALE, tokens=written.tokens).found

    read = hashed.batch([get(key) for key in keys])
    assert [result.get.item.value for result in read.results] == keys
    assert not read.tokens


def test_operations_of_a_batch_fail_alone(hashed):
    operations = [put(b"a"), put(b""), {}, {"scan": {}}, get(b"a", revision=99), get(b"a")]
    answer = hashed.batch([*operations, {"delete": {"key": b"a"}}])
    invalid = ["INVALID_ARGUMENT"] * 3
    assert get_reasons(answer) == ["", *invalid, "PRECONDITION_FAILED", "", ""]
    assert answer.results[5].get.found
    assert answer.results[6].delete.deleted == 1
    with refused("INVALID_ARGUMENT"):
        hashed.batch([])
    with refused("TOO_LARGE"):
        hashed.batch([get(b"a")] * 1025)


def test_each_operation_of_a_batch_has_its_own_request_id(hashed):
    operations = [put(b"%d" % number, request_id=b"id-%d" % number) for number in range(12)]
    first = hashed.batch(operations[:6])
    assert hashed.batch(operations).results[:6] == first.results[:]
    assert {hashed.get(b"%d" % number).item.version for number in range(12)} == {1}


def test_a_batch_refuses_what_would_overfill_its_reply_before_doing_it(hashed):
    keys = [b"big-%d" % number for number in range(6)]
    for key in keys:
        hashed.put(key, b"v" * MIB)
    assert sorted(get_reasons(hashed.batch(map(get, keys)))) == [""] * 3 + ["TOO_LARGE"] * 3

    reasons = get_reasons(hashed.batch([put(key, b"new", return_previous=True) for key in keys]))
    assert sorted(reasons) == [""] * 3 + ["TOO_LARGE"] * 3
    assert [hashed.get(key).item.value == b"new" for key in keys] == [not r for r in reasons]
