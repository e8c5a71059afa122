"""A real kube-apiserver on a real etcd, with no controller, scheduler or kubelet, and Helm."""

import base64
import contextlib
import json
import secrets
import ssl
import subprocess
import urllib.error
import urllib.request

from containers import IMAGE, ROOT, run
from waiting import wait_until

CHART = ROOT / "deploy/helm/flotilla"
IMAGE_VALUES = "--set=image.repository={},image.tag={}".format(*IMAGE.split(":"))
SERVER = "https://127.0.0.1:6443"
GROUPS = {
    "statefulsets": "apis/apps/v1",
    "cronjobs": "apis/batch/v1",
    "poddisruptionbudgets": "apis/policy/v1",
}


class ApiServer:
    def __init__(self, directory):
        self._directory, self._token = directory, secrets.token_hex()
        self._processes = []

    def __enter__(self):
        directory = self._directory
        run(ROOT / "deploy/make-credentials", directory / "credentials", "localhost")
        files = directory / "credentials/node"
        self._tls = ssl.create_default_context(cafile=files / "ca.crt")
        (directory / "tokens").write_text(f"{self._token},admin,1,system:masters\n")
        settings = {
            "clusters": [
                {
                    "name": "test",
                    "cluster": {"server": SERVER, "certificate-authority": f"{files}/ca.crt"},
                }
            ],
            "users": [{"name": "test", "user": {"token": self._token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        (directory / "config").write_text(json.dumps(settings))
        (directory / "config").chmod(0o600)
        self._start("etcd", f"--data-dir={directory}/etcd")
        self._start(
            "kube-apiserver",
            "--etcd-servers=http://127.0.0.1:2379",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=198.51.100.0/24",
            "--disable-admission-plugins=ServiceAccount",
            f"--token-auth-file={directory}/tokens",
            f"--tls-cert-file={files}/tls.crt",
            f"--tls-private-key-file={files}/tls.key",
            f"--service-account-issuer={SERVER}",
            f"--service-account-key-file={files}/tls.crt",
            f"--service-account-signing-key-file={files}/tls.key",
        )
        wait_until(self._is_ready, f"kube-apiserver, which logs in {directory}", 180)
        return self

    def __exit__(self, *_):
        for process in self._processes:
            process.kill()
            process.wait()

    def _start(self, *words):
        with (self._directory / f"{words[0]}.log").open("w") as log:
            self._processes.append(subprocess.Popen(words, stdout=log, stderr=log))

    def _is_ready(self):
        assert all(process.poll() is None for process in self._processes), f"see {self._directory}"
        with contextlib.suppress(OSError, AssertionError):
            return self.call("GET", "readyz") == b"ok"
        return False

    def call(self, method, path, body=None):
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json"}
        data = body and json.dumps(body).encode()
        request = urllib.request.Request(f"{SERVER}/{path}", data, headers, method=method)
        try:
            with urllib.request.urlopen(request, context=self._tls, timeout=60) as response:
                assert "Warning" not in response.headers, response.headers["Warning"]
                return response.read()
        except urllib.error.HTTPError as error:
            raise AssertionError(f"{method} {path}: {error.read().decode()}") from None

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
