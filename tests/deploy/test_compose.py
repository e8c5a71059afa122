"""The compose file and the image, under Docker Compose on podman's API."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from containers import IMAGE, ROOT, Container, run
from waiting import wait_until

MAKE_CREDENTIALS = ROOT / "deploy/make-credentials"


@pytest.fixture
def compose(tmp_path):
    socket = Path("/run/podman.sock")
    shutil.copy(ROOT / "deploy/compose.yaml", tmp_path)
    environment = os.environ | {"DOCKER_HOST": f"unix://{socket}", "FLOTILLA_IMAGE": IMAGE}
    service = subprocess.Popen(["podman", "system", "service", "--time=0", f"unix://{socket}"])
    wait_until(socket.exists, "podman's API")
    yield lambda *words: run("docker-compose", *words, cwd=tmp_path, env=environment).stdout
    service.kill()
    service.wait()


def test_three_nodes_come_up_locked_down_and_keep_their_data(compose, tmp_path):
    run(MAKE_CREDENTIALS, "credentials", "n1", "n2", "n3", cwd=tmp_path)
    compose("config", "--quiet")
    compose("up", "--detach")
    first = Container("flotilla-n1-1")
    first.execute("flotilla", "probe", "--wait=2m")
    first.flotilla("put", "greeting", "hello")
    assert first.shell("id -u") == "7400\n"
    run("podman", "healthcheck", "run", first.name)

    compose("down")
    compose("up", "--detach", "n1")
    first.execute("flotilla", "probe", "--live", "--wait=2m")
    compose("up", "--detach")
    first.execute("flotilla", "probe", "--wait=2m")

    files = tmp_path / "credentials/node"
    get = [ROOT / "build/flotilla", "get", "greeting", f"--tls-ca={files}/ca.crt", "--timeout=30s"]
    assert (
        json.loads(run(*get, "-ojson", check=False).stderr)["error"]["reason"] == "UNAUTHENTICATED"
    )
    assert run(*get, "--user=admin", f"--password-file={files}/admin-password").stdout == "hello\n"


def test_the_image_alone_refuses_to_serve_without_a_credential():
    done = run("podman", "run", "--rm", "--network=none", IMAGE, check=False)
    assert done.returncode == 78
    assert "--insecure" in done.stderr


def test_making_credentials_again_renews_only_the_certificate(tmp_path):
    def make(*hosts):
        run(MAKE_CREDENTIALS, tmp_path / "made", *hosts)
        return {path.name: path.read_bytes() for path in (tmp_path / "made/node").iterdir()}

    before, after = make("a.example"), make("*.b.example", "2001:db8::1")
    assert [name for name in before if before[name] != after[name]] == ["tls.crt"]
    assert (tmp_path / "made").stat().st_mode & 0o77 == 0
    names = ["-verify_hostname=c.b.example", "-verify_ip=2001:db8::1"]
    run(
        "openssl",
        "verify",
        "-x509_strict",
        "-CAfile=ca.crt",
        *names,
        "tls.crt",
        cwd=tmp_path / "made/node",
    )

    for words, cause in [
        ((tmp_path / "new", "a:7400"), "no port"),
        ((tmp_path, "a"), "holds other files"),
    ]:
        assert cause in run(MAKE_CREDENTIALS, *words, check=False).stderr
