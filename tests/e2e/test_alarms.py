"""NO_SPACE alarms of quotas and disks: what they stop, what goes on, and how they clear."""

import grpc
import pytest

from harness import admin_pb2 as pb
from harness import get_reason, kv_pb2, log_pb2, read_keys, read_records, refused, wait_until

MIB = 1 << 20
QUOTA = 10_000


def put(node, keyspace, key, size=1):
    return node.kv.Put(kv_pb2.PutRequest(keyspace=keyspace, key=key, value=bytes(size)))


def delete(node, keyspace, key):
    return node.kv.Delete(kv_pb2.DeleteRequest(keyspace=keyspace, key=key))


def append(node, group, record):
    return node.log.Propose(log_pb2.ProposeRequest(group=group, records=[record]))


def clear(via, **fields):
    return via.admin.ClearAlarm(pb.ClearAlarmRequest(**fields)).cleared


def list_alarms(node, page_size=0):
    request, alarms = pb.ListAlarmsRequest(page_size=page_size), []
    while True:
        page = node.admin.ListAlarms(request)
        alarms += page.alarms
        if not page.next_page_token:
            return alarms
        request.page_token = page.next_page_token


def get_alarm_id(cluster, group):
    return cluster.get_group(group).group.alarm.id


def wait_for_alarm(cluster, group):
    return wait_until(lambda: get_alarm_id(cluster, group), f"an alarm of {group}")


def wait_for_no_alarm(cluster, group):
    wait_until(lambda: not get_alarm_id(cluster, group), f"the alarm of {group} to clear")


def test_a_full_shard_refuses_only_what_adds_data(cluster, name):
    kv = cluster[1].kv
    cluster.create_keyspace(name, no_split=True, quota_bytes=QUOTA)
    lease = kv.GrantLease(kv_pb2.GrantLeaseRequest(keyspace=name, ttl_ms=600_000)).lease
    for key in [b"a", b"b", b"c"]:
        put(cluster[0], name, key)
    revision = put(cluster[0], name, b"large", QUOTA).revision
    alarm_id = wait_for_alarm(cluster, f"{name}:0")
    alarm = pb.Alarm(id=alarm_id, kind=pb.ALARM_KIND_NO_SPACE, group=f"{name}:0")
    assert alarm in list_alarms(cluster[2])
    assert alarm in cluster[2].admin.GetStatus(pb.GetStatusRequest()).alarms

    new = {"put": {"key": b"new"}}
    for node in cluster.nodes:
        with refused("NO_SPACE"):
            put(node, name, b"new")
    with refused("NO_SPACE"):
        kv.GrantLease(kv_pb2.GrantLeaseRequest(keyspace=name, ttl_ms=1000))
    with refused("NO_SPACE"):
        kv.Txn(kv_pb2.TxnRequest(keyspace=name, else_operations=[new]))

    operations = [new, {"delete": {"key": b"a"}}, new, {"get": {"key": b"b"}}]
    batch = kv.Batch(kv_pb2.BatchRequest(keyspace=name, operations=operations))
    outcomes = [result.error.reason or result.WhichOneof("kind") for result in batch.results]
    assert (outcomes, len(batch.tokens)) == (["NO_SPACE", "delete", "NO_SPACE", "get"], 1)
    batch = kv.Batch(kv_pb2.BatchRequest(keyspace=name, operations=[new]))
    assert (batch.results[0].error.reason, len(batch.tokens)) == ("NO_SPACE", 0)

    kv.Txn(kv_pb2.TxnRequest(keyspace=name, then_operations=[{"delete": {"key": b"b"}}]))
    kv.KeepLeaseAlive(kv_pb2.KeepLeaseAliveRequest(keyspace=name, id=lease.id))
    kv.RevokeLease(kv_pb2.RevokeLeaseRequest(keyspace=name, id=lease.id))
    kv.Compact(kv_pb2.CompactRequest(keyspace=name, revision=revision))
    assert sorted(read_keys(cluster[2], name)) == [b"c", b"large"]

    successor = cluster.get_others(cluster.find_leader(f"{name}:0"))[0]
    request = pb.TransferLeadershipRequest(group=f"{name}:0", node=successor.name)
    cluster[0].admin.TransferLeadership(request)
    with refused("NO_SPACE"):
        put(successor, name, b"new")
    assert get_alarm_id(cluster, f"{name}:0") == alarm_id

    delete(cluster[0], name, b"large")
    wait_for_no_alarm(cluster, f"{name}:0")
    put(cluster[0], name, b"new")


