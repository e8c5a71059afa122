"""A real kube-apiserver on a real etcd, with no controller, scheduler or kubelet, and Helm."""

import base64
import json
import subprocess

from apiserver import KubeApiServer
from containers import IMAGE, ROOT, run
from waiting import wait_until

CHART = ROOT / "deploy/helm/flotilla"
IMAGE_VALUES = "--set=image.repository={},image.tag={}".format(*IMAGE.split(":"))
GROUPS = {
    "statefulsets": "apis/apps/v1",
    "cronjobs": "apis/batch/v1",
    "poddisruptionbudgets": "apis/policy/v1",
}


class ApiServer(KubeApiServer):
    def __init__(self, directory):
        self._directory = directory
        run(ROOT / "deploy/make-credentials", directory / "credentials", "localhost")
        files = [directory / "credentials/node" / name for name in ("ca.crt", "tls.crt", "tls.key")]
        super().__init__(directory, 6443, *files, ["--etcd-servers=http://127.0.0.1:2379"])
        cluster = {"server": self.url, "certificate-authority": str(files[0])}
        settings = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": self.token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        (directory / "config").write_text(json.dumps(settings))
        (directory / "config").chmod(0o600)

    def __enter__(self):
        with (self._directory / "etcd.log").open("w") as log:
            command = ["etcd", f"--data-dir={self._directory}/etcd"]
            self._etcd = subprocess.Popen(command, stdout=log, stderr=log)
        super().__enter__()
        wait_until(self.is_ready, f"kube-apiserver, which logs in {self._directory}", 180)
        return self

    def __exit__(self, *_):
        super().__exit__()
        self._etcd.kill()
        self._etcd.wait()

    def helm(self, *words, **options):
        return run("helm", f"--kubeconfig={self._directory}/config", *words, **options)


class Release:
    """In a namespace of its own, which admits only pods of the standard `restricted`."""

    def __init__(self, server, namespace, name="flotilla"):
        self.server, self.namespace, self.name = server, namespace, name
        labels = {
            f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")
        }
        server.call(
            "POST", "api/v1/namespaces", {"metadata": {"name": namespace, "labels": labels}}
        )

    def apply(self, *values):
        """Installs or upgrades it."""
        done = self.helm(
            "upgrade",
            "--install",
            "--reset-then-reuse-values",
            self.name,
            CHART,
            IMAGE_VALUES,
            *(f"--set={each}" for each in values),
        )
        assert "warning" not in done.stderr.lower(), done.stderr

    def helm(self, *words):
        return self.server.helm(f"--namespace={self.namespace}", *words)

    def _get_path(self, kind):
        return f"{GROUPS.get(kind, 'api/v1')}/namespaces/{self.namespace}/{kind}"

    def get(self, kind, name=""):
        return json.loads(self.server.call("GET", f"{self._get_path(kind)}/{name}"))

    def create(self, kind, body, query=""):
        return json.loads(
            self.server.call("POST", f"{self._get_path(kind)}?fieldValidation=Strict{query}", body)
        )

    def read_secret(self, name):
        return {
            key: base64.b64decode(text) for key, text in self.get("secrets", name)["data"].items()
        }

    def admit_pod(self, name, template, claims=()):
        """The pod that a controller would make of the template, as the server would store it."""
        volumes = [
            {"name": volume, "persistentVolumeClaim": {"claimName": f"{volume}-{name}"}}
            for volume in claims
        ]
        spec = template["spec"] | {"volumes": template["spec"]["volumes"] + volumes}
        pod = {"metadata": template["metadata"] | {"name": name}, "spec": spec}
        return self.create("pods", pod, "&dryRun=All")
