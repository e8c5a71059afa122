"""Two builds that differ in their payload version: upgrading, going back, and being too late."""

import pytest

from harness import BINARY, NEXT_BINARY, WriteLoad, admin_pb2, kv_pb2, refused, wait_until
from harness.starting import assert_exits, assert_refused


def get_status(node):
    return node.admin.GetStatus(admin_pb2.GetStatusRequest(), timeout=20)


def restart_as(node, binary):
    """Returns once the node answers as that build. Its peers may not have heard so yet."""
    node.binary = binary
    node.restart()
    version = 2 if binary == NEXT_BINARY else 1
    wait_until(lambda: get_status(node).node.payload_version == version, "its version")


def raise_version(node):
    return node.admin.RaiseVersion(admin_pb2.RaiseVersionRequest(cluster_version=2), timeout=20)


def wait_until_version_is_available(node):
    wait_until(lambda: get_status(node).available_cluster_version == 2, "all to follow version 2")


@pytest.mark.threads
def test_a_rolling_upgrade_under_load_loses_nothing_and_shuts_the_old_build_out(make_cluster):
    cluster = make_cluster()
    with WriteLoad(cluster, 4, timeout_s=10) as load:
        for node in cluster.nodes:
            load.wait_for_every_group()
            restart_as(node, NEXT_BINARY)
        wait_until_version_is_available(cluster[0])
        assert get_status(cluster[0]).cluster_version == 1
        assert raise_version(cluster[0]).previous_cluster_version == 1
        load.wait_for_every_group(write_count=3)

    for node in cluster.nodes:
        node.wait_for_log("the cluster's version is 2")
    cluster.kill()
    for node in cluster.nodes:
        node.binary = BINARY
        assert_refused(node, 76, "a cluster at version 2")
        node.binary = NEXT_BINARY
    cluster.start()
    load.verify(cluster[0])
    assert [get_status(node).cluster_version for node in cluster.nodes] == [2, 2, 2]


def test_every_node_can_go_back_until_the_version_rises(make_cluster):
    cluster = make_cluster()
    with WriteLoad(cluster, 4, timeout_s=10) as load:
        for binary in (NEXT_BINARY, BINARY):
            for node in cluster.nodes:
                restart_as(node, binary)
            load.wait_for_every_group(write_count=3)
    load.verify(cluster[0])
    status = get_status(cluster[0])
    assert (status.cluster_version, status.available_cluster_version) == (1, 1)


def test_the_version_does_not_rise_while_a_node_is_old_or_down(make_cluster):
    cluster = make_cluster(start=False)
    n1, n2, n3 = cluster.nodes
    n1.binary = n2.binary = NEXT_BINARY
    cluster.start()
    assert get_status(n1).cluster_version == 1
    with refused("PRECONDITION_FAILED") as error:
        raise_version(n1)
    assert "n3" in error.message

    restart_as(n3, NEXT_BINARY)
    wait_until_version_is_available(n1)
    n3.kill()
    wait_until(lambda: get_status(n1).live_node_count == 2, "n3 to fall silent")
    with refused("PRECONDITION_FAILED") as error:
        raise_version(n1)
    assert "n3" in error.message

    n3.binary = BINARY
    n3.start()
    n3.kv.Put(kv_pb2.PutRequest(key=b"key"), timeout=20)
    assert get_status(n3).cluster_version == 1


def test_an_old_build_cannot_join(make_cluster):
    cluster = make_cluster(1, start=False)
    cluster[0].binary = NEXT_BINARY
    cluster.start()
    assert get_status(cluster[0]).cluster_version == 2

    joiner = cluster.add_node(start=False)
    assert_exits(joiner, 76, "the cluster is at version 2")
    assert get_status(cluster[0]).node_count == 1

    joiner.binary = NEXT_BINARY
    joiner.start()
    joiner.stop()
    joiner.binary = BINARY
    assert_refused(joiner, 76, "a cluster at version 2")
