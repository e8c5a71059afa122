"""Damage that no checksum of the disk shows is found by a scrub, or stops its state machine."""

import contextlib
import http.client

from harness import admin_pb2, kv_pb2, log_pb2, read_records, run_cli, wait_until
from harness.etcd_api import Etcd
from harness.manual import Operator
from harness.stores import change_rows, replace_bytes

CATALOG_ID, DEFAULT_ID = 1, 2


def list_damage(cluster):
    """A page at a time, so that the tokens are used."""
    alarms, token = {}, ""
    while True:
        request = admin_pb2.ListAlarmsRequest(page_size=1, page_token=token)
        page = cluster[0].admin.ListAlarms(request, timeout=30)
        for alarm in page.alarms:
            if alarm.kind == admin_pb2.ALARM_KIND_DAMAGED:
                alarms[alarm.group] = (alarm.repair, sorted(alarm.damaged_nodes))
        if not (token := page.next_page_token):
            return alarms


def wait_for_damage(cluster, expected):
    wait_until(lambda: list_damage(cluster) == expected, f"the alarms {expected}", timeout_s=60)


def get_stale(node):
    request = kv_pb2.GetRequest(key=b"k", consistency="CONSISTENCY_STALE")
    return node.kv.Get(request, timeout=30, wait_for_ready=True).item.value


def test_a_scrub_mends_what_a_majority_can_and_only_reports_the_rest(make_cluster):
    cluster = make_cluster(flags=["--flush-interval", "50ms"], start=False)
    n1, n2, n3 = cluster.nodes
    n1.settings["zone"] = "true-zone"
    cluster.start()
    events = cluster.create_group("events").id
    pair = cluster.create_group("pair", voters=["n1", "n3"]).id
    cluster.cli("put", "k", "the true value")
    Etcd(n1.channel).put(b"k", b"the true value")
    tenant = cluster.get_group("etcd:0").group.id
    for group in ("events", "pair"):
        n1.log.Propose(log_pb2.ProposeRequest(group=group, records=[b"a true record"]), timeout=30)
    cluster.cli("safety")

    def is_trimmed():
        return all(replica.first_index == 2 for replica in cluster.get_group("events").replicas)

    wait_until(is_trimmed, "the record to be behind the log's base, where a start does not read it")
    cluster.stop()
    for shard in (DEFAULT_ID, tenant):
        replace_bytes(n3, shard, b"the true value", b"a false value!")
    replace_bytes(n3, CATALOG_ID, b"true-zone", b"fake-zone")
    replace_bytes(n3, events, b"a true record", b"a fake record", store="log", column=b"records")
    change_rows(n3, pair, lambda key, value: bytes(8) if key.startswith(b"\0t") else value)

    # While it has no room for a snapshot, it stays in quarantine.
    n3.flags += ["--max-snapshot-size", "1"]
    for node in cluster.nodes:
        node.settings["scrub-interval"] = "1s"
        node.start(wait=False)
    n1.wait_ready()
    n2.wait_ready()
    disputed = {"pair": (admin_pb2.REPAIR_NO_MAJORITY, ["n1", "n3"])}
    rebuilt = ("catalog", "default:0", "etcd:0", "events")
    wait_for_damage(
        cluster, disputed | dict.fromkeys(rebuilt, (admin_pb2.REPAIR_REBUILDING, ["n3"]))
    )
    wait_until(lambda: n3.read_log().count("found the replica here damaged") == 4, "quarantines")
    assert get_stale(n3) == b"the true value"
    assert read_records(n3, "events")[0] == b"a true record"
    assert cluster.find_leader("default:0") is not n3
    cluster.cli("safety", "default:0", exit_code=1)
    status = run_cli("status", "--endpoints", n2.address).stdout
    assert "damage was found in group default:0 on n3: rebuilding" in status
    assert "damage was found in group pair on n1,n3: no majority" in status
    assert Etcd(n1.channel).call("Status").errors[0].endswith("alarm:CORRUPT ")
    for path in ("/health", "/readyz"):
        with contextlib.closing(http.client.HTTPConnection(n1.address, timeout=30)) as probe:
            probe.request("GET", path)
            assert probe.getresponse().status == 200, "the sound replicas serve"

    n3.stop()
    report = run_cli("inspect", "--data-dir", n3.data_dir, exit_code=1).stdout
    assert report.count("quarantined") == 4
    n3.flags[-2:] = []
    n3.start()
    wait_for_damage(cluster, disputed | dict.fromkeys(rebuilt, (admin_pb2.REPAIR_MENDED, ["n3"])))
    assert read_records(n3, "pair") == [b"a true record"]

    def name_alarm(group):
        alarms = cluster.cli_json("alarm", "list")
        return f"id={next(alarm['id'] for alarm in alarms if alarm['group'] == group)}"

    operator = Operator(cluster, {r"Set id to that of the alarm of (\S+)\.": name_alarm})
    operator.run_section("recovery.md", "A replica that differs")
    assert "events" not in list_damage(cluster)
    operator.run_section("recovery.md", "No majority")
    wait_until(lambda: list_damage(cluster)["pair"][0] == admin_pb2.REPAIR_MENDED, "pair")
    cluster.cli("safety")
    n1.admin.DeleteGroup(admin_pb2.DeleteGroupRequest(name="pair", confirm=True), timeout=30)

    # A state that its machine cannot read.
    n2.stop()
    change_rows(n2, DEFAULT_ID, lambda key, value: b"\xff" if key == b"\1" else value)
    for _ in range(2):
        n2.start(wait=False)
        n2.wait_exit(69)
    assert f"exit code 69: the state of shard group {DEFAULT_ID} is damaged" in n2.read_log()
    assert n1.kv.Get(kv_pb2.GetRequest(key=b"k"), timeout=30).item.value == b"the true value"
    operator = Operator(cluster, {r"Start n2\.": n2.start}, {"dir": n2.data_dir})
    printed = operator.run_section("recovery.md", "A state machine that fails")
    assert f"group {DEFAULT_ID}: the state of shard group" in printed
    assert get_stale(n2) == b"the true value"
