"""Backups and restores of real clusters, through the command line."""

import hashlib
import json
import os
import pty
import re
import signal
import struct
import threading
import time
import zlib
from pathlib import Path

from harness import admin_pb2, kv_pb2, log_pb2, refused, run_cli, wait_until
from harness.access import LockedCluster, grant
from harness.cli import start_cli
from harness.feed import Subscriber, propose
from harness.manual import Operator
from harness.mirrors import describe_keyspace, describe_log
from harness.shards import Keyspace
from harness.stubs import backup_pb2

REFUSED, NOT_FOUND, CONFLICT, UNAVAILABLE, USAGE, IO_ERROR = 2, 3, 4, 5, 64, 74
HOUR_MS = 3600 * 1000


def split_blocks(data):
    """The frames of a file, read as docs/backup.md describes them."""
    assert data[:20] == b"FLOTILLA-BACKUP\n\0\0\0\1"
    assert len(data) % 512 == 32
    assert hashlib.sha256(data[:-32]).digest() == data[-32:]
    place, blocks = 20, []
    while not blocks or not blocks[-1].HasField("trailer"):
        end = place + 4 + struct.unpack_from(">I", data, place)[0]
        assert struct.unpack_from(">I", data, end)[0] == zlib.crc32(data[place:end])
        blocks.append(backup_pb2.BackupBlock.FromString(data[place + 4 : end]))
        place = end + 4
    assert not any(data[place:-32])
    return blocks


def join_blocks(blocks):
    data = b"FLOTILLA-BACKUP\n\0\0\0\1"
    for block in blocks:
        frame = struct.pack(">I", block.ByteSize()) + block.SerializeToString()
        data += frame + struct.pack(">I", zlib.crc32(frame))
    data += bytes(-len(data) % 512)
    return data + hashlib.sha256(data).digest()


def describe_settings(group):
    timing = group.timing
    return group.policy, group.quota_bytes, timing.election_min_ms, timing.election_max_ms


def describe(cluster, keyspaces=(), groups=()):
    shown = [describe_keyspace(cluster, name) for name in keyspaces]
    shown += [describe_log(cluster, name) for name in groups]
    for one in shown:
        one["source"].last_backup_time_ms = 0
    return shown


def list_names(cluster):
    """Of keyspaces, log groups and shards."""
    return {
        item["name"] for kind in ("keyspace", "group") for item in cluster.cli_json(kind, "list")
    }


def test_a_keyspace_comes_back_with_all_that_users_would_miss(cluster, name, tmp_path):
    history = admin_pb2.Retention(max_age_ms=2 * HOUR_MS)
    spec = {"split_at": [b"m/"], "unit_depth": 1, "history": history, "replicas": 2}
    keyspace = Keyspace(cluster, name, **spec)
    keyspace.fill((b"a/%04d" % i for i in range(1500)), b"\0\xff" * 400)
    keyspace.fill((b"a/%04d" % i for i in range(0, 1500, 7)), b"again")
    keyspace.call("Put", key=b"z/empty")
    keyspace.call("Put", key=b"z/large", value=os.urandom(2 << 20))
    keyspace.call("Put", key=b"z/mortal", value=b"v", ttl_ms=HOUR_MS)
    keyspace.call("Delete", key=b"a/0001")
    used, unused = (keyspace.call("GrantLease", key=b"z/", ttl_ms=n * HOUR_MS) for n in (2, 3))
    keyspace.call("Put", key=b"z/leased", value=b"v", lease=used.lease.id)
    keyspace.split(key=b"c/")
    (tmp_path / "metadata").write_bytes(b"\0schema")
    cluster.cli("keyspace", "label", name, "team=ä", "--metadata", tmp_path / "metadata")
    cluster.cli("timing", "set", "-k", name, "--election-min", "1500ms", "--election-max", "3s")
    cluster.cli("quota", "set", "1GiB", "-k", name)

    started_ms = time.time() * 1000
    written = cluster.cli_json("backup", tmp_path / "file", "--keyspace", name)
    assert [(one["name"], one["rows"], one["cuts"]) for one in written["sources"]] == [
        (name, 1503, 3)
    ]
    assert (
        json.loads(run_cli("backup", "verify", tmp_path / "file", "-o", "json").stdout) == written
    )
    assert (tmp_path / "file").stat().st_mode & 0o077 == 0
    noted = cluster[1].admin.GetKeyspace(admin_pb2.GetKeyspaceRequest(name=name)).source
    assert started_ms - 1 <= noted.last_backup_time_ms <= written["time_ms"]

    copy = f"{name}-copy"
    cluster.cli("restore", tmp_path / "file", "--as", copy)
    assert describe(cluster, [copy]) == describe(cluster, [name])
    originals = keyspace.get_shards()
    keyspace.name = copy
    for shard, original in zip(keyspace.get_shards(), originals, strict=True):
        assert shard.group.name.startswith(f"{copy}:")
        assert (shard.start_fixed, len(shard.group.voters)) == (original.start_fixed, 2)
    wait_until(
        lambda: (
            {describe_settings(shard.group) for shard in keyspace.get_shards()}
            == {describe_settings(originals[0].group)}
        ),
        "the settings",
    )
    assert HOUR_MS // 2 < keyspace.call("Get", key=b"z/mortal").item.remaining_ms <= HOUR_MS
    for granted, key_count in [(used.lease, 1), (unused.lease, 0)]:
        lease = keyspace.call("GetLease", key=b"z/", id=granted.id).lease
        assert (lease.ttl_ms, lease.key_count) == (granted.ttl_ms, key_count)
    cluster.create_keyspace(copy, **spec)  # As an application does at every start.
    keyspace.assert_replicas_agree()


