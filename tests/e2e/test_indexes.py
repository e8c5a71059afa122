"""A log group's index, through the API and the command line."""

import hashlib

import pytest

from harness import log_pb2, refused

NONE, FIRST, SECOND, THIRD = (bytes([number]) * 16 for number in range(4))


@pytest.fixture
def group(cluster, name):
    cluster.create_group(name, voters=["n1", "n2", "n3"])
    return name


def set_index(node, group, index_hash, blob, **options):
    request = log_pb2.SetIndexRequest(group=group, hash=index_hash, blob=blob, **options)
    return node.log.SetIndex(request)


def get_index(node, group, **place):
    index = node.log.GetIndex(log_pb2.GetIndexRequest(group=group, **place))
    return index.hash, [change.blob for change in index.changes]


def propose(node, group, **options):
    return node.log.Propose(log_pb2.ProposeRequest(group=group, records=[b"row"], **options))


def test_each_retained_record_keeps_the_index_that_it_was_built_against(cluster, group):
    assert get_index(cluster[1], group) == (NONE, [])
    propose(cluster[0], group, index_hash=NONE)
    assert set_index(cluster[1], group, FIRST, b"full").next_offset == 1
    propose(cluster[1], group, index_hash=FIRST)
    set_index(cluster[2], group, SECOND, b"delta", base_hash=FIRST)
    propose(cluster[2], group, index_hash=SECOND)
    set_index(cluster[0], group, THIRD, b"anew")

    assert [get_index(cluster[2], group, offset=offset) for offset in range(3)] == [
        (NONE, []),
        (FIRST, [b"full"]),
        (SECOND, [b"full", b"delta"]),
    ]
    cluster[0].log.Trim(log_pb2.TrimRequest(group=group, before_offset=2))
    assert get_index(cluster[1], group, offset=2) == (SECOND, [b"full", b"delta"])
    assert get_index(cluster[1], group) == (THIRD, [b"anew"])
    with refused("COMPACTED"):
        get_index(cluster[1], group, offset=1)


def test_a_writer_that_is_behind_changes_neither_the_index_nor_the_records(cluster, group):
    node = cluster[1]
    set_index(node, group, FIRST, b"full")
    delta = {"base_hash": FIRST, "request_id": b"once"}
    assert set_index(node, group, SECOND, b"a", **delta) == set_index(
        node, group, SECOND, b"a", **delta
    )
    with refused("PRECONDITION_FAILED"):
        set_index(node, group, THIRD, b"b", base_hash=FIRST)
    with refused("PRECONDITION_FAILED"):
        propose(node, group, index_hash=FIRST)
    node.log.Claim(log_pb2.ClaimRequest(group=group))
    with refused("PRECONDITION_FAILED"):
        set_index(node, group, THIRD, b"b")
    assert get_index(node, group) == (SECOND, [b"full", b"a"])
    assert propose(node, group, writer_epoch=1).first_offset == 0


def test_a_bad_index_is_refused_and_the_largest_is_taken(cluster, group):
    node = cluster[1]
    for index_hash, base_hash in [(b"", b""), (NONE, b""), (b"x" * 17, b""), (FIRST, NONE)]:
        with refused("INVALID_ARGUMENT") as error:
            set_index(node, group, index_hash, b"x", base_hash=base_hash)
        assert "16 bytes" in error.message
    with refused("INVALID_ARGUMENT"):
        propose(node, group, index_hash=b"short")
    with refused("INVALID_ARGUMENT"):
        set_index(node, "default:0", FIRST, b"x")
    with refused("NOT_FOUND"):
        get_index(node, "no-such-log")
    largest = b"x" * (1 << 20)
    with refused("TOO_LARGE"):
        set_index(node, group, FIRST, largest + b"x")
    set_index(node, group, FIRST, largest)
    set_index(node, group, SECOND, largest, base_hash=FIRST)
    assert get_index(node, group) == (SECOND, [largest, largest])


def test_the_commands_set_and_print_an_index(cluster, group):
    assert cluster.cli("index", "get", group).stdout == ""
    full = hashlib.sha256(b"id,name\n").hexdigest()[:32]
    assert full in cluster.cli("index", "set", group, stdin="id,name\n").stdout
    cluster.cli("log", "append", group, "1,ada", "--index", full)
    cluster.cli("index", "set", group, "\x1b+age", "--base", full, "--hash", SECOND.hex())
    cluster.cli("log", "append", group, "2,ben", "--index", full, exit_code=4)
    cluster.cli("index", "set", group, "x", "--hash", "12zz", exit_code=64)

    both = f"{full}\tid,name\\n\n{SECOND.hex()}\t\\x1b+age\n"
    assert cluster.cli("index", "get", group).stdout == both
    assert cluster.cli_json("index", "get", group, "--at", 0) == {
        "hash": full,
        "changes": [{"hash": full, "blob": "id,name\n"}],
    }
