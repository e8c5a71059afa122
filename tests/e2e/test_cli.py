"""The client commands, as a person or a script uses them."""

import base64
import contextlib
import json
import os
import pty
import re
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

import harness.cli
from harness import kv_pb2, run_cli, wait_until

NO, REFUSED, NOT_FOUND, CONFLICT, UNAVAILABLE, UNKNOWN, USAGE, IO_ERROR = 1, 2, 3, 4, 5, 6, 64, 74


@pytest.fixture
def start_cli():
    """Starts a command in the background, and ends it with the test."""
    with contextlib.ExitStack() as stack:
        yield lambda cluster, *arguments, **options: stack.enter_context(
            harness.cli.start_cli(*arguments, "--endpoints", cluster.endpoints, **options)
        )


def test_every_command_has_help_with_examples():
    overview = run_cli("--help").stdout.partition("Flags of every")[0]
    commands = re.findall(r"^  (\S+(?: \S+)?)  +[A-Z]", overview, re.MULTILINE)
    assert {"serve", "put", "lease keep-alive", "bench"} <= set(commands)
    for command in commands:
        assert f"flotilla {command}" in run_cli("help", *command.split()).stdout.split("Example")[1]
    assert "log trim" in run_cli("log", exit_code=USAGE).stderr


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        (["gte", "k"], "did you mean 'get'"),
        (["group", "lsit"], "did you mean 'group list'"),
        (["scan", "--prefx", "p"], "did you mean --prefix"),
        (["--keysapce", "x", "get", "k"], "unknown flag --keysapce"),
        (["put"], "KEY is missing"),
        (["get", "a", "b"], "unexpected argument 'b'"),
        (["put", "k", "-4"], "put -- before"),
        (["put", "k", "v", "--ttl", "5"], "a duration such as"),
        (["log", "wait", "no token"], "is not a token"),
        (["batch", "put a 1", "put b"], "line 2"),
        (["get", "k", "--consistency", "fresh"], "linearizable|stale|lease"),
        (["get", "k", "--consistency", "lease", "--stale"], "give only one"),
        (["bench", "put", "--consistency", "lease"], "only for get"),
        (["group", "promote", "g"], "--node NODE"),
        (["group", "move", "g", "--to", "n1"], "--from NODE"),
        (["group", "demote", "g", "--node", "n1", "--expect-lineage", "0" * 16], "ID/EPOCH"),
        (["node", "deny", "n9", "--expect-cluster", "0" * 16], "as `flotilla status` shows it"),
        (["node", "approve", "n9", "--expect-pin", ""], "--expect-pin is empty"),
        (["node", "safe-to-stop"], "NAME is missing"),
        (["timing", "set", "--heartbeat", "1s"], "say what to change"),
        (["timing", "set", "--cluster"], "give --heartbeat"),
        (["quota", "set", "lots", "--group", "g"], "a size such as"),
        (["placement", "set", "--group", "g"], "give --replicas"),
        (["placement", "set", "--group", "g", "--manual", "--auto"], "either --manual or --auto"),
        (["keyspace", "split", "k"], "--at KEY or --shard NAME"),
        (["keyspace", "unsplit", "k", "--at", "a", "--shard", "k:0"], "--at KEY or --shard NAME"),
        (["rebalance"], "one of --dry-run, --pause and --resume"),
        (["alarm", "clear", "1"], "--node NAME or --group NAME"),
        (["cluster", "raise-version", "0"], "there is no version 0"),
    ],
)
def test_a_mistake_is_named(cluster, arguments, hint):
    assert hint in cluster.cli(*arguments, exit_code=USAGE).stderr


def test_errors_have_their_own_exit_codes_and_come_as_json(cluster, name):
    missing = cluster.cli("get", name, exit_code=NO)
    assert missing.stdout == ""
    for arguments, exit_code, reason in [
        (["get", "k", "--keyspace", name], NOT_FOUND, "NOT_FOUND"),
        (["put", "", "v"], REFUSED, "INVALID_ARGUMENT"),
        (["get", "--nonsense"], USAGE, "USAGE"),
        (["batch", "--file", cluster.directory / name], IO_ERROR, "IO_ERROR"),
    ]:
        error = json.loads(cluster.cli(*arguments, "-o", "json", exit_code=exit_code).stderr)
        assert (error["error"]["reason"], error["error"]["exit_code"]) == (reason, exit_code)


def test_flags_stand_anywhere_and_endpoints_come_from_the_environment(cluster, name):
    run_cli("--endpoints", cluster.endpoints, "-k", "default", "put", "--", name, "--help")
    assert run_cli("get", name, env={"FLOTILLA_ENDPOINTS": cluster.endpoints}).stdout == "--help\n"


