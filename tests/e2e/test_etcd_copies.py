"""A tenant stays one through snapshots, restores and mirrors, and the native API works on it."""

import hashlib
import random
from itertools import islice

import grpc
import pytest

from harness import admin_pb2, kv_pb2, refused, run_cli
from harness.etcd_api import etcd_error, rpc_pb2
from harness.mirrors import copy_once, promote
from harness.tenants import TenantCluster
from harness.tls_proxy import Authority

LONGEST_TTL = 9_000_000_000
COMPACTED = ("OUT_OF_RANGE", "mvcc: required revision has been compacted")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with TenantCluster(tmp_path_factory.mktemp("tenants"), 1) as made:
        made.start()
        yield made


def fill(etcd):
    """Returns the revision."""
    etcd.call("LeaseGrant", ID=-7, TTL=LONGEST_TTL)
    etcd.put(b"leased", lease=-7)
    for value in (b"old", b"new"):
        etcd.put(b"\0twice\xff", value)
    etcd.put(b"gone")
    etcd.put(b"large", random.Random(1).randbytes(1_500_000))
    return etcd.delete(b"gone").header.revision


def list_leases(etcd):
    ids = [lease.ID for lease in etcd.call("LeaseLeases").leases]
    leases = [etcd.call("LeaseTimeToLive", ID=each, keys=True) for each in ids]
    return {lease.ID: (lease.grantedTTL, lease.keys) for lease in leases}


def describe(cluster, name):
    return cluster[0].admin.GetKeyspace(admin_pb2.GetKeyspaceRequest(name=name))


def watch(etcd, revision):
    """The replies, after the one that says that it is created."""
    create = {"key": b"\0", "range_end": b"\0", "start_revision": revision}
    replies = etcd.watch.Watch(iter([rpc_pb2.WatchRequest(create_request=create)]), timeout=30)
    assert next(replies).created
    return replies


def check_break(etcd, last_revision):
    """Clients that have seen `last_revision` must list anew, and can then watch."""
    revision = etcd.range(b"key").header.revision
    assert last_revision < revision < 1 << 53, "JavaScript reads resource versions too"
    for earlier in (2, last_revision, last_revision + 1):
        with etcd_error(*COMPACTED):
            etcd.range(b"key", revision=earlier)
    assert next(watch(etcd, last_revision + 1)).compact_revision == revision + 1
    replies = watch(etcd, revision + 1)
    assert etcd.put(b"after").header.revision == revision + 1
    assert [event.kv.key for event in next(replies).events] == [b"after"]
    replies.cancel()


def test_a_snapshot_is_a_backup_of_the_tenant_alone(cluster, name, tmp_path):
    tenant, file = cluster.create_tenant(name, quota_bytes=1 << 30), tmp_path / "snapshot.db"
    revision = fill(tenant[0])
    tenant[0].call("LeaseGrant", ID=8, TTL=600)
    keys, leases = tenant.dump(), list_leases(tenant[0])
    assert leases == {-7: (LONGEST_TTL, [b"leased"]), 8: (600, [])}

    tenant.etcdctl("snapshot", "save", file)
    saved = file.read_bytes()
    assert (len(saved) % 512, hashlib.sha256(saved[:-32]).digest()) == (32, saved[-32:])
    assert [reply.remaining_bytes > 0 for reply in tenant[0].call("Snapshot")][-2:] == [True, False]
    listing = run_cli("backup", "verify", file).stdout
    assert "1 keyspace and 0 groups" in listing
    last_revision = tenant[0].put(b"later").header.revision

    # A copy takes no client from its original, even when asked to.
    beside = cluster.reserve_tenant(f"{name}-beside")
    notes = cluster.cli("restore", file, "--as", beside.name, "--selectors").stderr
    assert f"keyspace '{name}' has port {tenant.port}" in notes
    assert "added 0 of the backup's 1 selectors" in notes
    cluster.cli("keyspace", "select", beside.name, "--port", beside.port)
    beside.wait_ready()
    assert (beside.dump(), list_leases(beside[0])) == (keys, leases)
    assert tenant[0].range(b"later").count == 1
    assert beside[0].call("Status").dbSizeQuota == 1 << 30

    # In place, a client keeps its connection. Its watch must not wait for ever on what is gone.
    replies = watch(tenant[0], last_revision + 1)
    assert not cluster.cli("restore", file, "--in-place", "--yes").stderr
    with pytest.raises(grpc.RpcError) as caught:
        next(replies)
    assert caught.value.code().name == "UNAVAILABLE"
    assert (tenant.dump(), list_leases(tenant[0])) == (keys, leases)
    assert last_revision > revision
    check_break(tenant[0], last_revision)
    tenant[0].call("LeaseRevoke", ID=-7)
    assert tenant[0].range(b"leased").count == 0

    cluster.cli("keyspace", "delete", name, "--yes")
    assert "--selectors" in cluster.cli("restore", file).stderr
    assert not describe(cluster, name).keyspace.HasField("selectors")


