"""The Admin service over HTTP: its routes, their description, and what the port refuses."""

import concurrent.futures
import json
import re
import socket

import jsonschema
import openapi_spec_validator
import pytest
import yaml

import openapi
from harness import wait_until
from harness.manual import Operator, get_blocks
from harness.web import ask


@pytest.fixture(scope="module")
def description():
    return yaml.load(openapi.PATH.read_text(), yaml.CSafeLoader)


def close_objects(schema):
    """The same, but a field that it does not name is an error."""
    if isinstance(schema, list):
        return list(map(close_objects, schema))
    if not isinstance(schema, dict):
        return schema
    closed = {key: close_objects(value) for key, value in schema.items()}
    return closed | ({"additionalProperties": False} if "properties" in schema else {})


class DescribedClient:
    """Holds each body and each answer to the OpenAPI file."""

    def __init__(self, node, description):
        self.node = node
        self.description = close_objects(description)
        paths = description["paths"]
        self.untried = {(method.upper(), path) for path in paths for method in paths[path]}

    def check(self, value, holder):
        schema = holder["content"]["application/json"]["schema"]
        root = schema | {"components": self.description["components"]}
        jsonschema.Draft202012Validator(root).validate(value)

    def __call__(self, method, path, name=None, body=None, *, query="", status=200):
        operation = self.description["paths"][path][method.lower()]
        answer = ask(self.node, method, f"{path.format(name=name)}?timeout=30s&{query}", body)
        assert answer.status == status, answer.body
        if body is not None:
            self.check(body, operation["requestBody"])
        failure = self.description["components"]["responses"]["Failure"]
        self.check(answer.json, operation["responses"]["200"] if status == 200 else failure)
        self.untried.discard((method, path))
        return answer.json


def test_the_openapi_file_is_sound_and_describes_the_routes_that_are_served(cluster, description):
    served = openapi.describe(ask(cluster[0], "GET", "/v1").json["routes"])
    assert description == served, "run tests/e2e/openapi.py"
    openapi_spec_validator.validate(description)


def try_group_routes(call, cluster):
    group = "/v1/groups/{name}"
    made = call("POST", "/v1/groups", body={"name": "events", "voters": ["n1", "n2"]})["group"]
    assert (made["kind"], made["voters"]) == ("log", ["n1", "n2"])
    cluster.cli("log", "append", "events", "a secret record")

    lineage = {"expected_lineage": made["lineage"]}
    grown = call("POST", f"{group}/members", "events", {"add_learner": "n3"} | lineage)
    assert grown["reached"] and grown["group"]["learners"] == ["n3"]
    assert call("POST", f"{group}/transfer", "events", {"node": "n2"})["leader"] == "n2"
    assert cluster.get_group("events").group.leader == "n2"
    assert call("POST", f"{group}/election", "events", {"node": "n1"})["replica"]["node"] == "n1"
    timing = call("POST", f"{group}/timing", "events", {"heartbeat_ms": 120})["timing"]
    assert timing["heartbeat_ms"] == 120
    assert call("POST", f"{group}/quota", "events", {"quota_bytes": 1})["reached"]
    alarm = wait_until(lambda: call("GET", "/v1/alarms")["alarms"], "an alarm")[0]
    assert call("POST", f"{group}/clear-alarm", "events", {"id": alarm["id"]})["cleared"]
    assert call("POST", f"{group}/placement", "events", {"manual": True})["reached"]

    status = call("GET", group, "events")
    assert [replica["node"] for replica in status["replicas"]] == ["n1", "n2", "n3"]
    assert status["source"] == cluster.cli_json("group", "status", "events")["source"]
    assert call("GET", f"{group}/safety", "events")["groups"][0]["verdict"] == "pass"

    entries = call("GET", f"{group}/entries", "events", query="node=n3")
    kinds = [entry["kind"] for entry in entries["entries"]]
    assert kinds[:3] == ["term_start", "command", "configuration"]
    assert "secret" not in str(entries)
    second = call("GET", f"{group}/entries", "events", query="from_index=2&limit=1")["entries"]
    assert second == entries["entries"][1:2]
    events = [e for e in call("GET", f"{group}/events", "events")["events"] if e["node"] == "n3"]
    assert [event["leader"] for event in events if event["leader"]][:2] == ["n1", "n2"]

    assert call("DELETE", group, "events", status=409)["error"]["reason"] == "PRECONDITION_FAILED"
    assert call("DELETE", group, "events", query="confirm=true")["id"] == made["id"]
    assert call("GET", group, "events", status=404)["error"]["reason"] == "NOT_FOUND"