def test_a_full_log_refuses_proposals_one_by_one_until_it_is_trimmed(cluster, name):
    other = f"{name}-other"
    cluster.create_group(name, quota_bytes=QUOTA)
    cluster.create_group(other)
    append(cluster[0], name, bytes(QUOTA))
    wait_for_alarm(cluster, name)

    with refused("NO_SPACE"):
        append(cluster[1], name, b"more")
    requests = [
        log_pb2.ProposeStreamRequest(proposal={"group": group, "records": [b"streamed"]})
        for group in [name, other, name, name, other]
    ]
    reasons = [answer.error.reason for answer in cluster[1].log.ProposeStream(iter(requests))]
    assert reasons == ["NO_SPACE", "", "NO_SPACE", "NO_SPACE", ""]

    cluster[2].log.Claim(log_pb2.ClaimRequest(group=name))
    cluster[2].log.Trim(log_pb2.TrimRequest(group=name, before_offset=1))
    wait_for_no_alarm(cluster, name)
    assert read_records(cluster[0], name) == []


def test_an_alarm_is_cleared_by_its_own_id_or_by_a_larger_quota(cluster, name):
    cluster.create_keyspace(name)
    shard = f"{name}:0"
    put(cluster[0], name, b"large", QUOTA * 92 // 100)
    put(cluster[0], name, b"small", QUOTA * 10 // 100)
    assert cluster[0].admin.SetQuota(pb.SetQuotaRequest(keyspace=name, quota_bytes=QUOTA)).reached
    first_id = wait_for_alarm(cluster, shard)

    assert clear(cluster[1], group=shard, id=first_id)
    second_id = wait_for_alarm(cluster, shard)
    assert second_id != first_id

    # Below the quota, but not by enough for the alarm to clear by itself.
    delete(cluster[0], name, b"small")
    with refused("PRECONDITION_FAILED"):
        clear(cluster[1], group=shard, id=first_id)
    with refused("NO_SPACE"):
        put(cluster[0], name, b"new")
    assert clear(cluster[1], group=shard, id=second_id)
    put(cluster[0], name, b"small", QUOTA)

    wait_for_alarm(cluster, shard)
    assert cluster[0].admin.SetQuota(pb.SetQuotaRequest(group=shard, quota_bytes=0)).reached
    wait_for_no_alarm(cluster, shard)
    put(cluster[0], name, b"new")


@pytest.mark.parametrize(
    ("method", "request_"),
    [
        ("ClearAlarm", pb.ClearAlarmRequest(node="n1")),
        ("ClearAlarm", pb.ClearAlarmRequest(id=1)),
        ("ClearAlarm", pb.ClearAlarmRequest(id=1, node="n1", expected_lineage={})),
        ("ListAlarms", pb.ListAlarmsRequest(page_token="p1.n1")),
        ("SetQuota", pb.SetQuotaRequest(quota_bytes=1)),
        ("SetQuota", pb.SetQuotaRequest(group="catalog", quota_bytes=1)),
        ("SetQuota", pb.SetQuotaRequest(keyspace="default", expected_generation=1)),
    ],
)
def test_a_bad_request_is_refused(cluster, method, request_):
    with refused("INVALID_ARGUMENT"):
        getattr(cluster[0].admin, method)(request_)


def test_a_low_disk_stops_the_groups_on_it_until_space_is_back_or_it_is_cleared(make_cluster):
    cluster = make_cluster(disks=True, flags=["--min-free-space", "100MiB"])
    disk = cluster["n3"].disk
    cluster.create_group("elsewhere", voters=["n1", "n2"])
    for group in ["full-a", "full-b"]:
        cluster.create_group(group, quota_bytes=1)
        append(cluster[0], group, b"record")
        wait_for_alarm(cluster, group)
    put(cluster[0], "", b"old")

    def wait_for_free_bytes(count):
        """Returns n3's alarm id, once every node has heard of that much."""

        def look(node):
            return node.admin.ListNodes(pb.ListNodesRequest()).nodes[2]

        disk.set_free_bytes(count)
        wait_until(lambda: all(look(node).free_bytes == count for node in cluster), "heartbeats")
        return look(cluster[0]).alarm.id

    def is_writable():
        try:
            return put(cluster[0], "", b"new")
        except grpc.RpcError as error:
            assert get_reason(error) == "NO_SPACE"
            return False

    first_id = wait_for_free_bytes(90 * MIB)
    subjects = [alarm.node or alarm.group for alarm in list_alarms(cluster[1], page_size=1)]
    assert subjects == ["n3", "full-a", "full-b"]
    assert cluster[1].admin.GetStatus(pb.GetStatusRequest()).alarm_count == 3
    wait_until(lambda: not is_writable(), "writes to be refused")
    append(cluster[2], "elsewhere", b"record")
    delete(cluster[2], "", b"old")

    assert wait_for_free_bytes(125 * MIB) == 0
    wait_until(is_writable, "writes to go on")

    second_id = wait_for_free_bytes(90 * MIB)
    assert wait_for_free_bytes(110 * MIB) == second_id != first_id
    with refused("PRECONDITION_FAILED"):
        clear(cluster[0], node="n3", id=first_id)
    assert not is_writable()
    assert clear(cluster[0], node="n3", id=second_id)
    wait_until(is_writable, "writes to go on")
