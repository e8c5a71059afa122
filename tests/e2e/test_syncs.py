"""What the nodes ask of their disks, watched from outside their processes."""

import itertools
import time

import pytest

from harness import WriteLoad, admin_pb2, log_pb2, read_records, wait_until

STORAGE_FAILED_EXIT_CODE = 74


def count_entries(cluster):
    """The entries in each node's log, over all groups."""
    counts = dict.fromkeys(cluster.nodes, 0)
    for group in cluster[0].admin.ListGroups(admin_pb2.ListGroupsRequest()).groups:
        for replica in cluster.get_group(group.name).replicas:
            assert replica.reachable
            counts[cluster[replica.node]] += replica.last_index
    return counts


@pytest.mark.release
def test_one_sync_covers_at_least_20_entries_under_load_on_100_groups(make_cluster):
    cluster = make_cluster(disks=True)
    cluster.create_keyspace("load", hashed=True, shards=100)
    entries_before = count_entries(cluster)
    syncs_before = {node: node.disk.sync_count for node in cluster}
    for node in cluster:
        node.disk.slow_down(delay_ms=2)

    cluster.cli("bench", "put", "--keyspace", "load", "--duration", "3s")

    for node, count in count_entries(cluster).items():
        entries, syncs = count - entries_before[node], node.disk.sync_count - syncs_before[node]
        print(f"{node}: {entries} entries in {syncs} syncs")
        assert syncs >= 100
        assert entries / syncs >= 20


@pytest.fixture
def idle_cluster(make_cluster):
    """Has a group `log`, and syncs nothing unless it is written to."""
    cluster = make_cluster(disks=True, flags=["--flush-interval", "1h"])
    cluster.create_group("log", voters=["n1", "n2", "n3"])
    return cluster


def start_write(node, record):
    request = log_pb2.ProposeRequest(group="log", records=[record], request_id=record)
    return node.log.Propose.future(request, timeout=30)


def test_no_write_is_acknowledged_or_read_before_a_majority_has_synced_it(idle_cluster):
    cluster = idle_cluster
    records = []
    for pair in itertools.combinations(cluster.nodes, 2):
        (free,) = cluster.get_others(*pair)
        cluster[0].admin.TransferLeadership(
            admin_pb2.TransferLeadershipRequest(group="log", node="n1")
        )
        assert [read_records(node, "log") for node in cluster] == [records] * 3
        syncs_before = free.disk.sync_count
        for node in pair:
            node.disk.hold()

        record = f"held on {pair}".encode()
        write = start_write(cluster[0], record)
        wait_until(
            lambda pair=pair, free=free, syncs_before=syncs_before: (
                all(node.disk.held_count for node in pair) and free.disk.sync_count > syncs_before
            ),
            "one node to sync the write, and two to try",
        )
        time.sleep(0.5)
        assert not write.done() or write.exception()
        assert {each.item_count for each in cluster.get_group("log").replicas} == {len(records)}

        for node in pair:
            node.disk.heal()
        assert write.result().first_offset == len(records)
        records.append(record)


@pytest.mark.parametrize("held", ["n1", "n2", "n3"])
def test_a_write_is_acknowledged_while_a_minority_cannot_sync(idle_cluster, held):
    cluster = idle_cluster
    cluster[held].disk.hold()
    assert start_write(cluster.get_others(cluster[held])[0], b"x").result().first_offset == 0
    wait_until(lambda: cluster[held].disk.held_count, f"{held} to try to sync")


@pytest.mark.parametrize("failing", ["n1", "n2"])
def test_a_write_whose_sync_failed_does_not_count_towards_a_majority(idle_cluster, failing):
    cluster = idle_cluster
    start_write(cluster[0], b"before").result()
    cluster[2].kill()
    read_records(cluster[1], "log")

    cluster[failing].disk.fail_next_log_sync()
    request = log_pb2.ProposeRequest(group="log", records=[b"unsynced"])
    assert cluster[0].log.Propose.future(request, timeout=3).exception()
    cluster[failing].wait_exit(STORAGE_FAILED_EXIT_CODE)
    assert "Input/output error" in cluster[failing].read_log()


@pytest.mark.threads
def test_a_failed_sync_under_load_stops_the_node_and_loses_nothing(make_cluster):
    cluster = make_cluster(disks=True)
    with WriteLoad(cluster, 12) as load:
        load.wait_for_every_group(write_count=3)
        # With n3 away, n1 holds one of the only two copies of every write from here on.
        cluster[2].kill()
        load.wait_for_every_group(write_count=3)
        cluster[0].disk.fail_next_log_sync()
        cluster[0].wait_exit(STORAGE_FAILED_EXIT_CODE)

        # And now the only copy that is left.
        cluster[1].kill()
        cluster[0].start(wait=False)
        cluster[2].start(wait=False)
        load.wait_for_every_group()
    load.verify(cluster[2])
