"""A real kube-apiserver on loopback, with no controller, scheduler or kubelet.

tests/deploy imports this too, so it imports nothing of the harness.
"""

import contextlib
import json
import secrets
import ssl
import subprocess
import urllib.error
import urllib.request


class ApiError(AssertionError):
    def __init__(self, request, code, text):
        super().__init__(f"{request}: {text}")
        self.code = code


class KubeApiServer:
    """Serves with `certificate` and `key`, which `authority` has issued. `flags` name its etcd."""

    def __init__(self, directory, port, authority, certificate, key, flags):
        self.url, self.token = f"https://127.0.0.1:{port}", secrets.token_hex()
        self.log_path = directory / "kube-apiserver.log"
        tls = ssl.create_default_context(cafile=authority)
        tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
        self._opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls)
        )
        (directory / "tokens").write_text(f"{self.token},admin,1,system:masters\n")
        self._command = [
            *("setpriv", "--pdeathsig", "KILL", "kube-apiserver", *flags),
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={port}",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=198.51.100.0/24",
            "--disable-admission-plugins=ServiceAccount",
            f"--token-auth-file={directory}/tokens",
            f"--tls-cert-file={certificate}",
            f"--tls-private-key-file={key}",
            f"--service-account-issuer={self.url}",
            f"--service-account-key-file={certificate}",
            f"--service-account-signing-key-file={key}",
        ]

    def __enter__(self):
        """Only starts it: wait for is_ready()."""
        with self.log_path.open("w") as log:
            self._process = subprocess.Popen(self._command, stdout=log, stderr=log)
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def is_ready(self):
        assert self._process.poll() is None, self.log_path.read_text()[-3000:]
        with contextlib.suppress(OSError, ApiError):
            return self.call("GET", "readyz") == b"ok"
        return False

    def open(self, method, path, body=None):
        """The response, before its body is read."""
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        data = body and json.dumps(body).encode()
        request = urllib.request.Request(f"{self.url}/{path}", data, headers, method=method)
        try:
            return self._opener.open(request, timeout=60)
        except urllib.error.HTTPError as error:
            raise ApiError(f"{method} {path}", error.code, error.read().decode()) from None

    def call(self, method, path, body=None):
        with self.open(method, path, body) as response:
            assert "Warning" not in response.headers, response.headers["Warning"]
            return response.read()
