"""`flotilla mirror` between two clusters."""

import contextlib
import hashlib
import os
import re
import shlex
from types import SimpleNamespace

import pytest

from harness import (
    ROOT,
    Cluster,
    WriteLoad,
    admin_pb2,
    log_pb2,
    read_records,
    refused,
    run_cli,
    wait_until,
)
from harness.cli import start_cli
from harness.mirrors import (
    copy_once,
    describe_keyspace,
    describe_log,
    promote,
    start_copier,
    wait_until_alike,
)
from harness.relay import Relay
from harness.shards import Keyspace
from harness.tls_proxy import Authority, TlsProxy

MIB = 1024 * 1024


@pytest.fixture(scope="module")
def west(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("west"), 1, flags=["--merge-delay", "200ms"]) as made:
        made.start()
        yield made


@pytest.fixture(scope="module")
def east(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("east"), 1, flags=["--merge-delay", "200ms"]) as made:
        made.start()
        yield made


def append(cluster, group, *records):
    request = log_pb2.ProposeRequest(group=group, records=records)
    return cluster[0].log.Propose(request, timeout=30)


def set_index(cluster, group, blob, base=None):
    def digest(text):
        return hashlib.sha256(text).digest()[:16] if text else b""

    request = log_pb2.SetIndexRequest(
        group=group, hash=digest(blob), base_hash=digest(base), blob=blob
    )
    cluster[0].log.SetIndex(request, timeout=30)


def write_checkpoint(cluster, group, next_offset, data, *, trim):
    request = log_pb2.WriteCheckpointRequest(
        group=group, next_offset=next_offset, trim=trim, data=data
    )
    request.sha256 = hashlib.sha256(data).digest()
    cluster[0].log.WriteCheckpoint(iter([request]), timeout=30)


def label(cluster, value, **target):
    request = admin_pb2.LabelSourceRequest(
        labels=[{"name": "team", "value": value}], metadata=value.encode() * 3, **target
    )
    cluster[0].admin.LabelSource(request, timeout=30)


def seal(cluster, **target):
    cluster[0].admin.SealSource(admin_pb2.SealSourceRequest(**target), timeout=30)


def test_a_log_is_copied_with_its_indexes_checkpoints_trims_and_seal(east, west, name):
    east.create_group(name, retention={"max_bytes": 1 << 40})
    label(east, "red", group=name)
    append(east, name, b"before any index")
    set_index(east, name, b"schema")
    append(east, name, b"a", b"b")
    set_index(east, name, b"a column", base=b"schema")
    append(east, name, os.urandom(2 * MIB - 100), os.urandom(2 * MIB - 100))

    with start_copier(east, west, "--group", name) as copier:
        wait_until_alike(describe_log, east, west, name)
        for offset in range(5):
            request = log_pb2.GetIndexRequest(group=name, offset=offset)
            assert west[0].log.GetIndex(request) == east[0].log.GetIndex(request)
        assert west.get_group(name).source.mirror
        with refused("PRECONDITION_FAILED"):
            append(west, name, b"mine")

        label(east, "blue", group=name)
        write_checkpoint(east, name, 3, os.urandom(MIB + 5), trim=True)
        append(east, name, b"last")
        set_index(east, name, b"for no record")
        seal(east, group=name)
        copier.wait_exit(0)
    assert describe_log(west, name) == describe_log(east, name)
    assert describe_log(west, name)["offsets"] == (3, 6)
    copy_once(east, west, "--group", name)


@pytest.mark.parametrize("spec", [{"split_at": [b"k3"]}, {"hashed": True, "shards": 3}])
def test_a_keyspace_is_copied_with_its_revisions_shard_map_and_seal(east, west, name, spec):
    keys = Keyspace(east, name, history={"max_bytes": 1 << 30}, **spec)
    keys.fill((b"k%d" % i for i in range(300)), b"old")
    lease = keys.call("GrantLease", key=b"lock", ttl_ms=600_000).lease.id
    keys.call("Put", key=b"lock", value=b"held", lease=lease)
    keys.split(key=b"k5")
    label(east, "red", keyspace=name)

    with start_copier(east, west, "--keyspace", name) as copier:
        wait_until_alike(describe_keyspace, east, west, name)
        refusal = west.cli("put", "-k", name, "k1", "mine", exit_code=4)
        assert "is a mirror" in refusal.stderr

        keys.split(key=b"k7")
        east[0].admin.UnsplitShard(admin_pb2.UnsplitShardRequest(keyspace=name, key=b"k5"))
        keys.fill((b"k%d" % i for i in range(200, 400)), b"new")
        keys.delete(prefix=b"k1")
        label(east, "blue", keyspace=name)
        keys.wait_for_shards(lambda shards: len(shards) == spec.get("shards", 2) + 1)
        wait_until_alike(describe_keyspace, east, west, name)

        keys.call("Put", key=b"last", value=b"word")
        seal(east, keyspace=name)
        copier.wait_exit(0)
    assert describe_keyspace(west, name) == describe_keyspace(east, name)


