"""`flotilla watch` and `flotilla log read --follow`."""

import contextlib
import json
import os
import signal

import pytest

from harness import admin_pb2, run_cli, wait_until
from harness.cli import check_no_sanitizer_report, start_cli
from harness.feed import feed_pb2, propose
from harness.relay import Relay
from harness.shards import Keyspace


@contextlib.contextmanager
def running(endpoints, *arguments):
    """Afterwards the process has `notes`, which is its standard error."""
    with start_cli(*arguments, "--endpoints", endpoints) as process:
        yield process
        process.terminate()
        process.notes = process.stderr.read()
        check_no_sanitizer_report("the command", process.notes)


def read_lines(process, count):
    return [process.stdout.readline().removesuffix("\n").split("\t") for _ in range(count)]


def watch_once(cluster, *arguments):
    lines = cluster.cli("watch", "--once", *arguments).stdout.splitlines()
    return [line.split("\t")[1:] for line in lines]


def seal(cluster, group):
    cluster[0].admin.SealSource(admin_pb2.SealSourceRequest(group=group), timeout=30)


def test_watch_prints_keys_and_prefixes_from_a_time_or_the_contents(cluster, name):
    keyspace = Keyspace(cluster, name)
    for key, value in [(b"a", b"1"), (b"ab", b"\x1b[2J\t\xff"), (b"b/1", b"2"), (b"a", b"3")]:
        keyspace.call("Put", key=key, value=value)
    keyspace.call("Delete", key=b"b/1")
    history = ["-k", name, "--since", "1h"]

    assert watch_once(cluster, "-k", name) == []
    assert watch_once(cluster, "a", "a", *history, "--previous") == [
        ["put", "a", "1"],
        ["put", "a", "3", "1"],
    ]
    assert watch_once(cluster, "b/1", "--prefix", "b/", *history, "--previous", "--as-rows") == [
        ["put", "b/1", "2"],
        ["del", "b/1", "2"],
    ]
    assert watch_once(cluster, "-k", name, "--contents") == [
        ["has", "a", "3"],
        ["has", "ab", r"\x1b[2J\t\xff"],
    ]
    assert cluster.cli_json("watch", *history, "--once", "--count") == {"count": 5}
    lines = cluster.cli("watch", *history, "--limit", 2, "-o", "json").stdout.splitlines()
    first, second = map(json.loads, lines)
    assert (first["source"], first["event"], first["key"]) == (name, "put", "a")
    assert (first["current"]["version"], first["previous"]) == (1, None)
    assert second["current"]["value"] == {"base64": "G1sySgn/"}


def test_watch_follows_groups_and_says_how_each_ends(cluster, name):
    old, new = f"{name}-old", f"{name}-new"
    cluster.create_group(old)
    propose(cluster[0], old, b"a")
    with running(cluster.endpoints, "watch", "--group-prefix", name, "--contents") as watch:
        assert read_lines(watch, 1) == [[old, "record", "0", "a"]]
        cluster.create_group(new)
        propose(cluster[0], new, b"b\n")
        seal(cluster, new)
        assert read_lines(watch, 2) == [[new, "record", "0", r"b\n"], [new, "complete"]]
        cluster.cli("group", "delete", old, "--yes")
        assert read_lines(watch, 1) == [[old, "deleted"]]
    assert cluster.cli("watch", "--group", new).stdout == f"{new}\tcomplete\n"
    assert old in cluster.cli("watch", "--group", f"{new},{old}", exit_code=3).stderr


def test_a_cursor_file_resumes_without_gap_or_repeat(cluster, name, tmp_path):
    keyspace = Keyspace(cluster, name, split_at=[b"m"])
    path, link = tmp_path / "cursor", tmp_path / "link"
    arguments = ["-k", name, "--group-prefix", f"{name}-", "--cursor-file", link]
    path.touch()
    link.symlink_to(path)
    keyspace.fill([b"before"], b"v")
    first = cluster.cli("watch", *arguments, "--once")
    assert (first.stdout, "starts anew" in first.stderr) == ("", True)

    keyspace.fill([b"a", b"z"], b"v")
    cluster.create_group(f"{name}-log")
    propose(cluster[0], f"{name}-log", b"r")
    path.write_bytes(path.read_text().replace("\n", "\r\n").encode("utf-16"))
    with running(cluster.endpoints, "watch", *arguments) as watch:
        assert sorted(line[2] for line in read_lines(watch, 3)) == ["0", "a", "z"]
    assert watch.returncode == -signal.SIGTERM

    keyspace.fill([b"b"], b"v")
    with running(cluster.endpoints, "watch", *arguments) as watch:
        assert read_lines(watch, 1) == [[name, "put", "b", "v"]]
    assert link.is_symlink()
    assert sorted(os.listdir(tmp_path)) == ["cursor", "link"]

    # What could not be printed is not covered.
    keyspace.fill([b"c"], b"v")
    saved = path.read_bytes()
    with (
        open("/dev/full", "w") as full,
        start_cli("watch", *arguments, "--endpoints", cluster.endpoints, stdout=full) as watch,
    ):
        assert watch.wait(60) == 74
    assert watch_once(cluster, "-k", name, "--group-prefix", f"{name}-", "--cursor-file", path) == [
        ["put", "c", "v"]
    ]

    path.write_bytes(saved)
    keyspace.call("Compact", key=b"d", revision=keyspace.call("Put", key=b"d").revision)
    assert "--contents" in cluster.cli("watch", *arguments, exit_code=3).stderr


def test_a_group_made_between_two_runs_is_printed_whole_whatever_since_says(
    cluster, name, tmp_path
):
    arguments = ["--group-prefix", name, "--since", "1ms", "--cursor-file", tmp_path / "cursor"]
    assert watch_once(cluster, *arguments) == []
    cluster.create_group(name)
    propose(cluster[0], name, b"early")
    assert watch_once(cluster, *arguments) == [["record", "0", "early"]]


