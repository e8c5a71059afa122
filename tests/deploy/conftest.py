"""Fixtures. `tests/run deploy` builds the images, and runs these tests under `isolate`."""

import os

import pytest
from containers import Network, configure_podman, run

NETWORK_NUMBERS = {"test_kubernetes": 0, "test_package": 1, "test_source": 2}


def pytest_configure():
    if "FLOTILLA_ISOLATED" not in os.environ:
        raise pytest.UsageError("these tests change the network: run them by `tests/run deploy`")
    os.environ["no_proxy"] = "*"


@pytest.fixture(scope="session", autouse=True)
def podman(tmp_path_factory):
    configure_podman(tmp_path_factory.mktemp("podman"))
    yield
    # This removes their control groups too, which would outlast the namespaces.
    run("podman", "rm", "--all", "--force", "--volumes", "--time=0")


@pytest.fixture(scope="module")
def shared_network(request, tmp_path_factory):
    return Network(tmp_path_factory.mktemp("network"), NETWORK_NUMBERS[request.module.__name__])


@pytest.fixture
def network(request, shared_network):
    failures = request.session.testsfailed
    yield shared_network
    if request.session.testsfailed > failures:
        for container in shared_network.containers:
            print(f"---- {container.name}\n{container.read_log()[-3000:]}")
