"""Leaves a node behind a trimmed log, so that it needs a snapshot."""

import os

from harness.stubs import common_pb2, kv_pb2
from harness.waiting import wait_until

KIB = 1 << 10
MIB = 1 << 20
STALE = common_pb2.CONSISTENCY_STALE
NO_SLACK = ["--flush-interval", "100ms", "--log-slack", "1"]
GROUP = "default:0"


def put(node, key, value, keyspace=""):
    node.kv.Put(kv_pb2.PutRequest(keyspace=keyspace, key=key, value=value), timeout=30)


def get_replica(cluster, group, node):
    return next(one for one in cluster.get_group(group).replicas if one.node == node.name)


def stop_last_node(cluster, *groups):
    """Returns it, and where each group's log ended then."""
    cluster[2].stop()
    for group in groups:
        wait_until(lambda group=group: cluster.find_leader(group) != cluster[2], "a new leader")
    return cluster[2], {
        group: get_replica(cluster, group, cluster.find_leader(group)).last_index
        for group in groups
    }


def write_until_trimmed(cluster, group, index, write):
    def is_trimmed():
        write()
        replicas = [one for one in cluster.get_group(group).replicas if one.reachable]
        return all(one.first_index > index + 1 for one in replicas)

    wait_until(is_trimmed, f"the log of {group} to be trimmed")


def leave_last_node_behind(cluster, size):
    """Grows the state by `size` while it is down. Returns it, and what was written."""
    behind, ends = stop_last_node(cluster, GROUP)
    # Each value is in the history too.
    values = {b"%d" % number: os.urandom(128 * KIB) for number in range(size // (256 * KIB))}
    for key, value in values.items():
        put(cluster[0], key, value)
    write_until_trimmed(cluster, GROUP, ends[GROUP], lambda: put(cluster[0], b"filler", b"x"))
    return behind, values


def wait_for_install(cluster, group, node):
    node.wait_for_log(f"group {cluster.get_group(group).group.id}: installed a snapshot")


def assert_has_values(node, values):
    for key, value in values.items():
        assert node.kv.Get(kv_pb2.GetRequest(key=key, consistency=STALE)).item.value == value
