"""WatchLeadership on real nodes. The unit tests show a slow watcher and odd replicas."""

import contextlib

import pytest

from harness import admin_pb2 as pb
from harness import refused, wait_until


@contextlib.contextmanager
def watching(node, *groups):
    stream = node.admin.WatchLeadership(pb.WatchLeadershipRequest(groups=groups), timeout=60)
    try:
        yield stream
    finally:
        stream.cancel()


def read_until(stream, leader):
    """The first status with that leader, of a stream with one group."""
    term = 0
    for response in stream:
        (status,) = response.groups
        assert status.term >= term
        term = status.term
        if status.leader == leader:
            return status
    raise AssertionError("the stream ended")


def transfer(cluster, group, to):
    return cluster[0].admin.TransferLeadership(pb.TransferLeadershipRequest(group=group, node=to))


def test_the_present_comes_first_and_then_only_what_changes(cluster, name):
    first = cluster.create_group(name, voters=["n1", "n2"])
    second = cluster.create_group(f"{name}-2", voters=["n2", "n1"])
    for node in cluster.nodes:
        with watching(node, second.name, name) as stream:
            assert list(next(stream).groups) == [
                pb.Leadership(
                    group=group.name,
                    group_id=group.id,
                    leader=group.leader,
                    term=1,
                    leader_client_address=cluster[group.leader].address,
                )
                for group in [second, first]
            ]

    with watching(cluster[2], second.name, name) as stream:
        next(stream)
        for target in ["n2", "n1"]:
            term = transfer(cluster, name, target).term
            status = read_until(stream, target)
            assert (status.group, status.term) == (name, term)


def test_watching_wakes_no_quiet_group(cluster, name):
    cluster.create_group(name, voters=["n2", "n1"])

    def is_quiet():
        return all(replica.quiet for replica in cluster.get_group(name).replicas)

    wait_until(is_quiet, "the group to go quiet")
    for node in cluster.nodes:
        with watching(node, name) as stream:
            assert next(stream).groups[0].leader == "n2"
            assert is_quiet()


def test_a_watch_follows_a_move_and_ends_with_the_last_deletion(cluster, name):
    other = f"{name}-2"
    cluster.create_group(name, voters=["n1"])
    cluster.create_group(other, voters=["n1"])
    with watching(cluster[0], name, other) as stream:
        next(stream)
        for source, target in [("n1", "n2"), ("n2", "n3")]:
            move = {"from_node": source, "to_node": target}
            cluster[0].admin.ChangeMembers(pb.ChangeMembersRequest(group=name, move=move))
            read_until(stream, target)

        for group in [name, other]:
            cluster[1].admin.DeleteGroup(pb.DeleteGroupRequest(name=group))
            status = next(one for answer in stream for one in answer.groups if one.deleted)
            assert (status.group, status.leader) == (group, "")
        with refused("NOT_FOUND"):
            next(stream)


@pytest.mark.threads
def test_a_watch_outlives_leaders_and_ends_when_its_node_stops(make_cluster):
    cluster = make_cluster(4)
    cluster.create_group("events", voters=["n1", "n2", "n3"])
    with watching(cluster["n4"], "events") as stream:
        assert next(stream).groups[0].leader == "n1"
        cluster["n1"].kill()
        status = next(one for answer in stream for one in answer.groups if one.leader)
        assert status.leader in ("n2", "n3")
        assert status.term > 1

        leader = cluster[status.leader]
        cluster.get_others(cluster["n1"], leader)[0].kill()
        assert read_until(stream, "").term == status.term
        cluster["n1"].start()
        assert next(stream).groups[0].leader in ("n1", leader.name)

        cluster["n4"].stop()
        with refused("CLOSED"):
            list(stream)


@pytest.mark.parametrize(
    ("reason", "groups"),
    [
        ("INVALID_ARGUMENT", []),
        ("INVALID_ARGUMENT", ["catalog"] * 257),
        ("INVALID_ARGUMENT", ["catalog", "a b"]),
        ("NOT_FOUND", ["catalog", "nowhere"]),
    ],
)
def test_a_bad_watch_is_refused(cluster, reason, groups):
    with watching(cluster[0], *groups) as stream, refused(reason):
        next(stream)