def test_a_transaction_too_large_for_one_copy_arrives_whole(east, west, name):
    keys = Keyspace(east, name, no_split=True)
    lease = keys.call("GrantLease", ttl_ms=600_000).lease.id
    keys.fill((b"%03d" % i + bytes(16_000) for i in range(100)), b"v", lease=lease)
    keys.fill((b"%03d" % i + bytes(16_000) for i in range(100, 220)), b"v", lease=lease)
    copy_once(east, west, "-k", name)
    keys.call("RevokeLease", id=lease)

    counts = []

    def count_keys(method, _, replies):
        yield from replies
        if method == "CopyChanges":
            counts.append(len(describe_keyspace(west, name)["keys"]))

    with Relay(west[0], count_keys) as relay:
        copy_once(east, SimpleNamespace(endpoints=relay.address), "-k", name)
    assert counts[0] == 220
    assert set(counts) == {220, 0}


def test_a_prefix_takes_in_later_groups_and_leaves_strangers_alone(east, west, name):
    for suffix in ("a", "taken"):
        east.create_group(f"{name}-{suffix}")
        append(east, f"{name}-{suffix}", suffix.encode())
    east.create_group(f"other-{name}")
    west.create_group(f"{name}-taken")

    with start_copier(east, west, "--group-prefix", f"{name}-") as copier:
        wait_until_alike(describe_log, east, west, f"{name}-a")
        east.create_group(f"{name}-b")
        append(east, f"{name}-b", b"1", b"2")
        wait_until_alike(describe_log, east, west, f"{name}-b")
        wait_until(lambda: copier.report.get("rows") == 3, "the copier's report")
        assert copier.report["mirrors"] == 2
        assert f"{name}-taken: '{name}-taken' exists" in copier.read_notes()

        promoted = promote(west, "--group-prefix", f"{name}-").stdout
        assert promoted == f"promoted {name}-a\npromoted {name}-b\n"
        for suffix in "ab":
            append(east, f"{name}-{suffix}", b"too late")
        assert "promoted" in copier.wait_exit(4)
    assert append(west, f"{name}-b", b"3").first_offset == 2
    assert read_records(west[0], f"{name}-taken") == []
    west.cli("group", "status", f"other-{name}", exit_code=3)


def test_a_prefix_takes_in_a_group_that_is_made_again(east, west, name):
    east.create_group(name)
    with start_copier(east, west, "--group-prefix", name) as copier:
        wait_until_alike(describe_log, east, west, name)
        for cluster in (west, east):
            cluster.cli("group", "delete", name, "--yes")
        east.create_group(name)
        append(east, name, b"again")
        wait_until_alike(describe_log, east, west, name)
        assert "leaving it alone" in copier.read_notes()


def test_once_does_not_take_the_word_of_a_node_that_is_behind(make_cluster, west, name):
    origin = make_cluster(3)
    origin[0].stop()
    origin[1].admin.CreateGroup(admin_pb2.CreateGroupRequest(name=name), timeout=30)
    for node in origin.get_running():
        node.stop()
    origin[0].start(wait=False)
    sides = ("--from", origin[0].address, "--to", west.endpoints)
    origin[0].channel.unary_unary("/grpc.health.v1.Health/Check")(
        b"", wait_for_ready=True, timeout=30
    )
    run_cli("mirror", *sides, "--group-prefix", name, "--once", "--timeout", "2s", exit_code=5)


def test_a_checkpoint_of_another_group_of_that_name_is_not_copied(east, west, name):
    for group, offset in ((name, 1), (f"{name}-successor", 2)):
        east.create_group(group)
        append(east, group, b"0", b"1")
        write_checkpoint(east, group, offset, group.encode(), trim=False)
    pages = [east[0].log.ReadCheckpoint(log_pb2.ReadCheckpointRequest(group=f"{name}-successor"))]

    def swap_first_page(method, _, replies):
        if method == "ReadCheckpoint" and pages:
            list(replies)
            return [pages.pop().SerializeToString()]
        return replies

    with Relay(east[0], swap_first_page) as relay:
        copy_once(SimpleNamespace(endpoints=relay.address), west, "--group", name)
    assert not pages
    assert describe_log(west, name) == describe_log(east, name)


