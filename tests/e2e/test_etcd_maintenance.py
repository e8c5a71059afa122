"""etcd's Maintenance service: a tenant's own status, alarms and hashes."""

import json

import grpc
import pytest

from harness import admin_pb2, refused, wait_until
from harness.etcd_api import etcd_error, rpc_pb2
from harness.stores import replace_bytes
from harness.stubs import tenant_pb2
from harness.tenants import TenantCluster

QUOTA = 100_000
NOSPACE = rpc_pb2.NOSPACE


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    flags = ["--min-free-space", "100MiB"]
    with TenantCluster(tmp_path_factory.mktemp("tenants"), disks=True, flags=flags) as made:
        made.start()
        yield made


@pytest.fixture(scope="module")
def neighbour(cluster):
    return cluster.create_tenant("neighbour", replicas=1)


def list_alarms(etcd, **fields):
    return [(alarm.alarm, alarm.memberID) for alarm in etcd.call("Alarm", **fields).alarms]


def refuse(code, etcd, method, **fields):
    with pytest.raises(grpc.RpcError) as caught:
        etcd.call(method, **fields)
    assert caught.value.code().name == code
    return caught.value.details()


def test_the_status_is_the_tenants_own(cluster, neighbour, name):
    tenant = cluster.create_tenant(name, quota_bytes=QUOTA)
    revision = tenant[0].put(b"key", bytes(5000)).header.revision
    cluster.cli("group", "transfer", f"{name}:0", "--to", "n2")
    members = {member.name: member.ID for member in tenant[0].call("MemberList").members}
    for etcd, node in zip(tenant, cluster.nodes, strict=True):
        etcd.get(b"key")
        status = etcd.call("Status")
        assert (status.header.revision, status.header.member_id) == (revision, members[node.name])
        assert (status.leader, status.raftTerm) == (members["n2"], 2)
        assert status.raftIndex >= status.raftAppliedIndex >= 2
        assert 10_000 < status.dbSize == status.dbSizeInUse < 10_200, "the key, and its history"
        assert (status.dbSizeQuota, status.errors) == (QUOTA, [])
        assert [int(part) for part in status.version.split(".")] >= [3, 5, 13]

    # Two of the nodes have no replica of this one.
    statuses = [etcd.call("Status") for etcd in neighbour]
    assert {(each.dbSize, each.dbSizeQuota, each.header.revision) for each in statuses} == {
        (1, 0, 1)
    }
    assert len({each.leader for each in statuses} & set(members.values())) == 1
    assert len({etcd.call("HashKV").hash for etcd in neighbour}) == 1

    (shown,) = json.loads(tenant.etcdctl("endpoint", "status", "-w", "json"))
    assert shown["Status"]["leader"] == members["n2"]
    assert "Finished" in tenant.etcdctl("defrag")
    assert "group transfer" in refuse("UNIMPLEMENTED", tenant[1], "MoveLeader", targetID=1)
    assert "raise-version" in refuse("UNIMPLEMENTED", tenant[0], "Downgrade")
    assert "quota set" in refuse("UNIMPLEMENTED", tenant[0], "Alarm", action="ACTIVATE")


@pytest.mark.parametrize(
    "path", ["etcdserverpb.KV/RangeStream", "v3lockpb.Lock/Lock", "v3electionpb.Election/Campaign"]
)
def test_a_call_that_is_left_out_says_so_and_the_connection_goes_on(cluster, neighbour, path):
    for channel in (neighbour.channels[0], cluster[0].channel):
        with refused("UNIMPLEMENTED"):
            list(channel.unary_stream(f"/{path}")(b"", timeout=30))
    assert neighbour[0].get(b"key") is None


