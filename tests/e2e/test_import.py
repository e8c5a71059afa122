"""`flotilla import` and `export`. The unit tests have the forms that a file may take."""

import csv
import json
import signal
import subprocess

import pytest

from harness import BINARY, ENVIRONMENT, kv_pb2, run_cli, wait_until
from harness.cli import start_cli
from harness.manual import Operator, get_blocks

REFUSED, NOT_FOUND, CONFLICT = 2, 3, 4
ROUND = 1024  # Pairs, with --parallel 1.


def make_lines(pairs):
    return "".join(json.dumps({"key": key, "value": value}) + "\n" for key, value in pairs)


def scan(cluster, keyspace):
    return {item["key"]: item["value"] for item in cluster.cli_json("scan", "-k", keyspace)}


def put(cluster, keyspace, key, value, **fields):
    request = kv_pb2.PutRequest(keyspace=keyspace, key=key, value=value, **fields)
    cluster[0].kv.Put(request, timeout=30)


def test_the_manual_works(cluster):
    printed = Operator(cluster).run(get_blocks("import.md")[0])
    assert printed.endswith("London\n")
    assert not (cluster.directory / "people.resume").exists()


@pytest.mark.parametrize("ending", ["csv", "jsonl"])
def test_any_bytes_and_times_to_live_come_back(cluster, name, tmp_path, ending):
    cluster.create_keyspace(name, no_split=True)
    grant = kv_pb2.GrantLeaseRequest(keyspace=name, ttl_ms=600_000)
    lease = cluster[0].kv.GrantLease(grant, timeout=30).lease.id
    pairs = {
        bytes(range(256)): b"\xf8\x00",
        b"=1+1": b"@A1",
        b"empty": b"",
        b"\xc3\xa9": b' "a",\n',
    }
    for key, value in pairs.items():
        put(cluster, name, b"a/" + key, value)
    put(cluster, name, b"a/ttl", b"1", ttl_ms=600_000)
    put(cluster, name, b"a/leased", b"1", lease=lease)
    put(cluster, name, b"other", b"1")

    file = tmp_path / f"keys.{ending}"
    selection = ["-k", name, "--prefix", "a/", "--strip-prefix"]
    assert cluster.cli("export", file, *selection).stdout == "exported 6 pairs\n"
    if ending == "csv":
        cells = [cell for row in csv.reader(file.read_text().splitlines()) for cell in row]
        assert "'=1+1" in cells
        assert not [cell for cell in cells if cell.startswith(tuple("=+-@"))]
    assert cluster.cli_json("import", file, "-k", name, "--add-prefix", "b/")["count"] == 6

    items = cluster[0].kv.Scan(kv_pb2.ScanRequest(keyspace=name, prefix=b"b/"), timeout=30).items
    assert {item.key[2:]: item.value for item in items if not item.remaining_ms} == pairs
    assert [item.key for item in items if 0 < item.remaining_ms <= 600_000] == [
        b"b/leased",
        b"b/ttl",
    ]


def test_an_export_replaces_a_file_only_when_told_and_whole(cluster, name, tmp_path):
    file = tmp_path / "precious.csv"
    file.write_text("precious")
    assert "--force" in cluster.cli("export", file, exit_code=CONFLICT).stderr
    cluster.cli("export", file, "--force", "-k", name, exit_code=NOT_FOUND)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"]
    cluster.cli("export", file, "--force", "--prefix", name)
    assert file.read_text() == "key,value,ttl_ms,key_encoding,value_encoding\n"
    assert "No space" in cluster.cli("export", "/dev/full", "--format=csv", exit_code=74).stderr


def test_nothing_of_a_file_with_a_bad_line_is_sent(cluster, name, tmp_path):
    file = tmp_path / "keys.csv"
    file.write_text("key,value\n" + f"{name},1\n" * 2 * ROUND + f"{'k' * 16385},1\n")
    stderr = cluster.cli("import", file, "--parallel", 1, exit_code=REFUSED).stderr
    assert "keys.csv line 2050: the key has 16385 bytes" in stderr
    cluster.cli("get", name, exit_code=1)
    assert "line 2050" in run_cli("import", file, "--dry-run", exit_code=REFUSED).stderr


def test_nothing_is_sent_that_could_not_be_noted(cluster, name, tmp_path):
    command = ["import", "--resume-file", tmp_path / "missing/resume"]
    stderr = cluster.cli(*command, stdin=make_lines([(name, "1")]), exit_code=74).stderr
    assert "nothing was sent" in stderr
    cluster.cli("get", name, exit_code=1)


