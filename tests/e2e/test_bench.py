"""`flotilla bench` does the work that it reports. Nothing here judges speed."""

import json
import re
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from harness import kv_pb2, read_records
from harness.cli import run_cli
from harness.stubs import ROOT

SMALL = ["--keys", 50, "--in-flight", 8, "--duration", "300ms", "--timeout", "30s"]


@pytest.mark.parametrize(("workload", "puts_per_call"), [("put", 1), ("batch", 5), ("batch", 60)])
def test_each_counted_call_wrote(cluster, name, workload, puts_per_call):
    cluster.create_keyspace(name, hashed=True, shards=2)
    flags = ["-k", name, "--batch-size", puts_per_call, "--verify"]
    report = cluster.cli_json("bench", workload, *SMALL, *flags)
    items = cluster[0].kv.Scan(kv_pb2.ScanRequest(keyspace=name)).items
    # One more call checks the target before the measurement.
    assert sum(item.version for item in items) == (report["calls"] + 1) * puts_per_call
    assert {len(item.value) for item in items} == {256}
    assert len(items) - puts_per_call <= report["verified_count"] <= len(items)
    latency = report["latency_ms"]
    assert 0 < latency["p50"] <= latency["p99"] <= latency["max"]
    rate = report["calls"] * puts_per_call / report["seconds"]
    assert report["operations_per_second"] == pytest.approx(rate)


def test_each_counted_append_is_in_the_log(cluster, name):
    cluster.create_group(name)
    report = cluster.cli_json("bench", "log-append", *SMALL, "--group", name, "--value-size", 10)
    assert len(cluster.cli_json("log", "read", name)) == report["calls"] + 1


def test_a_stream_spreads_its_records_over_the_groups_and_finds_their_leaders(cluster, name):
    groups = [f"{name}{number}" for number in range(3)]
    for group in groups:
        cluster.create_group(group)
    bench = ["bench", "log-stream", "--groups-prefix", name, "--value-size", 16, "--verify"]
    pace = ["--in-flight", 13, "--rate", 240, "--duration", "1s"]
    report = cluster.cli_json(*bench, *pace, "--groups", 3, "--endpoints", cluster[0].address)
    assert (report["batch_size"], report["in_flight"], report["calls"]) == (4, 12, 60)
    assert report["verified_count"] == 240
    assert report["direct_count"] > 0
    # One more record checks each group before the measurement.
    for group in groups:
        assert [len(record) for record in read_records(cluster[0], group)] == [16] * 81
    assert f"{name}3" in cluster.cli(*bench, "--groups", 4, exit_code=3).stderr


def test_an_etcd_batch_has_distinct_keys(make_cluster):
    cluster = make_cluster(1)
    report = cluster.cli_json("bench", "batch", *SMALL, "--api=etcd", "--batch-size=50", "--verify")
    items = cluster[0].kv.Scan(kv_pb2.ScanRequest(keyspace="etcd")).items
    assert [item.version for item in items] == [report["calls"] + 1] * 50
    assert report["verified_count"] == 50


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("log-stream --groups 2", "needs --groups-prefix"),
        ("log-stream --groups 2 --groups-prefix g --api etcd", "only the workloads"),
        ("batch --keys 5 --batch-size 6 --api etcd", "distinct"),
        ("get --verify", "is for writes"),
        ("put --verify --value-size 7", "at least 8"),
        ("put --in-flight 65537", "over 65536 calls"),
    ],
)
def test_flags_that_do_not_fit_are_refused(arguments, advice):
    assert advice in run_cli("bench", *arguments.split(), exit_code=64).stderr


def test_reads_are_checked(cluster, name):
    cluster.create_keyspace(name)
    bench = ["bench", "get", *SMALL, "-k", name]
    assert list(cluster.cli_json(*bench, "--no-load", exit_code=1)["errors"]) == ["KEY_MISSING"]
    report = cluster.cli_json(*bench)
    assert (report["calls"] > 0, report["errors"]) == (True, {})
    report = cluster.cli_json(*bench, "--no-load", "--value-size", 255, exit_code=1)
    assert (report["calls"], report["errors"]) == (0, {"WRONG_VALUE": report["error_count"]})


def test_people_get_progress_and_a_summary(cluster, name):
    cluster.create_keyspace(name)
    result = cluster.cli("bench", *SMALL, "-k", name, "--duration", "2s", "--in-flight", 1)
    assert "a second, 0 errors" in result.stderr
    assert "p99" in result.stdout


def test_a_wrong_target_is_one_clear_error(cluster, name):
    assert "NOT_FOUND" in cluster.cli("bench", *SMALL, "-k", name, exit_code=3).stderr


@pytest.mark.slow
@pytest.mark.release
@pytest.mark.skipif(shutil.which("etcd") is None, reason="etcd is not installed")
def test_the_comparison_reads_back_what_each_system_wrote(tmp_path):
    brief = ["--rounds=1", "--seconds=0.2", "--warmup=0", "--keys=200", "--open-seconds=0.2"]
    brief += ["--shards=1", "--groups=2", "--peers", "etcd", "nghttp2"]
    brief += [f"--only={part}" for part in ("open-loop", "bare", "streams")]
    figures, chart = tmp_path / "figures.json", tmp_path / "chart.svg"
    brief += [f"--json={figures}", f"--chart={chart}"]
    result = subprocess.run(
        [sys.executable, ROOT / "tests/e2e/measure_compare.py", *brief],
        capture_output=True,
        text=True,
        timeout=170,
        check=False,
    )
    assert result.returncode in (0, 1), result.stderr
    report = json.loads(figures.read_text())
    systems = {series["system"] for series in report["series"]}
    assert systems == {"etcd 3.4", "Flotilla", "Flotilla, etcd API", "bare nghttp2"}
    for series in report["series"]:
        (run,) = series["runs"]
        assert (run["errors"], run["read_back"] > 0, run["nodes_cpu_us"] > 0) == ({}, True, True)
    drawn = set(ElementTree.parse(chart).getroot().itertext())
    assert {one["what"] for one in report["ratios"]} == {
        "puts, best shard count",
        "puts, one shard",
        "puts through the etcd API",
        "puts, the etcd API against our own",
        "p99 of puts in an open loop",
        "gets against a bare server",
    }
    assert all(one["what"] in drawn and one["what"] in result.stdout for one in report["ratios"])


@pytest.mark.slow
def test_the_feeds_benchmark_gets_every_row_that_it_writes():
    brief = ["--rounds=1", "--seconds=1", "--rows=2000", "--prefixes=50", "--groups=5"]
    result = subprocess.run(
        [sys.executable, ROOT / "tests/e2e/measure_feed.py", *brief],
        capture_output=True,
        text=True,
        timeout=170,
        check=False,
    )
    assert result.stderr == ""
    assert re.search(r"groups whose record has arrived +\| +5 ", result.stdout), result.stdout