def test_a_log_comes_back_with_its_offsets_indexes_checkpoint_and_epoch(cluster, name, tmp_path):
    node = cluster[0]
    logs = [f"{name}-{kind}" for kind in ("busy", "drained", "empty", "sealed")]
    busy, drained, _, sealed = logs
    for log in logs:
        cluster.create_group(log, retention=admin_pb2.Retention(max_age_ms=9 * HOUR_MS))
    epoch = [node.log.Claim(log_pb2.ClaimRequest(group=busy)) for _ in range(2)][-1].writer_epoch
    for step in range(1, 6):
        base = bytes([step - 1]) * 16 if step in (2, 3, 5) else b""
        change = {"hash": bytes([step]) * 16, "base_hash": base, "blob": b"index %d" % step}
        node.log.SetIndex(log_pb2.SetIndexRequest(group=busy, writer_epoch=epoch, **change))
        if step < 5:
            propose(node, busy, *(b"%d/%d" % (step, i) for i in range(10)), writer_epoch=epoch)
    (tmp_path / "state").write_bytes(os.urandom(2_500_000))
    cluster.cli("checkpoint", "write", busy, tmp_path / "state", "--at", 25)
    node.log.Trim(log_pb2.TrimRequest(group=busy, before_offset=15))
    propose(node, drained, b"a", b"b", b"c")
    cluster.cli("checkpoint", "write", drained, "--at", 1)
    node.log.Trim(log_pb2.TrimRequest(group=drained, before_offset=3, force=True))
    propose(node, sealed, *[b"x"] * 40000)
    propose(node, sealed, os.urandom(2 << 20))
    cluster.cli("group", "seal", sealed, "--yes")

    data = cluster.cli("backup", "-", "--group-prefix", name, "--group", busy, stdin=b"").stdout
    assert join_blocks(split_blocks(data)) == data
    cluster.cli("restore", "-", "--group-prefix", name, "--as", f"c{name}", stdin=data)
    assert describe(cluster, groups=[f"c{log}" for log in logs]) == describe(cluster, groups=logs)
    for offset in (15, 19, 20, 30, 39):
        indexes = [
            node.log.GetIndex(log_pb2.GetIndexRequest(group=group, offset=offset))
            for group in (busy, f"c{busy}")
        ]
        assert indexes[0] == indexes[1]
    with refused("PRECONDITION_FAILED"):
        propose(node, f"c{busy}", b"fenced", writer_epoch=epoch - 1)
    assert propose(node, f"c{busy}", b"next", writer_epoch=epoch).first_offset == 40
    with refused("PRECONDITION_FAILED"):
        propose(node, f"c{sealed}", b"more")