def try_keyspace_routes(call, cluster):
    keyspace = "/v1/keyspaces/{name}"
    boundary = {"base64": "/w=="}
    call("POST", "/v1/keyspaces", body={"name": "users", "split_at": ["é", boundary]})
    shards = call("GET", keyspace, "users")["shards"]
    assert [shard["range_start"] for shard in shards] == ["", "é", boundary]
    assert call("POST", f"{keyspace}/split", "users", {"key": "m"})["upper"]["range_start"] == "m"
    cluster.cli("batch", "-k", "users", stdin="".join(f"put a{i} x\n" for i in range(20)))
    lowest = shards[0]["group"]["name"]
    assert call("POST", "/v1/groups/{name}/split", lowest, {})["changed"]
    for replica in call("POST", "/v1/groups/{name}/snapshot", lowest, {})["replicas"]:
        assert replica["flushed_index"] > replica["first_index"]
    wait_until(lambda: all(one.quiet for one in cluster.get_group(lowest).replicas), "quiet")
    for replica in call("POST", "/v1/groups/{name}/compact", lowest, {})["replicas"]:
        assert replica["first_index"] == replica["flushed_index"] == replica["last_index"]
    assert len(call("GET", "/v1/map", query="prefix=users:")["groups"]) == 5
    assert call("POST", f"{keyspace}/timing", "users", {"heartbeat_ms": 120})["group_count"] == 5
    assert call("POST", f"{keyspace}/quota", "users", {"quota_bytes": str(2**60)})["reached"]
    assert call("POST", f"{keyspace}/placement", "users", {"replicas": 3})["reached"]

    first = call("GET", "/v1/groups", query="kind=kv&page_size=2")
    rest = call("GET", "/v1/groups", query=f"kind=kv&page_token={first['next_page_token']}")
    assert (len(first["groups"]), len(rest["groups"]), rest["next_page_token"]) == (2, 4, "")
    assert rest["groups"][0]["quota_bytes"] == str(2**60)
    call("DELETE", keyspace, "users", query="confirm=true")

    selectors = {"server_names": ["old.example"]}
    call("POST", "/v1/keyspaces", body={"name": "shop", "etcd": True, "selectors": selectors})
    change = {"remove": selectors, "add": {"server_names": ["new.example"]}}
    changed = call("POST", f"{keyspace}/selectors", "shop", change)["selectors"]
    assert changed["server_names"] == ["new.example"]
    assert call("GET", keyspace, "shop")["keyspace"]["selectors"] == changed
    call("DELETE", keyspace, "shop", query="confirm=true")
    assert [item["name"] for item in call("GET", "/v1/keyspaces")["keyspaces"]] == ["default"]