def test_any_bytes_go_in_and_come_out(cluster, name):
    value = bytes(range(256)) * 8192
    token = cluster.cli("put", name, stdin=value).stdout.split()[-1]
    assert cluster.cli("get", name, "--raw", "--stale", "--after", token, stdin=b"").stdout == value
    assert base64.b64decode(cluster.cli_json("get", name)["item"]["value"]["base64"]) == value
    assert b"TOO_LARGE" in cluster.cli("put", name, stdin=value + b"x", exit_code=REFUSED).stderr

    cluster.cli("put", f"{name}/\n\x1b[2J", stdin=b"a\tb\xff")
    listing = cluster.cli("scan", "--prefix", f"{name}/").stdout
    assert listing == f"{name}/\\n\\x1b[2J\ta\\tb\\xff\n"


def test_a_secret_is_new_private_and_replaces_no_file(tmp_path):
    printed = {run_cli("secret").stdout for _ in range(2)}
    assert [len(base64.b64decode(secret)) for secret in printed] == [32, 32]
    path = tmp_path / "secret"
    output = run_cli("secret", path).stdout
    secret = path.read_text()
    assert (len(base64.b64decode(secret)), path.stat().st_mode & 0o777) == (32, 0o600)
    assert secret.strip() not in output
    run_cli("secret", path, exit_code=CONFLICT)
    assert path.read_text() == secret
    run_cli("secret", tmp_path / "missing/secret", exit_code=IO_ERROR)


def test_output_that_cannot_be_written_is_an_error(cluster, name, start_cli):
    cluster.cli("put", name, "v")
    with open("/dev/full", "w") as full:
        assert start_cli(cluster, "get", name, stdout=full).wait(30) == IO_ERROR


def test_batch_scan_and_del_go_through_all_pages_and_shards(cluster, name):
    def cli(*arguments, **options):
        return cluster.cli(*arguments, "--keyspace", name, **options).stdout.splitlines()

    cluster.cli("keyspace", "create", name, "--hashed", "--shards", 4)
    keys = [f"d{i % 2}/{i:04}" for i in range(2500)]
    script = "".join(f"put {key} v\r\n" for key in keys) + "put d0 old\r\nput d0 new\r\nget d0"
    assert cli("batch", stdin="\ufeff" + script)[-1] == "found\td0\tnew"

    assert cli("scan", "--keys-only") == sorted([*keys, "d0"])
    assert cli("scan", "--reverse", "--limit", 1001)[-1] == f"{sorted(keys)[-1001]}\tv"
    assert cli("scan", "--delimiter", "/") == ["d0\tnew", "d0/", "d1/"]
    assert len(cluster.cli_json("scan", "-k", name, "--prefix", "d1/")) == 1250
    assert cluster.cli_json("del", "-k", name, "--prefix", "d1/")["deleted"] == 1250
    cli("del", "--prefix", "", exit_code=CONFLICT)
    assert cli("scan", "--count") == ["1251"]
    assert len(cluster.cli_json("keyspace", "show", name)["shards"]) == 4
    cluster.cli("keyspace", "delete", name, "--yes")
    assert name not in cluster.cli("keyspace", "list").stdout


def test_one_failure_in_a_batch_spares_the_rest(cluster, name):
    results = cluster.cli_json(
        "batch", f"put {name}/a 1 --lease 999999", f"put {name}/b 2", exit_code=NOT_FOUND
    )
    assert (results[0]["line"], results[0]["error"]["reason"]) == (1, "NOT_FOUND")
    assert cluster.cli("get", f"{name}/b").stdout == "2\n"


def test_a_transaction_tells_which_branch_ran(cluster, name):
    lock = ["txn", f"if missing {name}", f"put {name} 'held by me'", f"else get {name}"]
    assert "succeeded" in cluster.cli(*lock).stdout
    assert f"found\t{name}\theld by me\n" in cluster.cli(*lock, exit_code=NO).stdout


def test_old_revisions_are_read_until_they_are_compacted(cluster, name):
    cluster.create_keyspace(name)
    first, last = (cluster.cli_json("put", "k", value, "-k", name)["revision"] for value in "ab")
    assert cluster.cli("get", "k", "-k", name, "--revision", first).stdout == "a\n"
    cluster.cli("compact", last, "-k", name)
    gone = cluster.cli("get", "k", "-k", name, "--revision", first, exit_code=NOT_FOUND)
    assert "COMPACTED" in gone.stderr


