"""Replicas that fall behind a trimmed log, and the snapshots that bring them back."""

import contextlib
import itertools
import os
import re

import pytest

from harness import admin_pb2, kv_pb2, log_pb2, read_records, wait_until
from harness.lagging import (
    GROUP,
    KIB,
    MIB,
    NO_SLACK,
    STALE,
    assert_has_values,
    get_replica,
    leave_last_node_behind,
    put,
    stop_last_node,
    wait_for_install,
    write_until_trimmed,
)


def assert_holds(cluster, node, values):
    assert_has_values(node, values)
    cluster.cli("safety", GROUP)
    wait_until(
        lambda: not any(any((one.data_dir / "snapshots").iterdir()) for one in cluster.nodes),
        "the spools to be deleted",
    )


@pytest.mark.threads
def test_a_shard_catches_up_by_snapshot_and_keeps_it_through_a_kill(make_cluster):
    cluster = make_cluster(flags=NO_SLACK)
    put(cluster[0], b"deleted", b"while the node is down")
    wait_until(lambda: cluster[2].kv.Get(kv_pb2.GetRequest(key=b"deleted")).found, "the key")
    behind, ends = stop_last_node(cluster, GROUP)
    cluster[0].kv.Delete(kv_pb2.DeleteRequest(key=b"deleted"))
    values = {b"small": b"v", b"large": os.urandom(2 * MIB)}
    for key, value in values.items():
        put(cluster[0], key, value)
    write_until_trimmed(cluster, GROUP, ends[GROUP] + 3, lambda: put(cluster[0], b"filler", b"x"))

    behind.start()
    wait_for_install(cluster, GROUP, behind)
    assert not behind.kv.Get(kv_pb2.GetRequest(key=b"deleted", consistency=STALE)).found
    behind.kill()
    behind.start()
    assert_holds(cluster, behind, values)


@pytest.mark.slow
def test_a_kill_at_each_sync_of_an_install_from_table_files_ends_in_the_new_state(make_cluster):
    cluster = make_cluster(flags=NO_SLACK, disks=True)
    put(cluster[0], b"deleted", b"while the node is down")
    wait_until(lambda: cluster[2].kv.Get(kv_pb2.GetRequest(key=b"deleted")).found, "the key")
    behind, values = leave_last_node_behind(cluster, 2 * MIB)
    cluster[0].kv.Delete(kv_pb2.DeleteRequest(key=b"deleted"))
    confirmation = f"group {cluster.get_group(GROUP).group.id}: node 3 holds the snapshot"

    def has_died():
        return behind.process.poll() is not None

    def is_installed():
        return any(confirmation in node.read_log() for node in cluster.nodes)

    left_a_table = []
    for sync_number in itertools.count(1):
        behind.disk.die_during_load(sync_number)
        behind.start(wait=False)
        wait_until(lambda: has_died() or is_installed(), "the install to end")
        was_cut_short = has_died()
        behind.kill()
        if not was_cut_short:
            break
        left_a_table.append(any((behind.data_dir / "state").glob("load-*")))
    assert set(left_a_table) == {True, False}, "kills before and after RocksDB took the file"

    behind.disk.heal()
    behind.start()
    wait_until(lambda: cluster.cli("safety", GROUP, exit_code=None).returncode == 0, "a pass")
    assert_has_values(behind, values)
    assert not behind.kv.Get(kv_pb2.GetRequest(key=b"deleted", consistency=STALE)).found
    assert not any((behind.data_dir / "state").glob("load-*"))