def test_a_snapshot_founds_a_new_cluster_with_its_selectors(cluster, name, tmp_path):
    tenant, file = cluster.create_tenant(name), tmp_path / "snapshot.db"
    issuer = Authority(tmp_path / "etcd-ca").certificate
    flags = ["--server-names", "a.test,b.test", "--issuer", issuer, "--common-names", "apiserver"]
    cluster.cli("keyspace", "select", name, *flags)
    tenant[0].put(b"key", b"value")
    keys, selectors = tenant.dump(), describe(cluster, name).keyspace.selectors
    tenant.etcdctl("snapshot", "save", file)

    with TenantCluster(tmp_path, 1) as second:
        restored = cluster.reserve_tenant(name)
        second[0].settings["etcd-port-offset"] = restored.port - tenant.port
        notes = run_cli("restore", file, "--data-dir", second[0].data_dir).stderr
        assert "added 4 of the backup's 4 selectors" in notes
        second.start()
        assert describe(second, name).keyspace.selectors == selectors
        restored.wait_ready()
        assert restored.dump() == keys


def test_only_an_etcd_keyspace_replaces_one(cluster, name, tmp_path):
    tenant = cluster.create_tenant(name)
    tenant[0].put(b"key", b"value")
    cluster.cli("backup", tmp_path / "plain", "--keyspace", "default")
    words = ("restore", tmp_path / "plain", "--as", name, "--in-place", "--yes")
    assert "serves the etcd API" in cluster.cli(*words, exit_code=4).stderr
    assert tenant[0].get(b"key") == b"value"


@pytest.mark.parametrize("is_complete", [False, True])
def test_a_promoted_mirror_gives_no_revision_of_its_original_again(cluster, name, is_complete):
    tenant, mirror = cluster.create_tenant(name), cluster.reserve_tenant(f"{name}-mirror")
    copying = (cluster, cluster, "--keyspace", name, "--as", mirror.name)
    tenant[0].put(b"first")
    copy_once(*copying)
    revision = fill(tenant[0])
    copy_once(*copying)
    assert not describe(cluster, mirror.name).keyspace.HasField("selectors")
    cluster.cli("keyspace", "select", mirror.name, "--port", mirror.port)
    mirror.wait_ready()
    keys = tenant.dump()
    assert (mirror.dump(), list_leases(mirror[0])) == (keys, list_leases(tenant[0]))
    assert mirror[0].call("HashKV").hash == tenant[0].call("HashKV").hash
    with pytest.raises(grpc.RpcError, match="is a mirror"):
        mirror[0].put(b"key")

    if is_complete:
        promote(cluster, "--keyspace", mirror.name, "--keep-revision")
        assert mirror[0].put(b"key").header.revision == revision + 1
        assert mirror[0].range(b"gone", revision=revision - 1).count == 1
    else:
        lost_revision = tenant[0].put(b"lost").header.revision
        promote(cluster, "--keyspace", mirror.name)
        assert mirror.dump() == keys
        check_break(mirror[0], lost_revision)


def test_both_apis_share_keys_revisions_leases_and_history(cluster, name):
    etcd, kv = cluster.create_tenant(name)[0], cluster[0].kv
    replies = watch(etcd, 2)
    etcd.call("LeaseGrant", ID=5, TTL=600)
    assert kv.Put(kv_pb2.PutRequest(keyspace=name, key=b"a", value=b"1", lease=5)).revision == 2
    assert list_leases(etcd) == {5: (600, [b"a"])}
    etcd.put(b"a", b"2", ignore_lease=True)
    item = kv.Get(kv_pb2.GetRequest(keyspace=name, key=b"a")).item
    assert (item.value, item.version, item.mod_revision, item.lease) == (b"2", 2, 3, 5)

    kv.Put(kv_pb2.PutRequest(keyspace=name, key=b"brief", ttl_ms=1))
    events = (event for reply in replies for event in reply.events)
    seen = [(event.type, event.kv.key, event.kv.mod_revision) for event in islice(events, 4)]
    assert seen == [(0, b"a", 2), (0, b"a", 3), (0, b"brief", 4), (1, b"brief", 5)]
    replies.cancel()

    etcd.call("Compact", revision=3)
    with refused("COMPACTED"):
        kv.Get(kv_pb2.GetRequest(keyspace=name, key=b"a", revision=2))
    assert cluster.cli("keyspace", "split", name, "--at", "m", exit_code=None).returncode != 0
    assert len(describe(cluster, name).shards) == 1
