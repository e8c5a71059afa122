"""Labels and seals of log groups and keyspaces, through the API and the command line."""

import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from harness import admin_pb2, common_pb2, get_reason, log_pb2, read_records, refused, wait_until
from harness.shards import Keyspace

OPEN = admin_pb2.SOURCE_STATE_OPEN
SEALING = admin_pb2.SOURCE_STATE_SEALING
SEALED = admin_pb2.SOURCE_STATE_SEALED


@pytest.fixture(params=["group", "keyspace"])
def target(request, cluster, name):
    (cluster.create_group if request.param == "group" else cluster.create_keyspace)(name)
    return {request.param: name}


def get_source(node, group=None, keyspace=None):
    if group:
        return node.admin.GetGroup(admin_pb2.GetGroupRequest(name=group)).source
    return node.admin.GetKeyspace(admin_pb2.GetKeyspaceRequest(name=keyspace)).source


def label(node, labels=(), **fields):
    pairs = [common_pb2.Label(name=name, value=value) for name, value in labels]
    return node.admin.LabelSource(admin_pb2.LabelSourceRequest(labels=pairs, **fields)).source


def seal(node, timeout_s=30, **fields):
    return node.admin.SealSource(admin_pb2.SealSourceRequest(**fields), timeout=timeout_s).source


def list_labels(source):
    return [(pair.name, pair.value) for pair in source.labels]


def propose(node, group, record):
    return node.log.Propose(log_pb2.ProposeRequest(group=group, records=[record]))


def test_labels_and_metadata_change_and_the_identity_stays(cluster, target):
    made = get_source(cluster[0], **target)
    assert (len(made.identity), made.state, made.mirror) == (16, OPEN, False)
    assert abs(made.anchor_time_ms / 1000 - time.time()) < 600

    label(cluster[1], [("team", "ops"), ("env", "test")], metadata=b"\0schema", **target)
    source = label(cluster[2], [("tier", "é")], remove_labels=["env", "absent"], **target)
    assert list_labels(source) == [("team", "ops"), ("tier", "é")]
    assert (source.identity, source.metadata) == (made.identity, b"\0schema")
    assert get_source(cluster[0], **target) == source
    assert label(cluster[0], metadata=b"", **target).metadata == b""


def test_a_bad_label_or_seal_changes_nothing(cluster, target):
    node = cluster[1]
    before = label(node, [("kept", "1")], **target)
    for reason, fields in [
        ("INVALID_ARGUMENT", {"labels": [("no spaces", "")]}),
        ("INVALID_ARGUMENT", {"labels": [("twice", "1"), ("twice", "2")]}),
        ("INVALID_ARGUMENT", {"remove_labels": ["kept", ""]}),
        ("TOO_LARGE", {"labels": [("long", "x" * 257)]}),
        ("TOO_LARGE", {"labels": [(f"n{number}", "") for number in range(32)]}),
        ("TOO_LARGE", {"labels": [(f"n{number}", "") for number in range(1000)]}),
        ("TOO_LARGE", {"metadata": bytes(16 * 1024 + 1)}),
    ]:
        with refused(reason):
            label(node, **fields, **target)
    for change in [label, seal]:
        for reason, fields in [
            ("INVALID_ARGUMENT", {}),
            ("INVALID_ARGUMENT", {"group": "default:0"}),
            ("NOT_FOUND", dict.fromkeys(target, "no-such-source")),
            ("PRECONDITION_FAILED", {"expected_id": 10**9, **target}),
            ("PRECONDITION_FAILED", {"expected_cluster_id": 1, **target}),
        ]:
            with refused(reason):
                change(node, **fields)
    with refused("INVALID_ARGUMENT"):
        seal(node, keyspace="default")
    assert get_source(node, **target) == before


def test_a_sealed_log_takes_no_writes_and_is_still_read_and_trimmed(cluster, name):
    cluster.create_group(name)
    propose(cluster[0], name, b"first")
    propose(cluster[0], name, b"last")
    assert [seal(node, group=name).state for node in cluster] == [SEALED] * 3
    for node in cluster:
        with refused("PRECONDITION_FAILED") as error:
            propose(node, name, b"late")
        assert "sealed" in error.message
    cluster[1].log.Trim(log_pb2.TrimRequest(group=name, before_offset=1))
    assert read_records(cluster[2], name) == [b"last"]