def test_the_contents_are_copied_again_once_the_history_is_gone(east, west, name):
    keys = Keyspace(east, name)
    keys.fill([b"gone", b"changed", b"same"], b"old")
    for group in ("checkpointed", "trimmed", "emptied"):
        east.create_group(f"{name}-{group}")
        append(east, f"{name}-{group}", b"0")
    copy_once(east, west, "-k", name)
    copy_once(east, west, "--group-prefix", name)

    keys.delete(key=b"gone")
    keys.fill([b"changed", b"new"], b"new")
    keys.call("Compact", revision=keys.call("Put", key=b"new", value=b"newer").revision)
    for group, offset in (("checkpointed", None), ("trimmed", 3), ("emptied", 4)):
        append(east, f"{name}-{group}", b"1", b"2", b"3")
        if offset:
            east[0].log.Trim(log_pb2.TrimRequest(group=f"{name}-{group}", before_offset=offset))
        else:
            write_checkpoint(east, f"{name}-{group}", 2, b"state", trim=True)

    assert "copying the contents again" in copy_once(east, west, "-k", name).stderr
    assert describe_keyspace(west, name) == describe_keyspace(east, name)
    assert "copying the contents again" in copy_once(east, west, "--group-prefix", name).stderr
    for group in ("checkpointed", "trimmed", "emptied"):
        assert describe_log(west, f"{name}-{group}") == describe_log(east, f"{name}-{group}")


def create(cluster, kind, name):
    """Returns how to write to it, and how to describe it."""
    cluster.cli(kind, "create", name)
    if kind == "group":
        return lambda on, text: on.cli("log", "append", name, text), describe_log
    return lambda on, text: on.cli("put", "-k", name, text, text), describe_keyspace


@pytest.mark.parametrize("kind", ["group", "keyspace"])
def test_a_later_copier_and_then_a_promotion_shut_the_earlier_out(east, west, name, kind):
    write, describe = create(east, kind, name)
    with start_copier(east, west, f"--{kind}", name) as first:
        first.wait_for_lag()
        with start_copier(east, west, f"--{kind}", name) as second:
            second.wait_for_lag()
            write(east, "one")
            assert "another copier" in first.wait_exit(4)
            wait_until_alike(describe, east, west, name)

            assert promote(west, f"--{kind}", name).stdout == f"promoted {name}\n"
            before = describe(west, name)
            write(east, "two")
            assert "promoted" in second.wait_exit(4)
    assert describe(west, name) == before
    assert "promoted before" in promote(west, f"--{kind}", name).stdout
    write(west, "three")
    assert "ALREADY_EXISTS" in copy_once(east, west, f"--{kind}", name, exit_code=4).stderr


@pytest.mark.parametrize("kind", ["group", "keyspace"])
def test_nothing_but_its_own_mirror_is_copied_to(east, west, name, kind):
    write, describe = create(east, kind, name)
    write(east, "one")

    def get_refusal(origin, target, source, *arguments):
        return copy_once(origin, target, f"--{kind}", source, *arguments, exit_code=4).stderr

    assert "is the original" in get_refusal(east, east, name)
    copy_once(east, west, f"--{kind}", name)
    before = describe(west, name)

    # A second mirror has the same identity, and a history of its own.
    copy_once(east, east, f"--{kind}", name, "--as", f"{name}-twin")
    assert "LINEAGE_MISMATCH" in get_refusal(east, west, f"{name}-twin", "--as", name)

    east.cli(kind, "delete", name, "--yes")
    assert "NOT_FOUND" in copy_once(east, west, f"--{kind}", name, exit_code=3).stderr
    create(east, kind, name)
    assert "no mirror of this source" in get_refusal(east, west, name)
    assert describe(west, name) == before


@pytest.mark.parametrize("kind", ["group", "keyspace"])
def test_a_mirror_that_lacks_its_contents_is_promoted_only_by_force(east, west, name, kind):
    write, _ = create(east, kind, name)

    def lose_the_opening(method, _, replies):
        answers = list(replies)
        if method == "OpenMirror":
            opened.append(answers)
            raise ConnectionError
        return answers

    opened = []
    with (
        Relay(west[0], lose_the_opening) as relay,
        start_cli("mirror", "--from", east.endpoints, "--to", relay.address, f"--{kind}", name),
    ):
        wait_until(lambda: opened, "the mirror to be made")
    assert "not all been copied" in promote(west, f"--{kind}", name, exit_code=4).stderr
    promote(west, f"--{kind}", name, "--force")
    write(west, "mine")