def try_cluster_routes(call):
    node = "/v1/nodes/{name}"
    assert call("GET", "/v1/status")["live_node_count"] == 3
    assert [item["name"] for item in call("GET", "/v1/nodes")["nodes"]] == ["n1", "n2", "n3"]
    assert {group["verdict"] for group in call("GET", "/v1/safety")["groups"]} == {"pass"}
    assert not call("GET", "/v1/safe-to-stop", query="nodes=n1&nodes=n2")["safe"]
    call("POST", "/v1/tenants", body={"keyspace": "default", "max_bytes": 9})
    assert call("GET", "/v1/tenants")["tenants"][0]["max_bytes"] == 9
    assert call("POST", "/v1/balance", body={"paused": True})["paused"]
    assert call("GET", "/v1/balance")["paused"]
    assert not call("POST", f"{node}/drain", "n1", {"undo": True})["node"]["draining"]
    assert "alarm" in str(call("POST", f"{node}/clear-alarm", "n1", {"id": 1}, status=409))
    assert "live" in str(call("DELETE", node, "n1", query="force=true", status=409))


def test_every_route_does_its_job_and_answers_as_described(make_cluster, description):
    cluster = make_cluster(start=False)
    for node in cluster.nodes:
        node.settings["balance-interval"] = "1h"
    cluster.start()
    call = DescribedClient(cluster[2], description)
    try_group_routes(call, cluster)
    try_keyspace_routes(call, cluster)
    try_cluster_routes(call)
    assert not call.untried

    printed = Operator(cluster).run(
        "".join(get_blocks("http.md")).replace("127.0.0.1:7402", cluster[0].http_address)
    )
    assert '"leader":"n2"' in printed


BAD_REQUESTS = [
    ("GET /v1/group", None, 404, "GET /v1 lists the routes"),
    ("GET /v1/groups/", None, 404, "no such path"),
    ("GET /v1/groups/catalog/transfer", None, 405, "takes POST"),
    ("PUT /v1/groups", None, 405, "takes GET, POST"),
    ("GET /v1/groups?pagesize=1", None, 400, "did you mean `page_size`?"),
    ("GET /v1/groups?page_size=-1", None, 400, "`page_size` must be a whole number"),
    ("GET /v1/groups?page_size=4294967296", None, 400, "`page_size` must be a whole number"),
    ("GET /v1/groups?page_size=1&page_size=2", None, 400, "`page_size` must be"),
    ("GET /v1/groups?kind=shard", None, 400, "one of unspecified, catalog, kv, log"),
    ("GET /v1/groups?page_token=%ff", None, 400, "not UTF-8"),
    ("GET /v1/groups?page_token=a%00", None, 400, "without a NUL"),
    ("GET /v1/groups?timeout=2m", None, 400, "from 1ms to 1m"),
    ("GET /v1/groups/catalog?name=other", None, 400, "given by the path"),
    ("GET /v1/groups/a%0d%0ab", None, 400, "name"),
    ("GET /v1/nodes?include_retired=yes", None, 400, "true or false"),
    ("POST /v1/groups", b'{"name": "a",\n}', 400, "line 2, column 1"),
    ("POST /v1/groups", b'{"name": "a", "name": "b"}', 400, "duplicate"),
    ("POST /v1/groups", b"[" * 5000, 400, "not JSON"),
    ("POST /v1/groups", b"[]", 400, "must be a JSON object"),
    ("POST /v1/groups", {"name": 7}, 400, "`name` must be a string"),
    ("POST /v1/groups", {"replicas": 1.5}, 400, "whole number"),
    ("POST /v1/groups", {"retention": 5}, 400, "`retention` must be an object"),
    ("POST /v1/groups", {"voters": [None]}, 400, "`voters` must be a string"),
    ("POST /v1/groups", {"expected_cluster_id": 5}, 400, "16 hex digits"),
    ("POST /v1/groups", {"é" * 200: 1}, 400, "has no field"),
    ("POST /v1/keyspaces", {"split_at": [{"base64": "?"}]}, 400, "base64"),
    ("POST /v1/groups/catalog/timing", {"cluster": True}, 400, "exclude each other"),
]