@pytest.mark.threads
def test_a_log_group_gets_its_retained_records_and_no_others(make_cluster):
    cluster = make_cluster(flags=NO_SLACK)
    cluster.create_group("events", voters=["n1", "n2", "n3"])
    behind, ends = stop_last_node(cluster, "events")
    records = []

    def append():
        records.append(os.urandom(20 * KIB))
        cluster[0].log.Propose(log_pb2.ProposeRequest(group="events", records=records[-1:]))

    for _ in range(40):
        append()
    cluster[0].log.Trim(log_pb2.TrimRequest(group="events", before_offset=10))
    write_until_trimmed(cluster, "events", ends["events"], append)

    behind.start()
    wait_for_install(cluster, "events", behind)
    assert read_records(behind, "events") == records[10:]
    cluster.cli("safety", "events")
    for node in cluster.get_others(behind):
        node.stop()
    behind.restart()
    assert read_records(behind, "events", consistency=STALE) == records[10:]


@pytest.mark.threads
def test_a_catalog_snapshot_brings_new_groups_and_takes_deleted_ones(make_cluster):
    cluster = make_cluster(flags=NO_SLACK)
    cluster.create_group("old")
    behind, ends = stop_last_node(cluster, "catalog")
    cluster[0].admin.DeleteGroup(admin_pb2.DeleteGroupRequest(name="old", confirm=True))
    names = []

    def create():
        names.append(f"new-{len(names)}")
        cluster.create_group(names[-1], voters=["n1", "n2", "n3"])

    write_until_trimmed(cluster, "catalog", ends["catalog"], create)

    behind.start()
    wait_for_install(cluster, "catalog", behind)
    for name in names:
        wait_until(lambda name=name: get_replica(cluster, name, behind).reachable, "its replica")
    listed = behind.admin.ListGroups(admin_pb2.ListGroupsRequest()).groups
    assert {group.name for group in listed} >= set(names)
    assert "old" not in {group.name for group in listed}
    cluster.cli("safety")


def get_spooled_bytes(node):
    with contextlib.suppress(FileNotFoundError):
        return sum(path.stat().st_size for path in node.data_dir.glob("snapshots/*.in"))
    return 0


@pytest.mark.parametrize("cut", ["link", "kill"])
def test_a_transfer_cut_at_60_percent_resumes_and_causes_no_election(make_cluster, cut):
    size = 8 * MIB
    cluster = make_cluster(flags=[*NO_SLACK, "--snapshot-rate", "4MiB"], loops=1, proxied=True)
    behind, values = leave_last_node_behind(cluster, size)
    sender = cluster.find_leader(GROUP)
    term = cluster.get_group(GROUP).group.term

    behind.start(wait=False)
    wait_until(lambda: get_spooled_bytes(behind) >= 0.6 * size, "60% of the snapshot")
    assert behind.http_get("/readyz") == (503, b"catching up\n")
    if cut == "kill":
        behind.kill()
        assert get_spooled_bytes(behind) < size
        behind.start()
    else:
        cluster.network.cut_off(behind)
        cluster.network.break_links(behind)
        put(sender, b"meanwhile", b"writes go on")
        assert get_spooled_bytes(behind) < size
        cluster.network.heal()

    report = wait_until(
        lambda: re.search(r"group 2: .* sent (\d+) bytes for its (\d+)", sender.read_log()),
        "the transfer to end",
    )
    sent_bytes, spool_bytes = map(int, report.groups())
    assert size < spool_bytes < 1.01 * size
    assert spool_bytes <= sent_bytes < 1.5 * spool_bytes
    assert "gave up" not in sender.read_log()
    wait_until(lambda: behind.http_get("/readyz")[0] == 200, "it to be ready")
    cluster.cli("node", "safe-to-stop", sender.name)
    assert cluster.get_group(GROUP).group.term == term
    assert_holds(cluster, behind, values)


def test_a_node_gets_no_snapshot_above_its_bound_until_that_is_raised(make_cluster):
    cluster = make_cluster(flags=NO_SLACK)
    behind, values = leave_last_node_behind(cluster, MIB)
    behind.settings["max-snapshot-size"] = "512KiB"
    behind.start()
    cluster.find_leader(GROUP).wait_for_log("raise that node's --max-snapshot-size")
    assert "group 2: installed" not in behind.read_log()

    behind.settings["max-snapshot-size"] = "2MiB"
    behind.restart()
    wait_for_install(cluster, GROUP, behind)
    assert_holds(cluster, behind, values)


