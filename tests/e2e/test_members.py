"""Changing a group's members, removing nodes, and asking whether nodes may stop."""

import os
import subprocess
import time

import pytest

from harness import WriteLoad, kv_pb2, log_pb2, read_records, refused, wait_until
from harness import admin_pb2 as pb

PAYLOAD = b"held by a replica that is removed"


def change(node, group, **fields):
    return node.admin.ChangeMembers(pb.ChangeMembersRequest(group=group, **fields), timeout=30)


def get_members(group):
    return sorted(group.voters), sorted(group.learners)


def append(node, group, *records):
    return node.log.Propose(log_pb2.ProposeRequest(group=group, records=records))


def check_stop(node, *names):
    return node.admin.CheckSafeToStop(pb.CheckSafeToStopRequest(nodes=names), timeout=30)


def list_nodes(node, **options):
    return {seen.name: seen for seen in node.admin.ListNodes(pb.ListNodesRequest(**options)).nodes}


def kill_and_wait(cluster, victim):
    victim.kill()
    for node in cluster.get_running():
        wait_until(lambda node=node: not list_nodes(node)[victim.name].live, "it to fall silent")


def test_a_learner_is_added_promoted_demoted_and_removed(cluster, name):
    cluster.create_group(name, voters=["n1", "n2"])
    append(cluster[0], name, b"early")
    steps = [
        ("add_learner", (["n1", "n2"], ["n3"])),
        ("promote", (["n1", "n2", "n3"], [])),
        ("demote", (["n1", "n2"], ["n3"])),
        ("remove", (["n1", "n2"], [])),
    ]
    for generation, (step, members) in enumerate(steps, start=1):
        answer = change(cluster[1], name, expected_generation=generation, **{step: "n3"})
        assert (answer.changed, answer.reached, get_members(answer.group)) == (True, True, members)
        assert answer.group.generation == generation + 1
        assert not answer.group.HasField("plan")

        again = change(cluster[2], name, **{step: "n3"})
        assert (again.changed, again.reached) == (False, True)
        assert again.group.generation == generation + 1
        assert read_records(cluster[2], name) == [b"early"]


def test_the_only_replica_moves_with_its_leadership_and_gets_a_new_id_on_return(cluster, name):
    cluster.create_group(name, voters=["n1"])
    ids = []
    for source, target in [("n1", "n2"), ("n2", "n1")]:
        append(cluster[2], name, source.encode())
        assert change(cluster[2], name, move={"from_node": source, "to_node": target}).reached
        found = cluster.get_group(name)
        assert (found.group.leader, get_members(found.group)) == (target, ([target], []))
        ids.append(found.replicas[0].id)
    assert ids == [2, 3]
    assert read_records(cluster[2], name) == [b"n1", b"n2"]


def test_changes_that_make_no_sense_are_refused(cluster, name):
    cluster.create_group(name, voters=["n1"], learners=["n2"])
    for reason, group, fields in [
        ("INVALID_ARGUMENT", name, {}),
        ("INVALID_ARGUMENT", name, {"add_learner": "n9"}),
        ("INVALID_ARGUMENT", name, {"move": {"from_node": "n1"}}),
        ("INVALID_ARGUMENT", "catalog", {"remove": "n3"}),
        ("NOT_FOUND", "nowhere", {"remove": "n3"}),
        ("PRECONDITION_FAILED", name, {"remove": "n1"}),
        ("PRECONDITION_FAILED", name, {"demote": "n1"}),
        ("PRECONDITION_FAILED", name, {"promote": "n3"}),
        ("PRECONDITION_FAILED", name, {"move": {"from_node": "n1", "to_node": "n2"}}),
    ]:
        with refused(reason):
            change(cluster[0], group, **fields)
    assert cluster.get_group(name).group.generation == 1


def test_leaders_are_removed_under_load_and_lose_nothing(make_cluster):
    cluster = make_cluster()
    with WriteLoad(cluster, 2) as load:
        load.wait_for_every_group()
        for group in ["log-000", "load:0"]:
            leader = cluster.find_leader(group)
            assert change(leader, group, remove=leader.name).reached
            assert cluster.find_leader(group) is not leader
        load.wait_for_every_group()
    load.verify(cluster[0])


def test_a_change_needs_a_live_quorum_and_room_and_says_when_it_is_not_reached(make_cluster):
    cluster = make_cluster(start=False, disks=True)
    cluster["n2"].flags += ["--max-snapshot-size", "1MiB"]
    cluster.start()
    cluster.create_group("large", voters=["n1"])
    cluster.create_group("wide", voters=["n1", "n2", "n3"])
    append(cluster[0], "large", bytes(2 << 20))
    assert list_nodes(cluster[0])["n2"].max_snapshot_bytes == 1 << 20
    for fields in [{"add_learner": "n2"}, {"move": {"from_node": "n1", "to_node": "n2"}}]:
        with refused("PRECONDITION_FAILED") as refusal:
            change(cluster[0], "large", **fields)
        assert "snapshot" in refusal.message

    cluster["n3"].disk.slow_down(delay_ms=700)
    waiting = change(cluster[0], "large", no_wait=True, move={"from_node": "n1", "to_node": "n3"})
    assert (waiting.changed, waiting.reached) == (True, False)
    assert (waiting.group.voters, waiting.group.plan.voters) == (["n1"], ["n3"])
    cluster["n3"].disk.heal()
    wait_until(lambda: cluster.get_group("large").group.voters == ["n3"], "the move to go on")

    kill_and_wait(cluster, cluster["n3"])
    for fields in [{"remove": "n2"}, {"demote": "n1"}]:
        with refused("PRECONDITION_FAILED") as refusal:
            change(cluster[0], "wide", **fields)
        assert "no live quorum" in refusal.message
    assert change(cluster[0], "wide", remove="n3").reached


