"""The chart: what a real API server makes of it, and its pods as real containers."""

import json
import re
import ssl

import pytest
from containers import ROOT, run
from cryptography import x509
from kubelet import Kubelet
from kubernetes import CHART, IMAGE_VALUES, ApiServer, Release
from waiting import wait_until

EVERY_OPTION = [
    "existingSecret=mine,tls.existingSecret=mine-tls,tls.clientCertificates=true",
    "replicas=7,founders=5,clusterDomain=example.test,antiAffinity=preferred,hold={a-flotilla-1}",
    "image.pullSecrets={registry},nodeSelector.disk=fast,tolerations[0].operator=Exists",
    "priorityClassName=system-cluster-critical,podAnnotations.a=b,storage.className=fast",
    "service.type=LoadBalancer,service.annotations.a=b,settings.dead-after=30m",
    "backup.enabled=true,backup.existingClaim=mine,backup.tokenSecret=mine-token",
]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with ApiServer(tmp_path_factory.mktemp("apiserver")) as server:
        yield server


def test_the_chart_lints_and_names_this_version():
    run("helm", "lint", "--strict", CHART, IMAGE_VALUES, "--set=backup.enabled=true")
    version = re.search(r"project\(flotilla VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[
        1
    ]
    assert f"\nappVersion: {version}\n" in (CHART / "Chart.yaml").read_text()
    assert f"flotilla:{version}}}" in (ROOT / "deploy/compose.yaml").read_text()


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("image.repository=", "image.repository is required"),
        ("replicas=2", "cannot be below founders"),
        ("founders=1", "would found a second cluster"),
        ("replica=5", "'replica' not allowed"),
        ("hold={2}", "hold"),
        ("hold={n2}", "n2 is no pod of this release"),
    ],
)
def test_wrong_values_are_refused(value, cause):
    done = run("helm", "template", "a", CHART, IMAGE_VALUES, f"--set={value}", check=False)
    assert done.returncode != 0
    assert cause in done.stderr


def test_every_option_is_accepted_and_existing_secrets_replace_the_chart_s(server, tmp_path):
    release = Release(server, "options", "a")
    (tmp_path / "values.yaml").write_text("settings: {split-rate: 1000000, log-format: null}")
    release.helm(
        "install",
        "a",
        CHART,
        IMAGE_VALUES,
        f"--values={tmp_path}/values.yaml",
        *(f"--set={each}" for each in EVERY_OPTION),
    )
    assert [item["type"] for item in release.get("secrets")["items"]] == ["helm.sh/release.v1"]
    assert release.get("persistentvolumeclaims")["items"] == []
    spec = release.get("statefulsets", "a-flotilla")["spec"]
    pod = release.admit_pod("a-flotilla-0", spec["template"], ["data"])["spec"]
    sources = pod["volumes"][0]["projected"]["sources"]
    assert [source["secret"]["name"] for source in sources] == ["mine", "mine-tls"]
    assert "--split-rate=1000000" in pod["containers"][0]["args"]
    assert "log-format" not in str(pod["containers"][0]["args"])


def test_secrets_outlast_upgrades_and_an_uninstall_and_scaling_changes_no_pod(server):
    release = Release(server, "upgrades")

    def read_secrets():
        return release.read_secret("flotilla") | release.read_secret("flotilla-tls")

    release.apply("backup.enabled=true")
    secrets, spec = read_secrets(), release.get("statefulsets", "flotilla")["spec"]
    assert len(secrets["secret"]) > 40
    assert secrets["secret"] != secrets["admin-password"]
    assert spec["podManagementPolicy"] == "Parallel"
    assert spec["template"]["spec"]["affinity"]["podAntiAffinity"][
        "requiredDuringSchedulingIgnoredDuringExecution"
    ]
    headless = release.get("services", spec["serviceName"])["spec"]
    assert (headless["clusterIP"], headless["publishNotReadyAddresses"]) == ("None", True)
    budget = release.get("poddisruptionbudgets", "flotilla")["spec"]
    assert budget["maxUnavailable"] == 1

    job = release.get("cronjobs", "flotilla-backup")["spec"]["jobTemplate"]["spec"]
    clients = release.get("services", "flotilla")["spec"]
    for selector in headless["selector"], clients["selector"], budget["selector"]["matchLabels"]:
        assert selector.items() <= spec["template"]["metadata"]["labels"].items()
        assert not selector.items() <= job["template"]["metadata"]["labels"].items()

    release.apply("replicas=5", "hold={flotilla-1}")
    assert release.get("statefulsets", "flotilla")["spec"] == spec | {"replicas": 5}
    assert read_secrets() == secrets
    release.helm("uninstall", "flotilla")
    release.get("persistentvolumeclaims", "flotilla-backup")
    release.apply()
    assert read_secrets() == secrets


