"""What keeps one tenant from hurting the rest: quotas, and limits on connections and streams."""

import contextlib
import socket
import time

import grpc

from harness import admin_pb2, get_reason, kv_pb2, log_pb2, refused, wait_until
from harness.access import grant
from harness.ports import HOST
from harness.stubs import tenant_pb2


def try_call(method, request):
    try:
        method(request, timeout=30)
    except grpc.RpcError as error:
        return get_reason(error)
    return "OK"


def test_a_keyspace_is_bounded_as_a_whole_and_others_are_not(cluster, name):
    cluster.create_keyspace(name, split_at=[b"m"])
    cluster.cli("tenant", "quota", "-k", name, "--size", "1000")
    for key in "az":
        cluster.cli("put", "-k", name, key, "v" * 599)

    def put(node):
        return try_call(node.kv.Put, kv_pb2.PutRequest(keyspace=name, key=b"k"))

    wait_until(lambda: {put(node) for node in cluster} == {"NO_SPACE"}, "every node to refuse")
    (listed,) = [one for one in cluster.cli_json("tenant", "list") if one.get("keyspace") == name]
    assert listed["full"] and listed["used_bytes"] >= 1200
    assert b"\nflotilla_full_tenants 1\n" in cluster[0].http_get("/metrics")[1]
    cluster.cli("put", name, "another tenant's")
    cluster.cli("get", "-k", name, "a")

    cluster.cli("del", "-k", name, "a")
    wait_until(lambda: put(cluster[1]) == "OK", "room")
    assert (
        "NOT_FOUND"
        in cluster.cli("tenant", "quota", "-k", "nosuch", "--rate", 1, exit_code=None).stderr
    )


def test_a_rate_holds_across_a_nodes_loops_and_counts_each_operation(cluster, name):
    node = cluster[0]
    for group in (f"{name}-a", f"{name}-b", f"{name}-free"):
        cluster.create_group(group)
    cluster.cli("tenant", "quota", "--group-prefix", name, "--rate", 5)
    cluster.cli("tenant", "quota", "--group-prefix", f"{name}-f", "--size", "1GiB")

    def propose(channel, group):
        request = log_pb2.ProposeRequest(group=f"{name}-{group}", records=[b"r"])
        return try_call(type(node.log)(channel).Propose, request)

    with node.open_channel() as first, node.open_channel() as second:
        started = time.monotonic()
        outcomes = [propose(*pair) for pair in [(first, "a"), (second, "b")] * 30]
        assert 5 <= outcomes.count("OK") <= 6 + 5 * (time.monotonic() - started)
        assert set(outcomes) == {"OK", "OVERLOADED"}
        assert {propose(first, "free") for _ in range(20)} == {"OK"}
    label = admin_pb2.LabelSourceRequest(group=f"{name}-a", metadata=b"not the tenant's call")
    while propose(node.channel, "a") == "OK":
        pass
    assert {try_call(node.admin.LabelSource, label) for _ in range(8)} == {"OK"}

    cluster.create_keyspace(name)
    cluster.cli("tenant", "quota", "-k", name, "--rate", 2)
    get = kv_pb2.GetRequest(key=b"k")
    node.kv.Batch(kv_pb2.BatchRequest(keyspace=name, operations=[{"get": get}] * 500))
    with refused("OVERLOADED"):
        node.kv.Get(kv_pb2.GetRequest(keyspace=name, key=b"k"))
    cluster.cli("tenant", "quota", "-k", name)
    node.kv.Get(kv_pb2.GetRequest(keyspace=name, key=b"k"))


def test_a_tenant_sees_its_quota_and_cannot_lift_it(locked, name):
    locked.create_keyspace(name)
    locked.cli("tenant", "quota", "-k", name, "--size", "1GiB")
    locked.cli("tenant", "quota", "--group-prefix", name, "--size", "1GiB")
    tenant = locked.log_in(name, grant("admin", keyspace=name))
    listed = tenant.admin.ListTenants(tenant_pb2.ListTenantsRequest()).tenants
    assert [one.keyspace for one in listed] == [name]
    with refused("PERMISSION_DENIED"):
        tenant.admin.SetTenantQuota(tenant_pb2.SetTenantQuotaRequest(keyspace=name))


def test_one_client_cannot_take_all_and_an_idle_connection_ends_unless_it_watches(make_cluster):
    flags = ["--max-host-connections", 6, "--max-user-streams", 1, "--idle-timeout", "500ms"]
    cluster = make_cluster(1, loops=1, flags=flags)
    node = cluster[0]
    cluster.create_group("watched")
    request = admin_pb2.WatchLeadershipRequest(groups=["watched"])
    watch = node.admin.WatchLeadership(request, timeout=60)
    next(watch)
    with refused("OVERLOADED"):
        next(node.admin.WatchLeadership(request, timeout=60))

    def read_to_the_end(connection):
        with contextlib.suppress(ConnectionError), connection.makefile("rb") as received:
            return received.read()
        return b""

    with contextlib.ExitStack() as stack:
        crowd = [
            stack.enter_context(socket.create_connection((HOST, node.port), 30, (source, 0)))
            for source in ["127.0.0.2"] * 8 + ["127.0.0.3"]
        ]
        for connection in crowd:
            with contextlib.suppress(ConnectionError):
                connection.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
        goaway = bytes([0, 0, 8, 7])  # Only those that were served get one.
        served = [goaway in read_to_the_end(connection) for connection in crowd]
    assert served == [True] * 6 + [False] * 2 + [True]

    cluster.cli("group", "delete", "watched")
    assert next(watch).groups[0].deleted