def test_a_bound_that_holds_back_the_catalog_can_be_raised_too(make_cluster):
    cluster = make_cluster(flags=NO_SLACK)
    behind, ends = stop_last_node(cluster, "catalog")
    names = (f"group-{number}" for number in itertools.count())
    write_until_trimmed(
        cluster, "catalog", ends["catalog"], lambda: cluster.create_group(next(names))
    )
    behind.settings["max-snapshot-size"] = "100"
    behind.start(wait=False)
    wait_until(
        lambda: any("group 1 is larger than" in node.read_log() for node in cluster),
        "the catalog to be held back",
    )

    behind.kill()
    behind.settings["max-snapshot-size"] = None
    behind.start()
    wait_for_install(cluster, "catalog", behind)


def get_disk_bytes(node, folder=""):
    used = 0
    for path in (node.data_dir / folder).rglob("*"):
        with contextlib.suppress(FileNotFoundError):
            used += path.stat().st_size
    return used


@pytest.mark.slow
@pytest.mark.parametrize("how", ["trim", "delete"])
def test_an_idle_node_gets_the_room_of_deleted_data_back(make_cluster, how):
    cluster = make_cluster(1, flags=NO_SLACK)
    node = cluster[0]
    value = os.urandom(MIB)
    put(node, b"neighbour", b"stays")
    if how == "trim":
        cluster.create_group("large")
        for _ in range(80):
            node.log.Propose(log_pb2.ProposeRequest(group="large", records=[value]))
    else:
        cluster.create_keyspace("large")
        for number in range(40):
            put(node, b"%d" % number, value, keyspace="large")
    assert get_disk_bytes(node) > 80 * MIB

    if how == "trim":
        node.log.Trim(log_pb2.TrimRequest(group="large", before_offset=79))
    else:
        node.admin.DeleteKeyspace(admin_pb2.DeleteKeyspaceRequest(name="large", confirm=True))
    wait_until(lambda: get_disk_bytes(node) < 40 * MIB, "the room to come back")

    node.kill()
    node.start()
    assert node.kv.Get(kv_pb2.GetRequest(key=b"neighbour"), timeout=20).item.value == b"stays"


@pytest.mark.slow
@pytest.mark.release
def test_the_logs_disk_use_levels_off_under_overwrites_with_a_node_down(make_cluster):
    # It rises and falls: the engine drops trimmed entries once it has four files of 32 MiB, and
    # holds two more meanwhile. So this is four rounds of that.
    written_bytes = 512 * MIB
    flags = ["--flush-interval", "100ms", "--log-slack", "8MiB"]
    cluster = make_cluster(flags=flags, loops=1)
    cluster.create_keyspace("hot", history=admin_pb2.Retention(max_bytes=MIB, max_age_ms=1000))
    cluster[2].stop()
    leader = cluster.find_leader("hot:0")
    value = os.urandom(MIB)
    peak_bytes = earlier_index = 0

    def is_trimmed():
        # The slack counts from the flush before the last, and only a change brings another.
        put(leader, b"small", b"", keyspace="hot")
        return get_replica(cluster, "hot:0", leader).first_index >= earlier_index

    for number in range(written_bytes // MIB):
        # A compaction holds what is not yet trimmed twice, and a writer that ran ahead of the
        # flushes would make that depend on the machine's speed.
        if number % 12 == 0:
            wait_until(is_trimmed, "the log to be trimmed to its slack")
            earlier_index = get_replica(cluster, "hot:0", leader).last_index
        put(leader, b"%d" % (number % 4), value, keyspace="hot")
        peak_bytes = max(peak_bytes, get_disk_bytes(leader, "log"))
    assert peak_bytes < written_bytes / 2
