"""Two real kube-apiservers, each on a tenant of one cluster."""

import contextlib
import json
import re
import urllib.parse

import pytest

from harness import wait_until
from harness.access import LockedCluster
from harness.apiserver import ApiError, KubeApiServer
from harness.tls_proxy import Authority

pytestmark = pytest.mark.kubernetes

# Secrets and events are listed and watched in the store, and the rest in the server's cache.
SECRETS, MAPS, EVENTS = (
    f"api/v1/namespaces/default/{kind}" for kind in ("secrets", "configmaps", "events")
)
DEFINITIONS = "apis/apiextensions.k8s.io/v1/customresourcedefinitions"
SHIPS = "apis/example.test/v1/ships"
SHIP_DEFINITION = {
    "metadata": {"name": "ships.example.test"},
    "spec": {
        "group": "example.test",
        "scope": "Cluster",
        "names": {"plural": "ships", "kind": "Ship"},
        "versions": [
            {
                "name": "v1",
                "served": True,
                "storage": True,
                "schema": {"openAPIV3Schema": {"type": "object"}},
            }
        ],
    },
}
CLIENT_NAME = "kube-apiserver-etcd-client"
GONE = 410


def get_names(items):
    return [item["metadata"]["name"] for item in items]


def get_code(call, *arguments, **options):
    try:
        call(*arguments, **options)
    except ApiError as error:
        return error.code
    return 200


class ControlPlane(KubeApiServer):
    def get(self, path, **query):
        return json.loads(self.call("GET", f"{path}?{urllib.parse.urlencode(query)}"))

    def create(self, path, name, **fields):
        """As a controller does: again after the server's error, which may hide a success."""
        body = {"metadata": {"name": name}, **fields}
        codes = []

        def is_answered():
            codes.append(get_code(self.call, "POST", path, body))
            return codes[-1] < 500

        wait_until(is_answered, f"{name} to be created")
        assert codes[-1] == 200 or (codes[-1] == 409 and len(codes) > 1), codes

    def turn_page(self, path, page):
        return self.get(path, limit=5, **{"continue": page["metadata"]["continue"]})

    def list_from(self, path, page):
        """The names on this page and those that follow."""
        names = get_names(page["items"])
        while page["metadata"].get("continue"):
            left_count = page["metadata"]["remainingItemCount"]
            page = self.turn_page(path, page)
            assert len(page["items"]) == min(left_count, 5)
            names += get_names(page["items"])
        return names

    def list(self, path):
        """None while the server cannot answer, as when it fills its cache anew."""
        with contextlib.suppress(ApiError):
            return self.list_from(path, self.get(path, limit=5))
        return None

    def watch(self, path, page):
        version = page["metadata"]["resourceVersion"]
        return self.open("GET", f"{path}?watch=1&resourceVersion={version}")


def read_events(watch, count):
    events = [json.loads(watch.readline()) for _ in range(count)]
    return [(event["type"], event["object"]["metadata"].get("name")) for event in events]


@pytest.fixture
def cluster(tmp_path):
    with LockedCluster(tmp_path) as made:
        made.start()
        yield made


def make_control_plane(cluster, name, compaction_interval):
    """Its authority and its certificate have the names that kubeadm gives in every cluster."""
    directory = cluster.directory / name
    directory.mkdir()
    own = Authority(directory / "etcd-ca")
    certificate, key = own.issue(CLIENT_NAME)
    selector = {"issuer": own.certificate.read_text(), "name": CLIENT_NAME}
    cluster.create_keyspace(name, etcd=True, selectors={"certificates": [selector]})
    flags = [
        f"--etcd-servers={','.join(f'https://{node.address}' for node in cluster.nodes)}",
        f"--etcd-cafile={cluster.authority.certificate}",
        f"--etcd-certfile={certificate}",
        f"--etcd-keyfile={key}",
        f"--etcd-compaction-interval={compaction_interval}",
        "--event-ttl=3s",
        "--watch-cache-sizes=secrets#0",
    ]
    return ControlPlane(
        directory, cluster.ports.take(), own.certificate, own.leaf, own.leaf_key, flags
    )


