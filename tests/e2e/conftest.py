"""Fixtures that give a test real Flotilla processes, and fail it if one of them ends badly."""

import contextlib
import itertools
import re
import signal

import pytest

from harness import Cluster, PortBlock
from harness.access import LockedCluster

_CLUSTERS = pytest.StashKey[list[Cluster]]()
_name_numbers = itertools.count()

# A shell's background job ignores SIGINT, and so would every command that a test interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def _shared_cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("shared")) as shared:
        shared.start()
        yield shared


@pytest.fixture
def cluster(request, _shared_cluster):
    """Three running nodes that many tests share: use names of your own, and harm nothing."""
    request.node.stash.setdefault(_CLUSTERS, []).append(_shared_cluster)
    yield _shared_cluster
    _shared_cluster.check()


# Few files use it, and it would take more processor time to idle between them than to start again.
@pytest.fixture(scope="module")
def _locked_cluster(tmp_path_factory):
    with LockedCluster(tmp_path_factory.mktemp("locked")) as shared:
        shared.start()
        yield shared


@pytest.fixture
def locked(request, _locked_cluster):
    """The same as `cluster`, with TLS and authentication."""
    request.node.stash.setdefault(_CLUSTERS, []).append(_locked_cluster)
    yield _locked_cluster
    _locked_cluster.check()


@pytest.fixture
def make_cluster(request, tmp_path_factory):
    """Makes clusters for this test alone. Takes the arguments of Cluster, and `start`."""
    with contextlib.ExitStack() as stack:

        def make(size=3, *, start=True, **options):
            made = stack.enter_context(Cluster(tmp_path_factory.mktemp("cluster"), size, **options))
            request.node.stash.setdefault(_CLUSTERS, []).append(made)
            if start:
                made.start()
            return made

        yield make


@pytest.fixture
def ports():
    """Free ports, for processes that the test starts itself."""
    with PortBlock() as block:
        yield block


@pytest.fixture
def name(request):
    """A name for a group, a keyspace or a key prefix that no other test uses."""
    stem = re.sub(r"[^a-z0-9]+", "-", request.node.originalname.removeprefix("test_").lower())
    return f"{stem[:40].strip('-')}-{next(_name_numbers)}"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed:
        for used in item.stash.get(_CLUSTERS, []):
            for node in used.nodes:
                tail = node.read_log().splitlines()[-80:]
                report.sections.append((f"end of {node.log_path}", "\n".join(tail)))
    return report
