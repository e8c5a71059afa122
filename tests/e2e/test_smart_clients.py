"""Replies name their leader, the shard map can be fetched, and the command line uses both."""

import contextlib
import functools
import json
import signal

import grpc
import pytest

from harness import admin_pb2, kv_pb2, log_pb2, run_cli, wait_until
from harness.cli import start_cli
from harness.relay import Relay
from harness.shards import Keyspace

BENCH = ["--keys", 50, "--in-flight", 4, "--duration", "1s", "--timeout", "30s"]


def fetch_map(node, keyspace):
    request = kv_pb2.GetShardMapRequest(keyspace=keyspace, page_size=2)
    shards = []
    while True:
        page = node.kv.GetShardMap(request)
        assert 0 < len(page.shards) <= 2
        shards += page.shards
        request.page_token = page.next_page_token
        if not request.page_token:
            return shards


def get_hint(method, request):
    _, call = method.with_call(request)
    return dict(call.trailing_metadata())["flotilla-leader"].split(" ")


def test_replies_and_the_map_name_the_leaders(cluster, name):
    bounds = [b"b", b"c", b"d", b"e"]
    cluster.create_keyspace(name, split_at=bounds)
    cluster.create_group(name)
    cluster_id = f"{cluster[0].admin.GetStatus(admin_pb2.GetStatusRequest()).cluster_id:016x}"
    for node in cluster:
        hints = [
            get_hint(node.kv.Put, kv_pb2.PutRequest(keyspace=name, key=key))
            for key in [b"a", *bounds]
        ]
        shards = fetch_map(node, name)
        assert [shard.range_start for shard in shards] == [b"", *bounds]
        assert [shard.range_end for shard in shards] == [*bounds, b""]
        assert [[shard.leader, shard.leader_address, cluster_id] for shard in shards] == hints

        hint = get_hint(node.log.Propose, log_pb2.ProposeRequest(group=name, records=[b"r"]))
        leader = cluster.find_leader(name)
        assert hint == [leader.name, leader.address, cluster_id]
        proposal = log_pb2.ProposeStreamRequest(proposal={"group": name, "records": [b"r"]})
        (streamed,) = node.log.ProposeStream(iter([proposal]))
        assert [streamed.leader, streamed.leader_address] == hint[:2]


def test_bench_goes_straight_to_leaders_unless_told_not_to(cluster, name):
    cluster.create_keyspace(name, hashed=True, shards=6, unit_depth=2)
    bench = ["bench", "put", *BENCH, "-k", name, "--endpoints", cluster[0].address]
    report = cluster.cli_json(*bench)
    assert report["direct_count"] > report["calls"] / 2
    assert cluster.cli_json(*bench, "--no-direct")["direct_count"] == 0


@pytest.mark.parametrize("workload", ["put", "batch"])
def test_writes_without_ids_see_no_error_while_the_map_keeps_changing(make_cluster, workload):
    cluster = make_cluster(flags=["--merge-delay", "100ms", "--split-rate", "10000000"])
    keyspace = Keyspace(cluster, "restless")
    bench = ["bench", workload, *BENCH, "-k", keyspace.name, "--batch-size", 5, "--duration", "5m"]
    key = b"bench/0000000025"
    with start_cli(*bench, "-q", "-o", "json", "--endpoints", cluster.endpoints) as load:
        wait_until(lambda: len(keyspace.read()) > 1, "the load to begin")
        for _ in range(3):
            keyspace.split(key=key)
            request = admin_pb2.UnsplitShardRequest(keyspace=keyspace.name, key=key)
            cluster[0].admin.UnsplitShard(request, timeout=30)
            keyspace.wait_for_shards(lambda shards: len(shards) == 1)
        load.send_signal(signal.SIGINT)
        report = json.loads(load.communicate(timeout=60)[0])
    assert report["errors"] == {}
    items = cluster[0].kv.Scan(kv_pb2.ScanRequest(keyspace=keyspace.name)).items
    assert sum(item.version for item in items) == (report["calls"] + 1) * report["batch_size"]


def test_a_series_of_writes_moves_from_its_endpoint_to_the_leader(make_cluster):
    cluster = make_cluster()
    grant = kv_pb2.GrantLeaseRequest(ttl_ms=3000)
    leader, *_ = get_hint(cluster[0].kv.GrantLease, grant)
    follower = cluster.get_others(cluster[leader])[0]
    lease = cluster[0].kv.GrantLease(grant).lease.id
    with start_cli("lease", "keep-alive", lease, "--endpoints", follower.address) as keeper:
        for _ in range(4):
            assert "renewed" in keeper.stdout.readline()
        follower.kill()
        for _ in range(2):
            assert "renewed" in keeper.stdout.readline()


