"""etcd's Watch service: its promises under backlogs, slow readers, cut links and lost rights."""

import collections
import contextlib
import os
import queue

import grpc
import pytest

from harness import Cluster, admin_pb2, wait_until
from harness.etcd_api import Etcd, etcd_error, mvcc_pb2, prefix_end, rpc_pb2
from harness.lagging import NO_SLACK, get_replica, wait_for_install, write_until_trimmed

KIB = 1 << 10
GROUP = "etcd:0"
ALL_WATCHES = -1
# Without the probe, the window stays small, so a client that does not read holds the server back.
OPTIONS = [("grpc.max_receive_message_length", -1), ("grpc.http2.bdp_probe", 0)]


class Stream:
    """Reads only when it is asked to."""

    def __init__(self, etcd, metadata=()):
        self._requests = queue.SimpleQueue()
        self.call = etcd.watch.Watch(
            iter(self._requests.get, None), timeout=120, metadata=[*etcd.metadata, *metadata]
        )

    def send(self, **request):
        self._requests.put(rpc_pb2.WatchRequest(**request))

    def read(self):
        return next(self.call)

    def create(self, key, range_end=b"", **fields):
        self.send(create_request={"key": key, "range_end": range_end, **fields})
        reply = self.read()
        assert reply.created, reply
        return reply

    def read_to_progress(self):
        """The events before the answer to a progress request, and its revision."""
        self.send(progress_request={})
        events = []
        while (reply := self.read()).watch_id != ALL_WATCHES:
            assert reply.events, reply
            events += reply.events
        return events, reply.header.revision

    def assert_silence(self):
        """Requests are answered in order, so the refusal of one shows that nothing came before."""
        assert self.create(b"b", b"a").canceled

    def end_requests(self):
        self._requests.put(None)

    def close(self):
        self.end_requests()
        self.call.cancel()


@pytest.fixture(scope="module")
def tenant(tmp_path_factory):
    flags = [*NO_SLACK, "--etcd-progress-interval", "100ms"]
    with Cluster(tmp_path_factory.mktemp("watched"), flags=flags, proxied=True) as cluster:
        cluster.start()
        cluster.create_keyspace("etcd", etcd=True)
        yield cluster


@pytest.fixture
def connect():
    with contextlib.ExitStack() as stack:
        yield lambda node: Etcd(stack.enter_context(node.open_channel(OPTIONS)))


@pytest.fixture
def open_stream(connect):
    with contextlib.ExitStack() as stack:
        yield lambda node, *metadata: stack.enter_context(
            contextlib.closing(Stream(connect(node), metadata))
        )


@pytest.fixture
def etcd(tenant, connect):
    return connect(tenant[0])


@pytest.fixture
def stream(tenant, open_stream):
    """At another node than `etcd`."""
    return open_stream(tenant[1])


@pytest.fixture
def span(name):
    prefix = f"{name}/".encode()
    return prefix, prefix_end(prefix)


def put(etcd, key, value=b""):
    return etcd.put(key, value).header.revision


def put_together(etcd, keys, value):
    puts = [{"request_put": {"key": key, "value": value}} for key in keys]
    return etcd.call("Txn", success=puts).header.revision


def describe(event):
    previous = event.prev_kv.value if event.HasField("prev_kv") else None
    return mvcc_pb2.Event.EventType.Name(event.type), event.kv.value, previous


def test_a_new_watch_starts_after_every_write_that_was_answered(etcd, stream, span):
    for number in range(30):
        revision = put(etcd, span[0])
        created = stream.create(*span)
        assert (created.watch_id, created.header.revision) == (number, revision)
        assert stream.read_to_progress() == ([], revision)
        stream.send(cancel_request={"watch_id": number})
        assert stream.read().canceled


def test_ranges_filters_and_previous_values(etcd, stream, span):
    a, b, c = (span[0] + letter for letter in (b"a", b"b", b"c"))
    watches = [
        stream.create(b, prev_kv=True),
        stream.create(a, c, filters=["NOPUT"]),
        stream.create(b + b"\0", b"\0", filters=["NODELETE"]),
    ]
    stream.end_requests()
    for key, value in [(a, b"1"), (b, b"2"), (b + b"b", b"3"), (b, b"4"), (c, b"5")]:
        put(etcd, key, value)
    etcd.delete(*span)
    last = put(etcd, b, b"6")

    wanted = [
        [("PUT", b"2", None), ("PUT", b"4", b"2"), ("DELETE", b"", b"4"), ("PUT", b"6", None)],
        [("DELETE", b"", None)] * 3,
        [("PUT", b"3", None), ("PUT", b"5", None)],
    ]
    events = collections.defaultdict(list)
    while sum(map(len, events.values())) < sum(map(len, wanted)):
        reply = stream.read()
        events[reply.watch_id] += reply.events
    assert [[describe(one) for one in events[watch.watch_id]] for watch in watches] == wanted
    assert events[1][0].kv == mvcc_pb2.KeyValue(key=a, mod_revision=last - 1)