def find_payload(node):
    """The stores of a stopped node that hold PAYLOAD."""
    found = []
    for database, column in [("state", "default"), ("log", "default"), ("log", "records")]:
        command = ["ldb", f"--db={node.data_dir / database}", f"--column_family={column}"]
        rows = subprocess.run([*command, "--hex", "scan"], check=True, capture_output=True).stdout
        if PAYLOAD.hex().upper().encode() in rows:
            found.append((database, column))
    return found


def test_a_replica_removed_while_its_node_is_down_is_reclaimed(make_cluster):
    cluster = make_cluster()
    cluster.create_group("events")
    cluster.create_keyspace("users")
    put = cluster[0].kv.Put(kv_pb2.PutRequest(keyspace="users", key=b"k", value=PAYLOAD))
    for token in [put.token, append(cluster[0], "events", PAYLOAD).token]:
        cluster[2].log.WaitApplied(log_pb2.WaitAppliedRequest(token=token))
    cluster[2].stop()
    assert {("state", "default"), ("log", "records")} <= set(find_payload(cluster[2]))

    terms = {}
    for group in ["events", "users:0"]:
        assert change(cluster[0], group, remove="n3").reached
        terms[group] = cluster.get_group(group).group.term
    cluster.start()
    assert read_records(cluster[2], "events") == [PAYLOAD]
    cluster[2].restart()  # A stop may come between the steps of a deletion, and a start ends it.
    cluster[2].stop()

    assert find_payload(cluster[2]) == []
    assert {group: cluster.get_group(group).group.term for group in terms} == terms


def test_a_node_is_removed_and_a_dead_one_is_retired_by_force(make_cluster):
    cluster = make_cluster(4)
    cluster.create_group("events", voters=["n4", "n3", "n2"])
    append(cluster[0], "events", b"kept")

    def remove(name, via=cluster[0], **fields):
        return via.admin.RemoveNode(pb.RemoveNodeRequest(name=name, **fields), timeout=30)

    for reason, name, fields in [
        ("NOT_FOUND", "n9", {}),
        ("NOT_LEADER", "n1", {}),
        ("PRECONDITION_FAILED", "n4", {"expected_id": 3}),
        ("PRECONDITION_FAILED", "n4", {"force": True}),
    ]:
        with refused(reason):
            remove(name, **fields)
    assert list_nodes(cluster[0])["n4"].state == pb.NODE_STATE_ACTIVE

    kill_and_wait(cluster, cluster["n4"])
    for _ in range(2):
        gone = remove("n4", force=True, expected_id=4)
        assert (gone.node.state, gone.remaining_replica_count) == (pb.NODE_STATE_RETIRED, 0)
    assert get_members(cluster.get_group("events").group) == (["n1", "n2", "n3"], [])
    assert sorted(list_nodes(cluster[1])) == ["n1", "n2", "n3"]
    assert "n4" in list_nodes(cluster[1], include_retired=True)
    assert cluster[1].admin.GetStatus(pb.GetStatusRequest()).node_count == 3
    reports = cluster[1].admin.SafetyReport(pb.SafetyReportRequest(), timeout=30).groups
    assert {report.verdict for report in reports} == {pb.VERDICT_PASS}

    with refused("PRECONDITION_FAILED") as refusal:
        remove("n3")
    assert "shrink" in refusal.message
    gone = remove("n3", shrink=True)
    assert (gone.node.state, gone.remaining_replica_count) == (pb.NODE_STATE_RETIRED, 0)
    cluster["n3"].process.kill()  # It may have stopped by itself.
    cluster["n3"].wait_exit(None)
    assert get_members(cluster.get_group("catalog").group) == (["n1", "n2"], [])
    assert read_records(cluster[1], "events") == [b"kept"]


