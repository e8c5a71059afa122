"""Nodes that join, come back empty or at another address, and are turned away."""

import re
import shutil

import pytest

from harness import WriteLoad, admin_pb2, kv_pb2, read_keys, refused, wait_until
from harness.starting import assert_exits, kill_at_each_step


def put(node, key=b"key"):
    node.kv.Put(kv_pb2.PutRequest(key=key, value=b"value"), timeout=20)


def get(node, key=b"key"):
    return node.kv.Get(kv_pb2.GetRequest(key=key), timeout=20).item.value


def describe(node):
    return node.admin.GetStatus(admin_pb2.GetStatusRequest(), timeout=20).node


def list_nodes(via, **request):
    return via.admin.ListNodes(admin_pb2.ListNodesRequest(**request), timeout=20).nodes


def list_ids(via):
    """Of all that were ever admitted."""
    return sorted((node.name, node.id) for node in list_nodes(via, include_retired=True))


def wait_until_voter_in_every_group(node):
    def list_groups():
        return node.admin.ListGroups(admin_pb2.ListGroupsRequest(), timeout=20).groups

    def votes_in(group):
        replicas = node.admin.GetGroup(
            admin_pb2.GetGroupRequest(name=group.name), timeout=20
        ).replicas
        return any(each.node == node.name and each.voter and each.reachable for each in replicas)

    wait_until(lambda: all(map(votes_in, list_groups())), f"{node.name} to vote", 60)


# ---- Joining ----


@pytest.mark.threads
def test_a_joiner_serves_takes_replicas_and_then_ignores_join(make_cluster):
    cluster = make_cluster()
    put(cluster[0])
    joiner = cluster.add_node(start=False, flags=["--zone", "east"])
    joiner.settings["join"] = f"127.0.0.1:{cluster.ports.take()},{cluster[1].peer_address}"
    joiner.start()
    assert get(joiner) == b"value"
    described = describe(joiner)
    assert (described.id, described.zone) == (4, "east")
    assert described.peer_address == joiner.peer_address

    cluster.create_group("everywhere", replicas=4)
    assert joiner.name in cluster.get_group("everywhere").group.voters

    joiner.stop()
    put(cluster[0], b"later")
    joiner.settings["join"] = f"127.0.0.1:{cluster.ports.take()}"
    joiner.start()
    assert get(joiner, b"later") == b"value"
    assert describe(joiner).id == 4


def test_an_unlisted_node_waits_for_the_founders_and_joins_them(make_cluster):
    cluster = make_cluster(1, start=False)
    founder, unlisted = cluster[0], cluster.add_node(start=False)
    unlisted.settings |= {"join": None, "founders": cluster.founders}
    unlisted.start(wait=False)
    unlisted.wait_for_log(f"not admitted yet through {founder.peer_address}")
    assert unlisted.http_get("/readyz")[0] == 503
    with refused("NO_QUORUM") as error:
        put(unlisted)
    assert "has not joined its cluster yet" in error.message
    assert founder.peer_address not in error.message
    unlisted.stop()

    cluster.start()
    put(unlisted)
    assert list_ids(founder) == [("n1", 1), ("n2", 2)]

    founder.restart()
    assert "would found a second cluster" in founder.read_log()


@pytest.mark.slow
def test_a_join_that_is_killed_at_any_step_can_be_repeated(make_cluster):
    cluster = make_cluster(1)
    member = cluster[0]
    put(member)
    joiner = cluster.add_node(start=False)
    names = []

    def start_again_and_leave():
        joiner.start()
        assert get(joiner) == b"value"
        names.append(joiner.name)
        removal = admin_pb2.RemoveNodeRequest(name=joiner.name, shrink=True)
        member.admin.RemoveNode(removal, timeout=30)
        joiner.wait_exit(78)
        joiner.wipe()
        joiner.name = joiner.settings["name"] = f"try-{len(names)}"

    assert kill_at_each_step(joiner, "fsync", start_again_and_leave) > 6
    assert sorted(name for name, _ in list_ids(member)) == sorted(["n1", *names])


# ---- Being turned away ----


def test_a_joiner_without_the_secret_is_refused(make_cluster, tmp_path):
    cluster = make_cluster(1)
    joiner = cluster.add_node(start=False)
    (tmp_path / "secret").write_text("another secret, which is just as long as the right one")
    joiner.settings["secret-file"] = tmp_path / "secret"
    assert_exits(joiner, 78, "the two nodes have different secrets")

    joiner.settings |= {"secret-file": None, "join-pins": describe(cluster[0]).pins[0]}
    assert_exits(joiner, 78, "n1 admits only nodes that prove its secret")
    cluster[0].wait_for_log("n1 admits only nodes that prove its secret")
    assert list_ids(cluster[0]) == [("n1", 1)]


def test_a_node_with_neither_founders_nor_join_is_closed(make_cluster):
    cluster = make_cluster(1, start=False)
    alone = cluster[0]
    alone.settings["founders"] = None
    alone.start()
    joiner = cluster.add_node(start=False)
    assert_exits(joiner, 78, "n1 is closed to joiners")

    alone.settings["founders"] = cluster.founders
    alone.restart()
    joiner.start()
    assert list_ids(alone) == [("n1", 1), ("n2", 2)]


