"""Who may do what, on every way into a cluster that has TLS and authentication."""

import contextlib
import http.client
import importlib
import queue

import grpc
import pytest
from google.protobuf import message_factory

from harness import ROOT, admin_pb2, get_reason, kv_pb2, log_pb2, refused, wait_until, web
from harness.access import LockedCluster, basic, grant
from harness.feed import feed_pb2
from harness.ports import HOST
from harness.stubs import access_pb2

DENIED = "PERMISSION_DENIED"


def list_methods():
    for path in sorted(ROOT.glob("proto/flotilla/v1/*.proto")):
        module = importlib.import_module(f"flotilla.v1.{path.stem}_pb2")
        for service in module.DESCRIPTOR.services_by_name.values():
            yield from service.methods


def aim(request, group, keyspace):
    """Points whatever the request can name at one of these. `keyspace` may be None."""
    fields = request.DESCRIPTOR.fields_by_name
    kind = request.DESCRIPTOR.name
    is_for_keyspace = "Keyspace" in kind or (
        "keyspace" in fields and (keyspace or "group" not in fields)
    )
    keyspace = keyspace or group
    for field, value in (("keyspace", keyspace),) if is_for_keyspace else (("group", group),):
        for name in {field, "name"} & set(fields):
            setattr(request, name, value)
    if "groups" in fields and not fields["groups"].message_type:
        request.groups.append(group)
    if kind == "ProposeStreamRequest":
        request.proposal.CopyFrom(log_pb2.ProposeRequest(group=group, records=[b"r"]))
    elif kind == "SubscribeRequest":
        request.add.add(group=group)
    elif kind == "WriteCheckpointRequest":
        request.next_offset, request.sha256 = 0, bytes(32)
    elif kind == "OpenMirrorRequest":
        request.original.kind = feed_pb2.SOURCE_KIND_LOG
    return request


def try_method(client, method, fill):
    """The reason that the call gets, or that its first response holds; or None."""
    request = fill(message_factory.GetMessageClass(method.input_type)())
    reply_type = message_factory.GetMessageClass(method.output_type)
    path = f"/{method.containing_service.full_name}/{method.name}"
    call = client.channel.stream_stream(path, None, reply_type.FromString)
    replies = call(iter([request.SerializeToString()]), timeout=30)
    try:
        reply = next(replies)
    except grpc.RpcError as error:
        return get_reason(error)
    finally:
        replies.cancel()
    if method.name == "Subscribe" and reply.refusals:
        return reply.refusals[0].error.reason
    return reply.error.reason or None if method.name == "ProposeStream" else None


def find_unrefused(client, reason, fill):
    return {method.name for method in list_methods() if try_method(client, method, fill) != reason}