@pytest.mark.parametrize("kind", ["shard", "tenant"])
def test_a_full_tenant_gets_out_by_etcds_own_runbook(cluster, neighbour, name, kind):
    tenant = cluster.create_tenant(name)
    etcd = tenant[0]
    etcd.put(b"large", bytes(QUOTA * 93 // 100))
    etcd.put(b"small", bytes(QUOTA * 10 // 100))
    if kind == "shard":
        cluster[0].admin.SetQuota(admin_pb2.SetQuotaRequest(keyspace=name, quota_bytes=QUOTA))
    else:
        quota = tenant_pb2.SetTenantQuotaRequest(keyspace=name, max_bytes=QUOTA)
        cluster[0].admin.SetTenantQuota(quota)
    wait_until(lambda: all(list_alarms(each) == [(NOSPACE, 0)] for each in tenant), "the alarm")
    status = etcd.call("Status")
    assert (status.errors, status.dbSizeQuota) == (["alarm:NOSPACE "], QUOTA)
    assert list_alarms(etcd, alarm="CORRUPT") == list_alarms(neighbour[0]) == []
    assert list_alarms(etcd, action="DEACTIVATE", alarm=NOSPACE) == []
    assert list_alarms(neighbour[0], action="DEACTIVATE", alarm=NOSPACE) == []
    with etcd_error("RESOURCE_EXHAUSTED", "mvcc: database space exceeded"):
        etcd.put(b"more")

    # What is left is too much for the alarm to end by itself.
    etcd.call("Compact", revision=etcd.delete(b"small").header.revision)
    wait_until(lambda: etcd.call("Status").dbSize < QUOTA, "the history to go")
    assert "NOSPACE" in tenant.etcdctl("alarm", "disarm")
    assert list_alarms(etcd) == []
    etcd.put(b"more")
    assert etcd.call("Status").dbSize < QUOTA * 94 // 100


def test_a_low_disk_shows_only_to_its_tenants_and_they_cannot_disarm_it(cluster, neighbour, name):
    etcd = cluster.create_tenant(name)[0]
    low = cluster.get_others(cluster.find_leader("neighbour:0"))[-1]
    low_id = next(each.ID for each in etcd.call("MemberList").members if each.name == low.name)
    low.disk.set_free_bytes(1 << 20)
    try:
        wait_until(lambda: list_alarms(etcd) == [(NOSPACE, low_id)], "the alarm")
        assert etcd.call("Status").errors == [f"memberID:{low_id} alarm:NOSPACE "]
        assert list_alarms(neighbour[0]) == []
        disarm = {"action": "DEACTIVATE", "alarm": NOSPACE}
        assert "operator" in refuse("FAILED_PRECONDITION", etcd, "Alarm", memberID=low_id, **disarm)
        assert list_alarms(etcd, **disarm) == []
        assert list_alarms(etcd) == [(NOSPACE, low_id)]
    finally:
        low.disk.set_free_bytes(1 << 40)
    wait_until(
        lambda: (
            not any(node.admin.GetStatus(admin_pb2.GetStatusRequest()).alarms for node in cluster)
        ),
        "room",
    )


def hash_everywhere(tenant, method="HashKV", **fields):
    for etcd in tenant:
        etcd.get(b"key")
    return [etcd.call(method, **fields).hash for etcd in tenant]


def test_hashes_agree_on_every_member_until_one_is_damaged(cluster, name):
    tenant = cluster.create_tenant(name)
    etcd = tenant[0]
    # Each of these is a page of its own.
    for key in (b"a", b"z"):
        etcd.put(key, bytes(1 << 20))
    first = etcd.put(b"key", b"the true value").header.revision
    (at_first,) = set(hash_everywhere(tenant))
    second = etcd.put(b"key", b"the true value").header.revision
    (at_second,) = set(hash_everywhere(tenant))
    assert at_first != at_second

    reply = etcd.call("HashKV", revision=first)
    assert (reply.hash, reply.hash_revision, reply.compact_revision) == (at_first, first, -1)
    assert reply.header.revision == second
    with etcd_error("OUT_OF_RANGE", "mvcc: required revision is a future revision"):
        etcd.call("HashKV", revision=second + 1)
    etcd.call("Compact", revision=second)
    with etcd_error("OUT_OF_RANGE", "mvcc: required revision has been compacted"):
        etcd.call("HashKV", revision=first)
    (shown,) = json.loads(tenant.etcdctl("endpoint", "hashkv", "-w", "json"))
    assert (shown["HashKV"]["hash"], shown["HashKV"]["compact_revision"]) == (at_second, second)

    (without_lease,) = set(hash_everywhere(tenant, "Hash"))
    etcd.call("LeaseGrant", TTL=600)
    (with_lease,) = set(hash_everywhere(tenant, "Hash"))
    assert with_lease != without_lease

    group_id = cluster.get_group(f"{name}:0").group.id
    cluster["n3"].stop()
    replace_bytes(cluster["n3"], group_id, b"the true value", b"a false value!")
    cluster.start()
    tenant.wait_ready()
    hashes = hash_everywhere(tenant)
    assert hashes[0] == hashes[1] == at_second != hashes[2]


def test_only_the_status_and_the_alarms_need_no_root(cluster, name):
    etcd = cluster.create_tenant(name)[0]
    etcd.call("RoleAdd", name="root")
    for user in ("root", "guest"):
        etcd.call("UserAdd", name=user, password="secret")
    etcd.call("UserGrantRole", user="root", role="root")
    etcd.call("AuthEnable")
    with etcd_error("INVALID_ARGUMENT", "user name is empty"):
        etcd.call("Status")

    def log_in(user):
        etcd.metadata = [("token", etcd.call("Authenticate", name=user, password="secret").token)]

    log_in("guest")
    assert (etcd.call("Status").errors, list_alarms(etcd)) == ([], [])
    guarded = [
        *(lambda method=method: etcd.call(method) for method in ("Hash", "HashKV", "Defragment")),
        lambda: list_alarms(etcd, action="DEACTIVATE", alarm=NOSPACE),
        lambda: list(etcd.call("Snapshot")),
    ]
    for call in guarded:
        with etcd_error("PERMISSION_DENIED", "permission denied"):
            call()
    log_in("root")
    for call in guarded:
        call()