@pytest.mark.parametrize("occupied", [False, True], ids=["unreachable", "another-clusters"])
def test_an_advertised_address_that_is_wrong_is_not_used(make_cluster, occupied):
    cluster = make_cluster(1, flags=["--advertise", "127.0.0.2"])
    advertised = f"127.0.0.2:{cluster[0].port}"
    wait_until(lambda: fetch_map(cluster[0], "")[0].leader_address == advertised, "the new address")
    if occupied:
        stranger = make_cluster(1, start=False)[0]
        stranger.settings["listen"] = stranger.address = advertised
        stranger.start(wait=False)
        with grpc.insecure_channel(advertised, [("grpc.enable_http_proxy", 0)]) as channel:
            grpc.channel_ready_future(channel).result(timeout=30)

    report = cluster.cli_json("bench", "put", *BENCH)
    cluster.cli("batch", stdin="put again v\n" * 50)
    assert (report["direct_count"], report["errors"]) == (0, {})
    items = cluster[0].kv.Scan(kv_pb2.ScanRequest()).items
    assert sum(item.version for item in items) == report["calls"] + 1 + 50


class Halves:
    """A keyspace whose keys `a...` are led by n2 and `b...` by n3, at addresses that are relays."""

    KEYS = tuple(f"{half}{number:05}" for number in range(3000) for half in "ab")

    def __init__(self, cluster):
        self.cluster = cluster
        self.keyspace = Keyspace(cluster, "halves", split_at=[b"b"])
        self.calls = set()  # Of the last run, as (method, node, the halves that it touched).
        self.loses = lambda call: False

    def meddle(self, node, method, requests, replies):
        for reply in replies:
            if method in ("Batch", "Scan"):
                if method == "Batch":
                    items = [
                        one.put for one in kv_pb2.BatchRequest.FromString(requests[0]).operations
                    ]
                else:
                    items = kv_pb2.ScanResponse.FromString(reply).items
                call = (method, node.name, "".join(sorted({chr(one.key[0]) for one in items})))
                self.calls.add(call)
                if self.loses(call):
                    raise ConnectionError("the reply is lost")
            yield reply

    def put_all(self, *flags, **options):
        self.calls.clear()
        for shard, node in zip(self.keyspace.get_shards(), ["n2", "n3"], strict=True):
            request = admin_pb2.TransferLeadershipRequest(group=shard.group.name, node=node)
            self.cluster[0].admin.TransferLeadership(request, timeout=30)
        self.keyspace.delete(prefix=b"")
        script = "".join(f"put {key} v\n" for key in self.KEYS)
        return run_cli("batch", "-k", "halves", *flags, stdin=script, **options)

    def put_and_list_all(self, *flags):
        """Checks that each put took effect once, and returns the calls that went to leaders."""
        flags = ["--timeout", "1m", "--endpoints", self.cluster[0].address, *flags]
        self.put_all(*flags)
        listed = json.loads(run_cli("scan", "-k", "halves", "-o", "json", *flags).stdout)
        assert [one["key"] for one in listed] == sorted(self.KEYS)
        assert {int(one["version"]) for one in listed} == {1}
        return self.calls


@pytest.fixture
def halves(make_cluster):
    made = Halves(make_cluster(flags=["--advertise", "127.0.0.2"]))
    with contextlib.ExitStack() as stack:
        for node in made.cluster:
            meddle = functools.partial(made.meddle, node)
            stack.enter_context(Relay(node, meddle, f"127.0.0.2:{node.port}"))
        yield made


# These wait, because the map comes in the background and a run may be over before it has.
@pytest.mark.slow
def test_batch_and_scan_go_to_leaders_and_fall_back_on_their_endpoint(halves):
    wanted = {("Batch", "n2", "a"), ("Batch", "n3", "b"), ("Scan", "n3", "b")}
    wait_until(lambda: wanted <= halves.put_and_list_all(), "calls to leaders", timeout_s=120)
    halves.loses = lambda call: call in wanted
    wait_until(lambda: wanted <= halves.put_and_list_all(), "lost replies", timeout_s=120)
    assert not halves.put_and_list_all("--no-direct")


@pytest.mark.slow
def test_batch_reports_one_leaders_results_when_the_others_are_lost(halves):
    halves.loses = lambda call: "b" in call[2] and ("Batch", "n3", "b") in halves.calls
    flags = ["-o", "json", "--timeout", "3s", "--endpoints", f"127.0.0.2:{halves.cluster[0].port}"]

    def ends_half_in_doubt():
        result = halves.put_all(*flags, exit_code=None)
        reasons = [one.get("error", {}).get("reason") for one in json.loads(result.stdout or "[]")]
        return result.returncode == 6 and reasons[-4:] == [None, "OUTCOME_UNKNOWN"] * 2

    wait_until(ends_half_in_doubt, "a part with both outcomes", timeout_s=120)
