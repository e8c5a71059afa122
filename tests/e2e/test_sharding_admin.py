"""The Admin calls and commands that steer splits, merges and placement."""

import os
import pty
import re

import pytest

from harness import admin_pb2 as pb
from harness import kv_pb2, refused, run_cli, wait_until
from harness.cli import start_cli

CONFLICT, IN_PROGRESS = 4, 6
BALANCING = ["--balance-interval", "100ms", "--balance-delay", "200ms"]


def split(node, **fields):
    return node.admin.SplitShard(pb.SplitShardRequest(**fields), timeout=30)


def unsplit(node, **fields):
    return node.admin.UnsplitShard(pb.UnsplitShardRequest(**fields), timeout=30)


def place(node, **fields):
    return node.admin.SetPlacement(pb.SetPlacementRequest(**fields), timeout=30)


def get_page(node, keyspace, **fields):
    return node.admin.GetKeyspace(pb.GetKeyspaceRequest(name=keyspace, **fields), timeout=30)


def get_starts(node, keyspace):
    return [shard.range_start for shard in get_page(node, keyspace).shards]


def put(node, keyspace, keys, value=b"v"):
    puts = [{"put": {"key": key, "value": value}} for key in keys]
    node.kv.Batch(kv_pb2.BatchRequest(keyspace=keyspace, operations=puts), timeout=30)


def count_replicas(cluster):
    return {node["name"]: node["replica_count"] for node in cluster.cli_json("node", "list")}


def test_a_split_at_a_key_can_be_repeated_and_its_boundary_let_go(cluster, name):
    cluster.create_keyspace(name)
    put(cluster[0], name, [b"a", b"m", b"z"])
    answer = split(cluster[1], keyspace=name, key=b"m")
    assert (answer.changed, answer.reached, answer.upper.start_fixed) == (True, True, True)
    assert (answer.lower.range_end, answer.upper.range_start) == (b"m", b"m")
    assert cluster.cli("scan", "-k", name).stdout == "a\tv\nm\tv\nz\tv\n"

    assert unsplit(cluster[2], keyspace=name, key=b"m").changed
    assert not unsplit(cluster[0], group=answer.upper.group.name).changed
    again = split(cluster[2], keyspace=name, key=b"m")
    assert (again.changed, again.reached, again.upper.start_fixed) == (False, True, True)
    assert re.search(
        r"^\S+ +m .* fixed", cluster.cli("keyspace", "show", name).stdout, re.MULTILINE
    )


def test_splits_that_are_not_waited_for_take_their_turns(cluster, name):
    cluster.create_keyspace(name)
    for key in [b"t", b"m", b"p", b"c"]:
        assert split(cluster[0], keyspace=name, key=key, no_wait=True).changed
    assert get_starts(cluster[1], name) == [b"", b"c", b"m", b"p", b"t"]


def test_a_shard_is_split_at_its_middle(cluster, name):
    cluster.create_keyspace(name, hashed=True)
    command = ["keyspace", "split", name, "--shard", f"{name}:0"]
    assert "has no middle" in cluster.cli(*command, exit_code=CONFLICT).stderr
    put(cluster[0], name, [b"%03d" % number for number in range(200)])
    assert re.fullmatch(rf"split {name}:\d+ off {name}:0\n", cluster.cli(*command).stdout)

    def is_halved():
        counts = [shard.group.item_count for shard in get_page(cluster[0], name).shards]
        return sum(counts) == 200 and min(counts) >= 80

    wait_until(is_halved, "two halves")


