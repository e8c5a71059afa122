"""A log group's checkpoint, through the API and the command line."""

import contextlib
import hashlib
import queue
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import CERTAINLY_NOT_APPENDED, admin_pb2, log_pb2, refused, wait_until

KIB = 1 << 10
MIB = 1 << 20
Part = log_pb2.WriteCheckpointRequest


def create_log(cluster, name):
    """With ten records, and led by cluster[0] at first."""
    cluster.create_group(name, voters=["n1", "n2", "n3"])
    cluster[0].log.Propose(log_pb2.ProposeRequest(group=name, records=[b"r"] * 10))
    return name


@pytest.fixture
def group(cluster, name):
    return create_log(cluster, name)


def make_bytes(size):
    return random.Random(size).randbytes(size)


def seal_of(data):
    return Part(sha256=hashlib.sha256(data).digest())


def write(node, group, data, part_bytes=MIB, **first):
    parts = [Part(data=data[at : at + part_bytes]) for at in range(0, len(data), part_bytes)]
    return node.log.WriteCheckpoint(iter([Part(group=group, **first), *parts, seal_of(data)]))


def read_page(node, group, token=b""):
    return node.log.ReadCheckpoint(log_pb2.ReadCheckpointRequest(group=group, page_token=token))


def load(node, group):
    pages = [read_page(node, group)]
    while pages[-1].next_page_token:
        pages.append(read_page(node, group, pages[-1].next_page_token))
    assert max(len(page.data) for page in pages) <= MIB
    return pages[0].checkpoint.next_offset, b"".join(page.data for page in pages)


def read(node, group, **options):
    return node.log.Read(log_pb2.ReadRequest(group=group, **options))


def count_bytes(cluster, group):
    return cluster.get_group(group).group.item_bytes


@contextlib.contextmanager
def begin_upload(cluster, node, group, data):
    """Yields the call and a way to send it more, or None to end, once the group holds `data`."""
    bytes_before = count_bytes(cluster, group)
    parts = queue.Queue()
    parts.put(Part(group=group, next_offset=10, data=data))
    call = node.log.WriteCheckpoint.future(iter(parts.get, None))
    try:
        wait_until(lambda: count_bytes(cluster, group) > bytes_before, "the first part")
        yield call, parts.put
    finally:
        call.cancel()
        parts.put(None)


def test_a_reader_that_is_behind_gets_the_checkpoint_and_then_the_rest(cluster, group):
    with refused("NOT_FOUND"):
        read_page(cluster[0], group)
    data = make_bytes(3 * MIB + 1000)
    token = read(cluster[2], group, limit=6).token
    written = write(cluster[1], group, data, part_bytes=2 * MIB + 1, token=token, trim=True)
    expected = log_pb2.Checkpoint(next_offset=6, size_bytes=len(data), sha256=seal_of(data).sha256)
    assert (written.checkpoint, written.oldest_offset) == (expected, 6)

    with refused("COMPACTED") as error:
        read(cluster[2], group, from_offset=0)
    assert "checkpoint for offset 6" in error.message
    page = read(cluster[2], group, allow_checkpoint=True)
    assert (page.checkpoint, list(page.records)) == (expected, [])
    assert load(cluster[2], group) == (6, data)
    page = read(cluster[2], group, from_offset=6, allow_checkpoint=True)
    assert (page.HasField("checkpoint"), len(page.records)) == (False, 4)

    with refused("PRECONDITION_FAILED"):
        cluster[1].log.Trim(log_pb2.TrimRequest(group=group, before_offset=7))
    cluster[1].log.Trim(log_pb2.TrimRequest(group=group, before_offset=7, force=True))
    with refused("COMPACTED"):
        read(cluster[2], group, from_offset=0, allow_checkpoint=True)


def test_a_token_stands_for_the_records_up_to_its_call(cluster, group):
    node = cluster[1]
    proposal = log_pb2.ProposeRequest(group=group, records=[b"a", b"b"])
    tokens = [node.log.Barrier(log_pb2.BarrierRequest(group=group)).token]
    tokens.append(node.log.Propose(proposal).token)
    stream = node.log.ProposeStream(iter([log_pb2.ProposeStreamRequest(proposal=proposal)] * 3))
    tokens += [response.appended.token for response in stream]
    offsets = [write(node, group, b"", token=token).checkpoint.next_offset for token in tokens]
    assert offsets == [10, 12, 14, 16, 18]
    assert load(node, group) == (18, b"")