def test_a_bad_request_is_told_its_cause(cluster):
    for line, body, status, cause in BAD_REQUESTS:
        answer = ask(cluster[0], *line.split(), body)
        assert answer.status == status, (line, answer.body)
        assert cause in answer.json["error"]["message"], line
    assert ask(cluster[0], "GET", "/v1/groups/a%00b").status == 400
    assert ask(cluster[0], "POST", "/v1/groups", b" " * 600_000).status == 413


def test_a_page_from_another_origin_triggers_nothing(cluster, name):
    node, body = cluster[0], {"name": name}
    rebound = f"site.example:{node.http_port}"
    for headers in [
        {"Origin": "http://site.example"},
        {"Origin": "null"},
        {"Origin": f"http://127.0.0.1:{node.port}"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site", "Origin": f"http://{node.http_address}"},
        {"Host": rebound, "Origin": f"http://{rebound}"},
        {"Host": rebound},
    ]:
        assert ask(node, "POST", "/v1/groups", body, headers=headers).status == 403, headers
        assert ask(node, "GET", "/v1/safety", headers=headers).status == 403, headers
    form = {"Content-Type": "text/plain"}
    assert ask(node, "POST", "/v1/groups", body, headers=form).status == 400
    asking = {"Origin": "http://site.example", "Access-Control-Request-Method": "POST"}
    assert "Access-Control" not in str(ask(node, "OPTIONS", "/v1/groups", headers=asking).headers)
    assert ask(node, "GET", f"/v1/groups/{name}").status == 404

    for host in (node.http_address, f"localhost:{node.http_port}"):
        own = {"Host": host, "Origin": f"http://{host}"}
        assert ask(node, "POST", "/v1/groups", body, headers=own).status == 200


def test_one_connection_carries_requests_in_order_however_they_are_cut(cluster, name):
    body = b"\xef\xbb\xbf" + json.dumps({"name": name}).encode()
    chunked = b"".join(b"1\r\n%c\r\n" % byte for byte in body) + b"0\r\nTrailer: x\r\n\r\n"
    with socket.create_connection(("127.0.0.1", cluster[0].http_port), timeout=30) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        head = b"POST /v1/groups HTTP/1.1\r\nEmpty:\r\nTransfer-Encoding: chunked\r\n"
        for byte in head + b"Expect: 100-continue\r\n\r\n":
            connection.sendall(bytes([byte]))
        assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(
            chunked
            + b"HEAD /v1/status HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n"
            + b"GET /other HTTP/1.1\r\n\r\n"
            + f"GET /v1/groups/{name} HTTP/1.1\r\n\r\n".encode()
        )
        connection.shutdown(socket.SHUT_WR)
        with connection.makefile("rb") as answers:
            text = answers.read()
    assert re.findall(rb"HTTP/1.1 (\d+)", text) == [b"200", b"200", b"404", b"200"]
    assert b"node_count" not in text
    assert json.loads(text.splitlines()[-1])["group"]["name"] == name


@pytest.mark.threads
def test_calls_that_wait_are_bounded_and_end_when_their_node_stops(make_cluster):
    cluster = make_cluster()
    cluster[1].kill()
    cluster[2].kill()
    with socket.create_connection(("127.0.0.1", cluster[0].http_port)) as deserter:
        deserter.sendall(b"POST /v1/groups?name=deserted&timeout=1m HTTP/1.1\r\n\r\n")
    with concurrent.futures.ThreadPoolExecutor(140) as pool:
        calls = [
            pool.submit(ask, cluster[0], "POST", "/v1/groups?timeout=1m", {"name": f"g{i}"})
            for i in range(140)
        ]
        wait_until(lambda: sum(call.done() for call in calls) >= 13, "the excess to be refused")
        assert {call.result().status for call in calls if call.done()} == {429}
        assert cluster[0].http_get("/healthz")[0] == 200
        cluster[0].stop()
    reasons = {call.result().json["error"]["reason"] for call in calls}
    assert reasons <= {"OVERLOADED", "CLOSED", "NO_QUORUM", "OUTCOME_UNKNOWN"}