def test_a_restore_in_place_is_a_new_lineage_that_never_runs_backwards(cluster, name, tmp_path):
    node, file = cluster[1], tmp_path / "file"
    keyspace = Keyspace(cluster, name, hashed=True, shards=2)
    cluster.create_group(name)
    keyspace.call("Put", key=b"k", value=b"old")
    first_epoch = node.log.Claim(log_pb2.ClaimRequest(group=name)).writer_epoch
    propose(node, name, b"old", writer_epoch=first_epoch)
    cluster.cli("backup", file, "--keyspace", name, "--group", name)
    backed_up = describe(cluster, [name], [name])
    assert "--in-place" in cluster.cli("restore", file, exit_code=CONFLICT).stderr
    assert "--yes" in cluster.cli("restore", file, "--in-place", exit_code=CONFLICT).stderr

    revision, epoch, tokens = 0, first_epoch, []
    for _ in range(2):
        put = keyspace.call("Put", key=b"k", value=b"new")
        claim = node.log.Claim(log_pb2.ClaimRequest(group=name))
        assert put.revision > revision and claim.writer_epoch > epoch
        revision, epoch = put.revision, claim.writer_epoch
        tokens.append((put.token, propose(node, name, b"new", writer_epoch=epoch).token))
        with Subscriber(node) as subscriber:
            targets = [{"keyspace": name}, {"group": name}]
            selections = [subscriber.add(contents=True, **target) for target in targets]
            prefix = subscriber.add(contents=True, group_prefix=name)
            subscriber.catch_up(*selections, prefix)
            replaced = prefix.copies.pop(name)
            cluster.cli("restore", file, "--in-place", "--yes")
            for selection, target in zip(selections, targets, strict=True):
                error = subscriber.wait(lambda selection=selection: selection.error, "the end")
                assert error.reason == "LINEAGE_MISMATCH"
                assert subscriber.fail(cursor=selection.cursor, **target).reason == error.reason
            subscriber.wait(lambda p=prefix: p.copy and p.copy.caught_up, "the restored group")
            assert (replaced.end.error.reason, prefix.copy.records) == (error.reason, [b"old"])

        assert describe(cluster, [name], [name]) == backed_up
        assert keyspace.call("Get", key=b"k").revision > revision
        with refused("COMPACTED"):
            keyspace.call("Get", key=b"k", revision=revision)
        for stale_epoch in (first_epoch, epoch):
            with refused("PRECONDITION_FAILED"):
                propose(node, name, b"zombie", writer_epoch=stale_epoch)

    cluster.cli("keyspace", "delete", name, "--yes")
    cluster.cli("restore", file, "--keyspace", name)
    for key_token, log_token in tokens:
        with refused("LINEAGE_MISMATCH"):
            keyspace.call("Get", key=b"k", tokens=[key_token])
        with refused("LINEAGE_MISMATCH"):
            node.log.Read(log_pb2.ReadRequest(group=name, tokens=[log_token]))
        with refused("LINEAGE_MISMATCH"):
            node.log.WaitApplied(log_pb2.WaitAppliedRequest(token=log_token))
    assert keyspace.call("Get", key=b"k").revision > revision


def test_each_cut_is_one_moment_while_shards_split_and_keys_change(cluster, name, tmp_path):
    """One transaction writes a count into both ends of a unit, which lie pages apart."""
    keyspace = Keyspace(cluster, name, unit_depth=1)
    units = [b"a/", b"b/", b"c/"]
    for unit in units:
        keyspace.fill((unit + b"m%03d" % i for i in range(24)), os.urandom(64 << 10))
    counts, stopping = dict.fromkeys(units, 0), threading.Event()

    def count_up():
        for unit in units:
            puts = [
                {"put": {"key": unit + end, "value": b"%d" % counts[unit]}} for end in (b"a", b"z")
            ]
            keyspace.call("Txn", then_operations=puts, request_id=os.urandom(8))
            counts[unit] += 1

    def keep_counting():
        while not stopping.wait(0.005):
            count_up()

    count_up()
    writer = threading.Thread(target=keep_counting)
    writer.start()
    try:
        before = dict(counts)
        with start_cli("backup", "-", "-k", name, "--endpoints", cluster.endpoints) as backup:
            # A full pipe holds the backup inside its first cut.
            data = backup.stdout.buffer.read(100_000)
            keyspace.split(key=b"b/")
            for _ in range(4):
                data += backup.stdout.buffer.read(1 << 20)
                seen = counts[b"c/"]
                wait_until(lambda seen=seen: counts[b"c/"] > seen + 1, "more writes")
            data += backup.stdout.buffer.read()
            assert backup.wait() == 0, backup.stderr.read()
    finally:
        stopping.set()
        writer.join()

    marks = [block.mark for block in split_blocks(data) if block.HasField("mark")]
    assert marks == [backup_pb2.BACKUP_MARK_CUT_ABANDONED] + 2 * [backup_pb2.BACKUP_MARK_CUT_ENDED]
    (tmp_path / "file").write_bytes(data)
    cluster.cli("restore", tmp_path / "file", "--as", f"{name}-copy")
    present = keyspace.read()
    keyspace.name += "-copy"
    restored = keyspace.read()
    assert restored.keys() == present.keys()
    for unit in units:
        assert restored[unit + b"a"] == restored[unit + b"z"]
        assert before[unit] - 1 <= int(restored[unit + b"a"]) < int(present[unit + b"a"])