def test_every_method_refuses_a_caller_without_the_right(locked, name):
    group = locked.create_group(name)
    locked.create_keyspace(name)
    token = locked[0].log.Barrier(log_pb2.BarrierRequest(group=name)).token

    def fill(request, keyspace=None):
        if request.DESCRIPTOR.name == "WaitAppliedRequest":
            request.token = token
        elif "handle" in request.DESCRIPTOR.fields_by_name:
            request.handle.kind, request.handle.id = feed_pb2.SOURCE_KIND_LOG, group.id
        return aim(request, name, keyspace)

    assert len(list(list_methods())) > 75
    for authorization in (None, "Bearer " + "x" * 32, "Digest me"):
        assert not find_unrefused(locked.connect(authorization), "UNAUTHENTICATED", fill)
    assert find_unrefused(locked.log_in(f"{name}-none"), DENIED, fill) == {"GetCaller"}

    lists = {"GetCaller", "GetStatus", "ListNodes", "ListGroups", "ListKeyspaces", "ListAlarms"}
    lists |= {"MapGroups", "ListTenants"}
    own = f"{name}-own"
    tenant = locked.log_in(own, grant("admin", keyspace=own), grant("admin", group_prefix=own))
    assert find_unrefused(tenant, DENIED, fill) == lists
    assert find_unrefused(tenant, DENIED, lambda request: fill(request, name)) == lists

    # An empty transaction or batch needs nothing more; their parts have a test of their own.
    looks = lists | {"GetGroup", "GetKeyspace", "GetShardMap", "WatchLeadership", "WaitApplied"}
    looks |= {"ListSources", "CheckSafeToStop", "PreviewBalance", "Txn", "Batch"}
    looks |= {"ListEntries", "ListEvents"}
    reads = {
        "Get",
        "Scan",
        "GetLease",
        "Read",
        "Barrier",
        "GetIndex",
        "ReadCheckpoint",
        "Subscribe",
    }
    writes = {"Put", "Delete", "Compact", "GrantLease", "KeepLeaseAlive", "RevokeLease", "Propose"}
    writes |= {"ProposeStream", "Claim", "Trim", "SetIndex", "WriteCheckpoint"}
    creations = {"CreateGroup", "CreateKeyspace"}
    for right, more in (
        ("monitor", set()),
        ("read", reads),
        ("write", writes),
        ("create", creations),
    ):
        client = locked.log_in(f"{name}-{right}", grant(right, cluster=True))
        assert find_unrefused(client, DENIED, fill) == looks | more


def test_http_has_the_same_check_and_probes_need_nothing(locked, name):
    node = locked[1]
    reader = {"Authorization": f"Bearer {locked.add_user(name, grant('read', cluster=True))}"}

    def ask(method, path, headers=(), body=None):
        return web.ask(node, method, path, body, headers=headers, tls=node.http_tls)

    assert [ask("GET", path).status for path in ("/healthz", "/readyz")] == [200, 200]
    assert locked.connect().channel.unary_unary("/grpc.health.v1.Health/Check")(b"") == b"\x08\x01"
    assert ask("GET", "/v1/groups/catalog").status == 401
    assert ask("GET", "/v1/groups/catalog", reader).status == 200
    assert ask("POST", "/v1/groups/catalog/transfer", reader, {"node": "n1"}).status == 403


def test_a_key_prefix_bounds_every_operation(locked, name):
    locked.create_keyspace(name, no_split=True)
    client = locked.log_in(
        name,
        grant("read,write", keyspace=name, key_prefix=b"a/"),
        grant("read", keyspace=name, key_prefix=b"r\xff"),
        grant("read", keyspace=name, key_prefix=b"\xff"),
        grant("write", keyspace=name, key_prefix=b"w/"),
    )
    allowed = [
        ("put", {"key": b"a/1", "return_previous": True}),
        ("put", {"key": b"w/1"}),
        ("get", {"key": b"r\xff1"}),
        ("delete", {"key": b"w/1"}),
        ("delete", {"prefix": b"a/x", "return_previous": True}),
        ("delete", {"range": {"start": b"w/", "end": b"w0"}}),
        ("scan", {"prefix": b"a/"}),
        ("scan", {"prefix": b"r\xff"}),
        ("scan", {"prefix": b"a", "range": {"start": b"a/3", "end": b"a/5"}}),
        ("scan", {"range": {"start": b"\xff"}}),
    ]
    denied = [
        ("put", {"key": b"a"}),
        ("put", {"key": b"r\xff1"}),
        ("put", {"key": b"w/1", "return_previous": True}),
        ("get", {"key": b"w/1"}),
        ("get", {"key": b"a0"}),
        ("delete", {"key": b"w/1", "return_previous": True}),
        ("delete", {"prefix": b""}),
        ("delete", {"range": {"start": b"w/", "end": b"w0\0"}}),
        ("scan", {}),
        ("scan", {"prefix": b"a", "start_after": b"a/"}),
        ("scan", {"range": {"start": b"a/"}}),
        ("scan", {"range": {"start": b"r\xff", "end": b"s\0"}}),
        ("scan", {"range": {"start": b"a.", "end": b"a/1"}, "count_only": True}),
    ]

    def list_ways(kind, fields):
        operation = kv_pb2.Operation(**{kind: fields | {"keyspace": name}})
        both = [
            kv_pb2.Operation(put={"key": b"a/unwanted" if (kind, fields) in denied else b"a/2"}),
            operation,
        ]
        yield getattr(client.kv, kind.title()), getattr(operation, kind)
        yield client.kv.Txn, kv_pb2.TxnRequest(keyspace=name, then_operations=both)
        yield client.kv.Txn, kv_pb2.TxnRequest(keyspace=name, else_operations=both)
        yield client.kv.Batch, kv_pb2.BatchRequest(keyspace=name, operations=both)

    for case in allowed:
        for method, request in list_ways(*case):
            method(request)
    for case in denied:
        for method, request in list_ways(*case):
            with refused(DENIED):
                method(request)
    with refused(DENIED) as error:
        client.kv.Txn(kv_pb2.TxnRequest(keyspace=name, compares=[{"key": b"w/1", "version": 0}]))
    assert error.message == f"user '{name}' has no read right on that key in keyspace '{name}'"
    with refused(DENIED):
        client.kv.Compact(kv_pb2.CompactRequest(keyspace=name, revision=2))
    assert not client.kv.Get(kv_pb2.GetRequest(keyspace=name, key=b"a/unwanted")).found


