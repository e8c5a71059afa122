"""Fills a node with one of everything, and stores its directory, a backup and its answers.

The answers come from the process that wrote the data, so they owe nothing to reading it back.
tests/formats/make runs this.
"""

import datetime
import hashlib
import shutil
import sys
import tempfile
import time
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from harness import log_pb2, wait_until
from harness.access import ADMIN_PASSWORD, basic, grant
from harness.disk import build_shim
from harness.mirrors import follow
from harness.sampler import NAMELESS, Sampler, store_directory
from harness.samples import HOUR_MS, SampleCluster, join_lines, list_names, run_etcd
from make_survivor_sample import store_survivor

# A group's clock stands still while its node is down, so a day outlasts any test.
DAY_MS = 24 * HOUR_MS
KEPT = {"max_age_ms": DAY_MS, "max_bytes": 1 << 30}
FLAGS = ["--flush-interval", "1h", "--merge-delay", "100ms"]


def fill_keyspace(sampler, name, **layout):
    do, where = sampler.do, {"keyspace": name}
    do("Admin/CreateKeyspace", name=name, unit_depth=1, history=KEPT, quota_bytes=1 << 24, **layout)
    do("Admin/LabelSource", labels=[{"name": "team", "value": "ö"}], metadata=b"\0\xff", **where)
    for unit in (b"a/", b"g/", b"p/", b"z/"):
        do("KV/Put", key=unit + b"plain", value=b"\0\xff" + unit, **where)
    first = sampler.repeat("KV/Put", key=b"p/twice", value=b"1", request_id=b"put", **where)
    do("KV/Put", key=b"p/twice", value=b"2" * 3000, **where)
    do("KV/Put", key=b"z/mortal", value=b"v", ttl_ms=DAY_MS, **where)
    lease = do("KV/GrantLease", key=b"z/", ttl_ms=2 * DAY_MS, **where).lease.id
    do("KV/Put", key=b"z/leased", lease=lease, **where)
    ended = do("KV/GrantLease", key=b"a/", ttl_ms=DAY_MS, **where).lease.id
    do("KV/Put", key=b"a/revoked", lease=ended, **where)
    do("KV/KeepLeaseAlive", key=b"a/", id=ended, **where)
    do("KV/RevokeLease", key=b"a/", id=ended, **where)
    cursor = sampler.take_cursor(contents=True, **where)
    puts = [{"put": {"key": key, "value": b"t"}} for key in (b"g/gone", b"g/swept", b"g/txn")]
    absent = [{"key": b"g/txn", "version": 0}]
    sampler.repeat("KV/Txn", compares=absent, then_operations=puts, request_id=b"txn", **where)
    do("KV/Delete", key=b"g/gone", **where)
    do("KV/Delete", prefix=b"g/sw", **where)
    page = do("KV/Scan", limit=3, **where)

    sampler.read("Admin/GetKeyspace", name=name)
    sampler.read("KV/Scan", **where)
    sampler.read("KV/GetLease", key=b"z/", id=lease, list_keys=True, **where)
    sampler.read("KV/GetLease", key=b"a/", id=ended, error="NOT_FOUND", **where)
    sampler.recall("KV/Scan", page_token=page.next_page_token, **where)
    sampler.recall(
        "KV/Get", key=b"p/twice", consistency="CONSISTENCY_STALE", tokens=[first.token], **where
    )
    sampler.follow(since_time_ms=1, previous_values=True, **where)
    sampler.follow(cursor=cursor, **where)
    sampler.writes.append(sampler.make_question("KV/RevokeLease", key=b"z/", id=lease, **where))
    return first


def fill_log(sampler, name):
    do, where = sampler.do, {"group": name}
    do("Admin/CreateGroup", name=name, retention=KEPT, quota_bytes=1 << 24)
    do("Admin/LabelSource", labels=[{"name": "team", "value": "logs"}], **where)
    do("Admin/SetTiming", election_min_ms=900, election_max_ms=1700, max_drift_ppm=500, **where)
    writer = where | {"writer_epoch": do("Log/Claim", **where).writer_epoch}
    do("Log/SetIndex", hash=b"A" * 16, blob=b"index", **writer)
    do("Log/Propose", records=[b"trimmed", b"checkpointed", b"kept"], **writer)
    cursor = sampler.take_cursor(from_offset=0, **where)
    do("Log/SetIndex", hash=b"B" * 16, base_hash=b"A" * 16, blob=b"delta", **writer)
    last = sampler.repeat(
        "Log/Propose", records=[b"\0\xff", b"r" * 3000], request_id=b"id", **writer
    )
    state = bytes(1 << 20) + b"second page"
    upload = {"next_offset": 2, "data": state, "sha256": hashlib.sha256(state).digest()}
    sampler.cluster[0].log.WriteCheckpoint(
        iter([log_pb2.WriteCheckpointRequest(**where, **upload)])
    )
    do("Log/Trim", before_offset=1, **where)

    sampler.read("Admin/GetGroup", name=name)
    sampler.read("Log/Read", **where)
    sampler.read("Log/Read", from_offset=0, allow_checkpoint=True, **where)
    sampler.read("Log/GetIndex", **where)
    sampler.read("Log/GetIndex", offset=1, **where)
    sampler.read("Log/ReadCheckpoint", **where)
    page = do("Log/ReadCheckpoint", **where)
    sampler.recall("Log/ReadCheckpoint", page_token=page.next_page_token, **where)
    sampler.recall("Log/WaitApplied", token=last.token)
    sampler.follow(cursor=cursor, **where)
    going_on = sampler.make_question("Log/Propose", records=[b"next"], **writer)
    sampler.writes.append(going_on | {"in_backup": True})