def test_a_split_that_makes_no_sense_or_is_stale_changes_nothing(cluster, name):
    keyspace = cluster.create_keyspace(name, unit_depth=1)
    shard, node = f"{name}:0", cluster[0]
    put(node, name, [b"a/1", b"b/1"])
    for fields in [
        {"keyspace": name},
        {"keyspace": name, "key": b""},
        {"keyspace": name, "key": b"a/inside"},
        {"keyspace": name, "key": b"k" * 1025},
        {"keyspace": name, "key": b"b/", "expected_generation": 1},
        {"keyspace": "default", "group": shard},
        {"key": b"m"},
        {"group": "catalog"},
    ]:
        for call in (split, unsplit):
            with refused("INVALID_ARGUMENT"):
                call(node, **fields)
    for fields in [
        {"expected_generation": 9},
        {"expected_lineage": {"epoch": 1}},
        {"expected_keyspace_id": keyspace.id + 1},
        {"expected_cluster_id": 1},
    ]:
        for call in (split, unsplit):
            with refused("PRECONDITION_FAILED"):
                call(node, group=shard, **fields)
    for fields in [{"key": b"b/"}, {"group": shard}]:
        with refused("NOT_FOUND"):
            unsplit(node, keyspace=name, **fields)
    assert get_starts(node, name) == [b""]


def test_a_keyspace_with_keys_is_not_taken_for_empty_while_it_splits(cluster, name):
    cluster.create_keyspace(name)
    put(cluster[0], name, [b"z"])
    split(cluster[0], keyspace=name, key=b"m", no_wait=True)
    with refused("PRECONDITION_FAILED"):
        cluster[1].admin.DeleteKeyspace(pb.DeleteKeyspaceRequest(name=name), timeout=30)
    split(cluster[0], keyspace=name, key=b"t", no_wait=True)
    cluster.cli("keyspace", "delete", name, "--yes")
    assert name not in cluster.cli("group", "list").stdout


def test_shards_merge_only_once_their_boundary_is_let_go_and_pages_go_on(make_cluster):
    cluster = make_cluster(1, flags=["--merge-delay", "200ms", "--split-size", "64KiB"])
    node = cluster[0]
    cluster.create_keyspace("k", split_at=[b"h", b"p"])
    token = get_page(node, "k", page_size=1).next_page_token
    cluster.cli("keyspace", "unsplit", "k", "--at", "h")
    wait_until(lambda: get_starts(node, "k") == [b"", b"p"], "the merge")
    assert [shard.range_end for shard in get_page(node, "k", page_token=token).shards] == [
        b"p",
        b"",
    ]

    put(node, "k", [b"one"], b"x" * 100_000)
    (alarm,) = wait_until(lambda: cluster.cli_json("alarm", "list"), "the alarm")
    assert alarm["kind"] == "oversized"
    assert f"shard {alarm['group']} is too large" in cluster.cli("status").stdout
    assert "oversized" in cluster.cli("keyspace", "show", "k").stdout
    cluster.cli("del", "one", "-k", "k")
    wait_until(lambda: not cluster.cli_json("alarm", "list"), "the alarm to clear")


def test_status_shows_a_split_that_cannot_end(make_cluster):
    cluster = make_cluster(disks=True)
    cluster.create_keyspace("k", replicas=1)
    victim = cluster.find_leader("k:0")
    (other, _) = cluster.get_others(victim)
    cluster.cli("group", "transfer", "catalog", "--to", other.name)
    victim.disk.hold()
    begun = split(other, keyspace="k", key=b"m", no_wait=True)
    assert (begun.reached, begun.lower.group.reshaping) == (False, pb.RESHAPING_SPLITTING)
    assert begun.lower.group.reshaping_with == begun.upper.group.name
    assert "1 split, 0 merges, 0 moves" in run_cli("status", "--endpoints", other.address).stdout
    victim.disk.heal()
    wait_until(lambda: cluster.cli_json("status")["split_count"] == 0, "the split to end")