def test_ids_and_refusals(stream, span):
    assert [stream.create(*span, watch_id=id_).watch_id for id_ in (1, 0, 0)] == [1, 0, 2]
    for fields, reason in [
        ({"watch_id": 2}, "mvcc: duplicate watch ID provided on the WatchStream"),
        ({"range_end": span[0]}, "mvcc: watcher range is empty"),
        ({"start_revision": -1}, "etcdserver: mvcc: required revision has been compacted"),
    ]:
        reply = stream.create(span[0], **fields)
        assert (reply.canceled, reply.watch_id, reply.cancel_reason) == (True, -1, reason)
    stream.send(cancel_request={"watch_id": 7})
    stream.send()
    stream.assert_silence()


def test_a_future_start_waits_and_keeps_progress_silent(etcd, stream, span):
    start = put(etcd, span[0]) + 2
    stream.create(*span, start_revision=start)
    put(etcd, span[0])
    stream.send(progress_request={})
    stream.assert_silence()
    put(etcd, span[0])
    events, revision = stream.read_to_progress()
    assert ([event.kv.mod_revision for event in events], revision) == ([start], start)


def test_notices_follow_the_writes_to_other_keys(etcd, stream, span):
    stream.create(*span)
    noticed = stream.create(*span, progress_notify=True).watch_id
    revision = put(etcd, b"elsewhere")

    def has_noticed():
        reply = stream.read()
        assert (reply.watch_id, list(reply.events)) == (noticed, [])
        return reply.header.revision == revision

    wait_until(has_noticed, "a notice of the write")


def test_a_large_revision_is_whole_unless_fragments_are_allowed(etcd, stream, span):
    keys = [span[0] + b"%d" % number for number in range(6)]
    for key in keys:
        put(etcd, key, bytes(700 * KIB))
    whole, cut = (stream.create(*span, prev_kv=True, fragment=cuts).watch_id for cuts in (0, 1))
    etcd.delete(*span)
    replies = [stream.read() for _ in range(4)]
    for watch_id, shape in [(whole, [(6, False)]), (cut, [(2, True), (2, True), (2, False)])]:
        own = [reply for reply in replies if reply.watch_id == watch_id]
        assert [(len(reply.events), reply.fragment) for reply in own] == shape
        assert [event.prev_kv.key for reply in own for event in reply.events] == keys


def test_compaction_cancels_exactly_the_watches_below_it(etcd, stream, span):
    revisions = [put(etcd, span[0], b"%d" % number) for number in range(3)]
    etcd.call("Compact", revision=revisions[1])
    lost = stream.create(b"never written", start_revision=revisions[0]).watch_id
    reply = stream.read()
    assert (reply.watch_id, reply.canceled, reply.compact_revision) == (lost, True, revisions[1])
    stream.send(cancel_request={"watch_id": lost})
    assert stream.read().canceled

    stream.create(*span, start_revision=revisions[1], prev_kv=True)
    events, _ = stream.read_to_progress()
    assert [describe(event) for event in events] == [("PUT", b"1", None), ("PUT", b"2", b"1")]


def test_no_progress_overtakes_a_backlog(tenant, etcd, stream, open_stream, span):
    revisions = [put(etcd, span[0], bytes(100 * KIB)) for _ in range(40)]
    stream.create(*span, start_revision=revisions[0])
    seen = []
    stream.send(progress_request={})
    while (reply := stream.read()).events:
        seen += [event.kv.mod_revision for event in reply.events]
        stream.send(progress_request={})
    assert (seen, reply.header.revision) == (revisions, revisions[-1])

    eventless = open_stream(tenant[2])
    eventless.create(b"never written", start_revision=revisions[0])
    assert eventless.read_to_progress() == ([], revisions[-1])