def test_the_copy_is_exact_after_kill_9_of_the_copier_and_of_either_cluster(make_cluster):
    origin, target = make_cluster(1), make_cluster(1)
    load = WriteLoad(origin, 4)

    @contextlib.contextmanager
    def copying():
        with (
            start_copier(origin, target, "-k", "load") as keys,
            start_copier(origin, target, "--group-prefix", "log-") as logs,
        ):
            yield keys, logs

    def wait_for_rows(copiers):
        for copier in copiers:
            rows = copier.report.get("rows", 0)
            wait_until(lambda c=copier, r=rows: c.report.get("rows", 0) > r + 20, "more rows", 60)

    with load:
        for _ in range(2):
            with copying() as copiers:
                wait_for_rows(copiers)
        with copying() as copiers:
            for victim in (target, origin):
                wait_for_rows(copiers)
                victim.kill()
                victim.start()
            wait_for_rows(copiers)
    copy_once(origin, target, "-k", "load")
    copy_once(origin, target, "--group-prefix", "log-")
    load.verify(target[0])
    assert describe_keyspace(target, "load") == describe_keyspace(origin, "load")
    for group in ("log-000", "log-001"):
        assert describe_log(target, group) == describe_log(origin, group)


def test_the_lag_grows_while_the_mirror_takes_nothing(east, west, name):
    east.create_group(name)
    with start_copier(east, west, "--group", name, "--timeout", "500ms") as copier:
        copier.wait_for_lag(lambda lag_ms: lag_ms < 1500)
        west[0].pause()
        try:
            append(east, name, b"waits")
            copier.wait_for_lag(lambda lag_ms: lag_ms > 2000)
        finally:
            west[0].resume()
        wait_until_alike(describe_log, east, west, name)
        copier.wait_for_lag(lambda lag_ms: lag_ms < 1500)
        assert copier.report["slowest"] == name


def test_each_side_has_its_own_tls_settings(east, west, name, tmp_path):
    east.create_group(name)
    append(east, name, b"secret")
    ours, theirs = Authority(tmp_path / "east"), Authority(tmp_path / "west")
    with TlsProxy(east[0], ours) as origin, TlsProxy(west[0], theirs, clients=ours) as target:
        command = ["mirror", "--from", origin.address, "--to", target.address, "--group", name]
        command += ["--once", "--from-tls-ca", ours.certificate]
        identity = ["--to-tls-cert", ours.leaf, "--to-tls-key", ours.leaf_key]
        wrong = ["--to-tls-ca", ours.certificate, "--timeout", "1s"]
        distrust = run_cli(*command, *identity, *wrong, exit_code=5)
        west.cli("group", "status", name, exit_code=3)
        assert "UNREACHABLE" in distrust.stderr or "TIMEOUT" in distrust.stderr
        run_cli(*command, *identity, "--to-tls-ca", theirs.certificate, "--timeout", "30s")
    assert read_records(west[0], name) == [b"secret"]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("--from {east} --to {west}", "give one of"),
        ("--to {west} -k a", "--from is missing"),
        ("--from {east} --to {west} -k a --promote", "none of --from"),
        ("--from {east} --to {west} -k a --force", "only for --promote"),
        ("--from {east} --to {west} -k a --to-tls-key /dev/null", "go together"),
        ("--from {east} --to {west} -k a --to-tls-ca /dev/null", "is empty"),
    ],
)
def test_senseless_flags_are_refused(east, west, arguments, complaint):
    words = arguments.format(east=east.endpoints, west=west.endpoints).split()
    assert complaint in run_cli("mirror", *words, exit_code=64).stderr


def test_the_commands_of_the_manual_work(east, west):
    east.cli("keyspace", "create", "users")
    east.cli("put", "-k", "users", "ada", "countess")
    east.create_group("orders-eu")
    append(east, "orders-eu", b"tea")
    manual = (ROOT / "docs/mirror.md").read_text()
    manual = manual.replace("east:7400", east.endpoints).replace("west:7400", west.endpoints)
    copiers, reading, promotion = (
        [shlex.split(line)[1:] for line in block.splitlines()]
        for block in re.findall(r"^```sh\n(.*?)^```", manual, re.DOTALL | re.MULTILINE)
    )
    with contextlib.ExitStack() as stack:
        running = [
            stack.enter_context(start_cli(*line, "--report-interval", "50ms")) for line in copiers
        ]
        wait_until_alike(describe_keyspace, east, west, "users")
        wait_until_alike(describe_log, east, west, "orders-eu")
        pattern = r"1 mirror, 1 row copied, lag \w\S* \(orders-eu\)\n"
        assert any(re.fullmatch(pattern, line) for line in running[1].stdout)
        assert [run_cli(*line).stdout.strip() for line in reading] == ["countess"]
        for line in promotion:
            run_cli(*line)
    assert set(describe_keyspace(west, "users")["keys"]) == {b"ada", b"grace"}