def test_a_lease_is_its_holders_even_after_a_split(locked, name):
    locked.create_keyspace(name, unit_depth=1)
    ada, bob = (
        locked.log_in(
            f"{name}-{who}", grant("read,write", keyspace=name, key_prefix=f"u/{who}".encode())
        )
        for who in ("ada", "bob")
    )
    here = {"keyspace": name, "key": b"u/ada"}
    lease = ada.kv.GrantLease(kv_pb2.GrantLeaseRequest(ttl_ms=60000, **here)).lease.id
    ada.kv.Put(kv_pb2.PutRequest(lease=lease, **here))
    locked[0].admin.SplitShard(admin_pb2.SplitShardRequest(keyspace=name, key=b"m/"), timeout=30)
    for key in (b"u/ada", b"u/bob"):
        there = {"keyspace": name, "key": key}
        for method, request in (
            (bob.kv.Put, kv_pb2.PutRequest(lease=lease, **there)),
            (bob.kv.GetLease, kv_pb2.GetLeaseRequest(id=lease, list_keys=True, **there)),
            (bob.kv.KeepLeaseAlive, kv_pb2.KeepLeaseAliveRequest(id=lease, **there)),
            (bob.kv.RevokeLease, kv_pb2.RevokeLeaseRequest(id=lease, **there)),
            (bob.kv.GrantLease, kv_pb2.GrantLeaseRequest(id=7, ttl_ms=1000, **there)),
        ):
            with refused(DENIED):
                method(request)
    for kv in (ada.kv, locked[0].kv):
        kv.KeepLeaseAlive(kv_pb2.KeepLeaseAliveRequest(id=lease, **here))
    assert ada.kv.RevokeLease(kv_pb2.RevokeLeaseRequest(id=lease, **here)).deleted == 1


