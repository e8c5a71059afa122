"""Nodes are killed, paused and cut off, and nothing that was promised is broken."""

import time

import pytest

from harness import WriteLoad, admin_pb2, common_pb2, kv_pb2, log_pb2, read_records, refused

RECOVERY_LIMIT_S = 3
STALE = common_pb2.CONSISTENCY_STALE


def count_led_groups(cluster, node):
    groups = cluster[0].admin.ListGroups(admin_pb2.ListGroupsRequest()).groups
    return sum(group.leader == node.name for group in groups)


def kill_each_node_in_turn(cluster, load):
    """Returns how long it took, each time, until every group took writes again."""
    pauses_s = []
    for node in cluster:
        load.wait_for_every_group(write_count=3)
        assert count_led_groups(cluster, node) > 0
        node.kill()
        pauses_s.append(load.wait_for_every_group())
        node.start()
    return pauses_s


def kill_all_nodes_at_once(cluster, load):
    """Returns how long after the new processes' start every group took writes again."""
    load.wait_for_every_group(write_count=3)
    cluster.kill()
    restarted = time.monotonic()
    cluster.start()
    return load.wait_for_every_group(since=restarted)


@pytest.mark.release
def test_100_groups_lose_nothing_and_resume_within_3_s_when_any_node_is_killed(make_cluster):
    cluster = make_cluster()
    with WriteLoad(cluster, 100) as load:
        pauses_s = kill_each_node_in_turn(cluster, load)
    for node in cluster:
        load.verify(node)
    print(f"writes resumed after {pauses_s} s")
    assert max(pauses_s) <= RECOVERY_LIMIT_S


@pytest.mark.release
def test_100_groups_lose_nothing_and_resume_within_3_s_when_all_nodes_are_killed(make_cluster):
    # Frequent flushes and trims of the log put some of the kills in the middle of one.
    cluster = make_cluster(flags=["--flush-interval", "200ms"])
    with WriteLoad(cluster, 100) as load:
        pauses_s = [kill_all_nodes_at_once(cluster, load) for _ in range(3)]
    for node in cluster:
        load.verify(node)
    print(f"writes resumed after {pauses_s} s")
    assert max(pauses_s) <= RECOVERY_LIMIT_S


@pytest.mark.slow
@pytest.mark.threads
def test_kills_under_load_lose_nothing(make_cluster):
    cluster = make_cluster(loops=3, flags=["--flush-interval", "500ms"])
    with WriteLoad(cluster, 12) as load:
        kill_each_node_in_turn(cluster, load)
        kill_all_nodes_at_once(cluster, load)
    load.verify(cluster[1])


@pytest.mark.slow
@pytest.mark.threads
def test_pauses_and_partitions_under_load_lose_nothing(make_cluster):
    cluster = make_cluster(proxied=True)
    with WriteLoad(cluster, 12) as load:
        load.wait_for_every_group()
        cluster[0].pause()
        load.wait_for_every_group()
        cluster[0].resume()
        load.wait_for_every_group(write_count=3)
        cluster.network.cut_off(cluster[1])
        load.wait_for_every_group()
        cluster.network.heal()
        load.wait_for_every_group(write_count=3)
    for node in cluster:
        load.verify(node)


def put(node, value, timeout_s=30):
    request = kv_pb2.PutRequest(key=b"key", value=value, request_id=value)
    return node.kv.Put(request, timeout=timeout_s).token


def get(node, timeout_s=30, **options):
    return node.kv.Get(kv_pb2.GetRequest(key=b"key", **options), timeout=timeout_s).item.value


def find_default_leader(cluster):
    shard = cluster[0].admin.GetKeyspace(admin_pb2.GetKeyspaceRequest()).shards[0]
    return cluster.find_leader(shard.group.name)


@pytest.mark.parametrize("role", ["leader", "follower"])
def test_a_node_that_is_cut_off_answers_only_stale_reads(make_cluster, role):
    cluster = make_cluster(proxied=True)
    old_token = put(cluster[0], b"old")
    leader = find_default_leader(cluster)
    alone = leader if role == "leader" else cluster.get_others(leader)[0]
    assert get(alone) == b"old"

    # At once, while it has no cause yet to doubt its leader or itself.
    cluster.network.cut_off(alone)
    with refused("NO_QUORUM"):
        get(alone, timeout_s=2)

    new_token = put(cluster.get_others(alone)[0], b"new")
    with refused("NO_QUORUM"):
        get(alone, timeout_s=2)
    assert get(alone, consistency=STALE, tokens=[old_token]) == b"old"
    with refused("NO_QUORUM"):
        get(alone, timeout_s=2, consistency=STALE, tokens=[new_token])

    cluster.network.heal()
    assert get(alone) == b"new"


def test_a_leader_that_is_cut_off_acknowledges_nothing_and_its_entries_give_way(make_cluster):
    cluster = make_cluster(proxied=True)
    cluster.create_group("log", voters=["n1", "n2", "n3"])

    def propose(node, record, timeout_s=30):
        request = log_pb2.ProposeRequest(group="log", records=[record], request_id=record)
        node.log.Propose(request, timeout=timeout_s)

    propose(cluster[0], b"before")
    alone = cluster.find_leader("log")
    cluster.network.cut_off(alone)
    with refused("OUTCOME_UNKNOWN"):
        propose(alone, b"never committed", timeout_s=2)
    with refused("NO_QUORUM"):
        alone.log.Barrier(log_pb2.BarrierRequest(group="log"), timeout=2)
    propose(cluster.get_others(alone)[0], b"after")

    cluster.network.heal()
    assert read_records(alone, "log") == [b"before", b"after"]


def test_a_leader_that_wakes_from_a_pause_serves_no_old_value(make_cluster):
    cluster = make_cluster()
    put(cluster[0], b"old")
    leader = find_default_leader(cluster)
    leader.pause()
    put(cluster.get_others(leader)[0], b"new")
    waiting = leader.kv.Get.future(kv_pb2.GetRequest(key=b"key"), timeout=30)
    leader.resume()
    assert waiting.result().item.value == b"new"