def test_a_cursor_file_that_does_not_fit_is_refused_and_left_alone(cluster, name, tmp_path):
    path = tmp_path / "cursor"
    watch_once(cluster, name, "--cursor-file", path)
    sound = path.read_text()
    cases = [
        (sound, ["--prefix", name], 64, "other keys or groups"),
        (sound[:-6], [name], 64, "damaged"),
        (sound + sound, [name], 64, "damaged"),
        (sound.replace(" 1 ", " 2 "), [name], 2, "version"),
        ("my notes\n", [name], 64, "not a cursor file"),
    ]
    for text, arguments, exit_code, cause in cases:
        path.write_text(text)
        result = cluster.cli("watch", *arguments, "--cursor-file", path, exit_code=exit_code)
        assert cause in result.stderr
        assert path.read_text() == text
    assert "regular" in cluster.cli("watch", "--cursor-file", tmp_path, exit_code=64).stderr
    cluster.cli("watch", "--cursor-file", tmp_path / "absent/cursor", exit_code=74)


@pytest.mark.parametrize(
    "arguments",
    [
        ["--contents", "--since", "1h"],
        ["--since", "yesterday"],
        ["--count"],
        ["key", ""],
        ["--limit", "1", "--cursor-file", "unused"],
    ],
    ids=" ".join,
)
def test_watch_refuses_flags_that_make_no_sense(arguments, ports):
    run_cli("watch", *arguments, "--endpoints", f"127.0.0.1:{ports.take()}", exit_code=64)


def test_log_read_follows_until_its_limit_or_the_seal(cluster, name):
    cluster.create_group(name)
    propose(cluster[0], name, b"a", b"b")
    command = [cluster.endpoints, "log", "read", name, "--follow"]
    with (
        running(*command, "--from", 1) as text,
        running(*command, "--limit", 3, "-o", "json") as documents,
    ):
        assert read_lines(text, 1) == [["1", "b"]]
        read_lines(documents, 2)
        propose(cluster[0], name, b"c", b"d")
        [last] = map(json.loads, documents.stdout)
        assert (last["offset"], last["data"], documents.wait()) == (2, "c", 0)
        seal(cluster, name)
        assert (text.stdout.read(), text.wait()) == ("2\tc\n3\td\n", 0)


def lose(response, frame):
    response.frames.remove(frame)


def change_hash(_, frame):
    frame.rows.index_hash = b"x" * 16
    frame.rows.records[0].data = b"misread"


def change_data(_, frame):
    frame.segment.CopyFrom(
        feed_pb2.Segment(kind="SEGMENT_KIND_HISTORY", index_hash=bytes(16), first=True, data=b"x")
    )


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [(lose, "came in place of"), (change_hash, "another index"), (change_data, "checksum")],
)
def test_watch_says_that_a_frame_is_wrong_and_resumes(cluster, name, spoil, cause):
    spoiled = []

    def meddle(method, _, replies):
        for reply in replies:
            if method != "Subscribe":
                yield reply
                continue
            response = feed_pb2.SubscribeResponse.FromString(reply)
            for frame in response.frames:
                if not spoiled and [record.data for record in frame.rows.records] == [b"b"]:
                    spoil(response, frame)
                    spoiled.append(frame)
            yield response.SerializeToString()

    cluster.create_group(name)
    propose(cluster[0], name, b"a")
    with (
        Relay(cluster[0], meddle) as relay,
        running(relay.address, "watch", "--group", name, "--contents") as watch,
    ):
        assert read_lines(watch, 1) == [[name, "record", "0", "a"]]
        propose(cluster[0], name, b"b")
        wait_until(lambda: spoiled, "the frame")
        propose(cluster[0], name, b"c")
        assert [line[2:] for line in read_lines(watch, 2)] == [["1", "b"], ["2", "c"]]
    assert cause in watch.notes
    assert "resuming from the cursor" in watch.notes


@pytest.mark.slow
def test_watch_leaves_a_node_that_is_cut_off_frozen_or_killed(make_cluster):
    cluster = make_cluster(proxied=True)
    cluster.create_group("log")
    propose(cluster[0], "log", b"0")
    faults = [
        (cluster.network.cut_off, lambda _: cluster.network.heal(), "out of touch"),
        (lambda node: node.pause(), lambda node: node.resume(), "has sent nothing"),
        (lambda node: node.kill(), lambda _: None, "resuming"),
    ]
    victim, writer = cluster[0], cluster[1]
    request = admin_pb2.TransferLeadershipRequest(group="log", node=writer.name)
    writer.admin.TransferLeadership(request, timeout=30)

    for offset, (harm, mend, cause) in enumerate(faults):
        # Nothing listens behind the second address until the watch has settled on the first.
        spare = f"127.0.0.1:{cluster.ports.take()}"
        arguments = ["log", "read", "log", "--follow", "--timeout", "1m", "--from", 2 * offset]
        with running(f"{victim.address},{spare}", *arguments) as watch:
            read_lines(watch, 1)
            propose(writer, "log", b"followed")
            assert read_lines(watch, 1) == [[str(2 * offset + 1), "followed"]]
            with Relay(writer, lambda _, __, replies: replies, spare):
                harm(victim)
                propose(writer, "log", b"next", request_id=b"%d" % offset)
                assert read_lines(watch, 1) == [[str(2 * offset + 2), "next"]]
        assert cause in watch.notes
        mend(victim)

    result = run_cli("watch", "--endpoints", victim.address, "--timeout", "200ms", exit_code=5)
    assert "no node answers" in result.stderr