def test_a_sealed_keyspace_takes_no_writes_in_any_shard(cluster, name):
    keyspace = Keyspace(cluster, name, split_at=[b"h", b"p"])
    keyspace.fill([b"a", b"i", b"q"], b"kept")
    before = keyspace.read()
    keyspace.split(key=b"t")
    assert seal(cluster[1], keyspace=name).state == SEALED
    for key in [b"a", b"i", b"q", b"z"]:
        with refused("PRECONDITION_FAILED") as error:
            keyspace.call("Put", key=key, value=b"late")
        assert "sealed" in error.message
    with refused("PRECONDITION_FAILED"):
        keyspace.split(key=b"c")
    assert keyspace.read() == before


def test_a_seal_amid_splits_keeps_every_acknowledged_write_and_no_other(make_cluster):
    cluster = make_cluster(flags=["--split-size", "8KiB"])
    keyspace = Keyspace(cluster, "users", hashed=True)

    def write_until_sealed(writer):
        written = {}
        for number in range(50_000):
            key = b"%d/%d" % (writer, number)
            put = {"key": key, "value": key * 50, "request_id": key}
            try:
                keyspace.call("Put", node=cluster[writer], **put)
            except grpc.RpcError as error:
                assert "sealed" in error.details()
                return written
            written[key] = put["value"]
        raise AssertionError("the keyspace still takes writes")

    wait_for_split = keyspace.expect_reshaping()
    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(write_until_sealed, writer) for writer in range(3)]
        try:
            wait_for_split()
        finally:
            seal(cluster[1], keyspace="users")
        at_seal = keyspace.read()
    assert at_seal == {key: value for one in writers for key, value in one.result().items()}
    assert keyspace.read() == at_seal


def test_a_seal_whose_caller_and_nodes_are_gone_is_finished_all_the_same(make_cluster):
    cluster = make_cluster()
    cluster.create_group("events", voters=["n3"])
    keyspace = Keyspace(cluster, "users", hashed=True, shards=6, replicas=1)
    targets = [{"group": "events"}, {"keyspace": "users"}]
    cluster["n3"].stop()

    def begin_seal(target):
        """So short a call may also end before the catalog has answered."""
        with pytest.raises(grpc.RpcError) as caught:
            seal(cluster[0], timeout_s=1, **target)
        error = caught.value
        return get_reason(error) == "OUTCOME_UNKNOWN" and "has begun" in error.details()

    for target in targets:
        wait_until(lambda target=target: begin_seal(target), "the seal to begin")
        assert get_source(cluster[0], **target).state == SEALING

    cluster.kill()
    cluster.start()
    wait_until(
        lambda: all(get_source(cluster[1], **target).state == SEALED for target in targets),
        "the seals",
    )
    with refused("PRECONDITION_FAILED"):
        propose(cluster[0], "events", b"late")
    for number in range(20):
        with refused("PRECONDITION_FAILED"):
            keyspace.call("Put", key=b"%d" % number)


def test_the_commands_label_and_seal(cluster, target, tmp_path):
    ((noun, name),) = target.items()
    show = (noun, "status" if noun == "group" else "show", name)
    (tmp_path / "metadata").write_bytes(b"\xffschema")
    cluster.cli(noun, "label", name, "old=1", "note=a=\x1b", "--metadata", tmp_path / "metadata")
    cluster.cli(noun, "label", name, "--remove", "old")
    cluster.cli(noun, "label", name, "no-value", exit_code=64)
    cluster.cli(noun, "label", name, exit_code=64)
    source = get_source(cluster[0], **target)
    assert (list_labels(source), source.metadata) == ([("note", "a=\x1b")], b"\xffschema")
    assert "note=a=\\x1b" in cluster.cli(*show).stdout
    assert cluster.cli_json(*show)["source"]["identity"] == source.identity.hex()

    assert "--yes" in cluster.cli(noun, "seal", name, exit_code=4).stderr
    cluster.cli(noun, "seal", name, "--yes", "--expect-id", 10**9, exit_code=4)
    assert get_source(cluster[0], **target).state == OPEN
    cluster.cli(noun, "seal", name, "--yes")
    assert cluster.cli_json(*show)["source"]["state"] == "sealed"