def test_hundreds_of_slow_watches_skip_nothing_in_silence(etcd, stream, span):
    keys = [span[0] + b"%d" % number for number in range(3)]
    for number in range(300):
        stream.send(create_request={"key": keys[number % len(keys)]})
    seen = {stream.read().watch_id: [] for _ in range(300)}
    revisions = [put_together(etcd, keys, bytes(4 * KIB)) for _ in range(40)]
    etcd.call("Compact", revision=revisions[-1])

    compacted = set()
    while any(one != revisions for watch_id, one in seen.items() if watch_id not in compacted):
        reply = stream.read()
        assert reply.watch_id not in compacted
        own = seen[reply.watch_id]
        own += [event.kv.mod_revision for event in reply.events]
        assert own == revisions[: len(own)]
        if reply.canceled:
            assert reply.compact_revision == revisions[-1] > revisions[len(own)]
            compacted.add(reply.watch_id)
    assert compacted


def test_a_cut_off_node_ends_streams_that_need_a_leader_and_catches_the_others_up(
    tenant, connect, open_stream, span
):
    leader = tenant.find_leader(GROUP)
    node, etcd = tenant.get_others(leader)[-1], connect(leader)
    patient, impatient = open_stream(node), open_stream(node, ("hasleader", "true"))
    patient.create(*span)
    impatient.create(b"never written")
    revisions = [put(etcd, span[0])]
    last_index = get_replica(tenant, GROUP, leader).last_index
    tenant.network.cut_off(node)
    try:
        with etcd_error("UNAVAILABLE", "no leader"):
            impatient.read()
        write_until_trimmed(
            tenant, GROUP, last_index, lambda: revisions.append(put(etcd, span[0], os.urandom(KIB)))
        )
    finally:
        tenant.network.heal()
    wait_for_install(tenant, GROUP, node)
    revisions.append(put(etcd, span[0]))
    seen = []
    while len(seen) < len(revisions):
        seen += [event.kv.mod_revision for event in patient.read().events]
    assert seen == revisions


def test_a_stream_ends_with_its_keyspace_and_with_its_node(make_cluster, open_stream):
    cluster = make_cluster(1)
    node = cluster[0]
    cluster.create_keyspace("etcd", etcd=True)
    stream = open_stream(node)
    stream.create(b"key")
    node.admin.DeleteKeyspace(admin_pb2.DeleteKeyspaceRequest(name="etcd"))
    with pytest.raises(grpc.RpcError) as caught:
        stream.read()
    assert caught.value.code() == grpc.StatusCode.NOT_FOUND

    cluster.create_keyspace("etcd", etcd=True)
    stream = open_stream(node)
    stream.create(b"key")
    node.stop()
    with etcd_error("UNAVAILABLE", "server stopped"):
        stream.read()


def test_a_node_that_is_starting_has_watchers_come_again(make_cluster, connect):
    """After "no leader", Go's client would not."""
    node = make_cluster(2, start=False)[0]
    node.start(wait=False)
    with etcd_error("UNAVAILABLE", "server stopped"):
        next(connect(node).watch.Watch(iter([]), wait_for_ready=True, timeout=30))


def test_a_watch_needs_its_right_for_as_long_as_it_lasts(make_cluster, connect):
    node = make_cluster(1)[0]
    root = connect(node)
    root.call("RoleAdd", name="reader")
    for key in (b"kept", b"lost"):
        root.call("RoleGrantPermission", name="reader", perm={"permType": "READ", "key": key})
    for user in ("root", "reader"):
        root.call("UserAdd", name=user, password="secret")
        root.call("UserGrantRole", user=user, role=user)
    root.call("AuthEnable")
    reader = connect(node)
    for user, client in (("root", root), ("reader", reader)):
        client.metadata = [("token", root.call("Authenticate", name=user, password="secret").token)]

    denied = "rpc error: code = PermissionDenied desc = etcdserver: permission denied"
    with contextlib.closing(Stream(reader)) as stream:
        assert stream.create(b"kept", b"lost").cancel_reason == denied
        _, lost = (stream.create(key).watch_id for key in (b"kept", b"lost"))
        root.call("RoleRevokePermission", role="reader", key=b"lost")
        put_together(root, [b"lost", b"kept"], b"")
        reply = stream.read()
        assert (reply.watch_id, reply.canceled, reply.cancel_reason) == (lost, True, denied)
        events, _ = stream.read_to_progress()
        assert [event.kv.key for event in events] == [b"kept"]
