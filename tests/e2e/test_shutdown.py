"""Stopping a node with a signal: leadership moves, calls end truthfully, and it exits with 0."""

import queue
import shutil
import signal

import grpc
import pytest

from harness import WriteLoad, get_reason, kv_pb2, log_pb2, read_records, refused, wait_until

SERVING, NOT_SERVING = b"\x08\x01", b"\x08\x02"  # A packed HealthCheckResponse.


def hold_a_write(node):
    """Returns a Put that waits for the node's disk."""
    node.kv.Put(kv_pb2.PutRequest(key=b"earlier"), timeout=20)
    node.disk.hold()
    call = node.kv.Put.future(kv_pb2.PutRequest(key=b"held", value=b"value"), timeout=60)
    wait_until(lambda: node.disk.held_count, "the write to reach the disk")
    return call


def wait_for_draining(node):
    def is_turned_away():
        try:
            node.channel.unary_unary("/grpc.health.v1.Health/Check")(b"", timeout=5)
        except grpc.RpcError as error:
            return error.code() == grpc.StatusCode.UNAVAILABLE
        return False

    wait_until(is_turned_away, "new calls to be turned away")


@pytest.mark.threads
def test_a_node_hands_over_all_that_it_leads_before_it_exits(make_cluster):
    cluster = make_cluster()
    names = [f"log-{i}" for i in range(9)]
    for name in names:
        cluster.create_group(name)
    leaving = cluster.find_leader(names[0])
    survivor = cluster.get_others(leaving)[0]
    led = [cluster.get_group(name).group for name in names if cluster.find_leader(name) is leaving]

    leaving.stop()
    assert "found no new leader" not in leaving.read_log()
    for group in led:
        replicas = cluster.get_group(group.name, via=survivor).replicas
        assert max(replica.term for replica in replicas) > group.term
    survivor.log.Propose(log_pb2.ProposeRequest(group=names[0], records=[b"record"]), timeout=20)


@pytest.mark.threads
def test_a_rolling_restart_under_load_loses_nothing(make_cluster):
    cluster = make_cluster()
    with WriteLoad(cluster, 8, timeout_s=10) as load:
        for node in cluster.nodes:
            load.wait_for_every_group()
            node.restart()
        load.wait_for_every_group()
    load.verify(cluster[0])


def test_a_restarted_node_gets_answers_to_the_first_writes_that_it_forwards(make_cluster):
    cluster = make_cluster(loops=4)
    names = [f"log-{i}" for i in range(8)]
    for name in names:
        cluster.create_group(name)
    node = cluster[0]
    for _ in range(3):
        node.restart()
        requests = [log_pb2.ProposeRequest(group=name, records=[b"record"]) for name in names]
        for call in [node.log.Propose.future(request, timeout=20) for request in requests]:
            call.result()


def test_an_open_call_is_answered_and_more_signals_change_nothing(make_cluster):
    node = make_cluster(1, disks=True, flags=["--drain-timeout", "30s"])[0]
    health = node.channel.unary_stream("/grpc.health.v1.Health/Watch")(b"", timeout=30)
    assert next(health) == SERVING
    call = hold_a_write(node)

    node.send_signal(signal.SIGINT)
    assert next(health) == NOT_SERVING
    wait_for_draining(node)
    assert node.http_get("/readyz")[0] == 503
    assert node.http_get("/healthz")[0] == 200
    node.send_signal(signal.SIGTERM)
    node.send_signal(signal.SIGINT)
    assert not call.done()

    node.disk.heal()
    assert call.result().token
    while node.process.poll() is None:
        node.send_signal(signal.SIGTERM)
    node.wait_exit(0)
    node.start()
    assert node.kv.Get(kv_pb2.GetRequest(key=b"held"), timeout=20).item.value == b"value"


def test_a_write_that_outlasts_the_drain_has_an_unknown_outcome(make_cluster):
    node = make_cluster(1, disks=True, flags=["--drain-timeout", "200ms"])[0]
    call = hold_a_write(node)
    node.send_signal(signal.SIGTERM)
    with refused("OUTCOME_UNKNOWN"):
        call.result()
    node.disk.heal()
    node.wait_exit(0)


def test_a_stream_of_proposals_ends_with_closed_after_answering_all_that_it_took(make_cluster):
    cluster = make_cluster(1, flags=["--drain-timeout", "10m"])
    node = cluster[0]
    cluster.create_group("log")
    records = [b"%d" % i for i in range(3000)]
    requests = queue.SimpleQueue()
    for record in records:
        proposal = log_pb2.ProposeRequest(group="log", records=[record])
        requests.put(log_pb2.ProposeStreamRequest(proposal=proposal))
    responses = node.log.ProposeStream(iter(requests.get, None), timeout=60)
    answered = [next(responses)]

    node.stop()
    with pytest.raises(grpc.RpcError) as ending:
        answered.extend(responses)
    requests.put(None)
    assert get_reason(ending.value) == "CLOSED"
    node.start()
    assert all(response.HasField("appended") for response in answered)
    assert read_records(node, "log") == records[: len(answered)]


def test_a_node_stops_although_its_peers_do_not_answer(make_cluster):
    cluster = make_cluster()
    leader = cluster.find_leader("catalog")
    for node in cluster.get_others(leader):
        node.pause()
    leader.stop()


def test_a_node_stops_cleanly_at_any_moment_of_its_start(make_cluster):
    node = make_cluster(1, start=False)[0]
    for sign in (".", "stamp", "witness", "log", "state"):
        node.start(wait=False)
        while not (node.data_dir / sign).exists() and node.process.poll() is None:
            pass
        node.stop()
        shutil.rmtree(node.data_dir)
