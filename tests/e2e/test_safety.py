"""The safety report on real replicas: sound ones, missing ones, and ones altered on disk."""

import json
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import admin_pb2, kv_pb2, log_pb2, refused, wait_until

INVARIANTS = [
    "one_leader_per_term",
    "chains_match",
    "states_match",
    "indexes_ordered",
    "membership_agreed",
    "stored_log_verifies",
]
SECRET = b"a payload that no report may show"


def report(cluster, group, exit_code):
    """Each invariant's verdict and the nodes that it names."""
    output = cluster.cli("safety", group, "-o", "json", exit_code=exit_code).stdout
    (found,) = json.loads(output)
    return {one["name"]: (one["verdict"], sorted(one["nodes"])) for one in found["invariants"]}


def all_pass_but(**others):
    return {name: ("pass", []) for name in INVARIANTS} | others


def alter_stored_payload(database, group_id, column="default"):
    """Changes one letter of SECRET in the group's first row that holds it.

    It goes through RocksDB, whose own checksums therefore stay right.
    """

    def ldb(*arguments):
        command = ["ldb", f"--db={database}", f"--column_family={column}", "--hex", *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    start = "0x" + struct.pack(">Q", group_id).hex()
    rows = (line.split(" : ") for line in ldb("scan", f"--from={start}").splitlines())
    key, value = next(row for row in rows if SECRET.hex().upper() in row[1])
    ldb("put", key, value.replace(SECRET.hex().upper(), SECRET.capitalize().hex().upper()))


def test_sound_replicas_pass_and_show_no_payload(cluster, name):
    cluster.create_keyspace(name)
    cluster[0].kv.Put(kv_pb2.PutRequest(keyspace=name, key=SECRET, value=SECRET))

    assert report(cluster, f"{name}:0", exit_code=0) == all_pass_but()
    table = cluster.cli("safety", f"{name}:0").stdout
    assert "every invariant passes in 1 group" in table
    assert all(invariant in table for invariant in INVARIANTS)
    request = admin_pb2.SafetyReportRequest(group=f"{name}:0")
    assert SECRET not in cluster[1].admin.SafetyReport(request).SerializeToString()


def test_an_unknown_group_is_refused(cluster):
    with refused("NOT_FOUND"):
        cluster[0].admin.SafetyReport(admin_pb2.SafetyReportRequest(group="nowhere"))


def test_all_groups_are_covered_across_pages(make_cluster):
    cluster = make_cluster()
    cluster.create_keyspace("wide", hashed=True, shards=70)

    names = [group["name"] for group in cluster.cli_json("safety")]
    assert names == sorted(["catalog", "default:0"] + [f"wide:{i}" for i in range(70)])


def test_an_unreachable_replica_is_never_a_pass(make_cluster):
    cluster = make_cluster()
    cluster[2].stop()
    lacking = {name: ("insufficient_evidence", ["n3"]) for name in INVARIANTS}
    wait_until(lambda: cluster.cli_json("status")["live_node_count"] == 2, "n3 to fall silent")
    assert report(cluster, "default:0", exit_code=5) == lacking

    # Without a quorum no hash can be agreed on, but the survivor's log is still checked.
    cluster[1].stop()
    found = report(cluster, "default:0", exit_code=5)
    assert found["states_match"] == ("insufficient_evidence", ["n1", "n2", "n3"])
    assert found["chains_match"] == ("insufficient_evidence", ["n2", "n3"])
    assert found["stored_log_verifies"] == ("insufficient_evidence", ["n2", "n3"])


def test_nothing_fails_while_members_change(cluster, name):
    cluster.create_group(name, voters=["n1", "n2"])
    cluster[0].log.Propose(log_pb2.ProposeRequest(group=name, records=[SECRET]))

    def move_in_circles():
        for source, target in [("n1", "n3"), ("n2", "n1"), ("n3", "n2")] * 2:
            move = {"from_node": source, "to_node": target}
            request = admin_pb2.ChangeMembersRequest(group=name, move=move)
            assert cluster[0].admin.ChangeMembers(request, timeout=30).reached

    with ThreadPoolExecutor() as pool:
        moving = pool.submit(move_in_circles)
        while not moving.done():
            request = admin_pb2.SafetyReportRequest(group=name)
            (found,) = cluster[1].admin.SafetyReport(request, timeout=4).groups
            assert found.verdict != admin_pb2.VERDICT_FAIL, found
        moving.result()
    assert report(cluster, name, exit_code=0) == all_pass_but()


def test_state_altered_on_disk_fails_and_names_the_replica(make_cluster):
    cluster = make_cluster()
    token = cluster[0].kv.Put(kv_pb2.PutRequest(key=b"k", value=SECRET)).token
    cluster[1].log.WaitApplied(log_pb2.WaitAppliedRequest(token=token))
    group_id = cluster.get_group("default:0").group.id

    cluster[1].stop()
    alter_stored_payload(cluster[1].data_dir / "state", group_id)
    cluster.start()

    assert report(cluster, "default:0", exit_code=1) == all_pass_but(states_match=("fail", ["n2"]))
    everything = cluster.cli("safety", exit_code=1)
    assert "broken in 1 of 2 groups" in everything.stderr
    assert SECRET.decode()[1:] not in everything.stdout


def test_an_old_record_altered_on_disk_fails_and_names_the_replica(make_cluster):
    cluster = make_cluster(flags=["--flush-interval", "50ms"])
    group = cluster.create_group("events")
    cluster[0].log.Propose(log_pb2.ProposeRequest(group="events", records=[b"trimmed"]))
    cluster[0].log.Propose(log_pb2.ProposeRequest(group="events", records=[SECRET]))
    cluster[0].log.Trim(log_pb2.TrimRequest(group="events", before_offset=1))

    # Once Raft is done with the entry, a restart no longer reads it.
    def is_past_the_entry():
        return all(replica.first_index > 2 for replica in cluster.get_group("events").replicas)

    wait_until(is_past_the_entry, "the logs to be trimmed")
    cluster[2].stop()
    alter_stored_payload(cluster[2].data_dir / "log", group.id, column="records")
    cluster.start()

    expected = all_pass_but(stored_log_verifies=("fail", ["n3"]))
    assert report(cluster, "events", exit_code=1) == expected


@pytest.mark.slow
def test_the_report_waits_for_an_election_as_long_as_the_group_may_take(make_cluster):
    cluster = make_cluster()
    cluster.create_group("slow")
    timing = ["--heartbeat", "200ms", "--election-min", "3s", "--election-max", "4s"]
    cluster.cli("timing", "set", "--group", "slow", *timing, "--max-drift", 1000)
    leader = cluster[cluster.get_group("slow").group.leader]
    leader.kill()
    leader.start()

    assert report(cluster, "slow", exit_code=0) == all_pass_but()