@pytest.fixture
def planes(cluster):
    """By the names of their tenants: `c` compacts its history, and `k` keeps it."""
    with (
        make_control_plane(cluster, "c", "1s") as compacting,
        make_control_plane(cluster, "k", "0") as keeping,
    ):
        for plane in (compacting, keeping):
            wait_until(plane.is_ready, f"the server that logs in {plane.log_path}", 120)
        yield {"c": compacting, "k": keeping}


def test_two_control_planes_outlive_a_node_and_one_is_restored(cluster, planes, tmp_path):
    compacting, keeping = planes["c"], planes["k"]
    for name in planes:
        cluster.cli("group", "transfer", f"{name}:0", "--to", "n3")
    early = {letter: [f"{letter}-{i:02}" for i in range(0, 24, 2)] for letter in planes}
    late = {letter: [f"{letter}-{i:02}" for i in range(1, 24, 2)] for letter in planes}

    def create_all(names, start=0, end=None):
        for letter, plane in planes.items():
            for name in names[letter][start:end]:
                plane.create(SECRETS, name)
                plane.create(MAPS, name)

    # Each has its own objects and kinds.
    compacting.call("POST", DEFINITIONS, SHIP_DEFINITION)
    create_all(early)
    wait_until(lambda: compacting.list(SHIPS) == [], "the custom resource")
    compacting.create(SHIPS, "beagle", apiVersion="example.test/v1", kind="Ship")
    assert get_code(keeping.get, SHIPS) == 404
    assert keeping.list(DEFINITIONS) == []
    cluster.cli("backup", tmp_path / "early", "--keyspace", "k")

    # Lists and watches are under way, and events wait to expire, when both lose their leader.
    pages = {letter: plane.get(SECRETS, limit=5) for letter, plane in planes.items()}
    with keeping.watch(SECRETS, pages["k"]) as stored, keeping.watch(MAPS, pages["k"]) as cached:
        create_all(late, end=4)
        later_page = compacting.get(SECRETS, limit=5)
        for plane in planes.values():
            event = {"metadata": {"name": "e"}, "involvedObject": {"namespace": "default"}}
            plane.call("POST", EVENTS, event)
        expiring = keeping.watch(EVENTS, pages["k"])
        cluster["n3"].kill()
        create_all(late, start=4)
        keeping.call("DELETE", f"{SECRETS}/k-22")
        additions = [("ADDED", name) for name in late["k"]]
        assert read_events(stored, 13) == [*additions, ("DELETED", "k-22")]
        assert read_events(cached, 12) == additions
    with expiring:
        assert read_events(expiring, 2) == [("ADDED", "e"), ("DELETED", "e")]
    wait_until(lambda: compacting.list(EVENTS) == [], "the event to expire")

    # One compacts its history, and the other's is untouched.
    wait_until(lambda: get_code(compacting.turn_page, SECRETS, later_page) == GONE, "a compaction")
    with compacting.watch(SECRETS, pages["c"]) as watch:
        assert json.loads(watch.readline())["object"]["code"] == GONE
    assert keeping.list_from(SECRETS, pages["k"]) == early["k"]

    for path in (SECRETS, MAPS):
        assert wait_until(lambda p=path: compacting.list(p), "a list") == sorted(
            early["c"] + late["c"]
        )
    assert wait_until(lambda: compacting.list(SHIPS), "a list") == ["beagle"]

    # The last write was to another kind, so only a progress reply lets the cache answer.
    assert keeping.list(MAPS) == sorted(early["k"] + late["k"])
    reads = r'consistent_read_total\{fallback="(\w+)",.*resource="configmaps",success="(\w+)"'
    assert re.findall(reads, keeping.call("GET", "metrics").decode()) == [("false", "true")]

    # After a restore the server's cache holds what is gone, and must find that out by itself.
    page = keeping.get(SECRETS, limit=5)
    cluster.cli("restore", tmp_path / "early", "--in-place", "--yes")

    def is_cache_restored():
        with contextlib.suppress(ApiError):
            return get_names(keeping.get(MAPS, resourceVersion=0)["items"]) == early["k"]
        return False

    wait_until(is_cache_restored, "the cache to be filled anew")
    assert get_code(keeping.turn_page, SECRETS, page) == GONE
    with keeping.watch(MAPS, keeping.get(MAPS)) as watch:
        keeping.create(MAPS, "k-01")
        assert read_events(watch, 1) == [("ADDED", "k-01")]