def make_lasting_issuer():
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=etcd-ca")
    years = [datetime.datetime(year, 1, 1, tzinfo=datetime.UTC) for year in (2000, 9999)]
    builder = x509.CertificateBuilder(
        name, name, key.public_key(), x509.random_serial_number(), *years
    )
    builder = builder.add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
    return builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM).decode()


def fill_tenant(sampler, name):
    """It has no port, which might be in use."""
    token = sampler.cluster.add_user(name, grant("read,write,admin", keyspace=name))
    issued = {"issuer": make_lasting_issuer(), "name": name}
    selectors = {"users": [name], "server_names": [f"{name}.etcd.test"], "certificates": [issued]}
    sampler.do("Admin/CreateKeyspace", name=name, etcd=True, selectors=selectors)

    def as_user(action):
        return lambda method, **fields: action(
            f"etcdserverpb.{method}", authorization=f"Bearer {token}", **fields
        )

    do, read, recall = map(as_user, (sampler.do, sampler.read, sampler.recall))
    do("Lease/LeaseGrant", ID=7, TTL=DAY_MS // 1000)
    for value in (b"compacted", b"earlier", b"latest"):
        do("KV/Put", key=b"/app/key", value=value)
    do("KV/Put", key=b"/leased", lease=7)
    do("KV/Compact", revision=3)
    do("Auth/RoleAdd", name="app")
    do(
        "Auth/RoleGrantPermission",
        name="app",
        perm={"permType": "READ", "key": b"/app/", "range_end": b"/app0"},
    )
    do("Auth/UserAdd", name="app", password="app's password")
    do("Auth/UserGrantRole", user="app", role="app")
    for user in ("root", name):
        do("Auth/UserAdd", name=user, options={"no_password": True})
        do("Auth/UserGrantRole", user=user, role="root")
    do("Auth/AuthEnable")

    sampler.read("Admin/GetKeyspace", name=name)
    read("KV/Range", key=b"\0", range_end=b"\0")
    recall("KV/Range", key=b"/app/key", revision=3)
    read("KV/Range", key=b"/app/key", revision=2, error="COMPACTED")
    read("Lease/LeaseTimeToLive", ID=7, keys=True)
    read("Auth/AuthStatus")
    read("Auth/UserList")
    read("Auth/UserGet", name="app")
    read("Auth/RoleGet", role="app")
    login = {"name": "app", "password": "app's password", "server_name": f"{name}.etcd.test"}
    sampler.read("etcdserverpb.Auth/Authenticate", **login)


def fill(sampler, era):
    """What can be left in the log alone. Each era has its own, under its name."""
    do = sampler.do
    first = fill_keyspace(sampler, f"{era}-ranged", split_at=[b"m/"])
    sampler.recall("KV/Get", keyspace=f"{era}-ranged", key=b"p/twice", revision=first.revision)
    fill_keyspace(sampler, f"{era}-hashed", hashed=True, shards=2)
    fill_log(sampler, f"{era}-log")
    fill_tenant(sampler, f"{era}-etcd")

    do("Admin/CreateKeyspace", name=f"{era}-sealed")
    do("KV/Put", keyspace=f"{era}-sealed", key=b"last")
    do("Admin/SealSource", keyspace=f"{era}-sealed")
    sampler.read("KV/Scan", keyspace=f"{era}-sealed")
    sampler.read("KV/Put", keyspace=f"{era}-sealed", key=b"late", error="PRECONDITION_FAILED")

    rights = (
        grant("read", keyspace=f"{era}-ranged", key_prefix=b"a/"),
        grant("write", group_prefix=era),
    )
    token = sampler.cluster.add_user(era, *rights)
    do("Admin/UpdateUser", name=era, password="their pässword", add_certificates=[era])
    revoked = do("Admin/CreateToken", user=era, name="revoked").token
    do("Admin/RevokeToken", user=era, name="revoked")
    sampler.read("Admin/GetCaller", authorization=f"Bearer {token}")
    sampler.read("Admin/GetCaller", authorization=basic(era, "their pässword"))
    sampler.read("Admin/GetCaller", authorization=f"Bearer {revoked}", error="UNAUTHENTICATED")

    do("Admin/SetTenantQuota", keyspace=f"{era}-ranged", max_bytes=1 << 25, max_request_rate=9000)
    do("Admin/SetTenantQuota", group_prefix=era, max_bytes=1 << 26)
    do(
        "Witnesses/AddWitness",
        witness={"name": era, "public_key": hashlib.sha256(era.encode()).digest()},
    )


def lose_a_node(sampler):
    """Leaves a retired node, and a log in its second lineage."""
    cluster = sampler.cluster
    lost = cluster.add_node()
    sampler.do("Admin/CreateGroup", name="recovered", voters=["n1", "n2"])
    kept = sampler.do("Log/Propose", group="recovered", records=[b"survived"])
    lost.stop()
    cluster.forget(lost)
    wait_until(lambda: not cluster.cli_json("node", "list")[1]["live"], "n2 to be missed")
    sampler.run("recover", "--fenced", "n2", "--yes")
    sampler.recall("Admin/GetGroup", name="recovered")
    sampler.read("Log/Read", group="recovered")
    sampler.recall("Log/Read", group="recovered", tokens=[kept.token])


def reshape(sampler):
    """Splits twice and merges once, so its tokens and cursors are of other shards."""
    where = {"keyspace": "reshaped"}
    fill_keyspace(sampler, "reshaped")
    for key in (b"f/", b"m/"):
        assert sampler.do("Admin/SplitShard", key=key, **where).reached
    sampler.do("KV/Put", key=b"g/between", **where)
    sampler.do("Admin/UnsplitShard", key=b"f/", **where)

    def has_merged():
        shards = sampler.do("Admin/GetKeyspace", name="reshaped").shards
        return [shard.group.reshaping for shard in shards] == [0, 0]

    wait_until(has_merged, "the merge")


def make_copies(sampler):
    """A restored keyspace, and mirrors and a watch that the end finds behind their originals."""
    with tempfile.TemporaryDirectory() as scratch:
        sampler.run("backup", f"{scratch}/part", "-k", "flushed-hashed")
        sampler.run("restore", f"{scratch}/part", "-k", "flushed-hashed", "--as", "restored")
    sampler.read("KV/Scan", keyspace="restored")

    mirror = ["mirror", "--from", "{address}", "--to", "{address}", "--once"]
    watch = ["watch", "-k", "flushed-ranged", "--cursor-file", "{folder}/watch.cursor", "--once"]
    for command in (
        [*mirror, "-k", "flushed-ranged", "--as", "mirror-ranged"],
        [*mirror, "--group", "flushed-log", "--as", "mirror-log"],
        watch,
    ):
        sampler.run(*command)
        sampler.reads.append({"command": command, "shows": command is watch})
    sampler.recall("KV/Scan", keyspace="mirror-ranged")
    sampler.recall("Log/Read", group="mirror-log")


def interrupt_an_import(sampler):
    """Going on from its resume file, it must not put `early` again."""
    where = {"keyspace": "imported"}
    sampler.do("Admin/CreateKeyspace", name="imported")
    command = ["import", "-k", "imported", "--parallel", "1", "-o", "json"]
    command += ["--resume-file", "{folder}/import.resume"]
    lines = [['{"key":"early","value":"v"}', 2048], ['{"key":"late","value":"v"}', 1]]
    sampler.run(*command, stdin=join_lines(lines) + "{", exit_code=2)
    sampler.do("KV/Put", key=b"early", value=b"newer", **where)
    sampler.reads.append({"command": command, "shows": True, "lines": lines})
    sampler.recall("KV/Scan", **where)


def interrupt_a_move_from_etcd(sampler):
    """A copy that began anew would have no earlier revisions."""
    where, keys = {"keyspace": "moved"}, ["first", "second"]
    command = ["import", "--from-etcd", "{etcd}", "-k", "moved"]
    with run_etcd(keys) as etcd:
        words = [word.format(etcd=etcd.address) for word in command]
        words += ["--endpoints", sampler.cluster.endpoints]
        words += ["--tls-ca", sampler.cluster.authority.certificate]
        with follow(*words, "--token-file", sampler.cluster.directory / "admin.token") as importer:
            importer.wait_for_lag(lambda _: importer.report["state"] == "following")
    command += ["--cut-over", "--quiet-time", "0s"]
    sampler.reads.append({"command": command, "shows": False, "etcd": [*keys, "third"]})
    sampler.recall("KV/Scan", **where)
    sampler.recall("KV/Scan", revision=1 + len(keys), **where)


def take_lasting_tokens(sampler, tenant):
    """An etcd token lasts an hour, so a copy of the node issues these, 200 years from now."""
    sampler.do("Admin/UpdateUser", name=tenant, password=f"{tenant}'s password")
    clock = {"LD_PRELOAD": str(build_shim("clock_shim"))}
    sampler.cluster.stop()
    with tempfile.TemporaryDirectory() as scratch, SampleCluster(Path(scratch), env=clock) as later:
        shutil.copytree(sampler.cluster[0].data_dir, later[0].data_dir)
        later.start()
        for user, host, kind in (("app", tenant, "t1."), (tenant, "any", "c1.")):
            where = {"server_name": f"{host}.etcd.test"}
            login = {"name": user, "password": f"{user}'s password"} | where
            token = Sampler(later, None).do("etcdserverpb.Auth/Authenticate", **login).token
            assert token.startswith(kind) and int(token[35:51], 16) > time.time() + 1e9
            sampler.recall("etcdserverpb.KV/Range", key=b"/app/key", authorization=token, **where)
            sampler.recall(
                "etcdserverpb.KV/Range",
                key=b"/app/key",
                authorization=token.replace("1.", "9."),
                error="UNAUTHENTICATED",
                **where,
            )
    sampler.cluster.start()


def list_replicas(sampler):
    for group in sampler.do("Admin/ListGroups").groups:
        yield group.name, sampler.do("Admin/GetGroup", name=group.name).replicas[0]


def write_everything(sampler):
    lose_a_node(sampler)
    fill(sampler, "flushed")
    reshape(sampler)
    make_copies(sampler)
    interrupt_an_import(sampler)
    interrupt_a_move_from_etcd(sampler)
    for name, _ in list_replicas(sampler):
        assert sampler.do("Admin/CompactGroup", group=name).complete
    # Its restart also moves RocksDB's own log into tables.
    take_lasting_tokens(sampler, "flushed-etcd")

    fill(sampler, "logged")
    sampler.do("KV/Put", keyspace="flushed-ranged", key=b"a/plain", value=b"overwritten")
    sampler.do("Log/Propose", group="flushed-log", records=[b"appended"], writer_epoch=1)
    sampler.run("backup", "{folder}/cluster.backup")

    sampler.read("Admin/GetCaller", authorization=basic("admin", ADMIN_PASSWORD))
    sampler.read("Admin/ListUsers", with_hashes=True)
    for method in ("Admin/ListRoles", "Admin/ListTenants", "Witnesses/ListWitnesses"):
        sampler.read(method)
    sampler.recall("Admin/ListNodes", include_retired=True)
    for method in ("ListKeyspaces", "ListGroups", "MapGroups", "ListUsers", "ListRoles"):
        sampler.turn_page(f"Admin/{method}")
    sampler.turn_page("Admin/SafetyReport", keeps=r"^groups(\.name)?$")
    sampler.turn_page("Admin/ListNodes", include_retired=True)
    sampler.turn_page("Admin/GetKeyspace", name="flushed-ranged")
    sampler.turn_page("KV/GetShardMap", keyspace="flushed-ranged")
    reading = {"kind": "SOURCE_KIND_LOG", "name": "flushed-log"}
    position, blocks = b"", []
    while not any(block.HasField("checkpoint") for block in blocks):
        page = sampler.do("Backup/ReadBackup", position=position, max_bytes=1, **reading)
        position, blocks = page.position, page.blocks
        assert position
    outline = r"^blocks(\.\w+(\.(first|next_offset))?)?$"  # Starting over would give a cut.
    sampler.recall("Backup/ReadBackup", position=position, keeps=outline, **reading)


def main(folder):
    with (
        tempfile.TemporaryDirectory() as scratch,
        SampleCluster(Path(scratch), flags=FLAGS, wrapper=NAMELESS) as cluster,
    ):
        cluster.start()
        sampler = Sampler(cluster, folder)
        write_everything(sampler)
        store_directory(cluster[0], folder / "directory.tar.xz")
        for name, replica in list_replicas(sampler):
            if name.startswith("logged-"):
                assert replica.flushed_index <= 1 < replica.applied_index, name
            elif name.startswith("flushed-"):
                assert replica.flushed_index > 1, name

        sampler.store_answers("answers.jsonl")
        names = sorted(list_names(cluster[0]))
        kinds = {"choice", "command", "flag", "metric", "reason", "route", "variable"}
        assert {name.split()[0] for name in names} == kinds
        (folder / "names.txt").write_text("".join(f"{name}\n" for name in names))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
    store_survivor(Path(sys.argv[1]))
