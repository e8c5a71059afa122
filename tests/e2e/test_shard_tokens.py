"""Tokens and page tokens keep their meaning when shards split."""

import pytest

from harness import admin_pb2, common_pb2, kv_pb2, log_pb2, refused

STALE = common_pb2.CONSISTENCY_STALE


def split(node, keyspace, **place):
    request = admin_pb2.SplitShardRequest(keyspace=keyspace, **place)
    assert node.admin.SplitShard(request, timeout=60).reached


def test_tokens_hold_on_either_side_of_a_split_without_a_quorum(make_cluster):
    cluster = make_cluster()
    cluster.create_keyspace("space")
    node, other, sleeper = cluster

    def put(value):
        request = kv_pb2.PutRequest(keyspace="space", key=b"z", value=value, request_id=value)
        return node.kv.Put(request, timeout=30).token

    def get(via, *tokens, timeout=30):
        request = kv_pb2.GetRequest(keyspace="space", key=b"z", consistency=STALE, tokens=tokens)
        return via.kv.Get(request, timeout=timeout).item.value

    parents = put(b"old")
    assert get(sleeper, parents) == b"old"
    sleeper.stop()
    split(node, "space", key=b"m")
    childs = put(b"new")
    assert get(node, childs) == b"new"

    other.kill()
    assert get(node, parents) == b"new"
    node.log.WaitApplied(log_pb2.WaitAppliedRequest(token=parents))

    node.kill()
    sleeper.start()
    assert get(sleeper) == b"old"
    with refused("NO_QUORUM"):
        get(sleeper, childs, timeout=1)
    node.start()
    assert get(sleeper, childs) == b"new"


@pytest.mark.parametrize("layout", [{}, {"hashed": True, "shards": 1}], ids=["ordered", "hashed"])
def test_pages_and_repeated_deletes_are_exact_across_splits(cluster, name, layout):
    cluster.create_keyspace(name, **layout)
    node = cluster[0]
    keys = [b"%03d" % i for i in range(60)]

    def fill(some):
        puts = [{"put": {"key": key}} for key in some]
        node.kv.Batch(kv_pb2.BatchRequest(keyspace=name, operations=puts))

    def split_last():
        shards = node.admin.GetKeyspace(admin_pb2.GetKeyspaceRequest(name=name)).shards
        split(node, name, group=shards[-1].group.name)

    fill(keys)
    scan, listed = kv_pb2.ScanRequest(keyspace=name, limit=25), []
    while len(listed) < len(keys):
        page = node.kv.Scan(scan)
        listed += [item.key for item in page.items]
        scan.page_token = page.next_page_token
        if scan.page_token:
            split_last()
    assert listed == keys

    delete = kv_pb2.DeleteRequest(keyspace=name, prefix=b"", request_id=b"once")
    assert node.kv.Delete(delete).deleted == len(keys)
    fill(keys[10:])
    split_last()
    assert node.kv.Delete(delete).deleted == len(keys)
    assert [item.key for item in node.kv.Scan(kv_pb2.ScanRequest(keyspace=name)).items] == keys[10:]