def test_a_damaged_backup_is_refused_before_anything_changes(cluster, name, tmp_path):
    keyspace = Keyspace(cluster, name, split_at=[b"m"])
    keyspace.fill([b"a", b"z"], b"old")
    data = cluster.cli("backup", "-", "-k", name, stdin=b"").stdout
    keyspace.fill([b"a", b"z"], b"new")
    blocks = split_blocks(data)
    flipped = bytearray(data)
    flipped[data.index(blocks[2].SerializeToString()) + 2] ^= 4
    second_cut = [i for i, block in enumerate(blocks) if block.HasField("cut")][1]
    cases = {
        "is empty": b"",
        "no Flotilla backup": zlib.compress(data),
        "cut short": data[:-1],
        "wrong checksum": bytes(flipped),
        "SHA-256": data[:-33] + b"x" + data[-32:],
        "other data": data + data,
        "later release": data[:19] + b"\2" + data[20:],
        "lacks part": join_blocks(blocks[:second_cut] + blocks[-1:]),
    }
    for cause, damaged in cases.items():
        result = cluster.cli("restore", "-", "--in-place", "-y", stdin=damaged, exit_code=REFUSED)
        assert cause in result.stderr.decode()
    (tmp_path / "file").write_bytes(data[: len(data) // 2])
    run_cli("backup", "verify", tmp_path / "file", exit_code=REFUSED)
    run_cli("restore", tmp_path / "file", "--data-dir", tmp_path / "new", exit_code=REFUSED)
    no_room = {"stdin": data, "env": {"TMPDIR": str(tmp_path / "none")}, "exit_code": IO_ERROR}
    assert b"TMPDIR" in cluster.cli("restore", "-", "--as", "x", **no_room).stderr

    assert not (tmp_path / "new").exists()
    assert keyspace.read() == {b"a": b"new", b"z": b"new"}
    # Ids are never reused, so nothing has been staged even for a moment.
    assert cluster.create_keyspace(f"{name}-2").id == keyspace_id(cluster, name) + 1


def keyspace_id(cluster, name):
    return cluster[0].admin.GetKeyspace(admin_pb2.GetKeyspaceRequest(name=name)).keyspace.id


def test_a_failed_backup_leaves_no_file_and_is_not_noted(cluster, name, tmp_path):
    Keyspace(cluster, name).fill([b"a", b"b", b"c"], os.urandom(700_000))
    file = tmp_path / "file"
    file.write_text("precious")
    assert "--force" in cluster.cli("backup", file, "-k", name, exit_code=CONFLICT).stderr
    cluster.cli("backup", file, "--force", "-k", f"{name},none", exit_code=NOT_FOUND)
    cluster.cli("backup", file, "--force", "--group-prefix", name + "x", exit_code=NOT_FOUND)
    cluster.cli("backup", file, "--force", "--group", "catalog", exit_code=REFUSED)
    cluster.cli("backup", file, "--force", "-k", "", exit_code=USAGE)
    cluster.cli("backup", "/dev/full", "-k", name, exit_code=IO_ERROR)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"]
    source = cluster[0].admin.GetKeyspace(admin_pb2.GetKeyspaceRequest(name=name)).source
    assert source.last_backup_time_ms == 0

    screen, terminal = pty.openpty()
    arguments = ("-k", name, "--endpoints", cluster.endpoints)
    with start_cli("backup", "-", *arguments, stdout=terminal) as process:
        assert process.wait(30) == USAGE
    with start_cli("backup", file, "--force", *arguments, stderr=terminal) as process:
        assert process.wait(30) == 0
    assert re.search(rb"\[[#.]+\] .* written", os.read(screen, 4096))
    file.chmod(0o644)
    with file.open("wb") as out, start_cli("backup", "-", *arguments, stdout=out) as process:
        assert process.wait(30) == 0
    assert file.stat().st_mode & 0o777 == 0o600
    run_cli("backup", "verify", file)
    os.close(screen)
    os.close(terminal)


def catches_interrupts(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(r"SigCgt:\s*(\w+)", status)[1], 16) >> (signal.SIGINT - 1) & 1


def test_an_interrupted_restore_changes_nothing_and_can_be_run_again(make_cluster, tmp_path):
    cluster, file = make_cluster(1, disks=True), tmp_path / "file"
    node = cluster[0]
    cluster.cli("put", "k", "old")
    cluster.cli("backup", file)
    cluster.cli("put", "k", "new")
    names = list_names(cluster)

    command = ("restore", file, "--in-place", "--yes", "--endpoints", cluster.endpoints)
    for signal_number in (signal.SIGINT, signal.SIGKILL):
        node.disk.hold()
        with start_cli(*command) as process:
            wait_until(lambda p=process: node.disk.held_count and catches_interrupts(p), "staging")
            process.send_signal(signal_number)
            node.disk.heal()
            if signal_number == signal.SIGINT:
                assert process.wait(60) == UNAVAILABLE
                assert "nothing was restored" in process.stderr.read()
                assert list_names(cluster) == names
        assert cluster.cli("get", "k").stdout == "new\n"
    wait_until(lambda: "_restore.default" in list_names(cluster), "what the killed one has left")

    run_cli(*command)
    cluster.restart()
    assert node.kv.Get(kv_pb2.GetRequest(key=b"k")).item.value == b"old"
    assert list_names(cluster) == names
    cluster.cli("keyspace", "delete", "default", "--yes", exit_code=REFUSED)


def test_the_manual_works_and_a_new_cluster_of_any_size_gets_everything(make_cluster):
    old = make_cluster()
    old.create_keyspace("users", hashed=True, shards=2)
    old.create_keyspace("frozen")
    token = old[0].kv.Put(kv_pb2.PutRequest(key=b"k", value=b"v")).token
    old.cli("put", "ada", "London", "-k", "users")
    old.cli("put", "k", "v", "-k", "frozen", "--ttl", "1h")
    old.cli("keyspace", "seal", "frozen", "--yes")
    old.create_group("orders-eu")
    propose(old[0], "orders-eu", b"first")
    everything = (["default", "users", "frozen"], ["orders-eu"])
    described = describe(old, *everything)

    operator = Operator(old)
    assert re.search(r"last backup\W+\d{4}-", operator.run_section("backup.md", "Taking one"))
    assert old[2].admin.GetStatus(admin_pb2.GetStatusRequest()).last_backup_time_ms > 0
    old.cli("put", "ada", "Paris", "-k", "users")
    for heading in ("Under another name", "In place"):
        assert "\nLondon\n" in operator.run_section("backup.md", heading)
    assert describe(old, groups=["monday-orders-eu"]) == described[-1:]
    old.stop()

    new = make_cluster(start=False, flags=["--balance-interval", "100ms", "--balance-delay", "0"])
    file = new.directory / "all.backup"
    file.write_bytes((old.directory / "all.backup").read_bytes())
    new[0].data_dir = new[0].settings["data-dir"] = new.directory / "restored"
    (new[0].data_dir / "restore.partial/node").mkdir(parents=True)  # Of a restore that was killed.
    steps = {r"Start n1 on restored, and n2 and n3 on empty directories\.": new.start}
    # Were it heeded, the restore would go into another cluster.
    operator = Operator(new, steps, env={"FLOTILLA_JOIN": new[1].peer_address})
    assert "\nLondon\n" in operator.run_section("backup.md", "Into a new cluster")
    assert describe(new, *everything) == described
    with refused("LINEAGE_MISMATCH"):
        new[1].kv.Get(kv_pb2.GetRequest(key=b"k", tokens=[token]))
    wait_until(
        lambda: all(len(group["voters"]) == 3 for group in new.cli_json("group", "list")),
        "every group to grow",
        timeout_s=90,
    )
    assert (
        "in use"
        in run_cli("restore", file, "--data-dir", new[0].data_dir, exit_code=CONFLICT).stderr
    )
    assert (
        "not empty"
        in run_cli("restore", file, "--data-dir", old[0].data_dir, exit_code=CONFLICT).stderr
    )
    assert "written to" in new.cli("restore", file, "-k", "default", exit_code=CONFLICT).stderr
    new.stop()

    single = make_cluster(1)
    single.cli("restore", file)
    assert describe(single, *everything) == described
    refusal = single.cli(
        "restore", file, "-k", "users", "--as", "u", "--policy", "replicated", exit_code=CONFLICT
    )
    assert "needs 3 nodes" in refusal.stderr


def list_safeguards(cluster, **options):
    tenants, witnesses = (
        cluster.cli_json(kind, "list", **options) for kind in ("tenant", "witness")
    )
    quotas = {
        one.get("keyspace", one.get("group_prefix")): (one["max_bytes"], one["max_request_rate"])
        for one in tenants
    }
    return quotas, witnesses


def test_users_tenants_and_witnesses_stay_in_place_and_come_along_to_a_new_cluster(
    make_cluster, tmp_path
):
    file = tmp_path / "file"
    with LockedCluster(tmp_path, 1) as old:
        old.start()
        old.create_keyspace("shop", no_split=True)
        own_keys = grant("read,write", keyspace="shop", key_prefix=b"ada/")
        ada = f"Bearer {old.add_user('ada', own_keys)}"
        client = old.connect(ada)
        asked = {"keyspace": "shop", "key": b"ada/k"}
        lease = client.kv.GrantLease(kv_pb2.GrantLeaseRequest(ttl_ms=HOUR_MS, **asked)).lease.id
        token = client.kv.Put(kv_pb2.PutRequest(value=b"v", lease=lease, **asked)).token
        old.add_user("leaver", own_keys, grant("read", group_prefix=""))
        roles = old.cli_json("role", "list")
        run_cli("witness", "keygen", tmp_path / "key")
        old.cli("witness", "add", "eve", tmp_path / "key.pub")
        old.create_keyspace("gone")
        for keyspace in ("shop", "gone"):
            old.cli("tenant", "quota", "--keyspace", keyspace, "--size", "1MiB", "--rate", 900)
        old.cli("keyspace", "delete", "gone", "--yes")
        old.create_group("orders")
        propose(old[0], "orders", b"fills the tenant of all logs")
        old.cli("tenant", "quota", "--group-prefix", "", "--size", "10")
        wait_until(lambda: old.cli_json("tenant", "list")[-1]["full"], "a full tenant")
        quotas, witnesses = list_safeguards(old)
        del quotas["gone"]
        part = old.cli_json("backup", tmp_path / "part", "-k", "shop")
        assert not part["tenants"] and not part["witnesses"]
        denied = old.cli("backup", file, env={"FLOTILLA_TOKEN": ada.split()[1]}, exit_code=REFUSED)
        assert "PERMISSION_DENIED" in denied.stderr
        assert old.cli_json("backup", file)["users"] == 3

        old.cli("user", "delete", "leaver")
        old.cli("restore", file, "--in-place", "--yes")
        assert [user["name"] for user in old.cli_json("user", "list")] == ["ada", "admin"]
        client.kv.KeepLeaseAlive(kv_pb2.KeepLeaseAliveRequest(id=lease, **asked))
        with refused("LINEAGE_MISMATCH"):
            client.log.WaitApplied(log_pb2.WaitAppliedRequest(token=token))

    new = make_cluster(1, start=False)
    assert "added 3" in run_cli("restore", file, "--data-dir", new[0].data_dir).stderr
    new[0].start()
    with refused("UNAUTHENTICATED"):
        new[0].kv.Get(kv_pb2.GetRequest(**asked))
    found = new[0].kv.Get(kv_pb2.GetRequest(**asked), metadata=[("authorization", ada)])
    assert found.item.value == b"v"
    admin = {"FLOTILLA_TOKEN": old.admin_token}
    assert new.cli_json("role", "list", env=admin) == roles
    assert list_safeguards(new, env=admin) == (quotas, witnesses)

    running = make_cluster(1)
    running.cli("user", "create", "admin")
    running.cli("tenant", "quota", "--group-prefix", "", "--rate", 700)
    notes = running.cli("restore", file, "--users", "--tenants").stderr
    assert "added 2" in notes and "--witnesses" in notes
    assert list_safeguards(running) == (quotas | {"": (0, 700)}, [])
    running.cli("restore", file, "-k", "shop", "--as", "copy", "--witnesses")
    assert list_safeguards(running)[1] == witnesses
    credentials = {user["name"]: user["credentials"] for user in running.cli_json("user", "list")}
    assert credentials["ada"] and not credentials["admin"]
