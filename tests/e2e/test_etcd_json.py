"""etcd's JSON gateway and its probes, as curl and Python's own HTTP client use them."""

import base64
import contextlib
import http.client
import json
import subprocess

import pytest

from harness import Cluster, wait_until
from harness.access import LockedCluster
from harness.ports import HOST
from harness.real_etcd import ETCD_BINARY, RealEtcd
from harness.stubs import tenant_pb2
from harness.tls_proxy import Authority


def b64(text):
    return base64.b64encode(text.encode()).decode()


class Gateway:
    """One connection, which is kept alive."""

    def __init__(self, address):
        self.connection = http.client.HTTPConnection(address, timeout=30)

    def open(self, path, body=None, headers=()):
        text = json.dumps(body) if isinstance(body, dict) else body
        self.connection.request("GET" if body is None else "POST", path, text, dict(headers))
        return self.connection.getresponse()

    def call(self, path, body=None, headers=()):
        response = self.open(path, body, headers)
        text = response.read().decode()
        is_json = response.headers["content-type"] == "application/json"
        return response.status, json.loads(text) if is_json else text

    def close(self):
        self.connection.close()


def connect(server):
    return contextlib.closing(Gateway(server.address))


@pytest.fixture(scope="module")
def lone(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("lone"), 1) as cluster:
        cluster.start()
        yield cluster


@pytest.fixture
def gateway(lone):
    with connect(lone[0]) as opened:
        yield opened


def add_tenant(cluster, name):
    """Returns its address, for a cluster of one node."""
    port = cluster.ports.take()
    cluster.cli("keyspace", "create", name, "--etcd")
    cluster.cli("keyspace", "select", name, "--port", str(port))
    cluster[0].wait_for_log(f"serving the etcd clients of keyspace '{name}'")
    return f"{HOST}:{port}"


def without_ids(value):
    """What is the same on any server. etcd 3.6 no longer repeats `message` as `error`."""
    if isinstance(value, dict):
        differing = {"cluster_id", "member_id", "raft_term"}
        differing |= {"error"} if "message" in value else set()
        return {key: without_ids(item) for key, item in value.items() if key not in differing}
    return [without_ids(item) for item in value] if isinstance(value, list) else value


A, B, END = b64("a"), b64("b"), b64("z")
PUT_B = {"request_put": {"key": B, "value": "+/8=", "lease": "-7"}}
CREATE_B = {"compare": [{"key": B, "target": "CREATE", "create_revision": 0}], "success": [PUT_B]}
CALLS = [
    ("/v3/kv/range", {"key": A}),
    ("/v3/kv/put", {"key": A, "value": b64("1"), "unknown": [{}]}),
    ("/v3beta/kv/put", {"key": A, "prevKv": True}),
    ("/v3/lease/grant", {"ID": -7, "TTL": "600"}),
    ("/v3/lease/grant", {"ID": -7, "TTL": 600}),
    ("/v3/lease/keepalive", {"ID": "-7"}),
    ("/v3/lease/keepalive", {"ID": "8"}),
    ("/v3/kv/lease/timetolive", {"ID": "8"}),
    ("/v3/lease/leases", ""),
    ("/v3/kv/txn", CREATE_B),
    ("/v3/kv/txn", CREATE_B | {"failure": [{"request_range": {"key": B}}]}),
    ("/v3/kv/range", {"key": A, "range_end": END, "limit": 1, "sort_order": "DESCEND"}),
    ("/v3/kv/range", {"key": A, "range_end": END, "count_only": True, "revision": "2"}),
    ("/v3/kv/range", {"key": A, "revision": 99}),
    ("/v3/kv/put", {"key": A, "lease": 8}),
    ("/v3/kv/put", {}),
    ("/v3/kv/deleterange", {"key": A, "prev_kv": True}),
    ("/v3/lease/revoke", {"ID": -7}),
    ("/v3/kv/compaction", {"revision": 2}),
    ("/v3/kv/range", {"key": A, "revision": 1}),
    ("/v3/auth/authenticate", {"name": "nobody", "password": "x"}),
]
WATCHES = [
    ({"key": B, "start_revision": 3, "prev_kv": True}, 2),
    ({"key": A, "range_end": END, "start_revision": "3", "filters": ["NOPUT"], "watch_id": 5}, 2),
]


