"""Fills a node with one of everything, and stores its directory, a backup and its answers.

The answers come from the process that wrote the data, so they owe nothing to reading it back.
tests/formats/make runs this.
"""

import datetime
import hashlib
import json
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from harness import ROOT, log_pb2, wait_until
from harness.access import ADMIN_PASSWORD, basic, grant
from harness.feed import Subscriber, feed_pb2
from harness.samples import (
    HOUR_MS,
    SampleCluster,
    ask,
    find_messages,
    list_names,
    run_command,
    send,
    to_json,
)

# A group's clock stands still while its node is down, so a day outlasts any test.
DAY_MS = 24 * HOUR_MS
KEPT = {"max_age_ms": DAY_MS, "max_bytes": 1 << 30}
FLAGS = ["--flush-interval", "1h", "--merge-delay", "100ms"]
# RocksDB puts the host's name into its files.
NAMELESS = ["unshare", "--map-root-user", "--uts", "sh", "-c", 'hostname sample && exec "$@"', "-"]


class Sampler:
    """Changes the node at once, and gathers questions for the end."""

    def __init__(self, cluster, folder):
        self.cluster, self.folder = cluster, folder
        self.reads, self.writes = [], []

    @staticmethod
    def _build(method, fields):
        call = method if "." in method else f"flotilla.v1.{method}"
        return call, find_messages(call)[0](**fields)

    def do(self, method, authorization=None, **fields):
        return send(self.cluster.reach(authorization), *self._build(method, fields))

    def run(self, *words):
        return run_command(self.cluster, words, self.folder)

    def make_question(self, method, error=None, **fields):
        caller = {key: fields.pop(key) for key in ("authorization", "server_name") if key in fields}
        call, request = self._build(method, fields)
        question = {"call": call, "request": to_json(request, with_defaults=False), "error": error}
        return question | caller

    def read(self, method, **fields):
        """A restored backup must give the same answer."""
        self.reads.append(self.make_question(method, **fields) | {"in_backup": True})

    def recall(self, method, **fields):
        """For what a backup lacks."""
        self.reads.append(self.make_question(method, **fields))

    def follow(self, **fields):
        self.reads.append({"follow": to_json(feed_pb2.Selection(**fields), with_defaults=False)})

    def repeat(self, method, **fields):
        """Makes a write that has a request id, now and at the end."""
        self.writes.append(self.make_question(method, **fields))
        return self.do(method, **fields)

    def take_cursor(self, **selection):
        with Subscriber(self.cluster[0]) as subscriber:
            return subscriber.follow(**selection).selection.cursor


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
    """It has no port, which might be in use, and no token of its own, which lasts an hour."""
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


def list_replicas(sampler):
    for group in sampler.do("Admin/ListGroups").groups:
        yield group.name, sampler.do("Admin/GetGroup", name=group.name).replicas[0]


def write_everything(sampler):
    lose_a_node(sampler)
    fill(sampler, "flushed")
    reshape(sampler)
    make_copies(sampler)
    for name, _ in list_replicas(sampler):
        assert sampler.do("Admin/CompactGroup", group=name).complete
    # A start moves RocksDB's own log into tables.
    sampler.cluster.restart()

    fill(sampler, "logged")
    sampler.do("KV/Put", keyspace="flushed-ranged", key=b"a/plain", value=b"overwritten")
    sampler.do("Log/Propose", group="flushed-log", records=[b"appended"], writer_epoch=1)
    sampler.run("backup", "{folder}/cluster.backup")

    sampler.read("Admin/GetCaller", authorization=basic("admin", ADMIN_PASSWORD))
    sampler.read("Admin/ListUsers", with_hashes=True)
    for method in ("Admin/ListRoles", "Admin/ListTenants", "Witnesses/ListWitnesses"):
        sampler.read(method)
    sampler.recall("Admin/ListNodes", include_retired=True)
    for method in ("Admin/ListKeyspaces", "Admin/MapGroups"):
        sampler.recall(method, page_token=sampler.do(method, page_size=1).next_page_token)
    reading = {"kind": "SOURCE_KIND_LOG", "name": "flushed-log"}
    position = sampler.do("Backup/ReadBackup", max_bytes=1, **reading).position
    assert position
    sampler.recall("Backup/ReadBackup", position=position, **reading)


def store_directory(node, file):
    """As a crash would leave it, but for what RocksDB writes only for people."""

    def make_anonymous(entry):
        if Path(entry.name).name.startswith(("LOG", "OPTIONS")):
            return None
        entry.uid = entry.gid = entry.mtime = 0
        entry.uname = entry.gname = ""
        return entry

    node.pause()
    with tarfile.open(file, "w:xz") as archive:
        archive.add(node.data_dir, ".", filter=make_anonymous)
    node.resume()
    with tarfile.open(file) as archive:
        for entry in filter(tarfile.TarInfo.isfile, archive):
            content = archive.extractfile(entry).read()
            assert bytes(node.data_dir.parent) not in content and bytes(ROOT) not in content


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

        used = shutil.copytree(folder, Path(scratch, "used"))
        with (folder / "answers.jsonl").open("w") as file:
            for question in sampler.reads + sampler.writes:
                answer = ask(cluster, question, used)
                assert answer.get("error") == question.pop("error", None), (question, answer)
                print(json.dumps(question | {"answer": answer}, separators=",:"), file=file)
        names = sorted(list_names(cluster[0]))
        kinds = {"choice", "command", "flag", "metric", "reason", "route", "variable"}
        assert {name.split()[0] for name in names} == kinds
        (folder / "names.txt").write_text("".join(f"{name}\n" for name in names))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
