"""The balancer: new, dead and draining nodes, replica counts, zones, dry runs and pauses."""

import time
from collections import Counter

import pytest

from harness import WriteLoad, kv_pb2, refused, wait_until
from harness import admin_pb2 as pb

IN_PROGRESS = 6
INTERVAL_S = 0.1
DELAY_S = 0.5
BALANCING = ["--balance-interval", f"{INTERVAL_S * 1000:.0f}ms"]
BALANCING += ["--balance-delay", f"{DELAY_S * 1000:.0f}ms"]


def list_groups(cluster):
    """All but the catalog."""
    request = pb.ListGroupsRequest(page_size=1000)
    groups = cluster.get_running()[0].admin.ListGroups(request, timeout=30).groups
    return [group for group in groups if group.name != "catalog"]


def count_replicas(cluster):
    return Counter(node for group in list_groups(cluster) for node in group.voters)


def count_leaders(cluster):
    return Counter(group.leader for group in list_groups(cluster))


def get_catalog_voters(cluster):
    return sorted(cluster.get_group("catalog").group.voters)


def preview(cluster):
    return cluster.get_running()[-1].admin.PreviewBalance(pb.PreviewBalanceRequest(), timeout=30)


def pause(cluster, paused=True):
    cluster.get_running()[0].admin.SetBalancing(pb.SetBalancingRequest(paused=paused))


def place(cluster, **fields):
    request = pb.SetPlacementRequest(**fields)
    assert cluster.get_running()[0].admin.SetPlacement(request, timeout=60).reached


def is_even(counts, nodes, gap=1):
    shares = [counts[node.name] for node in nodes]
    return sum(shares) == counts.total() and max(shares) - min(shares) <= gap


def let_rounds_pass():
    """Long enough for the balancer to do what it must not."""
    time.sleep(DELAY_S + 10 * INTERVAL_S)


def make_zoned_cluster(make_cluster, zones):
    cluster = make_cluster(len(zones), start=False, flags=BALANCING)
    for node, zone in zip(cluster.nodes, zones, strict=True):
        node.flags += ["--zone", zone]
    cluster.start()
    return cluster


@pytest.mark.threads
def test_a_new_node_takes_its_share_and_a_drained_one_is_removed_under_load(make_cluster):
    cluster = make_cluster(flags=BALANCING)
    cluster.create_keyspace("idle", hashed=True, shards=11)
    with WriteLoad(cluster, 4) as load:
        load.wait_for_every_group()
        cluster.add_node()
        wait_until(lambda: is_even(count_replicas(cluster), cluster.nodes), "even replicas")
        wait_until(lambda: is_even(count_leaders(cluster), cluster.nodes, 2), "even leaders")

        old = cluster.find_leader("catalog")
        cluster.cli("node", "drain", old.name)
        rest = cluster.get_others(old)
        assert count_replicas(cluster) == {node.name: 16 for node in rest}
        assert get_catalog_voters(cluster) == [node.name for node in rest]

        old.stop()
        cluster.forget(old)
        cluster.cli("node", "remove", old.name)
        load.wait_for_every_group()
    load.verify(cluster[0])


def test_a_drain_ends_only_once_the_catalogs_vote_has_moved(make_cluster):
    cluster = make_cluster(flags=BALANCING)
    pause(cluster)
    cluster.cli("group", "remove-replica", "default:0", "--node", "n1")
    assert cluster.cli("node", "drain", "n1").stdout == "drained node n1\n"  # Nobody can take it.
    cluster.cli("node", "undrain", "n1")

    heir = cluster.add_node()
    heir.stop()
    late = cluster.cli("node", "drain", "n1", "--wait", "200ms", exit_code=IN_PROGRESS)
    assert "its vote in the catalog is left" in late.stderr
    heir.start()
    assert cluster.cli("node", "drain", "n1").stdout == "drained node n1\n"
    assert get_catalog_voters(cluster) == ["n2", "n3", "n4"]