def read_events(gateway, request, count):
    """Its first response, and then so many events, however they are grouped."""
    response = gateway.open("/v3/watch", {"create_request": request})
    assert response.headers["transfer-encoding"] == "chunked"
    created, events = json.loads(response.readline()), []
    while len(events) < count:
        events += json.loads(response.readline())["result"]["events"]
    gateway.close()
    return without_ids(created), events


@pytest.mark.skipif(ETCD_BINARY is None, reason="etcd is not installed")
def test_replies_are_those_of_a_real_etcd(lone, name, tmp_path):
    with RealEtcd(tmp_path) as real, contextlib.closing(Gateway(add_tenant(lone, name))) as ours:
        real.start()
        with connect(real) as theirs:
            for path, body in CALLS:
                status, reply = theirs.call(path, body)
                # etcd 3.4 gives FAILED_PRECONDITION another status than later releases do.
                wanted = [400 if status == 412 else status, reply]
                assert without_ids([*ours.call(path, body)]) == without_ids(wanted), (path, body)
            for request, count in WATCHES:
                assert read_events(ours, request, count) == read_events(theirs, request, count)


def test_a_failure_has_the_members_of_every_release(gateway):
    text = "etcdserver: key is not provided"
    assert gateway.call("/v3/kv/put", {}) == (400, {"error": text, "code": 3, "message": text})
    text = "`ID` must be a whole number of 64 bits"
    error = {"grpc_code": 3, "http_code": 400, "code": 3, "message": text}
    assert gateway.call("/v3/lease/keepalive", {"ID": "x"}) == (400, {"error": error})


