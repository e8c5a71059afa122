"""Containers under podman, each on a test host: a network namespace on one bridge."""

import json
import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
IMAGE = "localhost/flotilla:test"

ENGINE_SETTINGS = """
[containers]
# The defaults are above some machines' hard limits.
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
log_driver = "k8s-file"
[engine]
# crun refuses machines that have both versions of control groups.
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
[network]
network_backend = "netavark"
network_config_dir = "{directory}/networks"
"""
STORAGE_SETTINGS = """
[storage]
driver = "overlay"
graphroot = "{directory}/store"
runroot = "/run/containers"
[storage.options]
additionalimagestores = ["{images}"]
"""


def configure_podman(directory):
    """Has it keep everything in the directory, and only read the images that tests/run built."""
    storage = STORAGE_SETTINGS.format(directory=directory, images=os.environ["FLOTILLA_IMAGES"])
    (directory / "networks").mkdir()
    # Either would send every command, `rm --all` too, to another podman.
    for variable in "CONTAINER_HOST", "CONTAINER_CONNECTION":
        os.environ.pop(variable, None)
    for variable, text in {
        "CONTAINERS_CONF": ENGINE_SETTINGS.format(directory=directory),
        "CONTAINERS_STORAGE_CONF": storage,
    }.items():
        (directory / variable).write_text(text)
        os.environ[variable] = str(directory / variable)


def run(*words, check=True, timeout=300, **options):
    words = [str(word) for word in words]
    done = subprocess.run(
        words, capture_output=True, text=True, check=False, timeout=timeout, **options
    )
    assert not check or done.returncode == 0, (
        f"{words}: {done.returncode}\n{done.stdout}{done.stderr}"
    )
    return done


class Container:
    def __init__(self, name):
        self.name = name

    def inspect(self):
        return json.loads(run("podman", "inspect", "--type=container", self.name).stdout)[0]

    def execute(self, *words, **options):
        return run("podman", "exec", self.name, *words, **options)

    def shell(self, script, **options):
        return self.execute("bash", "-euo", "pipefail", "-c", script, **options).stdout

    def flotilla(self, *words):
        done = self.execute("flotilla", *words, "--timeout=30s", "-o", "json")
        return json.loads(done.stdout)

    def read_log(self):
        done = run("podman", "logs", self.name, check=False)
        return done.stdout + done.stderr

    def wait(self):
        return int(run("podman", "wait", self.name).stdout)

    def end(self, signal):
        """Returns its exit code."""
        run("podman", "kill", "--signal", signal, self.name)
        return self.wait()


class Network:
    """A file of hosts that all containers share stands in for DNS."""

    def __init__(self, directory, number):
        self.containers = []
        self._directory, self._number = directory, number
        self._bridge, self._host_count, self._addresses = f"bridge{number}", 0, {}
        (directory / "resolv.conf").touch()
        run("ip", "link", "add", self._bridge, "up", "type", "bridge")
        run("ip", "address", "add", f"192.0.2.{number * 64 + 1}/26", "dev", self._bridge)

    def add_host(self, name):
        """Returns its address, which is new even if the name is not."""
        self._host_count += 1
        address = self._addresses[name] = f"192.0.2.{self._number * 64 + 1 + self._host_count}"
        run("ip", "netns", "add", address)
        link = f"host{self._number}-{self._host_count}"
        run(
            "ip",
            "link",
            "add",
            link,
            "up",
            "master",
            self._bridge,
            "type",
            "veth",
            "peer",
            "eth0",
            "netns",
            address,
        )
        script = f"link set lo up\nlink set eth0 up\naddress add {address}/26 dev eth0\n"
        run("ip", "-netns", address, "-batch", "-", input=script)
        lines = [f"{address} {name}\n" for name, address in self._addresses.items()]
        (self._directory / "hosts").write_text("".join(["127.0.0.1 localhost\n", *lines]))
        return address

    def start(self, address, image, options=(), arguments=()):
        container = Container(f"{self._bridge}-{len(self.containers)}")
        self.containers.append(container)
        shared = [
            f"--volume={self._directory}/{name}:/etc/{name}:ro" for name in ("hosts", "resolv.conf")
        ]
        run(
            "podman",
            "run",
            "--detach",
            "--pull=never",
            "--name",
            container.name,
            "--no-hosts",
            f"--network=ns:/run/netns/{address}",
            *shared,
            *options,
            image,
            *arguments,
        )
        return container