def test_a_second_process_with_a_live_nodes_name_is_refused(make_cluster):
    cluster = make_cluster()
    by_join, by_list = (cluster.add_node(name, start=False) for name in ("n2", "n3"))
    by_list.settings |= {"join": None, "founders": cluster.founders}
    for second in (by_join, by_list):
        second.start(wait=False)
    for second in (by_join, by_list):
        second.wait_exit(78, timeout_s=60)
        assert f"a live node has the name '{second.name}'" in second.read_log().splitlines()[-1]
    assert list_ids(cluster[0]) == [("n1", 1), ("n2", 2), ("n3", 3)]


def test_a_removed_or_denied_node_stops_and_stays_out(make_cluster):
    cluster = make_cluster()
    admin = cluster[0].admin
    removed, denied = cluster.add_node(), cluster.add_node()
    admin.RemoveNode(admin_pb2.RemoveNodeRequest(name=removed.name), timeout=30)
    admin.DenyNode(admin_pb2.DenyNodeRequest(name=denied.name), timeout=30)
    for node, cause in ((removed, "retired"), (denied, "denied")):
        node.wait_exit(78)
        assert cause in node.read_log().splitlines()[-1]
        assert_exits(node, 78, cause)
        node.wipe()

    assert_exits(denied, 78, "its slot is closed")
    removed.start()
    assert describe(removed).id == 6


# ---- Approval ----


def wait_for_approval_command(joiner):
    pattern = r"waiting for an operator to run: flotilla (node approve .*)"
    return wait_until(lambda: re.search(pattern, joiner.read_log()), "the command")[1].split()


def test_a_joiner_without_the_secret_gets_in_by_pins_and_approval(make_cluster):
    cluster = make_cluster(1, flags=["--join-policy", "approval"])
    member = cluster[0]
    put(member)
    joiner = cluster.add_node(start=False)
    joiner.settings |= {"secret-file": None, "join-pins": "00" * 32}
    assert_exits(joiner, 78, "none of the pins")
    assert not member.admin.ListApplicants(admin_pb2.ListApplicantsRequest()).applicants

    joiner.settings["join-pins"] += "," + describe(member).pins[0]
    joiner.start(wait=False)
    command = wait_for_approval_command(joiner)
    with refused("NO_QUORUM") as error:
        put(joiner)
    assert "approve" in error.message
    assert list_ids(member) == [("n1", 1)]

    joiner.kill()
    cluster.cli(*command)
    joiner.start()
    assert get(joiner) == b"value"
    assert list(describe(joiner).pins) == command[-1:]


def test_under_approval_the_secret_is_not_enough(make_cluster):
    cluster = make_cluster(1, flags=["--join-policy", "approval"])
    joiner = cluster.add_node(start=False)
    joiner.start(wait=False)
    pin = wait_for_approval_command(joiner)[-1]
    rejection = admin_pb2.RejectApplicantRequest(name=joiner.name, expected_pin=pin)
    cluster[0].admin.RejectApplicant(rejection, timeout=20)
    joiner.wait_exit(78)
    assert "rejected" in joiner.read_log().splitlines()[-1]
    assert list_ids(cluster[0]) == [("n1", 1)]


# ---- Coming back ----


@pytest.mark.threads
def test_a_wiped_leader_comes_back_under_a_new_id_with_its_replicas(make_cluster, tmp_path):
    cluster = make_cluster()
    node = cluster.find_leader("catalog")
    with WriteLoad(cluster, 4) as load:
        load.wait_for_every_group()
        node.kill()
        shutil.move(node.data_dir, tmp_path / "old")
        node.start()
        assert describe(node).id == 4
        wait_until_voter_in_every_group(node)

        # Now every quorum needs the new replicas.
        other, _ = cluster.get_others(node)
        other.kill()
        load.wait_for_every_group()
    load.verify(node)

    other.start()
    node.stop()
    node.settings["data-dir"] = tmp_path / "old"
    assert_exits(node, 78, "retired")


def test_a_wiped_node_waits_while_a_group_has_no_quorum_without_its_old_self(
    make_cluster, tmp_path
):
    cluster = make_cluster()
    node = cluster[2]
    cluster.create_group("only-there", voters=[node.name])
    node.stop()
    node.settings["data-dir"] = tmp_path / "unmounted"
    node.start(wait=False)
    node.wait_for_log("only-there")
    assert node.http_get("/readyz")[0] == 503

    node.settings["data-dir"] = node.data_dir
    node.restart()
    assert cluster.find_leader("only-there") is node
    assert list_ids(node) == [("n1", 1), ("n2", 2), ("n3", 3)]


def test_a_node_at_other_addresses_is_found_again_although_the_quorum_needs_it(make_cluster):
    cluster = make_cluster()
    n1, n2, n3 = cluster.nodes
    n2.stop()
    n3.stop()
    n3.change_ports()
    n3.settings["zone"] = "west"
    n3.start()

    def is_known():
        record = next(node for node in list_nodes(n1) if node.name == "n3")
        known = (record.id, record.peer_address, record.client_address, record.zone, record.live)
        return known == (3, n3.peer_address, n3.address, "west", True)

    wait_until(is_known, "the catalog to have the new addresses")
    n1.restart()
    put(n1)
    assert read_keys(n3, "default") == {b"key": b"value"}
