"""Clients that ask for too much are slowed or refused, in bounded memory, and others go on."""

import contextlib
import os
import time

import pytest

from harness import get_reason, kv_pb2, log_pb2, read_keys, read_records, wait_until
from harness.raw_client import RawClient, frame

MIB = 1 << 20

# Each test offers or asks for at least twice this much.
MEMORY_GROWTH_LIMIT_BYTES = 512 * MIB


@contextlib.contextmanager
def bounded_memory(cluster):
    before = {node: node.get_memory_bytes() for node in cluster}
    yield
    for node in cluster:
        growth = node.get_memory_bytes("VmHWM") - before[node]
        print(f"{node} grew by {growth // MIB} MiB")
        assert growth < MEMORY_GROWTH_LIMIT_BYTES


def assert_serves_another_client(node, value):
    node.kv.Put(kv_pb2.PutRequest(key=b"other", value=value), timeout=10)
    assert node.kv.Get(kv_pb2.GetRequest(key=b"other"), timeout=10).item.value == value


@pytest.mark.release
@pytest.mark.parametrize("entry", ["n1", "n2"])
def test_calls_faster_than_the_disk_wait_or_get_overloaded(make_cluster, entry):
    cluster = make_cluster(disks=True)
    cluster.create_group("flood", voters=["n1", "n2", "n3"])
    for node in cluster:
        node.disk.slow_down(delay_ms=200)

    padding = os.urandom(MIB)
    with bounded_memory(cluster), cluster[entry].open_channel() as channel:
        propose = channel.unary_unary("/flotilla.v1.Log/Propose")
        calls = {
            label: propose.future(
                log_pb2.ProposeRequest(
                    group="flood", records=[label + padding]
                ).SerializeToString(),
                timeout=60,
            )
            for label in (b"%04d" % i for i in range(1024))
        }
        assert_serves_another_client(cluster[entry], b"during the flood")
        wait_until(lambda: sum(call.done() for call in calls.values()) >= 64, "some answers")
        # The rest would take a minute of this disk's time.
        errors = {label: call.exception() for label, call in calls.items() if not call.cancel()}

    refused = {label for label, error in errors.items() if error}
    assert {get_reason(errors[label]) for label in refused} <= {"OVERLOADED"}
    for node in cluster:
        node.disk.heal()
    stored = {record[:4] for record in read_records(cluster[2], "flood")}
    assert stored
    assert errors.keys() - stored == refused


@pytest.mark.release
@pytest.mark.parametrize("entry", ["n1", "n2"])
def test_a_stream_faster_than_the_disk_meets_back_pressure(make_cluster, entry):
    cluster = make_cluster(disks=True)
    cluster.create_group("flood", voters=["n1", "n2", "n3"])
    for node in cluster:
        node.disk.slow_down(delay_ms=200)

    request = log_pb2.ProposeStreamRequest(
        proposal={"group": "flood", "records": [bytes(MIB // 4)]}
    )
    sent_count = 0

    def flood():
        nonlocal sent_count
        while sent_count < 4096:
            sent_count += 1
            yield request

    with bounded_memory(cluster), cluster[entry].open_channel() as channel:
        stream = channel.stream_stream(
            "/flotilla.v1.Log/ProposeStream",
            log_pb2.ProposeStreamRequest.SerializeToString,
            log_pb2.ProposeStreamResponse.FromString,
        )(flood())
        for count in range(1, 100):
            assert next(stream).appended.next_offset == count
            assert (sent_count - count) * MIB // 4 < 64 * MIB
        assert_serves_another_client(cluster[entry], b"during the flood")
        stream.cancel()


@pytest.mark.release
def test_many_streams_together_meet_back_pressure_before_each_is_full(make_cluster):
    cluster = make_cluster(size=1, disks=True)
    cluster.create_group("flood")
    cluster[0].disk.hold()
    request = log_pb2.ProposeStreamRequest(proposal={"group": "flood", "records": [bytes(MIB)]})
    most_of_one_streams_share = frame(request.SerializeToString()) * 7

    with RawClient(cluster[0]) as client:
        client.socket.settimeout(1)
        with pytest.raises(TimeoutError):
            for _ in range(8):
                client.send(client.start_call("Log/ProposeStream"), most_of_one_streams_share)
    cluster[0].disk.heal()
    assert_serves_another_client(cluster[0], b"afterwards")


@pytest.mark.release
@pytest.mark.parametrize("flow_control", ["closed", "open"])
def test_a_client_that_never_reads_its_replies_holds_bounded_memory(make_cluster, flow_control):
    cluster = make_cluster()
    cluster[0].kv.Put(kv_pb2.PutRequest(key=b"large", value=bytes(2 * MIB)))
    request = frame(kv_pb2.GetRequest(key=b"large").SerializeToString())

    with bounded_memory(cluster), contextlib.ExitStack() as clients:
        for node in cluster.nodes * 2:
            client = clients.enter_context(RawClient(node))
            if flow_control == "open":
                client.open_windows()
            # The node may also drop such a client.
            with contextlib.suppress(ConnectionError):
                for _ in range(500):
                    client.send(client.start_call("KV/Get"), request, end=True)
        for round_number in range(10):
            for node in cluster:
                assert_serves_another_client(node, b"%d" % round_number)
            time.sleep(0.1)


def test_a_stream_whose_responses_are_never_read_is_stopped_by_flow_control(cluster, name):
    cluster.create_group(name)
    request = log_pb2.ProposeStreamRequest(proposal={"group": name, "expected_offset": 1})
    requests = frame(request.SerializeToString()) * 1000

    with RawClient(cluster[1]) as client:
        stream = client.start_call("Log/ProposeStream")
        client.socket.settimeout(2)
        with pytest.raises(TimeoutError):
            for _ in range(1000):
                client.send(stream, requests)
        cluster[1].log.Propose(log_pb2.ProposeRequest(group=name, records=[b"another client"]))


@pytest.mark.threads
def test_clients_that_leave_while_their_writes_wait_for_the_disk_do_no_harm(make_cluster):
    cluster = make_cluster(disks=True)
    for node in cluster:
        node.disk.hold()
    calls = [
        cluster[i % 3].kv.Put.future(kv_pb2.PutRequest(key=b"%d" % i, value=b"%d" % i))
        for i in range(300)
    ]
    wait_until(lambda: all(node.disk.held_count for node in cluster), "the writes to be appended")
    for call in calls:
        call.cancel()
    for node in cluster:
        node.disk.heal()
    assert all(key == value for key, value in read_keys(cluster[0], "default").items())
    assert_serves_another_client(cluster[1], b"afterwards")
