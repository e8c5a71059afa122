"""Reads, writes and syncs that fail, and file systems that are really full."""

import errno
import os
import subprocess
from pathlib import Path

import pytest

from harness import WriteLoad, admin_pb2, kv_pb2, read_keys, wait_until
from harness.lagging import (
    GROUP,
    KIB,
    MIB,
    NO_SLACK,
    assert_has_values,
    leave_last_node_behind,
    put,
)
from harness.manual import Operator
from harness.starting import assert_exits

FAILED, UNRECORDED = 74, 73


def put_until_exit(node, key):
    def has_exited():
        node.kv.Put.future(kv_pb2.PutRequest(key=key, value=b"v" * 100), timeout=5).exception()
        return node.process.poll() is not None

    wait_until(has_exited, f"{node} to exit")


def test_each_failed_call_stops_the_node_with_a_marker_and_loses_nothing(make_cluster):
    node = make_cluster(1, disks=True, flags=["--flush-interval", "50ms"])[0]
    marker = node.data_dir / "failure"
    failures = [
        ("write", "*/log/*.log"),
        ("write", "*/witness"),
        ("write", "*/state/*.sst"),
        ("sync", "*/state/*.sst"),
        ("sync", "*/state/MANIFEST-*"),
        ("read", "*/state/*.sst"),
        ("sync", "*"),
    ]
    for number, (call, pattern) in enumerate(failures):
        put(node, b"%d" % number, b"kept")
        node.disk.fail(call, pattern)
        put_until_exit(node, b"unknown")
        node.wait_exit(UNRECORDED if pattern == "*" else FAILED)
        assert "Input/output error" in node.read_log().splitlines()[-1]
        if pattern == "*":
            marker.unlink(missing_ok=True)
            assert_exits(node, UNRECORDED, "cannot be recorded")
        else:
            assert "Input/output error" in marker.read_text()
        node.disk.heal()
        node.start()
        assert not marker.exists()
    assert list(read_keys(node, "").values()).count(b"kept") == len(failures)
    assert not (node.data_dir / "set-aside").exists()


def test_a_cluster_whose_last_writes_are_all_torn_comes_back_without_its_caches(make_cluster):
    cluster = make_cluster(disks=True, flags=["--flush-interval", "1h"])
    put(cluster[0], b"before", b"kept")
    for node in cluster:
        node.disk.fail_next_log_sync(stays_cached=True)
    cluster[0].kv.Put.future(
        kv_pb2.PutRequest(key=b"torn", value=b"v" * KIB), timeout=5
    ).exception()
    for node in cluster:
        node.wait_exit(FAILED)

    steps = {r"Repair the disk, and start \w+\.": cluster.start}
    operator = Operator(cluster, steps, {"dir": cluster[2].data_dir})
    assert "Input/output error" in operator.run_section("recovery.md", "A failed write or sync")
    assert read_keys(cluster[0], "") == {b"before": b"kept"}
    for number, node in enumerate(cluster, 1):
        assert "since the last run failed" in node.read_log()
        assert len(list((node.data_dir / "torn-tails").iterdir())) == 1
        assert node.admin.GetStatus(admin_pb2.GetStatusRequest()).node.id == number


class SmallDisk:
    def __init__(self, path):
        self.path = path

    def fill(self, leave_bytes=0):
        with (self.path / "ballast").open("ab", buffering=0) as ballast:
            with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
                while True:
                    ballast.write(bytes(MIB))
            ballast.truncate(ballast.tell() - leave_bytes)

    def make_room(self):
        (self.path / "ballast").unlink()


@pytest.fixture
def small_disk(tmp_path):
    """A tmpfs in a mount namespace of its own, which ends with the test."""
    script = 'mount -t tmpfs -o size=32m small "$0" && echo mounted && exec cat'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, tmp_path]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, text=True, **pipes) as holder:
        if (answer := holder.stdout.readline()) != "mounted\n":
            pytest.skip(f"no mount namespace may be made here: {answer}")
        yield SmallDisk(Path(f"/proc/{holder.pid}/root{tmp_path}"))


@pytest.fixture
def cramped(small_disk, make_cluster):
    """A cluster whose last node is on the small disk, and believes that there is room."""
    cluster = make_cluster(start=False, disks=True, flags=NO_SLACK)
    cluster[2].data_dir = cluster[2].settings["data-dir"] = small_disk.path / "data"
    cluster[2].disk.set_free_bytes(1 << 40)
    cluster.start()
    return cluster


def assert_stopped_for_room(node):
    assert node.wait_exit(None) in (FAILED, UNRECORDED)
    assert "No space left on device" in node.read_log().splitlines()[-1]
    assert not (node.data_dir / "set-aside").exists()


def test_a_leader_and_follower_whose_disk_fills_runs_again_once_there_is_room(cramped, small_disk):
    node = cramped[2]
    with WriteLoad(cramped, 6) as load:
        for group, leader in (("log-000", "n3"), ("log-001", "n1")):
            cramped.cli("group", "transfer", group, "--to", leader)
        load.wait_for_every_group(write_count=3)
        small_disk.fill()
        assert_stopped_for_room(node)
        load.wait_for_every_group()
    small_disk.fill()
    node.start(wait=False)
    assert_stopped_for_room(node)

    steps = {
        r"Make room on the disk, and start \w+\.": lambda: small_disk.make_room() or node.start()
    }
    Operator(cramped, steps, {"dir": node.data_dir}).run_section("recovery.md", "A full disk")
    cramped[0].stop()
    load.verify(node)
    assert node.admin.GetStatus(admin_pb2.GetStatusRequest()).node.id == 3


def test_so_does_one_whose_disk_fills_while_it_spools_and_installs_a_snapshot(cramped, small_disk):
    node, values = leave_last_node_behind(cramped, 4 * MIB)
    small_disk.fill(leave_bytes=512 * KIB)
    node.start(wait=False)
    wait_until(
        lambda: node.process.poll() or any("has no room" in one.read_log() for one in cramped),
        "the spool to fill the disk",
    )
    node.process.kill()
    assert node.wait_exit(None) in (-9, FAILED, UNRECORDED)

    # The install is marked by now, and can only go on.
    small_disk.make_room()
    node.disk.die_during_load(1)
    node.start(wait=False)
    node.wait_exit(-9, timeout_s=120)
    node.disk.heal()
    for table in (node.data_dir / "state").glob("load-*"):
        table.unlink()
    for manifest in node.data_dir.glob("*/MANIFEST-*"):
        os.truncate(manifest, manifest.stat().st_size)  # A start would free what it has reserved.
    small_disk.fill(leave_bytes=512 * KIB)
    node.start(wait=False)
    assert_stopped_for_room(node)
    assert "/state/load-" in node.read_log().splitlines()[-1]

    small_disk.make_room()
    node.start()
    wait_until(lambda: cramped.cli("safety", GROUP, exit_code=None).returncode == 0, "a pass")
    assert_has_values(node, values)