def test_a_drain_waits_for_a_vote_that_the_catalog_can_spare(make_cluster):
    cluster = make_cluster(5, flags=BALANCING)
    pause(cluster)
    holders = cluster.get_group("default:0").group.voters
    idle = next(node for node in cluster.nodes if node.name not in holders)
    cluster.cli("node", "drain", idle.name)
    assert idle.name not in get_catalog_voters(cluster)


def test_the_replicas_and_the_vote_of_a_dead_node_are_rebuilt_even_while_paused(make_cluster):
    dead_after_s = 3
    cluster = make_cluster(4, flags=[*BALANCING, "--dead-after", f"{dead_after_s}s"])
    pause(cluster)
    cluster.create_keyspace("data", hashed=True, shards=7)
    keys = [b"key-%d" % i for i in range(40)]
    for key in keys:
        cluster[0].kv.Put(kv_pb2.PutRequest(keyspace="data", key=key, value=key))

    # Its successor has seen none of the silence when it begins to lead.
    victim = cluster.find_leader("catalog")
    killed = time.monotonic()
    victim.kill()
    rest = cluster.get_running()
    wait_until(lambda: any(" counts as dead" in node.read_log() for node in rest), "its death")
    assert time.monotonic() - killed > dead_after_s
    wait_until(lambda: count_replicas(cluster) == {node.name: 8 for node in rest}, "the rebuild")
    names = [node.name for node in rest]
    wait_until(lambda: get_catalog_voters(cluster) == names, "the catalog's new voter")

    rest[0].kill()
    for key in keys:
        found = rest[1].kv.Get(kv_pb2.GetRequest(keyspace="data", key=key), timeout=30)
        assert found.item.value == key


def test_replica_counts_go_up_and_down_and_keep_to_the_zones(make_cluster):
    cluster = make_zoned_cluster(make_cluster, "aabbc")
    zones = dict(zip((node.name for node in cluster), "aabbc", strict=True))
    cluster.create_keyspace("data", hashed=True, shards=4, replicas=1)
    cluster[0].kv.Put(kv_pb2.PutRequest(keyspace="data", key=b"key", value=b"kept"))

    for replicas in [3, 5, 2]:
        place(cluster, keyspace="data", replicas=replicas)
        for shard in (group for group in list_groups(cluster) if group.keyspace == "data"):
            assert len(shard.voters) == replicas
            assert len({zones[name] for name in shard.voters}) == min(replicas, 3)
    assert cluster[4].kv.Get(kv_pb2.GetRequest(keyspace="data", key=b"key")).item.value == b"kept"

    assert len(get_catalog_voters(cluster)) == 5
    place(cluster, group="catalog", replicas=3)
    assert sorted(zones[name] for name in get_catalog_voters(cluster)) == ["a", "b", "c"]


def test_a_cluster_that_grows_from_one_node_gets_three_replicas_over_its_zones(make_cluster):
    cluster = make_zoned_cluster(make_cluster, "a")
    for zone in "ab":
        cluster.add_node(flags=["--zone", zone])
    wait_until(lambda: count_replicas(cluster).total() == 3, "three replicas")
    cluster.add_node(flags=["--zone", "c"])
    for group in ["catalog", list_groups(cluster)[0].name]:
        wait_until(
            lambda group=group: sorted(cluster.get_group(group).group.voters)[1:] == ["n3", "n4"],
            f"{group} to have a voter in each zone",
        )