def read_served_names(pod, authority):
    text = ssl.get_server_certificate((pod.address, 7402), ca_certs=authority)
    extensions = x509.load_pem_x509_certificate(text.encode()).extensions
    return [
        str(name.value)
        for name in extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    ]


class Cluster:
    """The pods of a release, and the keys that it has acknowledged."""

    def __init__(self, kubelet):
        self.kubelet, self.release = kubelet, kubelet.release
        self.pods, self.written = {}, {}

    def start(self, *indexes):
        for index in indexes:
            self.pods[index] = self.kubelet.make_node_pod(index)
            self.pods[index].start_container()
        for index in indexes:
            self.pods[index].wait_ready()

    def flotilla(self, *words):
        return self.pods[0].container.flotilla(*words)

    def write(self, prefix):
        pairs = {f"{prefix}/{number}": f"value {number}" for number in range(40)}
        self.flotilla(
            "batch", "-k", "shop", *(f"put {key} '{value}'" for key, value in pairs.items())
        )
        self.written |= pairs

    def check_keys(self, index, keyspace="shop"):
        """Through that pod alone."""
        pairs = self.pods[index].container.flotilla(
            "scan", "-k", keyspace, "--endpoints=localhost:7400", "--no-direct"
        )
        assert {pair["key"]: pair["value"] for pair in pairs} == self.written

    def list_nodes(self):
        return {node["name"]: node for node in self.flotilla("node", "list")}

    def list_voters(self):
        return {name for group in self.flotilla("group", "list") for name in group["voters"]}


@pytest.fixture(scope="module")
def cluster(server, shared_network, tmp_path_factory):
    release = Release(server, "shop")
    release.apply(
        "resources.limits.memory=1536Mi,resources.requests.memory=1Gi",
        "settings.reload-interval=200ms,settings.balance-delay=1s,settings.balance-interval=200ms",
        "backup.enabled=true,backup.keep=1",
    )
    cluster = Cluster(Kubelet(release, shared_network, tmp_path_factory.mktemp("kubelet")))
    cluster.start(0, 1, 2)
    cluster.flotilla("keyspace", "create", "shop", "--hashed", "--shards=6")
    cluster.write("first")
    return cluster


