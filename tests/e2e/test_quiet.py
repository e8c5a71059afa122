"""Idle groups cost nothing, and wake when they are needed."""

import time

import pytest

from harness import admin_pb2, log_pb2, read_records, wait_until

CATALOG_SETTLING_S = 2


def get_live_replicas(cluster, group):
    return [replica for replica in cluster.get_group(group).replicas if replica.reachable]


def wait_quiet(cluster, group):
    wait_until(
        lambda: all(replica.quiet for replica in get_live_replicas(cluster, group)),
        f"{group} to go quiet",
    )


def propose(node, record):
    node.log.Propose(log_pb2.ProposeRequest(group="log", records=[record]))


def measure_idle_cost(cluster):
    """The bytes between the nodes, and their syncs, in two seconds."""

    def read_counters():
        return cluster.network.forwarded_bytes, sum(node.disk.sync_count for node in cluster)

    shards = cluster[0].admin.ListGroups(admin_pb2.ListGroupsRequest(kind="GROUP_KIND_KV")).groups
    for shard in shards:
        wait_quiet(cluster, shard.name)
    # Nobody can ask whether the catalog is quiet without waking it.
    time.sleep(CATALOG_SETTLING_S)

    bytes_before, syncs_before = read_counters()
    time.sleep(2)
    bytes_after, syncs_after = read_counters()
    return bytes_after - bytes_before, syncs_after - syncs_before


@pytest.mark.release
def test_200_idle_groups_add_no_traffic_and_no_syncs(make_cluster):
    cluster = make_cluster(proxied=True, disks=True, flags=["--flush-interval", "1h"])
    baseline_bytes, _ = measure_idle_cost(cluster)
    cluster.create_keyspace("idle", hashed=True, shards=200)
    idle_bytes, idle_syncs = measure_idle_cost(cluster)
    assert 0 < idle_bytes < 1.5 * baseline_bytes
    assert idle_syncs == 0


@pytest.mark.threads
def test_a_quiet_group_wakes_for_a_request_without_an_election(cluster, name):
    cluster.create_group(name)
    wait_quiet(cluster, name)
    term = cluster.get_group(name).group.term
    for count, node in enumerate(cluster, start=1):
        node.log.Propose(log_pb2.ProposeRequest(group=name, records=[b"x"]))
        wait_quiet(cluster, name)
        assert read_records(node, name) == [b"x"] * count
    assert cluster.get_group(name).group.term == term


def test_a_quiet_group_replaces_a_dead_leader_unasked(make_cluster):
    cluster = make_cluster()
    cluster.create_group("log")
    wait_quiet(cluster, "log")
    cluster.find_leader("log").kill()
    wait_until(
        lambda: any(
            replica.role == admin_pb2.ROLE_LEADER for replica in get_live_replicas(cluster, "log")
        ),
        "a new leader",
    )
    wait_quiet(cluster, "log")


def test_a_quiet_group_brings_a_returning_member_up_to_date_unasked(make_cluster):
    cluster = make_cluster()
    cluster.create_group("log", voters=["n1", "n2", "n3"])
    cluster[2].kill()
    propose(cluster[0], b"missed")
    wait_quiet(cluster, "log")

    cluster[2].start()
    wait_until(
        lambda: [replica.item_count for replica in get_live_replicas(cluster, "log")] == [1, 1, 1],
        "n3 to catch up",
    )
