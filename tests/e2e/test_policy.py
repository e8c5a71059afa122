"""Groups with the replicated policy: what they gain, and what a crash does to them."""

import pytest

from harness import WriteLoad, admin_pb2, kv_pb2, log_pb2, read_records, refused, wait_until
from harness.feed import propose
from harness.manual import Operator, get_blocks

REPLICATED = admin_pb2.POLICY_REPLICATED


def test_it_is_chosen_at_creation_and_keeps_three_voters(cluster, name):
    cluster.cli("group", "create", name, "--policy", "replicated")
    cluster.cli("keyspace", "create", name, "--policy", "replicated")
    cluster.cli("keyspace", "split", name, "--at", "m")
    keyspace = cluster.cli_json("keyspace", "show", name)
    groups = [cluster.cli_json("group", "status", name), *keyspace["shards"]]
    assert [each["group"]["policy"] for each in groups] == ["replicated"] * 3
    assert keyspace["keyspace"]["policy"] == "replicated"

    def get_refusal(*command):
        result = cluster.cli(*command, exit_code=None)
        assert result.returncode != 0
        return result.stderr

    assert "ALREADY_EXISTS" in get_refusal("group", "create", name)
    small = [f"{name}-2", "--policy", "replicated", "--replicas", 2]
    assert "needs 3 voters" in get_refusal("group", "create", *small)
    assert "needs 3 voters" in get_refusal("keyspace", "create", *small)
    assert "needs 3 voters" in get_refusal("group", "demote", name, "--node", "n3")
    assert "needs 3 voters" in get_refusal("placement", "set", "--keyspace", name, "--replicas", 1)


def test_a_restore_keeps_it_unless_told_otherwise(cluster, name, tmp_path):
    cluster.create_group(name, policy=REPLICATED)
    cluster.create_keyspace(name, policy=REPLICATED)
    propose(cluster[0], name, b"record")
    cluster.cli("put", "k", "v", "--keyspace", name)
    file = tmp_path / "file"
    cluster.cli("backup", file, "--keyspace", name, "--group", name)

    def get_policies(restored):
        assert read_records(cluster[1], restored) == [b"record"]
        assert cluster.cli("get", "k", "--keyspace", restored).stdout.strip() == "v"
        keyspace = cluster.cli_json("keyspace", "show", restored)
        groups = [cluster.cli_json("group", "status", restored), *keyspace["shards"]]
        return {keyspace["keyspace"]["policy"], *(each["group"]["policy"] for each in groups)}

    cluster.cli("restore", file, "--in-place", "--yes")
    assert get_policies(name) == {"replicated"}
    for policy, flags in {"replicated": [], "durable": ["--policy", "durable"]}.items():
        for kind in ("--group", "--keyspace"):
            cluster.cli("restore", file, kind, name, "--as", f"{name}-{policy}", *flags)
        assert get_policies(f"{name}-{policy}") == {policy}


def get_states(cluster, group, field):
    return {each.node for each in cluster.get_group(group).replicas if getattr(each, field)}


def wait_for_marks(cluster, groups):
    wait_until(
        lambda: all(len(get_states(cluster, group, "marked")) == 3 for group in groups), "marks"
    )


@pytest.mark.threads
def test_writes_are_answered_and_read_on_every_node_without_a_sync_each(make_cluster):
    cluster = make_cluster(disks=True)
    cluster.create_group("log", policy=REPLICATED)
    records = [b"%d" % number for number in range(60)]
    for node in cluster:
        node.disk.slow_down(delay_ms=250)
    syncs_before = [node.disk.sync_count for node in cluster]

    for number, record in enumerate(records):
        propose(cluster[0], "log", record)
        assert read_records(cluster[number % 3], "log") == records[: number + 1]

    for node, before in zip(cluster, syncs_before, strict=True):
        assert node.disk.sync_count - before < len(records) / 2
        node.disk.heal()
    wait_until(lambda: not get_states(cluster, "log", "marked"), "the marks to clear")


def test_one_crash_and_a_clean_stop_of_all_lose_and_fence_nothing(make_cluster):
    cluster = make_cluster(disks=True)
    groups = ["log-000", "load:0"]
    with WriteLoad(cluster, 2, policy=REPLICATED) as load:
        wait_for_marks(cluster, groups)
        load.wait_for_every_group(write_count=3)
        victim = cluster.find_leader(groups[0])
        victim.disk.hold()
        load.wait_for_every_group(write_count=3)
        victim.kill()
        victim.disk.heal()
        victim.start()
        victim.wait_for_log("are suspended")
        wait_until(
            lambda: not any(get_states(cluster, group, "suspended") for group in groups),
            "the replicas to be reinstated",
        )

        wait_for_marks(cluster, groups)
        cluster.restart()
        load.wait_for_every_group()
    load.verify(cluster[0])
    cluster.cli("safety")


def test_the_crash_of_a_majority_fences_the_group_until_the_runbook_is_followed(make_cluster):
    cluster = make_cluster(disks=True)
    cluster.create_keyspace("idle", policy=REPLICATED)
    groups = ["log-000", "load:0"]
    with WriteLoad(cluster, 2, policy=REPLICATED) as load:
        wait_for_marks(cluster, groups)
        for node in cluster:
            node.disk.slow_down(delay_ms=100)
        load.wait_for_every_group(write_count=20)
        cluster.kill()
    for node in cluster:
        node.disk.heal()
    cluster.start()

    def get_fenced():
        return {group["name"] for group in cluster.cli_json("group", "list") if group["fenced"]}

    wait_until(lambda: get_fenced() == set(groups), "the groups to say that they are fenced")
    status = cluster.cli("group", "status", groups[0]).stdout
    assert status.count("(suspended)") == 3
    assert "The group is fenced" in status
    with refused("NO_QUORUM") as write:
        cluster[0].log.Propose(log_pb2.ProposeRequest(group=groups[0], records=[b"x"]), timeout=1)
    with refused("NO_QUORUM") as read:
        cluster[1].kv.Get(kv_pb2.GetRequest(keyspace="load", key=b"x"), timeout=1)
    assert "flotilla recover" in write.message
    assert "fenced" in read.message
    for keyspace in ("default", "idle"):
        cluster.cli("put", "k", "v", "--keyspace", keyspace)

    (block,) = get_blocks("recovery.md", "A fenced group")
    Operator(cluster).run(block.replace("events", groups[0]))
    propose(cluster[1], groups[0], b"after")
    assert get_fenced() == {groups[1]}
    cluster.cli("recover", "--yes")
    cluster.cli("put", "k", "v", "--keyspace", "load")

    def is_whole(group):
        status = cluster.get_group(group).group
        return len(status.voters) == 3 and not get_states(cluster, group, "suspended")

    wait_until(lambda: all(map(is_whole, groups)), "every replica to vote again")
    assert {node["state"] for node in cluster.cli_json("node", "list")} == {"active"}
    assert cluster.get_group(groups[0]).group.policy == REPLICATED
    assert read_records(cluster[2], groups[0])[-1] == b"after"
    cluster.cli("safety")