def test_a_lease_is_kept_alive_until_it_is_revoked(cluster, name, start_cli):
    lease = cluster.cli("lease", "grant", "1m").stdout.strip()
    cluster.cli("put", name, "v", "--lease", lease)
    assert "renewed" in start_cli(cluster, "lease", "keep-alive", lease).stdout.readline()
    assert cluster.cli_json("lease", "show", lease, "--list-keys")["keys"] == [name]
    assert "deleted 1 key," in cluster.cli("lease", "revoke", lease).stdout
    cluster.cli("get", name, exit_code=NO)
    cluster.cli("lease", "keep-alive", lease, exit_code=NOT_FOUND)


def test_a_log_is_appended_to_fenced_read_and_trimmed(cluster, name):
    cluster.cli("group", "create", name)
    cluster.cli("log", "append", name, "one", "two\n", "--expect-offset", 0)
    cluster.cli("log", "append", name, "late", "--expect-offset", 0, exit_code=CONFLICT)
    epoch = cluster.cli_json("log", "claim", name)["writer_epoch"]
    cluster.cli("log", "append", name, "--lines", stdin="fenced\n", exit_code=CONFLICT)
    cluster.cli("log", "append", name, "--epoch", epoch, stdin="three")
    cluster.cli("log", "wait", cluster.cli("log", "barrier", name).stdout.strip())
    assert cluster.cli("log", "read", name).stdout == "0\tone\n1\ttwo\\n\n2\tthree\n"

    cluster.cli("log", "trim", name, "--before", 1)
    assert [item["data"] for item in cluster.cli_json("log", "read", name, "--limit", 1)] == [
        "two\n"
    ]
    cluster.cli("log", "read", name, "--from", 0, exit_code=NOT_FOUND)
    cluster.cli("log", "trim", name, "--all", exit_code=CONFLICT)
    cluster.cli("log", "trim", name, "--all", "--yes")
    assert cluster.cli_json("log", "read", name) == []


def test_many_lines_are_appended_in_order(cluster, name):
    cluster.create_group(name)
    lines = b"".join(b"%d %s\r\n" % (i, b"\xfe" * (i % 500)) for i in range(20000))
    summary = cluster.cli_json("log", "append", name, "--lines", stdin=lines + b"\nend")
    assert (summary["count"], summary["next_offset"]) == (20001, 20001)
    assert cluster.cli("log", "read", name, "--raw", stdin=b"").stdout == lines + b"end\n"


def test_groups_are_listed_inspected_and_led_from_elsewhere(cluster, name):
    cluster.cli("group", "create", name, "--voters", "n2,n1", "--learners", "n3")
    cluster.cli("group", "create", name, "--replicas", 1, exit_code=CONFLICT)
    cluster.cli("group", "transfer", name, "--to", "n1")
    (group,) = (item for item in cluster.cli_json("group", "list") if item["name"] == name)
    assert (group["leader"], sorted(group["voters"])) == ("n1", ["n1", "n2"])
    assert re.search(r"^n1 +yes +leader", cluster.cli("group", "status", name).stdout, re.MULTILINE)
    cluster.cli("group", "elect", name, "--node", "n3", exit_code=CONFLICT)
    assert "n2 leads" in cluster.cli("group", "elect", name, "--node", "n2").stdout
    assert "3 of 3 live" in cluster.cli("status").stdout
    assert [node["name"] for node in cluster.cli_json("node", "list")] == ["n1", "n2", "n3"]


def test_a_stale_script_changes_nothing(cluster, name):
    group = cluster.cli_json("group", "create", name, "--voters", "n1,n2")["group"]
    lineage = "{cluster_id}/{epoch}".format(**group["lineage"])
    assert lineage in cluster.cli("group", "status", name).stdout
    cluster.cli("quota", "set", "1GiB", "--group", name, "--expect-generation", 1)
    for stale in (["--expect-generation", 1], ["--expect-lineage", f"{lineage[:17]}{1:016x}"]):
        for command in (
            ["group", "add-learner", name, "--node", "n3"],
            ["group", "move", name, "--from", "n1", "--to", "n3"],
            ["group", "transfer", name, "--to", "n2"],
            ["group", "elect", name, "--node", "n2"],
            ["group", "delete", name, "--yes"],
            ["timing", "set", "--group", name, "--max-drift", 5],
            ["quota", "set", "0", "--group", name],
        ):
            cluster.cli(*command, *stale, exit_code=CONFLICT)
    for command in (
        ["group", "create", f"{name}-2"],
        ["keyspace", "create", name],
        ["node", "deny", "n3"],
        ["node", "remove", "n3", "--shrink"],
        ["cluster", "raise-version", 1],
    ):
        cluster.cli(*command, "--expect-cluster", f"{1:016x}", exit_code=CONFLICT)
    cluster.cli("node", "deny", "n3", "--expect-id", 99, exit_code=CONFLICT)

    expected = ["--expect-generation", 2, "--expect-lineage", lineage]
    added = cluster.cli_json("group", "add-learner", name, "--node", "n3", *expected)
    assert (added["reached"], added["group"]["learners"]) == (True, ["n3"])