def test_a_tenant_administers_and_sees_only_its_own(locked, name):
    locked.create_group(f"{name}x", quota_bytes=1)
    locked[0].log.Propose(log_pb2.ProposeRequest(group=f"{name}x", records=[b"too much"]))
    client = locked.log_in(
        name, grant("admin", keyspace=name), grant("admin", group_prefix=f"{name}-")
    )
    admin = client.admin
    admin.CreateKeyspace(admin_pb2.CreateKeyspaceRequest(name=name))
    admin.CreateGroup(admin_pb2.CreateGroupRequest(name=f"{name}-1"))
    admin.TransferLeadership(admin_pb2.TransferLeadershipRequest(group=f"{name}:0", node="n2"))
    with refused(DENIED):
        admin.SetQuota(admin_pb2.SetQuotaRequest(keyspace=name))

    first = admin.ListGroups(admin_pb2.ListGroupsRequest(page_size=1))
    last = admin.ListGroups(admin_pb2.ListGroupsRequest(page_token=first.next_page_token))
    assert [group.name for group in [*first.groups, *last.groups]] == [f"{name}-1", f"{name}:0"]
    briefs = admin.MapGroups(admin_pb2.MapGroupsRequest()).groups
    assert [group.name for group in briefs] == [f"{name}-1", f"{name}:0"]
    keyspaces = admin.ListKeyspaces(admin_pb2.ListKeyspacesRequest()).keyspaces
    assert [keyspace.name for keyspace in keyspaces] == [name]
    listing = admin_pb2.ListAlarmsRequest()
    wait_until(lambda: locked[-1].admin.ListAlarms(listing).alarms, "the other's alarm")
    status = admin.GetStatus(admin_pb2.GetStatusRequest())
    assert not (admin.ListAlarms(listing).alarms or status.alarms or status.alarm_count)

    nodes = admin_pb2.ListNodesRequest()
    assert {node.peer_address for node in [status.node, *admin.ListNodes(nodes).nodes]} == {""}
    assert all(node.peer_address for node in locked[0].admin.ListNodes(nodes).nodes)
    admin.DeleteGroup(admin_pb2.DeleteGroupRequest(name=f"{name}-1"))

    # Ids can be counted through, so a refusal must not tell whose one is.
    token = locked[0].log.Barrier(log_pb2.BarrierRequest(group=f"{name}x")).token
    with refused(DENIED) as error:
        client.log.WaitApplied(log_pb2.WaitAppliedRequest(token=token))
    assert f"{name}x" not in error.message

    every_log = locked.log_in(f"{name}-logs", grant("admin", group_prefix=""))
    for group in ("catalog", f"{name}:0"):
        with refused(DENIED):
            every_log.admin.GetGroup(admin_pb2.GetGroupRequest(name=group))


def test_export_and_import_need_only_a_key_prefix(locked, name, tmp_path):
    locked.create_keyspace(name, split_at=[b"a/2"])
    for key in ("a/1", "a/2", "b/1"):
        locked[0].kv.Put(kv_pb2.PutRequest(keyspace=name, key=key.encode(), value=b"v"))
    token = locked.add_user(name, grant("read,write", keyspace=name, key_prefix=b"a/"))

    def run(*arguments, **options):
        return locked.cli(*arguments, "-k", name, env={"FLOTILLA_TOKEN": token}, **options)

    file = tmp_path / "keys.jsonl"
    assert DENIED in run("export", file, exit_code=2).stderr
    run("export", file, "--prefix", "a/", "--strip-prefix")
    assert DENIED in run("import", file, "--add-prefix", "b/x", exit_code=2).stderr
    run("import", file, "--add-prefix", "a/x")
    items = locked[0].kv.Scan(kv_pb2.ScanRequest(keyspace=name)).items
    assert [item.key for item in items] == [b"a/1", b"a/2", b"a/x1", b"a/x2", b"b/1"]


