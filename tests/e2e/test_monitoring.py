"""Metrics, the rules and the dashboard that read them, and logs."""

import json
import re
import subprocess
import time

import pytest
import yaml

from harness import ROOT, admin_pb2, kv_pb2, refused, wait_until
from harness.access import grant
from harness.manual import Operator
from harness.stubs import access_pb2
from harness.web import ask

RULES = ROOT / "deploy/monitoring/alerts.yaml"
GRAFANA = ROOT / "deploy/monitoring/grafana.json"


def promtool(*arguments, stdin=None):
    result = subprocess.run(["promtool", *arguments], input=stdin, capture_output=True, check=False)
    assert result.returncode == 0, (result.stdout + result.stderr).decode()


def scrape(node):
    lines = ask(node, "GET", "/metrics").body.decode().splitlines()
    samples = [line.rsplit(" ", 1) for line in lines if not line.startswith("#")]
    return {series.removeprefix("flotilla_"): float(value) for series, value in samples}


def add_up(nodes, series):
    return sum(scrape(node).get(series, 0) for node in nodes)


def find_metrics(text):
    names = re.findall(r"\b(?:flotilla|process)_\w+", text)
    return {name.removesuffix("_bucket") for name in names}


def list_anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", (ROOT / page).read_text())
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_the_rules_the_dashboard_and_the_manual_fit_the_metrics(cluster, tmp_path):
    cluster[0].kv.Get(kv_pb2.GetRequest(key=b"any"))
    text = ask(cluster[0], "GET", "/metrics").body
    promtool("check", "metrics", stdin=text)
    served = set(re.findall(r"# TYPE (\w+)", text.decode()))

    rules = yaml.safe_load(RULES.read_text())["groups"][0]["rules"]
    panels = json.loads(GRAFANA.read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    assert find_metrics(" ".join(queries + [rule["expr"] for rule in rules])) <= served
    recorded = [
        {"record": f"panel{i}", "expr": query.replace("$__rate_interval", "1m")}
        for i, query in enumerate(queries)
    ]
    (tmp_path / "panels").write_text(yaml.dump({"groups": [{"name": "a", "rules": recorded}]}))
    promtool("check", "rules", RULES, tmp_path / "panels")
    promtool("test", "rules", ROOT / "tests/e2e/alerts_test.yaml")
    for rule in rules:
        page, anchor = rule["annotations"]["runbook"].split("#")
        assert anchor in list_anchors(page), rule["alert"]

    table = (ROOT / "docs/monitoring.md").read_text().split("| Metric")[1].split("\n\n")[0]
    cells = " ".join(row.split("|")[1] for row in table.splitlines()[2:])
    documented = {f"flotilla_{name}" for name in re.findall(r"`(\w+)`", cells)}
    assert documented == {name for name in served if not name.startswith("process_")}


@pytest.mark.threads
def test_metrics_follow_the_cluster_in_a_bounded_number_of_series(make_cluster):
    cluster = make_cluster(flags=["--metrics-keyspaces", "2"])
    node = cluster[0]
    cluster.create_keyspace("z-old", quota_bytes=1000)
    cluster.create_keyspace("a-new")
    for keyspace in ("z-old", "z-old", "a-new"):
        node.kv.Put(kv_pb2.PutRequest(keyspace=keyspace, key=b"k" * 50, value=b"v" * 200))
    with refused("INVALID_ARGUMENT"):
        node.kv.Put(kv_pb2.PutRequest(keyspace="z-old"))

    before = scrape(node)
    assert before['calls_total{method="KV/Put",reason="OK"}'] == 3
    assert before['keyspace_calls_total{keyspace="z-old",reason="OK"}'] == 2
    assert before['keyspace_calls_total{keyspace="z-old",reason="INVALID_ARGUMENT"}'] == 1
    assert before['keyspace_call_duration_seconds_bucket{keyspace="z-old",le="+Inf"}'] == 3
    assert before['keyspace_calls_total{keyspace="(other)",reason="OK"}'] == 1
    assert before["log_write_duration_seconds_count"] > 0
    assert add_up(cluster, 'keyspace_bytes{keyspace="z-old"}') == 250
    assert add_up(cluster, 'keyspace_shard_quota_used_ratio{keyspace="z-old"}') == 0.25

    backup = cluster.directory / "backup"
    assert before["last_backup_timestamp_seconds"] == 0
    cluster.cli("backup", backup)
    backed_up = wait_until(lambda: scrape(node)["last_backup_timestamp_seconds"], "the backup")
    assert backed_up == pytest.approx(backup.stat().st_mtime, abs=60)

    before = scrape(node)
    cluster.create_keyspace("many", hashed=True, shards=60)
    after = scrape(node)
    assert [series for series in after.keys() - before.keys() if "method=" not in series] == []
    assert (after["groups"], after["replicas"]) == (64, 64)
    assert add_up(cluster, "led_groups") == 64
    node.admin.DeleteKeyspace(admin_pb2.DeleteKeyspaceRequest(name="a-new", confirm=True))
    assert scrape(node)['keyspace_calls_total{keyspace="(other)",reason="OK"}'] == 1

    def list_groups(only):
        return [group["name"] for group in cluster.cli_json("group", "list", "--only", only)]

    def heat_up():
        for keyspace in ["z-old"] * 9 + ["default"]:
            node.kv.Put(kv_pb2.PutRequest(keyspace=keyspace, key=b"k"))
        return [name for name in list_groups("hottest") if name != "catalog"]

    wait_until(lambda: heat_up() == ["z-old:0", "default:0"], "the ranking")
    Operator(cluster).run_section("monitoring.md", "Find the sick group")
    assert not list_groups("unhealthy")

    elections = add_up(cluster[:2], "elections_won_total")
    cluster[2].kill()
    wait_until(lambda: add_up(cluster[:2], "under_replicated_groups") == 63, "the loss to show")
    assert add_up(cluster[:2], "elections_won_total") > elections
    assert (len(list_groups("under-replicated")), list_groups("no-leader")) == (63, [])
    cluster[1].kill()
    wait_until(lambda: scrape(node)["leaderless_replicas"] == 63, "the lost quorum to show")
    assert len(list_groups("no-leader")) == 63
    alone = scrape(node)
    assert alone['nodes{state="silent"}'] == 2
    assert alone['keyspace_leaderless_shards{keyspace="z-old"}'] == 1
    assert alone['keyspace_leaderless_shards{keyspace="(other)"}'] == 60


def test_logs_are_json_say_who_acted_and_stay_few_when_a_node_is_lost(make_cluster):
    cluster = make_cluster(4, start=False, flags=["--log-format", "json", "--slow-call", "300ms"])
    for node in cluster.nodes:
        node.settings |= {"log-level": None, "balance-interval": "100ms", "dead-after": "1s"}
    cluster.start()

    def read_lines():
        lines = "".join(node.read_log() for node in cluster[:3]).splitlines()
        return [json.loads(line)["message"] for line in lines]

    def find_lines(pattern):
        return [line for line in read_lines() if re.match(pattern, line)]

    cluster.create_keyspace("many", hashed=True, shards=40)
    assert find_lines(r"admin action: Admin/CreateKeyspace by .* from 127.0.0.1: OK .*, on many$")
    ask(cluster[1], "POST", "/v1/groups", {"name": 'a"\\\n\u2028' + "é" * 200})
    forged = find_lines(r"admin action: Admin/CreateGroup .*: INVALID_ARGUMENT ")
    assert [line.split(", on ")[1][:21] for line in forged] == [r'a"\\x0a\xe2\x80\xa8éé']

    cluster[3].kill()
    for i in range(40):
        key = b"secret %d" % i
        cluster[0].kv.Put(kv_pb2.PutRequest(keyspace="many", key=key, request_id=key), timeout=30)
    assert find_lines(r"slow call: KV/Put by .* from 127.0.0.1: OK after \d+ ms, on many$")
    wait_until(lambda: cluster.cli_json("node", "list")[3]["replica_count"] == 0, "the repair")
    for node in cluster[:3]:
        node.stop()
    moves = find_lines(r"group 'many:\d+': moving ")
    (summary,) = find_lines(r"\d+ more like this: group .* moving ")
    assert len(moves) == 3
    assert int(summary.split()[0]) > 20
    assert not find_lines(".*secret")


def test_metrics_need_their_right_and_an_action_is_logged_with_its_user(locked, name):
    node = locked[0]
    watcher = locked.add_user(f"{name}-watcher", grant("monitor", cluster=True))
    tenant = locked.add_user(f"{name}-tenant", grant("admin", keyspace=name))

    def scrape_as(token):
        headers = {"Authorization": f"Bearer {token}"}
        return ask(node, "GET", "/metrics", headers=headers, tls=node.http_tls)

    assert (scrape_as("x" * 32).status, scrape_as(tenant).status) == (401, 403)
    expiry = re.search(rb'_timestamp_seconds{use="clients"} (\d+)', scrape_as(watcher).body)
    assert int(expiry[1]) == pytest.approx(time.time() + 24 * 3600, abs=3600)

    leaver = locked.log_in(name, grant("admin", cluster=True))
    leaver.admin.DeleteUser(access_pb2.DeleteUserRequest(name=name))
    assert f"admin action: Admin/DeleteUser by {name} from 127.0.0.1: OK" in locked[-1].read_log()