def test_a_setting_that_outlasts_the_wait_goes_on(make_cluster):
    cluster = make_cluster()
    cluster.create_group("g", voters=["n1"])
    cluster[0].stop()
    late = cluster.cli("quota", "set", "1GiB", "--group", "g", "--wait", "2s", exit_code=UNKNOWN)
    assert "IN_PROGRESS: 1 of 1 groups" in late.stderr
    assert re.search(r"^g .* changing,manual$", cluster.cli("group", "list").stdout, re.MULTILINE)
    cluster[0].start()
    wait_until(lambda: not cluster.get_group("g").group.HasField("plan"), "the quota to commit")


def test_a_slow_move_shows_its_progress_and_can_be_called_off(make_cluster):
    cluster = make_cluster(2, flags=["--flush-interval", "50ms", "--snapshot-rate", "64KiB"])
    cluster.create_keyspace("k", replicas=1)
    for key in "ab":
        cluster.cli("put", key, "-k", "k", stdin=os.urandom(2**21))

    def is_trimmed():
        cluster[0].kv.Put(kv_pb2.PutRequest(keyspace="k", key=b"c"), timeout=20)
        return cluster.get_group("k:0").replicas[0].first_index > 3

    wait_until(is_trimmed, "the log to be trimmed")
    old = cluster.find_leader("k:0").name
    new = cluster.get_others(cluster[old])[0].name
    move = ["group", "move", "k:0", "--from", old, "--to", new, "--wait", "100ms"]
    late = cluster.cli(*move, exit_code=UNKNOWN)
    assert "but it goes on; see `flotilla group status k:0`" in late.stderr

    def show_snapshot():
        status = cluster.cli("group", "status", "k:0").stdout
        return re.search(rf"^{new} +no .*% of a snapshot of ", status, re.MULTILINE) and status

    assert f"planned voters:    {new}\n" in wait_until(show_snapshot, "the snapshot to show")
    back = cluster.cli_json("group", "move", "k:0", "--from", new, "--to", old)["group"]
    assert (back["voters"], back["learners"], back["plan"]) == ([old], [], None)


def test_safe_to_stop_answers_by_its_exit_code_and_can_wait(make_cluster, start_cli):
    cluster = make_cluster()
    cluster.cli("node", "safe-to-stop", "n1", "--wait", "30s")
    cluster.cli("node", "safe-to-stop", "n9", "--wait", "1h", exit_code=REFUSED)
    both = cluster.cli("node", "safe-to-stop", "n1", "n2", exit_code=NO)
    assert re.search(r"^catalog +loses_quorum +2 +n3$", both.stdout, re.MULTILINE)

    cluster[1].stop()
    waiter = start_cli(cluster, "node", "safe-to-stop", "n1", "--wait", "60s")
    assert "waiting: 2 of 2 groups at risk" in waiter.stderr.readline()
    cluster[1].start()
    assert waiter.wait(60) == 0


def test_a_watch_outlasts_its_node_and_ends_with_its_group(make_cluster, start_cli):
    cluster = make_cluster()
    cluster.create_group("g", voters=["n2", "n3", "n1"])
    watcher = start_cli(cluster, "group", "watch", "g")
    lines = (line for line in watcher.stdout if not line.endswith("\t-\n"))
    assert next(lines) == "g\t1\tn2\n"
    cluster[0].stop()
    term = cluster.cli_json("group", "transfer", "g", "--to", "n3")["term"]
    assert next(lines) == f"g\t{term}\tn3\n"
    cluster.cli("group", "delete", "g")
    assert list(lines) == ["g\tdeleted\n"]
    assert watcher.wait(30) == NOT_FOUND


def test_deleting_data_needs_a_yes(cluster, name, start_cli):
    cluster.create_group(name)
    cluster.cli("log", "append", name, "precious")
    assert "--yes" in cluster.cli("group", "delete", name, stdin="y\n", exit_code=CONFLICT).stderr
    for answer, exit_code in [(b"\n", NO), (b"y\n", 0)]:
        keyboard, terminal = pty.openpty()
        os.write(keyboard, answer)
        process = start_cli(cluster, "group", "delete", name, stdin=terminal)
        assert "holds 1 record" in process.communicate(timeout=30)[1]
        assert process.returncode == exit_code
        os.close(keyboard)
        os.close(terminal)
    cluster.cli("group", "status", name, exit_code=NOT_FOUND)


