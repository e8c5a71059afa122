"""How a caller of etcd's API reaches its tenant in a cluster without authentication."""

import concurrent.futures
import socket

import grpc
import pytest

from harness import Cluster, admin_pb2, kv_pb2, refused, wait_until
from harness.etcd_api import Etcd, etcd_error, rpc_pb2
from harness.ports import HOST
from harness.stubs import access_pb2, kv_pb2_grpc

OFFSET = 20
NO_SPACE = ("RESOURCE_EXHAUSTED", "mvcc: database space exceeded")


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """Three nodes on one host, which keep their tenants' ports apart as `flotilla dev` does."""
    with Cluster(tmp_path_factory.mktemp("fleet")) as made:
        for number, node in enumerate(made.nodes):
            node.settings["etcd-port-offset"] = number * OFFSET
        made.start()
        yield made
        made.check()


@pytest.fixture
def connect():
    channels = []

    def open_client(port, metadata=()):
        wait_until(lambda: is_open(port), f"port {port}")
        options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
        channels.append(grpc.insecure_channel(f"{HOST}:{port}", options))
        client = Etcd(channels[-1], metadata)
        client.channel = channels[-1]
        return client

    yield open_client
    for channel in channels:
        channel.close()


def is_open(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def make_tenant(fleet, name, *flags):
    """Returns its port at the first node."""
    port = fleet.ports.take()
    fleet.cli("keyspace", "create", name, "--etcd", "--port", port, *flags)
    return port


def test_the_keyspace_etcd_is_made_once_by_racing_nodes_and_never_stands_for_a_native_one(
    fleet, connect
):
    clients = [connect(node.port) for node in fleet.nodes]
    fleet.create_keyspace("etcd", no_split=True)
    fleet[0].kv.Put(kv_pb2.PutRequest(keyspace="etcd", key=b"native"))
    with refused("PRECONDITION_FAILED") as error:
        clients[0].get(b"native")
    assert "was not made with --etcd" in error.message
    fleet.cli("keyspace", "delete", "etcd", "--yes")

    with concurrent.futures.ThreadPoolExecutor(9) as pool:
        replies = list(pool.map(lambda i: clients[i % 3].put(b"k%d" % i), range(9)))
    assert sorted(reply.header.revision for reply in replies) == list(range(2, 11))
    made = fleet[0].admin.GetKeyspace(admin_pb2.GetKeyspaceRequest(name="etcd")).keyspace
    assert (made.etcd, made.no_split) == (True, True)
    assert (made.history.max_age_ms, made.history.max_bytes) == (0, 0)
    assert "already exists" in fleet.cli("keyspace", "create", "etcd", "--etcd").stdout


def test_a_port_leads_to_its_tenant_alone_on_every_node(fleet, connect, name):
    ports = [make_tenant(fleet, f"{name}-{letter}") for letter in "ab"]
    first, second = map(connect, ports)
    lease = first.call("LeaseGrant", TTL=600).ID
    ids = {first.put(b"k", b"a", lease=lease).header.cluster_id}
    assert second.get(b"k") is None
    assert second.put(b"k", b"b").header.revision == 2
    with etcd_error("NOT_FOUND", "requested lease not found"):
        second.call("LeaseRevoke", ID=lease)
    ids.add(second.delete(b"\0", b"\0").header.cluster_id)
    assert len(ids - {0}) == 2
    assert connect(fleet[0].port).get(b"k") is None
    with refused("PERMISSION_DENIED"):
        kv_pb2_grpc.KVStub(second.channel).Get(kv_pb2.GetRequest(keyspace=f"{name}-a", key=b"k"))

    members = first.call("MemberList", linearizable=True).members
    assert [member.name for member in members] == ["n1", "n2", "n3"]
    for number, member in enumerate(members):
        port = ports[0] + number * OFFSET
        assert member.clientURLs == [f"http://{HOST}:{port}"]
        reply = connect(port).range(b"k")
        assert (reply.kvs[0].value, reply.header.member_id) == (b"a", member.ID)
    usual = connect(fleet[1].port).call("MemberList").members
    assert [member.clientURLs[0] for member in usual] == [
        f"http://{n.address}" for n in fleet.nodes
    ]
    for change in ("MemberAdd", "MemberRemove", "MemberUpdate", "MemberPromote"):
        with pytest.raises(grpc.RpcError, match="`flotilla ") as failure:
            first.call(change)
        assert failure.value.code() == grpc.StatusCode.UNIMPLEMENTED


def test_ports_follow_the_catalog_and_wait_for_one_in_use(fleet, connect, name):
    port = fleet.ports.take()
    with socket.create_server((HOST, port)):
        fleet.cli("keyspace", "create", name, "--etcd", "--port", port)
        fleet[0].wait_for_log(f"cannot serve keyspace '{name}' on port {port}: address already in")
        connect(port + OFFSET).put(b"k", b"v")
    client = connect(port)
    assert client.get(b"k") == b"v"

    taken = fleet.cli("keyspace", "create", "rival", "--etcd", "--port", port, exit_code=None)
    assert f"keyspace '{name}' has port {port}" in taken.stderr
    assert "rival" not in (listed := fleet.cli("keyspace", "list").stdout)
    assert f"port={port}" in listed

    moved = fleet.ports.take()
    assert str(moved) in fleet.cli("keyspace", "select", name, "--port", moved).stdout
    assert connect(moved).get(b"k") == b"v"
    wait_until(lambda: not is_open(port), "the old port to close")
    with refused("NOT_FOUND"):
        client.get(b"k")
    fleet.cli("keyspace", "delete", name, "--yes")
    wait_until(lambda: not is_open(moved + 2 * OFFSET), "the port to close")


def test_a_user_chooses_even_without_authentication(fleet, connect, name):
    password = "a pässword. with: dots"
    fleet[0].admin.CreateUser(access_pb2.CreateUserRequest(name=name, password=password))
    port = make_tenant(fleet, name, "--cluster-users", name)
    connect(port).put(b"k", b"mine")
    stranger = connect(fleet[0].port)
    with etcd_error("INVALID_ARGUMENT", "authentication failed, invalid user ID or password"):
        stranger.call("Authenticate", name=name, password="wrong")
    token = stranger.call("Authenticate", name=name, password=password).token
    assert connect(fleet[1].port, [("token", token)]).get(b"k") == b"mine"
    with etcd_error("UNAUTHENTICATED", "invalid auth token"):
        connect(fleet[1].port, [("token", token + "00")]).get(b"k")
    with refused("PRECONDITION_FAILED") as error:
        connect(make_tenant(fleet, f"{name}-other"), [("token", token)]).get(b"k")
    assert "selectors disagree" in error.message


def is_refused(client, key, value=b""):
    try:
        client.put(key, value)
    except grpc.RpcError as error:
        assert error.details() == f"etcdserver: {NO_SPACE[1]}"
        return True
    return False


@pytest.mark.parametrize("kind", ["shard", "tenant"])
def test_a_quota_counts_history_and_compaction_makes_room(fleet, connect, name, kind):
    if kind == "shard":
        client = connect(make_tenant(fleet, name, "--quota", "256KiB"))
    else:
        client = connect(make_tenant(fleet, name))
        fleet.cli("tenant", "quota", "--keyspace", name, "--size", "256KiB")
    client.put(b"spare")
    # Keys and values alone would never reach it.
    wait_until(lambda: is_refused(client, b"one", bytes(32 * 1024)), "the quota")
    with etcd_error(*NO_SPACE):
        client.call("LeaseGrant", TTL=60)
    removal = rpc_pb2.RequestOp(request_delete_range={"key": b"spare"})
    revision = client.call("Txn", success=[removal]).header.revision
    assert client.delete(b"one").header.revision == revision + 1
    assert is_refused(client, b"two")
    client.call("Compact", revision=revision + 1)
    wait_until(lambda: not is_refused(client, b"two"), "room")


def test_a_rate_holds_one_tenant_only(fleet, connect, name):
    held, free = (connect(make_tenant(fleet, f"{name}-{letter}")) for letter in "ab")
    fleet.cli("tenant", "quota", "--keyspace", f"{name}-a", "--rate", 1)
    with etcd_error("RESOURCE_EXHAUSTED", "too many requests"):
        for _ in range(200):
            assert free.get(b"k") is None
            held.get(b"k")
    assert free.get(b"k") is None