def test_a_placement_is_checked_and_shown(cluster, name):
    cluster.create_group(name, voters=["n1", "n2"])
    node = cluster[0]
    assert "2 voters, manual" in cluster.cli("group", "status", name).stdout
    for fields in [{"replicas": 4}, {"leader_zone": "moon"}, {"expected_generation": 9}]:
        with refused("PRECONDITION_FAILED"):
            place(node, group=name, **fields)
    for fields in [{"group": name, "replicas": 8}, {"replicas": 1}]:
        with refused("INVALID_ARGUMENT"):
            place(node, **fields)
    assert place(node, group=name, manual=False, expected_generation=1).reached
    assert cluster.get_group(name).group.placement == pb.Placement(replicas=2)

    # This cluster has no balancer.
    command = ["placement", "set", "--group", name, "--replicas", 3, "--wait", "1s"]
    assert "1 of 1 groups lack" in cluster.cli(*command, exit_code=IN_PROGRESS).stderr
    refusal = cluster.cli("node", "drain", "n1", exit_code=CONFLICT).stderr
    assert "no other node can take" in refusal


def test_a_single_node_grows_to_three_replicas_and_back(make_cluster):
    cluster = make_cluster(1, flags=BALANCING)
    cluster.add_node()
    cluster.add_node(flags=["--zone", "east"])
    wait_until(lambda: len(cluster.get_group("default:0").group.voters) == 3, "three voters")
    cluster.cli("placement", "set", "-k", "default", "--leader-zone", "east")
    wait_until(lambda: cluster.find_leader("default:0").name == "n3", "the leader in its zone")
    cluster.cli("placement", "set", "-k", "default", "--replicas", 1, "--leader-zone", "")
    page = get_page(cluster[1], "default")
    assert (page.keyspace.replicas, page.keyspace.leader_zone) == (1, "")
    assert len(page.shards[0].group.voters) == 1


@pytest.mark.threads
def test_a_pause_holds_back_what_the_dry_run_shows_but_no_drain(make_cluster):
    cluster = make_cluster(flags=BALANCING)
    cluster.create_keyspace("k", hashed=True, shards=7)
    cluster.cli("rebalance", "--pause")
    cluster.add_node()
    assert re.search(r"balancing: +paused", cluster.cli("status").stdout)
    for node in cluster.nodes:
        preview = node.admin.PreviewBalance(pb.PreviewBalanceRequest(), timeout=30)
        moves = [step for step in preview.steps if step.action == pb.BALANCE_ACTION_MOVE]
        assert preview.paused
        assert {(step.to_node, step.pausable, bool(step.reason)) for step in moves} == {
            ("n4", True, True)
        }
    assert count_replicas(cluster) == {"n1": 8, "n2": 8, "n3": 8, "n4": 0}

    screen, terminal = pty.openpty()
    with start_cli("node", "drain", "n1", "--endpoints", cluster.endpoints, stderr=terminal) as cli:
        assert cli.communicate(timeout=60)[0] == "drained node n1\n"
    assert re.search(rb"\[#*\.+\] \d of 8 replicas left", os.read(screen, 65536))
    os.close(screen)
    os.close(terminal)
    assert re.search(r"^n1 +1 +live,draining", cluster.cli("node", "list").stdout, re.MULTILINE)
    assert count_replicas(cluster) == {"n1": 0, "n2": 8, "n3": 8, "n4": 8}

    cluster.cli("node", "undrain", "n1")
    cluster.cli("rebalance", "--resume")
    wait_until(lambda: set(count_replicas(cluster).values()) == {6}, "even nodes")


def test_a_drain_that_is_undone_ends_the_wait_for_it(make_cluster):
    cluster = make_cluster(2)
    cluster.cli("group", "remove-replica", "default:0", "--node", "n2")
    late = cluster.cli("node", "drain", "n1", "--wait", "200ms", exit_code=IN_PROGRESS)
    assert "1 of 1 replica left" in late.stderr
    with start_cli("node", "drain", "n1", "--endpoints", cluster.endpoints) as waiter:
        assert "waiting" in waiter.stderr.readline()
        cluster.cli("node", "undrain", "n1")
        assert "undone" in waiter.communicate(timeout=30)[1]
    assert not cluster.cli_json("node", "list")[0]["draining"]