@pytest.mark.usefixtures("network")
class TestPods:
    def test_they_are_locked_down_and_sized_by_their_limits(self, cluster):
        pod = cluster.pods[0]
        assert pod.passes("livenessProbe")
        assert pod.container.shell("id -u; stat -Lc %u:%a $FLOTILLA_PASSWORD_FILE").split() == [
            "7400",
            "0:440",
        ]
        for variables, cause in [
            ("-u FLOTILLA_USER -u FLOTILLA_PASSWORD_FILE", "UNAUTHENTICATED"),
            ("-u FLOTILLA_TLS_CA", "UNREACHABLE"),
        ]:
            done = pod.container.execute(
                "env",
                *variables.split(),
                "flotilla",
                "status",
                "--timeout=1s",
                "-ojson",
                check=False,
            )
            assert json.loads(done.stderr)["error"]["reason"] == cause
        messages = [json.loads(line)["message"] for line in pod.container.read_log().splitlines()]
        assert any(message.endswith("with 1 loop and a cache of 384MiB") for message in messages)

    def test_no_key_is_lost_to_a_kill_an_empty_volume_or_growing_and_shrinking(self, cluster):
        assert cluster.pods[1].container.end("KILL") == 137
        assert not cluster.pods[1].passes("livenessProbe")
        cluster.write("one-down")
        cluster.start(1)
        cluster.check_keys(1)

        old_id = cluster.list_nodes()["flotilla-2"]["id"]
        assert cluster.pods[2].container.end("TERM") == 0
        cluster.kubelet.delete_claim("data-flotilla-2")
        cluster.start(2)
        cluster.flotilla("node", "safe-to-stop", "flotilla-0", "--wait=2m")
        assert cluster.list_nodes()["flotilla-2"]["id"] != old_id
        cluster.write("replaced")

        cluster.release.apply("replicas=5")
        cluster.start(3, 4)
        wait_until(
            lambda: {"flotilla-3", "flotilla-4"} <= cluster.list_voters(), "replicas to spread", 120
        )
        cluster.write("five")
        cluster.check_keys(4)
        for index in 4, 3:
            cluster.flotilla("node", "remove", f"flotilla-{index}")
            assert cluster.pods.pop(index).container.wait() == 78
        cluster.release.apply("replicas=3")
        assert (
            set(cluster.list_nodes())
            == cluster.list_voters()
            == {f"flotilla-{index}" for index in range(3)}
        )
        cluster.write("three")
        cluster.check_keys(2)
        cluster.flotilla("safety")

    def test_a_renewed_secret_is_served_without_a_signal(self, cluster, tmp_path):
        pod, authority = cluster.pods[0], tmp_path / "ca.crt"
        authority.write_bytes(cluster.release.read_secret("flotilla-tls")["ca.crt"])
        names = {"db.example", "203.0.113.7"}
        assert not names & set(read_served_names(pod, authority))
        cluster.release.apply(f"tls.extraNames={{{','.join(names)}}}")
        pod.sync_volumes()
        wait_until(lambda: names <= set(read_served_names(pod, authority)), "the new certificate")
        cluster.check_keys(0)

    def test_the_job_keeps_the_latest_backup_and_it_restores(self, cluster):
        folder = cluster.kubelet.directory / "flotilla-backup"
        pod = cluster.kubelet.make_job_pod("flotilla-backup")
        others = {folder / "lost+found", folder / "other.flotilla.20200101T000000Z.backup"}
        for name in (
            "other.flotilla.20200101T000000Z.backup",
            "shop.flotilla.20200101T000000Z.backup",
        ):
            (folder / name).touch()
        assert pod.start_container().wait() == 0
        (backup,) = set(folder.iterdir()) - others
        assert all(path.exists() for path in others)
        with backup.open("rb") as file:
            run(
                "podman",
                "exec",
                "--interactive",
                cluster.pods[0].container.name,
                "flotilla",
                "restore",
                "-",
                "--keyspace=shop",
                "--as=restored",
                stdin=file,
            )
        cluster.check_keys(0, "restored")

    def test_a_held_pod_is_inspected_and_salvaged_when_the_others_are_lost(self, cluster):
        kubelet = cluster.kubelet
        cluster.flotilla("node", "safe-to-stop", "flotilla-1", "--wait=2m")
        for pod in cluster.pods.values():
            assert pod.container.end("TERM") == 0
        (kubelet.directory / "data-flotilla-0/data/stamp").write_text("damaged")
        pod = kubelet.make_node_pod(0)
        assert pod.start_init_container().wait() == 0
        assert pod.start_container().wait() == 65

        cluster.release.apply("hold={flotilla-0}")
        pod = cluster.pods[0] = kubelet.make_node_pod(0)
        holder = pod.start_init_container()
        inspect = "flotilla inspect --data-dir $FLOTILLA_DATA_DIR/set-aside/1 || echo exit $?"
        assert re.search(r"(?s)APPLIED.*exit 1", holder.shell(inspect))
        assert "kept" in holder.shell("flotilla recover --data-dir $FLOTILLA_DATA_DIR")
        assert holder.inspect()["State"]["Running"]

        cluster.release.apply("hold=null")
        pod.sync_volumes()
        assert holder.wait() == 0
        pod.start_container()
        pod.wait_ready()
        pod.container.execute("flotilla", "recover", "--fenced=flotilla-1,flotilla-2", "--yes")
        for index in 1, 2:
            kubelet.delete_claim(f"data-flotilla-{index}")
        cluster.start(1, 2)
        cluster.check_keys(2)