@pytest.mark.parametrize(
    ("path", "body", "headers", "status", "text"),
    [
        ("/v3/kv/put", '{"key": ', {}, 400, "the JSON is malformed"),
        ("/v3/kv/put", {"key": "a key!"}, {}, 400, "`key` must be a string of base64"),
        ("/v3/kv/put", {"key": A, "value": "A" * (2200 << 10)}, {}, 400, "request is too large"),
        ("/v3/kv/put", "", {"Content-Length": str(5 << 20)}, 429, "over the size limit"),
        ("/v3/kv/put", {"key": A}, {"Origin": "http://localhost"}, 403, "a web page cannot"),
        ("/v3/kv/put", None, {}, 405, "Method Not Allowed"),
        ("/v2/keys", None, {}, 404, "Not Found"),
        ("/v3/cluster/member/add", {}, {}, 501, "flotilla "),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_request_is_told_why(gateway, path, body, headers, status, text):
    found = gateway.call(path, body, headers)
    assert found[0] == status
    assert text in str(found[1])


def test_a_watch_takes_requests_while_it_answers(lone, gateway, name):
    with connect(lone[0]) as watcher:
        watcher.connection.putrequest("POST", "/v3/watch")
        watcher.connection.putheader("Transfer-Encoding", "chunked")
        watcher.connection.endheaders()

        def send(text):
            watcher.connection.sock.sendall(f"{len(text):x}\r\n{text}\r\n".encode())

        send(json.dumps({"create_request": {"key": b64(name)}}) + '\n{"cancel_')
        response = watcher.connection.getresponse()
        assert json.loads(response.readline())["result"]["created"]
        gateway.call("/v3/kv/put", {"key": b64(name), "value": A})
        assert json.loads(response.readline())["result"]["events"][0]["kv"]["value"] == A
        send('request": {}}')
        assert json.loads(response.readline())["result"]["canceled"]
        send("nonsense")
        assert "JSON object" in json.loads(response.read())["error"]["message"]


@pytest.fixture(scope="module")
def tls_tenant(tmp_path_factory):
    with LockedCluster(tmp_path_factory.mktemp("tls"), 1) as cluster:
        cluster.start()
        address = add_tenant(cluster, "tls")
        own = Authority(cluster.directory / "own")
        cluster.cli(
            "keyspace", "select", "tls", "--issuer", own.certificate, "--common-names", "pg"
        )
        yield cluster, address, own.issue("pg")


@pytest.mark.parametrize(
    ("options", "version"), [([], "2"), (["--http1.1"], "1.1"), (["--no-alpn"], "1.1")]
)
def test_curl_under_tls_gets_its_version_of_http(tls_tenant, options, version):
    cluster, address, (certificate, key) = tls_tenant
    authority = cluster.authority.certificate

    def curl(path, body, *more):
        command = ["curl", "-sS", "--cacert", authority, "-w", "\n%{http_version} %{http_code}"]
        command += [*options, *more, "--data-binary", "@-", f"https://{address}/v3/{path}"]
        output = subprocess.run(
            command, input=json.dumps(body), capture_output=True, text=True, check=True, timeout=30
        ).stdout
        text, outcome = output.rsplit("\n", 1)
        assert outcome.split()[0] == version
        return int(outcome.split()[1]), json.loads(text)

    user = ["-H", f"Authorization: Bearer {cluster.admin_token}"]
    value = b64(version * 300_000)
    assert curl("kv/put", {"key": A, "value": value}, *user, "-H", "Expect: 100-continue")[0] == 200
    assert curl("kv/range", {"key": A}, *user)[1]["kvs"][0]["value"] == value
    assert "header" in curl("lease/keepalive", {"ID": 1}, *user)[1]["result"]
    assert curl("kv/range", {"key": A})[0] == 401
    assert curl("kv/range", {"key": A}, "--cert", certificate, "--key", key)[1]["count"] == "1"


def test_the_version_is_the_one_that_status_gives(gateway):
    version = gateway.call("/version")[1]
    assert version["etcdserver"] == gateway.call("/v3/maintenance/status", {})[1]["version"]
    assert version["etcdcluster"].split(".")[:2] == version["etcdserver"].split(".")[:2]


HEALTHY = (200, {"health": "true", "reason": ""})
PROBES = ("/health", "/readyz", "/livez")


def test_health_tells_of_the_alarms_of_its_own_tenant(lone, gateway, name):
    with contextlib.closing(Gateway(add_tenant(lone, name))) as full:
        assert full.call("/health") == HEALTHY
        full.call("/v3/kv/put", {"key": A, "value": "A" * (1800 << 10)})
        lone.cli("quota", "set", "1MiB", "--keyspace", name)
        alarmed = (503, {"health": "false", "reason": "ALARM NOSPACE"})
        wait_until(lambda: full.call("/health") == alarmed, "the alarm")
        assert full.call("/health?exclude=CORRUPT&exclude=NOSPACE") == HEALTHY
        assert full.call("/readyz") == (200, "ok\n")
    assert gateway.call("/health") == HEALTHY


def test_a_tenant_at_the_bound_of_its_rate_is_healthy(lone, name):
    with contextlib.closing(Gateway(add_tenant(lone, name))) as busy:
        lone[0].admin.SetTenantQuota(
            tenant_pb2.SetTenantQuotaRequest(keyspace=name, max_request_rate=1)
        )
        wait_until(lambda: busy.call("/v3/kv/range", {"key": A})[0] == 429, "the bound")
        assert [busy.call(path)[0] for path in PROBES] == [200, 200, 200]


def test_probes_make_no_keyspace_and_ask_the_catalog_instead(make_cluster):
    cluster = make_cluster(2, loops=1)
    with connect(cluster[0]) as gateway:
        assert [gateway.call(path)[0] for path in PROBES] == [200, 200, 200]
        assert [each["name"] for each in cluster.cli_json("keyspace", "list")] == ["default"]
        cluster[1].kill()
        assert gateway.call("/readyz") == (503, "RAFT NO LEADER\n")
        assert gateway.call("/livez") == (200, "ok\n")


def test_health_and_readiness_need_a_quorum_and_a_stop_ends_watches(make_cluster):
    cluster = make_cluster(2, loops=1)
    with connect(cluster[0]) as gateway, connect(cluster[1]) as watcher:
        assert gateway.call("/v3/kv/put", {"key": A})[0] == 200
        assert gateway.call("/health") == HEALTHY
        watch = watcher.open("/v3/watch", {"create_request": {"key": A}})
        assert json.loads(watch.readline())["result"]["created"]
        cluster[1].stop()
        assert json.loads(watch.read())["error"]["message"] == "etcdserver: server stopped"

        assert gateway.call("/health") == (503, {"health": "false", "reason": "RAFT NO LEADER"})
        assert gateway.call("/readyz") == (503, "RAFT NO LEADER\n")
        assert gateway.call("/health?serializable=true") == HEALTHY
        assert gateway.call("/livez") == (200, "ok\n")