def test_a_frozen_or_dead_node_is_passed_over(make_cluster):
    cluster = make_cluster()
    cluster[0].pause()
    cluster.cli("put", "k", "v", "--timeout", "30s")
    frozen = ["--endpoints", cluster[0].address, "--timeout", "300ms"]
    assert "UNREACHABLE" in run_cli("put", "k", "x", *frozen, exit_code=UNAVAILABLE).stderr
    cluster[0].kill()
    assert cluster.cli("get", "k", "--timeout", "30s").stdout == "v\n"


def test_lines_land_once_and_in_order_through_the_death_of_their_leader(make_cluster, start_cli):
    cluster = make_cluster(disks=True)
    cluster.create_group("g", voters=["n1", "n2", "n3"])
    appender = start_cli(cluster, "log", "append", "g", "--lines", "--timeout", "60s")

    def get_last_index():
        return max(item.last_index for item in cluster.get_group("g", cluster[1]).replicas)

    print("first", file=appender.stdin, flush=True)
    wait_until(lambda: cluster.get_group("g").group.item_count == 1, "the first line")
    before = get_last_index()
    for node in cluster.nodes:
        node.disk.slow_down(300)
    print("second", file=appender.stdin, flush=True)
    wait_until(lambda: get_last_index() > before, "the second line to be under way")
    cluster[0].kill()
    for node in cluster.nodes:
        node.disk.heal()
    appender.communicate("third\n", timeout=90)
    assert appender.returncode == 0
    assert cluster.cli("log", "read", "g", "--raw").stdout == "first\nsecond\nthird\n"


@pytest.fixture
def failing_server():
    """A server that fails each call with the next of its reasons, and then with the last again."""

    class Server(grpc.GenericRpcHandler):
        def __init__(self):
            self.reasons, self.requests = [], []

        def service(self, details):
            if details.method.startswith("/flotilla."):
                return grpc.unary_unary_rpc_method_handler(self.fail)
            return None

        def fail(self, request, context):
            self.requests.append(request)
            reason = self.reasons[min(len(self.requests), len(self.reasons)) - 1]
            context.set_trailing_metadata([("flotilla-error", reason)] if reason else [])
            context.abort(grpc.StatusCode.UNAVAILABLE, "as planned")

    handler = Server()
    server = grpc.server(ThreadPoolExecutor(1), [handler])
    handler.flags = ["--endpoints", f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"]
    server.start()
    yield handler
    server.stop(None).wait()


def test_a_write_in_doubt_keeps_its_id_and_is_never_reported_as_not_done(failing_server):
    failing_server.reasons = [None, "NO_QUORUM"]
    run_cli("put", "k", "v", "--timeout", "2s", *failing_server.flags, exit_code=UNKNOWN)
    ids = [kv_pb2.PutRequest.FromString(item).request_id for item in failing_server.requests]
    assert len(ids) > 1
    assert set(ids) == {ids[0]} != {b""}


@pytest.mark.parametrize(
    ("reasons", "reported"),
    [
        (["NO_SPACE"], "NO_SPACE"),
        ([None, "NO_SPACE"], "OUTCOME_UNKNOWN"),
        ([None, "INVALID_ARGUMENT"], "INVALID_ARGUMENT"),
    ],
)
def test_one_nodes_refusal_does_not_settle_a_write_in_doubt(failing_server, reasons, reported):
    failing_server.reasons = reasons
    result = run_cli("put", "k", "v", *failing_server.flags, exit_code=None)
    assert result.stderr.startswith(f"flotilla: {reported}:")


def test_a_write_without_an_id_is_repeated_only_if_it_did_nothing(failing_server):
    failing_server.reasons = ["NOT_LEADER", None]
    run_cli("group", "elect", "g", "--node", "n", *failing_server.flags, exit_code=UNKNOWN)
    assert len(failing_server.requests) == 2


def test_a_change_that_expects_a_generation_is_not_repeated_in_doubt(failing_server):
    failing_server.reasons = [None, "PRECONDITION_FAILED"]
    change = ["group", "promote", "g", "--node", "n", "--expect-generation", 1]
    run_cli(*change, *failing_server.flags, exit_code=UNKNOWN)
    assert len(failing_server.requests) == 1