def test_leaders_go_to_their_zone_but_one_that_was_placed_by_hand_stays(make_cluster):
    cluster = make_zoned_cluster(make_cluster, "abc")
    cluster.create_keyspace("data", hashed=True, shards=6)

    def get_leaders():
        return [group.leader for group in list_groups(cluster) if group.keyspace == "data"]

    place(cluster, keyspace="data", leader_zone="b")
    wait_until(lambda: get_leaders() == ["n2"] * 6, "the leaders to reach their zone")

    # A new balancer is told of the choice too.
    heir = cluster.get_others(cluster.find_leader("catalog"))[0]
    for group, node in [("data:0", "n3"), ("catalog", heir.name)]:
        cluster[0].admin.TransferLeadership(pb.TransferLeadershipRequest(group=group, node=node))
        let_rounds_pass()
        assert get_leaders() == ["n3"] + ["n2"] * 5

    place(cluster, keyspace="data", leader_zone="a")
    wait_until(lambda: get_leaders() == ["n1"] * 6, "the leaders to follow a later wish")


def test_a_restarted_node_gets_its_leaders_back_and_then_all_is_quiet(make_cluster):
    cluster = make_cluster(flags=BALANCING)
    cluster.create_keyspace("data", hashed=True, shards=29)
    cluster[2].stop()
    wait_until(lambda: "node is back" in str(preview(cluster).remarks), "the balancer to wait")
    cluster[2].start()
    wait_until(lambda: is_even(count_leaders(cluster), cluster.nodes), "even leaders")

    def get_terms():
        return [(group.term, group.generation) for group in list_groups(cluster)]

    terms = get_terms()
    let_rounds_pass()
    assert get_terms() == terms
    wait_until(lambda: all(seen.quiet for seen in cluster.get_group("data:0").replicas), "quiet")


def test_a_pause_holds_back_what_a_dry_run_shows_with_reasons(make_cluster):
    cluster = make_cluster(flags=BALANCING)
    cluster.create_keyspace("data", hashed=True, shards=6)
    cluster.create_group("by-hand", voters=["n1", "n2", "n3"])
    cluster.cli("rebalance", "--pause")
    cluster.add_node()
    let_rounds_pass()

    plan = preview(cluster)
    moves = [step for step in plan.steps if step.action == pb.BALANCE_ACTION_MOVE]
    assert {(step.to_node, step.pausable) for step in moves} == {("n4", True)}
    assert len(moves) == 6
    assert "by-hand" not in {step.group for step in plan.steps}
    shown = cluster.cli("rebalance", "--dry-run").stdout
    assert "evens out 8 replicas (0 MiB) against 0 (0 MiB)" in shown
    assert "repairs, drains and replica counts go on" in shown
    assert "n4" not in count_replicas(cluster)

    cluster.cli("rebalance", "--resume")
    wait_until(lambda: is_even(count_replicas(cluster), cluster.nodes), "even replicas")
    wait_until(lambda: preview(cluster) == pb.PreviewBalanceResponse(), "nothing to be left")


def test_large_shards_are_spread_by_their_bytes(make_cluster):
    cluster = make_cluster(2, flags=BALANCING)
    pause(cluster)
    cluster.create_keyspace("data", split_at=[b"%d" % i for i in range(1, 8)], replicas=1)
    shards = cluster[0].admin.GetKeyspace(pb.GetKeyspaceRequest(name="data")).shards
    large = [shard for shard in shards if shard.group.voters == ["n1"]]
    assert len(large) == 4
    for shard in large:
        for suffix in [b"a", b"b", b"c"]:
            key = (shard.range_start or b"0") + suffix
            cluster[0].kv.Put(kv_pb2.PutRequest(keyspace="data", key=key, value=bytes(1 << 20)))

    pause(cluster, False)
    names = {shard.group.name for shard in large}

    def count_large():
        groups = [group for group in list_groups(cluster) if group.name in names]
        return Counter(node for group in groups for node in group.voters)

    wait_until(lambda: count_large() == {"n1": 2, "n2": 2}, "the large shards to be shared out")
    wait_until(lambda: is_even(count_replicas(cluster), cluster.nodes), "small ones to make room")


def test_a_dry_run_says_when_there_is_no_balancer(cluster):
    with refused("PRECONDITION_FAILED"):
        preview(cluster)
