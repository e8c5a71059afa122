"""Patroni's own client keeps a PostgreSQL cluster's state in a tenant, through the JSON gateway."""

import contextlib
import json
import subprocess
import sys

import pytest

from harness import ROOT, wait_until
from harness.etcd_api import Etcd, auth_pb2, etcd_error

LEASE_S = 4


class Member:
    def __init__(self, name, node, ttl=600, **login):
        config = {"scope": "pg", "name": name, "hosts": node.address, "ttl": ttl, "loop_wait": 1}
        config |= {"retry_timeout": 20, **login}
        command = [sys.executable, ROOT / "tests/e2e/patroni_member.py", json.dumps(config)]
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True)

    def __call__(self, step, *arguments):
        print(json.dumps([step, *arguments]), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def wait_to_see(self, **wanted):
        wait_until(lambda: wanted.items() <= self("look").items(), f"a member to see {wanted}")

    def close(self):
        self.process.kill()
        self.process.communicate()


@pytest.fixture
def join():
    with contextlib.ExitStack() as stack:
        yield lambda *given, **more: stack.enter_context(contextlib.closing(Member(*given, **more)))


def test_members_elect_a_leader_and_outlive_a_node_and_then_that_leader(make_cluster, join):
    cluster = make_cluster(loops=1)
    first, second = join("first", cluster[0]), join("second", cluster[1])
    assert first("list_endpoints") == sorted(f"http://{node.address}" for node in cluster.nodes)

    assert first("initialize", True, "system-1")
    assert not second("initialize", True, "system-2")
    assert first("attempt_to_acquire_leader")
    assert not second("attempt_to_acquire_leader")
    members = {"first": {"role": "primary"}, "second": {"role": "replica"}}
    assert first("touch_member", members["first"])
    assert second("touch_member", members["second"])
    for member in (first, second):
        member.wait_to_see(system="system-1", leader="first", members=members)

    # It finds another node in the member list, for its calls and for its watch.
    used = first("get_endpoint")
    next(node for node in cluster.nodes if used.endswith(node.address)).kill()
    assert first("renew")
    members["first"]["state"] = "running"
    assert first("touch_member", members["first"])
    for member in (first, second):
        member.wait_to_see(leader="first", members=members)

    # A change of the TTL makes it move its keys to a new lease, by a nested txn.
    first("set_ttl", LEASE_S)
    assert first("renew")
    assert first("touch_member", members["first"])
    first.close()
    second.wait_to_see(leader=None, members={"second": members["second"]})
    assert second("attempt_to_acquire_leader")
    second.wait_to_see(leader="second")
    assert second("resign")
    second.wait_to_see(leader=None)


def test_a_member_logs_in_and_does_so_again_once_its_token_is_void(make_cluster, join):
    node = make_cluster(1, loops=1)[0]
    with node.open_channel() as channel:
        etcd = Etcd(channel)
        for user in ("root", "patroni"):
            etcd.call("UserAdd", name=user, password="pässword")
            etcd.call("RoleAdd", name=user)
            etcd.call("UserGrantRole", user=user, role=user)
        scope = auth_pb2.Permission(permType="READWRITE", key=b"/service/", range_end=b"/service0")
        etcd.call("RoleGrantPermission", name="patroni", perm=scope)
        etcd.call("AuthEnable")

        impostor = join("impostor", node, username="patroni", password="wrong")
        member = join("member", node, username="patroni", password="pässword")
        assert impostor.process.wait(60) == 1
        assert member("attempt_to_acquire_leader")
        member.wait_to_see(leader="member")

        def log_in(user):
            token = etcd.call("Authenticate", name=user, password="pässword").token
            return Etcd(channel, [("token", token)])

        root, former = log_in("root"), log_in("patroni")
        root.call("UserChangePassword", name="patroni", password="pässword")
        with etcd_error("UNAUTHENTICATED", "invalid auth token"):
            former.get(b"/service/pg/leader")
        assert member("renew")
        assert member("touch_member", {"role": "primary"})
        member.wait_to_see(leader="member", members={"member": {"role": "primary"}})
