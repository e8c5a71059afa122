"""A node with no replica of a group still takes every call for it."""

import pytest

from harness import Cluster, admin_pb2, common_pb2, kv_pb2, log_pb2, read_keys, read_records

STALE = common_pb2.CONSISTENCY_STALE

pytestmark = pytest.mark.threads


@pytest.fixture(scope="module")
def five_nodes(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("five"), 5) as cluster:
        cluster.start()
        yield cluster


def find_outsider(cluster, group):
    members = {replica.node for replica in cluster.get_group(group).replicas}
    return next(node for node in cluster if node.name not in members)


def test_every_log_call_works_through_a_node_without_a_replica(five_nodes, name):
    five_nodes.create_group(name, voters=["n1", "n2", "n3"])
    outsider = find_outsider(five_nodes, name)
    log = outsider.log

    epoch = log.Claim(log_pb2.ClaimRequest(group=name)).writer_epoch
    log.Propose(log_pb2.ProposeRequest(group=name, records=[b"trimmed"], writer_epoch=epoch))
    records = [b"%d" % i for i in range(300)]
    proposals = (
        log_pb2.ProposeStreamRequest(
            proposal={"group": name, "records": [record], "writer_epoch": epoch}
        )
        for record in records
    )
    assert [each.appended.first_offset for each in log.ProposeStream(proposals)] == [*range(1, 301)]
    log.Trim(log_pb2.TrimRequest(group=name, before_offset=1))
    token = log.Barrier(log_pb2.BarrierRequest(group=name)).token
    log.WaitApplied(log_pb2.WaitAppliedRequest(token=token))

    assert read_records(outsider, name) == records
    assert read_records(outsider, name, consistency=STALE, tokens=[token]) == records


def test_a_keyspace_is_whole_through_nodes_that_hold_only_some_shards(five_nodes, name):
    five_nodes.create_keyspace(name, hashed=True, shards=10)
    shards = five_nodes[0].admin.GetKeyspace(admin_pb2.GetKeyspaceRequest(name=name)).shards
    for node in five_nodes:
        assert 0 < sum(node.name in shard.group.voters for shard in shards) < len(shards)

    values = {b"key %d" % i: b"value %d" % i for i in range(100)}
    for i, (key, value) in enumerate(values.items()):
        request = kv_pb2.PutRequest(keyspace=name, key=key, value=value)
        token = five_nodes[i % 5].kv.Put(request).token
        stale = kv_pb2.GetRequest(keyspace=name, key=key, consistency=STALE, tokens=[token])
        assert five_nodes[(i + 1) % 5].kv.Get(stale).item.value == value
    for node in five_nodes:
        assert read_keys(node, name) == values


def test_a_node_without_a_replica_finds_the_next_leader(make_cluster):
    cluster = make_cluster(5)
    cluster.create_group("log", voters=["n1", "n2", "n3"])
    outsider = find_outsider(cluster, "log")

    def propose(record):
        request = log_pb2.ProposeRequest(group="log", records=[record], request_id=record)
        outsider.log.Propose(request, timeout=30)

    propose(b"before")
    cluster.find_leader("log").kill()
    propose(b"after")
    assert read_records(outsider, "log") == [b"before", b"after"]