@pytest.mark.slow
def test_without_a_quorum_only_an_administrator_recovers_and_rights_stay(tmp_path):
    with LockedCluster(tmp_path, loops=1) as cluster:
        cluster.start()
        n1, n2, n3 = cluster
        token = cluster.add_user("ada", grant("admin", keyspace="default"))
        n2.kill()
        n3.kill()

        def count_live():
            return sum(node.live for node in n1.admin.ListNodes(admin_pb2.ListNodesRequest()).nodes)

        wait_until(lambda: count_live() == 1, "the silence")
        recover = ["recover", "--fenced", "n2,n3", "--yes"]
        assert DENIED in cluster.cli(*recover, env={"FLOTILLA_TOKEN": token}, exit_code=2).stderr
        cluster.cli(*recover)
        put = kv_pb2.PutRequest(key=b"k")
        cluster.connect(f"Bearer {token}", node=n1).kv.Put(put, timeout=30)
        with refused("UNAUTHENTICATED"):
            cluster.connect(node=n1).kv.Put(put)

        # Wrong passwords wait for their hash, and must leave room for the rest over HTTP.
        with contextlib.ExitStack() as stack:
            crowd = [
                http.client.HTTPSConnection(HOST, n1.http_port, context=n1.http_tls)
                for _ in range(130)
            ]
            for connection in crowd:
                stack.enter_context(contextlib.closing(connection)).connect()
            guess = {"Authorization": basic("admin", "guess one")}
            assert web.ask(n1, "GET", "/v1/status", headers=guess, tls=n1.http_tls).status == 401
            for connection in crowd:
                connection.request("GET", "/v1/status", headers=guess)
            own = {"Authorization": f"Bearer {token}"}
            assert web.ask(n1, "GET", "/v1/status", headers=own, tls=n1.http_tls).status == 200
        cluster.check()


@pytest.fixture
def hold_open():
    """Makes iterators of requests that do not end before the test does."""
    queues = []

    def make(*requests):
        queues.append(queue.SimpleQueue())
        for request in requests:
            queues[-1].put(request)
        return iter(queues[-1].get, None)

    yield make
    for waiting in queues:
        waiting.put(None)


def test_a_group_prefix_shows_only_what_may_be_read(locked, name, hold_open):
    for end in ("a1", "b1"):
        locked.create_group(f"{name}-{end}")
    client = locked.log_in(name, grant("read", group_prefix=f"{name}-a"))
    selections = [{"id": 1, "group_prefix": name}, {"id": 2, "group_prefix": f"{name}-b"}]
    stream = client.feed.Subscribe(hold_open(feed_pb2.SubscribeRequest(add=selections)), timeout=60)
    names, refusals = set(), []
    for response in stream:
        names |= {frame.handshake.name for frame in response.frames} - {""}
        refusals += [(refusal.selection, refusal.error.reason) for refusal in response.refusals]
        if response.accepted:
            locked.create_group(f"{name}-b2")
            locked.create_group(f"{name}-a2")
        if f"{name}-a2" in names:
            break
    assert (names, refusals) == ({f"{name}-a1", f"{name}-a2"}, [(2, DENIED)])
    locked.set_grants(name, grant("read", group_prefix=f"{name}-a1"))
    with refused(DENIED):
        list(stream)


@pytest.mark.threads
@pytest.mark.parametrize("reason", [DENIED, "UNAUTHENTICATED"])
def test_what_is_revoked_ends_every_kind_of_stream(locked, name, hold_open, reason):
    locked.create_group(name)
    client = locked.log_in(name, grant("read,write", group_prefix=name))
    upload = log_pb2.WriteCheckpointRequest(group=name, next_offset=0, data=b"part")
    uploading = client.log.WriteCheckpoint.future(hold_open(upload), timeout=60)
    proposal = log_pb2.ProposeStreamRequest(proposal={"group": name, "records": [b"r"]})
    streams = [
        client.log.ProposeStream(hold_open(proposal), timeout=60),
        client.feed.Subscribe(
            hold_open(feed_pb2.SubscribeRequest(add=[{"group": name}])), timeout=60
        ),
        client.admin.WatchLeadership(admin_pb2.WatchLeadershipRequest(groups=[name]), timeout=60),
    ]
    for stream in streams:
        next(stream)
    locked.set_grants(name, grant("admin", group_prefix=name))
    assert not any(call.done() for call in [*streams, uploading])

    if reason == DENIED:
        locked.set_grants(name, grant("admin", group_prefix=f"{name}-other"))
    else:
        locked[0].admin.RevokeToken(access_pb2.RevokeTokenRequest(user=name, name=name))
    for stream in streams:
        with refused(reason):
            list(stream)
    with refused(reason):
        uploading.result()
