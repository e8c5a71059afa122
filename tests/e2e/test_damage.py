"""Damage to each kind of file, and directories that are put back from an older copy."""

import contextlib
import os
import shutil
import signal
from types import SimpleNamespace

import grpc
import pytest

from harness import (
    admin_pb2,
    kv_pb2,
    log_pb2,
    read_keys,
    read_records,
    refused,
    run_cli,
    wait_until,
)
from harness.lagging import (
    GROUP,
    KIB,
    MIB,
    NO_SLACK,
    assert_has_values,
    leave_last_node_behind,
    put,
    write_until_trimmed,
)
from harness.manual import Operator
from harness.starting import assert_exits, assert_refused

DAMAGED = 65


def flip_bit(path, offset=None):
    """In place, as a disk would."""
    with path.open("r+b", buffering=0) as file:
        offset = path.stat().st_size // 2 if offset is None else offset
        os.pwrite(file.fileno(), bytes([os.pread(file.fileno(), 1, offset)[0] ^ 1]), offset)


def cut(path):
    os.truncate(path, path.stat().st_size // 2)


def find_largest(directory, pattern):
    return max(directory.glob(pattern), key=lambda path: path.stat().st_size)


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def get_id(node):
    return node.admin.GetStatus(admin_pb2.GetStatusRequest(), timeout=20).node.id


def append(node, record):
    node.log.Propose(log_pb2.ProposeRequest(group="events", records=[record]), timeout=30)


@pytest.fixture
def killed(make_cluster):
    """A node that is alone, and was killed with data in every kind of file."""
    cluster = make_cluster(1, loops=1, flags=NO_SLACK)
    node = cluster[0]
    cluster.create_group("events")
    for number in range(20):
        append(node, os.urandom(4 * KIB))
        put(node, b"%d" % number, os.urandom(4 * KIB))
    write_until_trimmed(cluster, GROUP, 25, lambda: put(node, b"filler", b"x"))
    node.flags = ["--flush-interval", "1h"]
    node.restart()
    for _ in range(20):
        append(node, b"in the write-ahead log")
    node.kill()
    return node


def read_everything_until_exit(node):
    def has_exited():
        with contextlib.suppress(grpc.RpcError):
            read_records(node, "events")
            node.admin.SafetyReport(admin_pb2.SafetyReportRequest(), timeout=10)
        return node.process.poll() is not None

    wait_until(has_exited, f"{node} to notice")


def spoil_witness(path):
    """Either slot is enough."""
    flip_bit(path, 8)
    flip_bit(path, 512 + 8)


HARMS = {
    "stamp": [flip_bit, cut, os.remove],
    # In the private number, which is not compared with the certificate.
    "peer-key.pem": [
        lambda path: path.write_bytes(swap_letter(path.read_bytes(), 90)),
        cut,
        os.remove,
    ],
    "witness": [spoil_witness, lambda path: os.truncate(path, 0), os.remove],
    "log": [shutil.rmtree],
    "state": [shutil.rmtree],
} | dict.fromkeys(
    [
        *(f"log/{name}" for name in ("*.log", "*.sst", "*.blob", "MANIFEST-*", "CURRENT")),
        *(f"state/{name}" for name in ("*.sst", "MANIFEST-*", "CURRENT")),
    ],
    (flip_bit, cut, os.remove),
)


def swap_letter(text, offset):
    return text[:offset] + (b"B" if text[offset] == ord("A") else b"A") + text[offset + 1 :]


@pytest.mark.slow
def test_damage_to_any_file_is_noticed_and_every_byte_is_set_aside(killed, tmp_path):
    directory, whole = killed.data_dir, tmp_path / "whole"
    directory.rename(whole)
    for pattern, harms in HARMS.items():
        for harm in harms:
            print(pattern, harm.__name__)
            shutil.rmtree(directory, ignore_errors=True)
            shutil.copytree(whole, directory)
            harm(find_largest(directory, pattern))
            tables = [
                data
                for path, data in read_files(directory).items()
                if path.suffix in (".sst", ".blob")
            ]
            killed.start(wait=False)
            read_everything_until_exit(killed)
            killed.wait_exit(DAMAGED)

            assert {path.name for path in directory.iterdir()} == {"damaged", "set-aside"}
            assert set(tables) <= set(read_files(directory / "set-aside/1").values())
            cause = (directory / "set-aside/1/cause").read_text()
            assert killed.read_log().endswith(cause)


def test_a_node_that_is_alone_never_starts_empty_even_if_killed_while_it_sets_aside(killed):
    (killed.data_dir / "witness").unlink()
    (killed.data_dir / "notes.txt").write_text("the operator's")
    names = {path.name for path in killed.data_dir.iterdir()}
    strace = ["strace", "-Dfqq", "-o", os.devnull, "-e", "rename"]
    killed.wrapper = [*strace, "-e", "inject=rename:signal=KILL:when=2"]
    killed.env["ASAN_OPTIONS"] = "detect_leaks=0"  # It cannot work under strace.
    exit_codes = []
    while DAMAGED not in exit_codes:
        killed.start(wait=False)
        exit_codes.append(killed.wait_exit(None))
        assert len(exit_codes) <= len(names)
    assert exit_codes[:3] == [-signal.SIGKILL] * 3
    killed.wrapper = []
    assert_refused(killed, DAMAGED, "knows no node to refill it")
    assert {path.name for path in (killed.data_dir / "set-aside/1").iterdir()} == names - {
        "notes.txt"
    }


def salvage(node):
    cluster = SimpleNamespace(endpoints=node.address, directory=node.data_dir.parent)
    operator = Operator(cluster, {r"Start the node\.": node.start}, {"dir": node.data_dir})
    return operator.run_section("recovery.md", "The only copy is damaged")


def rejoin(cluster, node):
    old_ids = {one["id"] for one in cluster.cli_json("node", "list", "--all")}
    operator = Operator(cluster, {r"Start \w+\.": node.start}, {"dir": node.data_dir})
    printed = operator.run_section("recovery.md", "Damaged data")
    assert get_id(node) not in old_ids
    assert node.name in cluster.get_group(GROUP).group.voters
    return printed


def test_a_damaged_log_makes_no_majority_with_a_lagging_one(make_cluster):
    cluster = make_cluster()
    lagging, other, damaged = cluster.nodes
    lagging.stop()
    values = {b"%d" % number: b"on two nodes" for number in range(20)}
    for key, value in values.items():
        put(other, key, value)
    cluster.kill()
    flip_bit(find_largest(damaged.data_dir, "log/*.log"))

    lagging.start()
    assert_exits(damaged, DAMAGED, "is not the last")
    damaged.start(wait=False)
    damaged.wait_for_log("it founds no cluster")
    with refused("NO_QUORUM"):
        lagging.kv.Get(kv_pb2.GetRequest(key=b"0"), timeout=3)
    damaged.stop()

    other.start()
    assert "is not the last" in rejoin(cluster, damaged)
    assert read_keys(damaged, "") == values


def test_an_older_copy_is_noticed_by_peers_that_have_restarted_since(make_cluster, tmp_path):
    cluster = make_cluster()
    node = cluster[2]
    node.stop()
    shutil.copytree(node.data_dir, tmp_path / "copy")
    node.start()
    put(node, b"key", b"value")
    assert read_keys(node, "") == {b"key": b"value"}
    cluster.stop()
    node.wipe()
    shutil.copytree(tmp_path / "copy", node.data_dir)
    for other in cluster.get_others(node):
        other.start()
    assert_exits(node, DAMAGED, "the directory is an older copy")

    # A disk that keeps failing is not refilled for ever.
    for number in (2, 3):
        shutil.copytree(tmp_path / "copy", node.data_dir / f"set-aside/{number}")
    assert_exits(node, DAMAGED, "has been damaged 3 times")
    shutil.rmtree(node.data_dir / "set-aside/3")
    rejoin(cluster, node)
    assert read_keys(node, "") == {b"key": b"value"}


def test_damage_found_while_running_reaches_no_other_replica(make_cluster):
    cluster = make_cluster(flags=["--flush-interval", "100ms"])
    cluster.create_group("events", voters=["n3", "n2", "n1"])
    behind, _, damaged = cluster.nodes
    behind.stop()
    records = [os.urandom(64 * KIB) for _ in range(10)]
    for record in records:
        append(damaged, record)
    damaged.restart()  # Which moves the records to a blob file.
    cluster.cli("group", "transfer", "events", "--to", "n3")
    blob = find_largest(damaged.data_dir, "log/*.blob")
    flip_bit(blob, blob.stat().st_size // 4)

    behind.start()
    damaged.wait_exit(DAMAGED)
    assert read_records(behind, "events") == records
    cluster.cli("log", "append", "events", "the others go on")


def test_a_spool_that_is_damaged_after_its_install_began_and_a_state_that_is_too_old(
    make_cluster, tmp_path
):
    cluster = make_cluster(flags=NO_SLACK, disks=True)
    node, values = leave_last_node_behind(cluster, 2 * MIB)
    older_state = shutil.copytree(node.data_dir / "state", tmp_path / "state")
    node.disk.die_during_load(1)
    node.start(wait=False)
    node.wait_exit(-signal.SIGKILL)
    node.disk.heal()

    # Alone, so that no peer remembers these starts.
    for other in cluster.get_others(node):
        other.stop()
    marked = node.data_dir.rename(tmp_path / "marked")
    for harm in (flip_bit, cut, os.remove):
        shutil.copytree(marked, node.data_dir)
        harm(find_largest(node.data_dir, "snapshots/*.in"))
        assert_exits(node, DAMAGED, "the snapshot that this node was installing is damaged")
        node.wipe()
    marked.rename(node.data_dir)
    node.start()
    node.wait_for_log("installed a snapshot")
    assert_has_values(node, values)

    node.stop()
    shutil.rmtree(node.data_dir / "state")
    shutil.copytree(older_state, node.data_dir / "state")
    assert_exits(node, DAMAGED, "its state is older than the start of its log")


def test_founders_that_are_all_damaged_found_no_empty_cluster_and_can_be_put_back(make_cluster):
    cluster = make_cluster(2)
    put(cluster[0], b"key", b"value")
    cluster.stop()
    for node in cluster:
        flip_bit(node.data_dir / "stamp")
        assert_exits(node, DAMAGED, "stamp is damaged")
        node.start(wait=False)
    for node in cluster:
        node.wait_for_log("not admitted yet")
        with refused("NO_QUORUM"):
            node.kv.Get(kv_pb2.GetRequest(key=b"key"), timeout=10, wait_for_ready=True)
        assert not (node.data_dir / "log").exists()

    def remove_cause():
        for node in cluster:
            node.stop()
            flip_bit(node.data_dir / "set-aside/1/stamp")

    steps = {r"Stop every node, and remove the cause\.": remove_cause, r"Start.*": cluster.start}
    dirs = " ".join(str(node.data_dir) for node in cluster)
    Operator(cluster, steps, {"dirs": dirs}).run_section("recovery.md", "Every node at once")
    assert read_keys(cluster[1], "") == {b"key": b"value"}


@pytest.mark.slow
def test_the_only_copy_is_salvaged_and_goes_on_in_a_new_lineage(killed, tmp_path):
    directory, whole = killed.data_dir, tmp_path / "whole"
    refusal = run_cli("recover", "--data-dir", directory, exit_code=4).stderr
    assert "has not been found damaged" in refusal
    killed.start()
    records, keys = read_records(killed, "events"), read_keys(killed, "")
    for number in range(20):
        records.append(b"late %d" % number)
        append(killed, records[-1])
    killed.kill()
    directory.rename(whole)

    def lose_identity():
        for name in ("stamp", "peer-key.pem", "witness", "log/CURRENT", "state/CURRENT"):
            cut(directory / name)

    def flip_record():
        path = find_largest(directory, "log/*.log")
        flip_bit(path, path.read_bytes().index(b"late 10"))

    for harm, kept_records, kept_keys in [
        (lose_identity, records, keys),
        (flip_record, records[:-10], keys),
        (lambda: find_largest(directory, "log/MANIFEST-*").unlink(), None, keys),
        (lambda: flip_bit(find_largest(directory, "state/*.sst")), records, None),
    ]:
        shutil.rmtree(directory, ignore_errors=True)
        shutil.copytree(whole, directory)
        harm()
        killed.start(wait=False)
        read_everything_until_exit(killed)
        killed.wait_exit(DAMAGED)
        remains = read_files(directory / "set-aside")
        (directory / "salvaging").mkdir()
        assert_exits(killed, 78, "was interrupted")

        printed = salvage(killed)
        assert read_files(directory / "set-aside") == remains
        assert printed.count(" lost ") == [kept_records, kept_keys].count(None)
        if kept_records:
            assert read_records(killed, "events") == kept_records
            append(killed, b"afterwards")
        if kept_keys:
            assert read_keys(killed, "") == kept_keys
        else:
            with refused("PRECONDITION_FAILED"):
                killed.kv.Get(kv_pb2.GetRequest(key=b"0"), timeout=10)
        killed.stop()