def test_a_reader_never_gets_pages_of_two_checkpoints(cluster, group):
    write(cluster[0], group, make_bytes(MIB + 1), next_offset=1)
    token = read_page(cluster[1], group).next_page_token
    for damaged in [b"\0", token[:-1], token + b"\0", token[:-1] + b"\x7f"]:
        with refused("INVALID_ARGUMENT"):
            read_page(cluster[1], group, damaged)
    with refused("VERSION_UNSUPPORTED"):
        read_page(cluster[1], group, b"\x02" + token[1:])
    write(cluster[0], group, make_bytes(MIB + 2), next_offset=1)
    with refused("PRECONDITION_FAILED"):
        read_page(cluster[1], group, token)


def test_a_bad_upload_leaves_the_checkpoint_and_the_records_as_they_were(cluster, group):
    node = cluster[1]
    write(node, group, b"good", next_offset=5)
    foreign = node.log.Barrier(log_pb2.BarrierRequest(group="default:0")).token
    first, end = Part(group=group, next_offset=10, trim=True, data=b"bad"), seal_of(b"bad")
    for reason, cause, parts in [
        ("INVALID_ARGUMENT", "without a sha256", []),
        ("INVALID_ARGUMENT", "without a sha256", [first]),
        ("INVALID_ARGUMENT", "do not have that sha256", [first, seal_of(b"other")]),
        ("INVALID_ARGUMENT", "one sha256", [first, Part(sha256=b"short")]),
        ("INVALID_ARGUMENT", "one sha256", [first, end, end]),
        ("INVALID_ARGUMENT", "only the first", [first, first, end]),
        ("INVALID_ARGUMENT", "needs a token", [Part(group=group), end]),
        ("INVALID_ARGUMENT", "damaged", [Part(group=group, token=b"junk"), end]),
        ("INVALID_ARGUMENT", "another group", [Part(group=group, token=foreign), end]),
        ("INVALID_ARGUMENT", "not a log group", [Part(group="default:0", next_offset=0), end]),
        ("NOT_FOUND", "no group", [Part(group="no-such-log", next_offset=0), end]),
        ("PRECONDITION_FAILED", "later checkpoint", [Part(group=group, next_offset=4), end]),
        ("PRECONDITION_FAILED", "log ends", [Part(group=group, next_offset=11), end]),
        ("PRECONDITION_FAILED", "beyond the end", [Part(group=group, next_offset=2**64 - 1), end]),
        ("TOO_LARGE", "", [first, Part(data=bytes(4 * MIB + 1)), end]),
    ]:
        with refused(reason) as error:
            node.log.WriteCheckpoint(iter(parts))
        assert cause in error.message
    assert (load(node, group), read(node, group).oldest_offset) == ((5, b"good"), 0)
    wait_until(lambda: count_bytes(cluster, group) == 10 + len(b"good"), "the pieces to go")


def test_an_upload_is_seen_by_nobody_and_leaves_nothing_if_its_client_goes(cluster, group):
    write(cluster[0], group, b"good", next_offset=5)
    wait_until(lambda: count_bytes(cluster, group) == 14, "the first checkpoint")
    with contextlib.ExitStack() as uploads:
        for _ in range(4):
            uploads.enter_context(begin_upload(cluster, cluster[1], group, b"half"))
        assert load(cluster[2], group) == (5, b"good")
        with refused("OVERLOADED"):
            write(cluster[2], group, b"fifth", next_offset=10)
    wait_until(lambda: count_bytes(cluster, group) == 14, "the pieces to go")
    assert load(cluster[2], group) == (5, b"good")


def test_many_uploads_on_one_connection_do_not_wait_for_each_other(cluster, name):
    groups = [f"{name}-{number}" for number in range(10)]
    for group in groups:
        cluster.create_group(group, voters=["n1"])
    data = make_bytes(MIB - KIB)

    def upload(group):
        return write(cluster[0], group, data, part_bytes=MIB - 2 * KIB, next_offset=0)

    # Together they are more than a connection may hold.
    with ThreadPoolExecutor(40) as pool:
        assert {done.checkpoint.size_bytes for done in pool.map(upload, groups * 4)} == {len(data)}


