"""A cluster outlives all its nodes, under load: they are restarted, wiped and replaced in turn."""

import contextlib
import json
import re
import signal
from types import SimpleNamespace

import grpc
import pytest

from harness import ROOT, WriteLoad, wait_until
from harness.cli import start_cli
from harness.stubs import kv_pb2_grpc, log_pb2_grpc


@contextlib.contextmanager
def open_stock_client(cluster):
    """A gRPC client with all endpoints, and nothing but the manual's configuration."""
    manual = (ROOT / "docs/operations.md").read_text()
    config = re.search(r"^```json\n(.*?)^```", manual, re.DOTALL | re.MULTILINE)[1]
    options = [
        ("grpc.service_config", config),
        ("grpc.enable_http_proxy", 0),
        ("grpc.use_local_subchannel_pool", 1),
    ]
    with grpc.insecure_channel(f"ipv4:{cluster.endpoints}", options) as channel:
        yield SimpleNamespace(kv=kv_pb2_grpc.KVStub(channel), log=log_pb2_grpc.LogStub(channel))


def restart_in_turn(cluster, load):
    for node in cluster.nodes:
        cluster.cli("node", "safe-to-stop", node.name, "--wait", "50s")
        node.restart()
        load.wait_for_every_group()


def wait_until_whole(cluster):
    """Until every group has exactly the running nodes as voters, and nothing more is planned."""
    names = sorted(node.name for node in cluster.get_running())

    def is_whole():
        groups = cluster.cli_json("group", "list")
        return all(sorted(group["voters"]) == names and not group["plan"] for group in groups)

    wait_until(is_whole, f"every group to be on {names}", 60)


# Slow syncs stretch each hand-over, so that calls meet every part of it.
@pytest.mark.parametrize("sync_ms", [0, pytest.param(80, marks=pytest.mark.slow)])
def test_a_rolling_restart_fails_no_call_of_a_client_with_all_endpoints(make_cluster, sync_ms):
    cluster = make_cluster(disks=True)
    cluster.create_keyspace("bench", hashed=True, shards=6)
    arguments = ["-k", "bench", "--in-flight", 3, "--duration", "1h", "--timeout", "30s"]
    arguments += ["-o", "json", "--endpoints", cluster.endpoints]
    with (
        open_stock_client(cluster) as client,
        WriteLoad(cluster, 6, timeout_s=30, client=client) as load,
        start_cli("bench", *arguments) as follows_leaders,
        start_cli("bench", *arguments, "--no-direct") as keeps_its_node,
    ):
        benches = (follows_leaders, keeps_its_node)
        assert all("0 errors" in bench.stderr.readline() for bench in benches)
        for node in cluster.nodes:
            node.disk.slow_down(sync_ms)
        restart_in_turn(cluster, load)
        for bench in benches:
            bench.send_signal(signal.SIGINT)
        reports = [json.loads(bench.communicate(timeout=60)[0]) for bench in benches]

    assert [report["errors"] for report in reports] == [{}, {}]
    assert [bench.returncode for bench in benches] == [0, 0]
    # Calls that follow the leaders may leave a node before it refuses any.
    assert reports[0]["direct_count"] > 0
    assert reports[1]["moved_count"] >= len(cluster.nodes)
    assert load.count_failures() == {}
    load.verify(cluster[0])


@pytest.mark.slow
def test_no_write_is_lost_as_all_nodes_are_replaced_one_is_wiped_and_all_restart(make_cluster):
    cluster = make_cluster(flags=["--flush-interval", "300ms", "--log-slack", "4KiB"])
    with WriteLoad(cluster, 6, timeout_s=5) as load:
        load.wait_for_every_group(write_count=20)
        for founder in cluster.nodes.copy():
            newcomer = cluster.add_node()
            cluster.cli("node", "remove", founder.name, "--wait", "50s")
            founder.wait_exit(78)
            cluster.forget(founder)
            wait_until_whole(cluster)
            load.wait_for_every_group()

        newcomer.kill()
        newcomer.wipe()
        load.wait_for_every_group()
        newcomer.start()
        wait_until_whole(cluster)

        restart_in_turn(cluster, load)

    for node in cluster.nodes:
        load.verify(node)
    assert "installed a snapshot" in newcomer.read_log()
    nodes = cluster.cli_json("node", "list")
    assert [(node["name"], node["id"]) for node in nodes] == [("n4", 4), ("n5", 5), ("n6", 7)]
    assert "passes in 8 groups" in cluster.cli("safety").stdout
