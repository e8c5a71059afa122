"""The timing contract: changing it live, and the lease reads that a drift allows."""

import time

import pytest

from harness import WriteLoad, common_pb2, kv_pb2, log_pb2, read_records, refused, wait_until
from harness import admin_pb2 as pb

LEASE = common_pb2.CONSISTENCY_LEASE


def set_timing(node, **fields):
    return node.admin.SetTiming(pb.SetTimingRequest(**fields), timeout=30)


def make_timing(generation, **fields):
    usual = {"heartbeat_ms": 100, "election_min_ms": 1000, "election_max_ms": 2000}
    return pb.Timing(generation=generation, **(usual | fields))


def count_lease_reads(cluster, group):
    return sum(replica.lease_read_count for replica in cluster.get_group(group).replicas)


def test_fields_that_are_not_set_keep_their_value(cluster, name):
    cluster.create_group(name)
    for fields, timing in [
        ({"max_drift_ppm": 500}, make_timing(2, max_drift_ppm=500)),
        ({"heartbeat_ms": 50}, make_timing(3, heartbeat_ms=50, max_drift_ppm=500)),
        ({"heartbeat_ms": 50}, make_timing(3, heartbeat_ms=50, max_drift_ppm=500)),
        ({"max_drift_ppm": 0}, make_timing(4, heartbeat_ms=50)),
    ]:
        answer = set_timing(cluster[1], group=name, **fields)
        assert (answer.timing, answer.reached, answer.group_count) == (timing, True, 1)
        assert cluster.get_group(name).group.timing == timing

    def is_followed():
        return all(replica.timing == timing for replica in cluster.get_group(name).replicas)

    wait_until(is_followed, "every replica to follow it")


def test_a_keyspace_changes_all_its_shards_and_no_other_group(cluster, name):
    keyspace = cluster.create_keyspace(name, hashed=True, shards=3)
    for neighbour in [name, f"{name}-a", f"{name}a"]:
        cluster.create_group(neighbour)
    set_timing(cluster[0], group=f"{name}:1", heartbeat_ms=20)
    with refused("PRECONDITION_FAILED"):
        set_timing(cluster[0], keyspace=name, max_drift_ppm=9, expected_keyspace_id=keyspace.id + 1)

    answer = set_timing(cluster[0], keyspace=name, election_max_ms=3000)
    assert (answer.reached, answer.group_count, answer.pending_group_count) == (True, 3, 0)
    shards = cluster[2].admin.GetKeyspace(pb.GetKeyspaceRequest(name=name)).shards
    assert [shard.group.timing for shard in shards] == [
        make_timing(2, election_max_ms=3000),
        make_timing(3, election_max_ms=3000, heartbeat_ms=20),
        make_timing(2, election_max_ms=3000),
    ]
    assert cluster.get_group(name).group.timing == make_timing(1)


@pytest.mark.parametrize(
    "fields",
    [
        {"heartbeat_ms": 9},
        {"heartbeat_ms": 251},
        {"heartbeat_ms": 2**63},
        {"election_min_ms": 2000},
        {"election_max_ms": 60_001},
        {"max_drift_ppm": 250_001},
        {"expected_keyspace_id": 1},
    ],
    ids=str,
)
def test_an_unsound_timing_is_refused(cluster, fields):
    with refused("INVALID_ARGUMENT"):
        set_timing(cluster[0], group="default:0", **fields)
    assert cluster.get_group("default:0").group.timing == make_timing(1)


def test_a_timing_needs_a_target(cluster):
    for target in [{}, {"cluster": False}, {"cluster": True, "expected_lineage": {}}]:
        with refused("INVALID_ARGUMENT"):
            set_timing(cluster[0], heartbeat_ms=50, **target)


def test_the_cluster_changes_under_load_for_old_and_new_groups_and_for_good(make_cluster):
    cluster = make_cluster()
    fields = {"heartbeat_ms": 200, "election_min_ms": 1200, "election_max_ms": 2400}
    timing = make_timing(2, **fields)
    with WriteLoad(cluster, 4) as load:
        load.wait_for_every_group()
        answer = set_timing(cluster[1], cluster=True, expected_generation=1, **fields)
        assert (answer.timing, answer.reached, answer.group_count) == (timing, True, 6)
        load.wait_for_every_group()
    load.verify(cluster[2])
    with refused("PRECONDITION_FAILED"):
        set_timing(cluster[1], cluster=True, expected_generation=1, heartbeat_ms=100)

    cluster.create_group("later", voters=["n3"])
    cluster.restart()
    assert cluster[0].admin.GetStatus(pb.GetStatusRequest()).timing == timing
    for name in ["catalog", "log-000", "later"]:
        followed = cluster.get_group(name).replicas[0].timing
        assert (followed.heartbeat_ms, followed.election_max_ms) == (200, 2400)

    cluster[2].stop()
    request = pb.SetTimingRequest(cluster=True, heartbeat_ms=100)
    wait_until(lambda: cluster.get_group("catalog").group.leader in ("n1", "n2"), "a leader")
    answer = cluster[0].admin.SetTiming(request, timeout=3)
    assert (answer.reached, answer.group_count) == (False, 7)
    assert answer.pending_group_count >= 1
    assert cluster.get_group("later").group.plan.timing.heartbeat_ms == 100


def test_lease_reads_are_counted_only_with_a_drift(cluster, name):
    cluster.create_keyspace(name)
    shard = f"{name}:0"

    def write_and_read():
        for node in cluster.nodes:
            value = str(time.monotonic_ns()).encode()
            cluster[0].kv.Put(kv_pb2.PutRequest(keyspace=name, key=b"k", value=value))
            got = node.kv.Get(kv_pb2.GetRequest(keyspace=name, key=b"k", consistency=LEASE))
            page = node.kv.Scan(kv_pb2.ScanRequest(keyspace=name, consistency=LEASE))
            assert [got.item.value, page.items[0].value] == [value, value]
        return count_lease_reads(cluster, shard)

    assert write_and_read() == 0
    assert set_timing(cluster[0], keyspace=name, max_drift_ppm=1000).reached
    wait_until(write_and_read, "a read under a lease")

    count = count_lease_reads(cluster, shard)
    cluster[0].kv.Get(kv_pb2.GetRequest(keyspace=name, key=b"k"))
    assert set_timing(cluster[0], keyspace=name, max_drift_ppm=0).reached
    assert write_and_read() == count


def test_a_leader_that_was_paused_serves_no_lease_read_from_the_past(make_cluster):
    cluster = make_cluster()
    cluster.create_group("events", voters=["n3", "n2", "n1"])
    set_timing(cluster[0], group="events", max_drift_ppm=1000)

    def has_lease():
        assert read_records(cluster[2], "events", consistency=LEASE) == []
        return count_lease_reads(cluster, "events")

    wait_until(has_lease, "a read under a lease")
    cluster[2].pause()
    request = log_pb2.ProposeRequest(group="events", records=[b"new"], request_id=b"once")
    cluster[0].log.Propose(request, timeout=30)
    late = cluster[2].log.Read.future(log_pb2.ReadRequest(group="events", consistency=LEASE))
    cluster[2].resume()
    assert [record.data for record in late.result().records] == [b"new"]