def test_an_upload_outlives_the_leader_and_its_checkpoint_every_node(make_cluster, name):
    cluster = make_cluster()
    group = create_log(cluster, name)
    first, rest = make_bytes(MIB), make_bytes(MIB + 1)
    leader = cluster.find_leader(group)
    via, other = cluster.get_others(leader)
    with begin_upload(cluster, via, group, first) as (call, send):
        leader.kill()
        for part in [Part(data=rest, trim=True), seal_of(first + rest), None]:
            send(part)
        assert call.result().oldest_offset == 10
    leader.start()

    with begin_upload(cluster, via, group, b"cut short") as (call, _):
        via.stop()
        with refused(*CERTAINLY_NOT_APPENDED):
            call.result()
    with begin_upload(cluster, other, group, b"cut short by a crash"):
        cluster.kill()
    cluster.start()
    assert [load(node, group) for node in cluster] == [(10, first + rest)] * 3


def test_a_snapshot_carries_the_checkpoint_an_upload_the_index_and_the_seal(make_cluster, name):
    cluster = make_cluster(2, flags=["--flush-interval", "100ms", "--log-slack", "1"])
    old, new = cluster
    cluster.create_group(name, voters=[old.name])
    old.log.SetIndex(log_pb2.SetIndexRequest(group=name, hash=b"h" * 16, blob=b"schema"))
    for _ in range(10):
        old.log.Propose(log_pb2.ProposeRequest(group=name, records=[b"r"]))
    data = make_bytes(2 * MIB)
    write(old, name, data, next_offset=9, trim=True)
    old.admin.SealSource(admin_pb2.SealSourceRequest(group=name))
    wait_until(lambda: cluster.get_group(name).replicas[0].first_index > 2, "the log to be trimmed")

    with begin_upload(cluster, old, name, b"half") as (call, send):
        cluster.cli("group", "move", name, "--from", old.name, "--to", new.name)
        new.wait_for_log(f"group {cluster.get_group(name).group.id}: installed a snapshot")
        assert load(new, name) == (9, data)
        for part in [Part(data=b" and half"), seal_of(b"half and half"), None]:
            send(part)
        call.result()
    assert load(new, name) == (10, b"half and half")
    index = new.log.GetIndex(log_pb2.GetIndexRequest(group=name, offset=9))
    assert [change.blob for change in index.changes] == [b"schema"]
    with refused("PRECONDITION_FAILED"):
        new.log.Propose(log_pb2.ProposeRequest(group=name, records=[b"late"]))


def test_the_commands_write_and_read_a_checkpoint(cluster, group, tmp_path):
    cluster.cli("checkpoint", "read", group, exit_code=3)
    data = make_bytes(2 * MIB + 5)
    (tmp_path / "state").write_bytes(data)
    cluster.cli("checkpoint", "write", group, tmp_path / "state", exit_code=64)
    cluster.cli("checkpoint", "write", group, tmp_path / "absent", "--at", 4, exit_code=74)
    cluster.cli("checkpoint", "write", group, tmp_path, "--at", 4, exit_code=74)
    cluster.cli("checkpoint", "write", group, tmp_path / "state", "--at", 11, exit_code=4)
    cluster.cli("checkpoint", "write", group, tmp_path / "state", "--at", 4, "--trim")
    assert cluster.cli("checkpoint", "read", group, stdin=b"").stdout == data
    assert cluster.cli_json("checkpoint", "show", group) == {
        "next_offset": 4,
        "size_bytes": len(data),
        "sha256": hashlib.sha256(data).hexdigest(),
    }
    behind = cluster.cli("log", "read", group, "--from", 0, exit_code=3)
    assert "checkpoint for offset 4" in behind.stderr
    cluster.cli("log", "trim", group, "--before", 5, exit_code=4)
    cluster.cli("log", "trim", group, "--before", 5, "--force")

    token = cluster.cli("log", "barrier", group).stdout.strip()
    piped = ("checkpoint", "write", group, "--token", token, "--trim")
    whole = ("--sha256", hashlib.sha256(b"piped").hexdigest())
    cluster.cli(*piped, stdin="pip", exit_code=64)
    cluster.cli(*piped, *whole, stdin="pip", exit_code=2)
    written = cluster.cli(*piped, *whole, stdin="piped")
    assert "offset 10" in written.stdout
    loaded = cluster.cli("checkpoint", "read", group)
    assert (loaded.stdout, "offset 10" in loaded.stderr) == ("piped", True)