def test_what_had_to_be_guessed_is_said_once(cluster, name, tmp_path):
    file = tmp_path / "keys.csv"
    file.write_text(f"Our keys\nkey;value\n{name};1\n{name}; 2\n{name}; 3\n")
    assert cluster.cli("import", file).stderr.splitlines() == [
        "flotilla: the header is on line 2; what is above it is left out",
        "flotilla: spaces around a key or a value are kept, first on line 4",
    ]


def test_a_killed_import_goes_on_with_the_same_file_only(cluster, name, tmp_path):
    cluster.create_keyspace(name, hashed=True, shards=3)
    # Each key comes twice in a row, and some come again in the last round.
    pairs = [(f"k{i // 2 % 1100}", str(i)) for i in range(2 * ROUND + 300)]
    file, resume = tmp_path / "keys.jsonl", tmp_path / "resume"
    file.write_text(make_lines(pairs))
    command = ["import", file, "-k", name, "--resume-file", resume]

    # It dies as it notes its third round.
    killer = ["strace", "-o/dev/null", "-e", "inject=/^rename:error=EIO:signal=KILL:when=3"]
    arguments = [*killer, BINARY, *command, "--parallel=1", "--endpoints", cluster.endpoints]
    killed = subprocess.run(arguments, env=ENVIRONMENT, timeout=60, check=False)
    assert killed.returncode == -signal.SIGKILL

    file.write_text(make_lines([*pairs[:-1], ("k0", "changed")]))
    assert "has changed" in cluster.cli(*command, exit_code=CONFLICT).stderr
    file.write_text(make_lines(pairs))
    assert "has changed" in cluster.cli(*command, "--add-prefix=x", exit_code=CONFLICT).stderr
    assert "another keyspace" in cluster.cli(*command, "-k", "default", exit_code=CONFLICT).stderr
    assert scan(cluster, name) == dict(pairs[: 2 * ROUND])

    # Neither the first round nor the second, which it sends again, takes effect twice.
    newer = {"k400": "newer", "k900": "newer"}
    cluster.cli("import", "-k", name, stdin=make_lines(newer.items()))
    assert cluster.cli_json(*command) == {"count": len(pairs), "resumed_after": ROUND}
    assert scan(cluster, name) == dict(pairs) | newer
    assert not resume.exists()


def test_a_pipe_goes_on_once_its_bad_line_is_mended(cluster, name, tmp_path):
    cluster.create_keyspace(name)
    pairs = [(f"k{i % 10}", str(i)) for i in range(ROUND + 5)]
    command = ["import", "-k", name, "--parallel", 1, "--resume-file", tmp_path / "resume"]
    stderr = cluster.cli(*command, stdin=make_lines(pairs) + "{", exit_code=REFUSED).stderr
    assert "line 1030" in stderr
    assert "the first 1024 pairs are stored" in stderr
    cluster.cli(*command, stdin=make_lines(pairs[1:]), exit_code=CONFLICT)
    cluster.cli(*command, "--no-direct", stdin=make_lines(pairs))
    assert scan(cluster, name) == dict(pairs)

    cluster.cli(*command, stdin=make_lines(pairs) + "{", exit_code=REFUSED)
    cluster.cli("keyspace", "delete", name, "--yes")
    cluster.create_keyspace(name)
    assert "another keyspace" in cluster.cli(*command, exit_code=CONFLICT).stderr


def test_small_values_replace_more_large_ones_than_one_batch_may(cluster, name):
    cluster.create_keyspace(name, replicas=1)
    keys = [f"k{i}" for i in range(20)]
    for key in keys:
        put(cluster, name, key.encode(), bytes(2 << 20))
    cluster.cli("import", "-k", name, stdin=make_lines((key, "small") for key in keys))
    assert scan(cluster, name) == dict.fromkeys(keys, "small")
    cluster.cli("keyspace", "delete", name, "--yes")


def test_an_import_outlasts_a_node(make_cluster, name):
    cluster = make_cluster()
    cluster.create_keyspace(name, hashed=True, shards=3)
    pairs = [(f"k{i % 300}", f"{i:0200}") for i in range(4 * ROUND)]
    arguments = ["-k", name, "--parallel", 1, "--timeout", "30s", "--endpoints", cluster.endpoints]
    with start_cli("import", *arguments) as cli:
        cli.stdin.write(make_lines(pairs[: 2 * ROUND]))
        cli.stdin.flush()
        wait_until(lambda: scan(cluster, name), "the first round")
        cluster[0].kill()
        assert cli.communicate(make_lines(pairs[2 * ROUND :]), 60) == ("imported 4096 pairs\n", "")
    assert scan(cluster, name) == dict(pairs)
