"""Debian's etcdctl on one tenant, given three nodes of which its first leader is dead."""

import base64
import hashlib
import json
import re
import select
import subprocess

import pytest

from harness import Cluster, wait_until
from harness.etcd_programs import make_tenant, run_process

pytestmark = pytest.mark.etcd


class Etcdctl:
    def __init__(self, nodes):
        self.nodes = nodes
        endpoints = ",".join(node.address for node in nodes)
        self.command = ["etcdctl", f"--endpoints={endpoints}"]
        self.command += ["--command-timeout=30s", "--dial-timeout=30s"]

    def __call__(self, line, *arguments, stdin="", error=None):
        """Returns the lines of its output. It must fail with `error` if that is given."""
        command = [*self.command, *line.split(), *map(str, arguments)]
        ended = subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)
        assert (ended.returncode == 0) == (error is None), ended.stderr
        assert (error or "") in ended.stderr
        return ended.stdout.splitlines()

    def json(self, line, *arguments):
        return json.loads(self(line, *arguments, "--write-out=json")[0])

    def start(self, line):
        return run_process(*self.command, *line.split(), stdout=subprocess.PIPE)


def read_lines(process, count):
    return [process.stdout.readline().rstrip("\n") for _ in range(count)]


@pytest.fixture(scope="module")
def etcdctl(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("etcdctl")) as cluster:
        cluster.start()
        make_tenant(cluster)[0].kill()
        Etcdctl(cluster.nodes)("get first")  # Waits out the election.
        yield Etcdctl(cluster.nodes)


@pytest.fixture
def living(etcdctl):
    """For the commands that ask each endpoint."""
    return Etcdctl([node for node in etcdctl.nodes if node.process])


def test_keys_are_put_listed_and_deleted(etcdctl):
    assert etcdctl("put keys/a 1") == ["OK"]
    assert etcdctl("put keys/a 3 --prev-kv") == ["OK", "keys/a", "1"]
    etcdctl("put keys/b 2")
    assert etcdctl("get keys/ --prefix --sort-by=VALUE") == ["keys/b", "2", "keys/a", "3"]
    page = etcdctl.json("get keys/ --prefix --limit=1")
    assert (page["count"], page["more"], page["kvs"][0]["version"]) == (2, True, 2)
    assert etcdctl("del keys/ --prefix") == ["2"]
    assert etcdctl("get keys/a") == []


def test_a_txn_takes_the_branch_that_its_compares_choose(etcdctl):
    script = 'create("txn") = "0"\n\nput txn first\n\nget txn\n\n'
    assert etcdctl("txn", stdin=script) == ["SUCCESS", "", "OK"]
    assert etcdctl("txn", stdin=script) == ["FAILURE", "", "txn", "first"]


def test_history_is_read_and_watched_until_it_is_compacted(etcdctl):
    first = etcdctl.json("put history old")["header"]["revision"]
    with etcdctl.start(f"watch history --rev={first} --prev-kv") as watch:
        assert read_lines(watch, 3) == ["PUT", "history", "old"]
        etcdctl("del history")
        assert read_lines(watch, 5) == ["DELETE", "history", "old", "history", ""]
    assert etcdctl(f"get history --rev={first}") == ["history", "old"]

    assert etcdctl("compaction", first + 1) == [f"compacted revision {first + 1}"]
    etcdctl(f"get history --rev={first}", error="required revision has been compacted")
    etcdctl(f"watch history --rev={first}", error="required revision has been compacted")


def test_a_lease_is_renewed_and_takes_its_keys_along(etcdctl):
    lease = re.fullmatch(r"lease (\w+) granted with TTL\(600s\)", etcdctl("lease grant 600")[0])[1]
    etcdctl(f"put leased 1 --lease={lease}")
    assert etcdctl("lease keep-alive --once", lease) == [f"lease {lease} keepalived with TTL(600)"]
    assert etcdctl("lease timetolive --keys", lease)[0].endswith("attached keys([leased])")
    assert lease in etcdctl("lease list")
    assert etcdctl("lease revoke", lease) == [f"lease {lease} revoked"]
    assert etcdctl("get leased") == []
    assert etcdctl("lease timetolive", lease) == [f"lease {lease} already expired"]


@pytest.mark.parametrize("line", ["lock turn", "elect turn me"])
def test_the_second_in_line_waits_for_the_first(etcdctl, line):
    def list_line():
        return etcdctl.json("get turn/ --prefix --sort-by=CREATE").get("kvs", [])

    with etcdctl.start(line) as first:
        assert read_lines(first, 1)[0].startswith("turn/")
        with etcdctl.start(line) as second:
            waiting = wait_until(lambda: list_line()[1:], "the second to get in line")[0]
            assert not select.select([second.stdout], [], [], 0.2)[0]
            first.terminate()
            assert read_lines(second, 1) == [base64.b64decode(waiting["key"]).decode()]
            second.terminate()
            assert (first.wait(), second.wait()) == (0, 0)
    assert list_line() == []


def test_members_report_one_leader_and_one_hash(etcdctl, living):
    members = {member["name"]: member for member in etcdctl.json("member list")["members"]}
    assert {name: member["clientURLs"] for name, member in members.items()} == {
        node.name: [f"http://{node.address}"] for node in etcdctl.nodes
    }
    (leader,) = {entry["Status"]["leader"] for entry in living.json("endpoint status")}
    assert leader in [members[node.name]["ID"] for node in living.nodes]
    assert [entry["health"] for entry in living.json("endpoint health")] == [True, True]

    def find_hashes(value):
        revision = etcdctl.json("put hashed", value)["header"]["revision"]
        for node in living.nodes:
            alone = Etcdctl([node])
            wait_until(lambda: value in alone("get hashed --consistency=s"), "the write")  # noqa: B023
        return {one["HashKV"]["hash"] for one in living.json(f"endpoint hashkv --rev={revision}")}

    before, after = find_hashes("before"), find_hashes("after")
    assert len(before) == len(after) == 1
    assert before != after


def test_upkeep_succeeds_and_a_snapshot_ends_in_its_hash(living, tmp_path):
    assert living("alarm list") == living("alarm disarm") == []
    assert [line.split()[0] for line in living("defrag")] == ["Finished", "Finished"]
    path = tmp_path / "snapshot"
    assert Etcdctl(living.nodes[:1])("snapshot save", path) == [f"Snapshot saved at {path}"]
    saved = path.read_bytes()
    assert saved[-32:] == hashlib.sha256(saved[:-32]).digest()


def test_a_user_has_the_rights_of_its_roles(etcdctl):
    for line in [
        "user add root:secret",
        "user add ann:hers",
        "role add writer",
        "role grant-permission writer readwrite ann/ --prefix",
        "user grant-role ann writer",
        "user grant-role root root",
        "auth enable",
    ]:
        etcdctl(line)
    try:
        assert etcdctl("--user=ann:hers put ann/a 1") == ["OK"]
        etcdctl("--user=ann:hers put ben/a 1", error="etcdserver: permission denied")
        etcdctl("--user=ann:wrong get ann/a", error="invalid user ID or password")
        etcdctl("get ann/a", error="etcdserver: user name is empty")
        assert etcdctl("--user=root:secret user get ann") == ["User: ann", "Roles: writer"]
    finally:
        etcdctl("--user=root:secret auth disable")
    assert etcdctl("get ann/a") == ["ann/a", "1"]