def test_a_node_is_denied_only_by_force_where_a_group_needs_it(make_cluster):
    cluster = make_cluster()
    admin = cluster[0].admin
    cluster.create_group("solo", voters=["n3"])
    for reason, fields in [
        ("NOT_LEADER", {"name": "n1"}),
        ("PRECONDITION_FAILED", {"name": "n3"}),
        ("PRECONDITION_FAILED", {"name": "n3", "force": True, "expected_id": 2}),
    ]:
        with refused(reason):
            admin.DenyNode(pb.DenyNodeRequest(**fields))

    node = admin.DenyNode(pb.DenyNodeRequest(name="n3", force=True, expected_id=3)).node
    assert (node.denied, node.reopened, node.live) == (True, False, False)
    assert not list_nodes(cluster[1])["n3"].live
    cluster["n3"].wait_exit(None)
    with refused("PRECONDITION_FAILED"):
        admin.ReopenNode(pb.ReopenNodeRequest(name="n3", expected_id=2))
    node = admin.ReopenNode(pb.ReopenNodeRequest(name="n3")).node
    assert (node.denied, node.reopened) == (True, True)


def get_risks(answer):
    assert answer.at_risk_count == len(answer.groups_at_risk)
    return {risk.name: (risk.risk, sorted(risk.remaining_voters)) for risk in answer.groups_at_risk}


def test_stopping_is_safe_only_while_every_group_keeps_a_quorum(make_cluster):
    cluster = make_cluster()
    cluster.create_group("pair", voters=["n2", "n3"], learners=["n1"])
    cluster.create_group("solo", voters=["n3"])

    def is_quiet():
        groups = ["pair", "solo", "default:0"]
        return all(replica.quiet for name in groups for replica in cluster.get_group(name).replicas)

    wait_until(is_quiet, "the groups to go quiet")
    answer = check_stop(cluster[1], "n1")
    assert (answer.safe, answer.checked_count, get_risks(answer)) == (True, 2, {})
    answer = check_stop(cluster[0], "n3")
    assert not answer.safe
    assert get_risks(answer) == {
        "pair": (pb.RISK_LOSES_QUORUM, ["n2"]),
        "solo": (pb.RISK_LOSES_QUORUM, []),
    }
    assert is_quiet()
    assert sorted(get_risks(check_stop(cluster[0], "n1", "n2"))) == ["catalog", "default:0", "pair"]
    with refused("INVALID_ARGUMENT"):
        check_stop(cluster[0])

    kill_and_wait(cluster, cluster["n3"])
    for group in ["catalog", "default:0"]:
        cluster[0].log.Barrier(log_pb2.BarrierRequest(group=group))
    assert get_risks(check_stop(cluster[0], "n1")) == {
        "catalog": (pb.RISK_LOSES_QUORUM, ["n2"]),
        "default:0": (pb.RISK_LOSES_QUORUM, ["n2"]),
    }
    assert get_risks(check_stop(cluster[0], "n3"))["solo"] == (pb.RISK_INSUFFICIENT_EVIDENCE, [])

    cluster["n2"].kill()
    answer = check_stop(cluster[0], "n3")
    assert (answer.safe, answer.stale) == (False, True)


def test_a_voter_that_is_live_but_gets_a_snapshot_is_not_counted_on(make_cluster):
    flags = ["--log-slack", "0", "--flush-interval", "50ms", "--snapshot-rate", "64KiB"]
    cluster = make_cluster(flags=flags)
    cluster["n3"].stop()
    cluster[0].kv.Put(kv_pb2.PutRequest(key=b"large", value=os.urandom(2 << 20)))

    def get_replicas():
        return {replica.node: replica for replica in cluster.get_group("default:0").replicas}

    def is_trimmed():
        cluster[0].kv.Put(kv_pb2.PutRequest(key=b"small"))
        return all(get_replicas()[name].first_index > 3 for name in ["n1", "n2"])

    wait_until(is_trimmed, "the logs to be trimmed")
    cluster.start()
    snapshot = wait_until(lambda: get_replicas()["n3"].snapshot.total_bytes, "a snapshot")
    assert snapshot > 2 << 20
    leader = get_replicas()[cluster.find_leader("default:0").name]
    (behind,) = (follower for follower in leader.followers if follower.node == "n3")
    assert (behind.live, behind.caught_up, behind.needs_snapshot) == (True, False, True)

    assert get_risks(check_stop(cluster[2], "n2")) == {"default:0": (pb.RISK_LOSES_QUORUM, ["n1"])}
    assert check_stop(cluster[2], "n3").safe
    request = pb.SafetyReportRequest(group="default:0")
    (report,) = cluster[0].admin.SafetyReport(request, timeout=3).groups
    assert report.verdict == pb.VERDICT_INSUFFICIENT_EVIDENCE


@pytest.mark.release
@pytest.mark.slow
def test_stopping_is_judged_quickly_for_ten_thousand_groups(make_cluster):
    cluster = make_cluster()
    for i in range(4):
        cluster.create_keyspace(f"wide-{i}", hashed=True, shards=2500)
    wait_until(lambda: check_stop(cluster[0], "n2").safe, "every follower to catch up")

    started = time.monotonic()
    answer = check_stop(cluster[0], "n2", "n3")
    assert time.monotonic() - started < 2
    assert (answer.safe, answer.checked_count, answer.at_risk_count) == (False, 10_002, 10_002)
    assert len(answer.groups_at_risk) == 1000
    assert {risk.risk for risk in answer.groups_at_risk} == {pb.RISK_LOSES_QUORUM}
