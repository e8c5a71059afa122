"""The Admin service: every call, its bad input, and what still works without a quorum."""

import collections
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import admin_pb2 as pb
from harness import kv_pb2, log_pb2, read_keys, read_records, refused, wait_until
from harness.samples import find_messages

NODES = ["n1", "n2", "n3"]
BAD_NAMES = ["a/b", "a b", "a:x", "-a", "..", "é", "a" * 129]


def read_pages(method, request, field):
    pages = []
    while True:
        page = method(request)
        pages.append(list(getattr(page, field)))
        if not page.next_page_token:
            return pages
        request.page_token = page.next_page_token


def list_groups(node, **options):
    pages = read_pages(node.admin.ListGroups, pb.ListGroupsRequest(**options), "groups")
    return {group.name: group for page in pages for group in page}


def get_shards(node, keyspace):
    pages = read_pages(node.admin.GetKeyspace, pb.GetKeyspaceRequest(name=keyspace), "shards")
    return [shard for page in pages for shard in page]


def get_replicas(cluster, group):
    return {replica.node: replica for replica in cluster.get_group(group).replicas}


def append(node, group, *records):
    return node.log.Propose(log_pb2.ProposeRequest(group=group, records=records))


def put(node, keyspace, key):
    return node.kv.Put(kv_pb2.PutRequest(keyspace=keyspace, key=key, value=b"v"))


def wait_for_silence(node, live_count):
    def count_live():
        return sum(seen.live for seen in node.admin.ListNodes(pb.ListNodesRequest()).nodes)

    wait_until(lambda: count_live() == live_count, "the dead nodes to count as silent")


def test_every_node_reports_itself_and_the_same_cluster(cluster):
    statuses = [node.admin.GetStatus(pb.GetStatusRequest()) for node in cluster.nodes]
    assert [status.node.name for status in statuses] == NODES
    assert len({status.cluster_id for status in statuses}) == 1
    for status in statuses:
        assert status.version
        assert (status.node_count, status.live_node_count, status.stale) == (3, 3, False)
        assert status.catalog_leader in NODES
        assert (status.cluster_version, status.available_cluster_version) == (1, 1)
        assert status.timing == pb.Timing(
            generation=1, heartbeat_ms=100, election_min_ms=1000, election_max_ms=2000
        )


def test_the_version_rises_no_further_than_the_nodes_can_follow(cluster):
    raise_version = cluster[0].admin.RaiseVersion
    for request in [pb.RaiseVersionRequest(), pb.RaiseVersionRequest(cluster_version=1)]:
        answer = raise_version(request)
        assert (answer.previous_cluster_version, answer.cluster_version) == (1, 1)
    with refused("PRECONDITION_FAILED") as refusal:
        raise_version(pb.RaiseVersionRequest(cluster_version=2))
    assert "'n1' follows only version 1" in refusal.message
    with refused("PRECONDITION_FAILED"):
        raise_version(pb.RaiseVersionRequest(expected_cluster_version=2))


def test_a_script_for_another_cluster_changes_nothing(cluster, name):
    admin = cluster[0].admin
    cluster.create_keyspace(name)
    other = admin.GetStatus(pb.GetStatusRequest()).cluster_id ^ 1
    for method, fields in {
        "RaiseVersion": {},
        "RemoveNode": {"name": "n2", "shrink": True},
        "DenyNode": {"name": "n2"},
        "ReopenNode": {"name": "n2"},
        "ApproveApplicant": {"name": "n4"},
        "RejectApplicant": {"name": "n4"},
        "CreateGroup": {"name": name},
        "CreateKeyspace": {"name": name},
        "DeleteKeyspace": {"name": name},
        "SetTiming": {"keyspace": name, "heartbeat_ms": 50},
        "SetQuota": {"keyspace": name, "quota_bytes": 1},
        "ClearAlarm": {"node": "n2", "id": 1},
    }.items():
        request = getattr(pb, f"{method}Request")(expected_cluster_id=other, **fields)
        with refused("PRECONDITION_FAILED") as refusal:
            getattr(admin, method)(request)
        assert "this is cluster" in refusal.message


def test_a_script_for_an_earlier_group_changes_nothing(cluster, name):
    admin = cluster[0].admin
    earlier = cluster.create_group(name)
    admin.DeleteGroup(pb.DeleteGroupRequest(name=name, expected_lineage=earlier.lineage))
    cluster.create_group(name, voters=NODES)
    admin.SetQuota(pb.SetQuotaRequest(group=name, quota_bytes=1 << 20, expected_generation=1))
    before = cluster.get_group(name).group

    for stale in [{"expected_lineage": earlier.lineage}, {"expected_generation": 1}]:
        for method, fields in {
            "DeleteGroup": {"name": name, "confirm": True},
            "ChangeMembers": {"group": name, "demote": "n3"},
            "TransferLeadership": {"group": name, "node": "n2"},
            "StartElection": {"group": name, "node": "n2"},
            "SetTiming": {"group": name, "heartbeat_ms": 50},
            "SetQuota": {"group": name},
        }.items():
            with refused("PRECONDITION_FAILED"):
                getattr(admin, method)(getattr(pb, f"{method}Request")(**fields, **stale))
    with refused("PRECONDITION_FAILED"):
        admin.TransferLeadership(
            pb.TransferLeadershipRequest(group=name, node="n2", expected_term=before.term + 1)
        )
    assert cluster.get_group(name).group == before


def test_nodes_are_listed_in_pages_with_their_addresses(cluster):
    def has_heard_all():
        nodes = cluster[1].admin.ListNodes(pb.ListNodesRequest()).nodes
        return all(node.free_bytes > 0 for node in nodes)

    wait_until(has_heard_all, "the first heartbeats")
    pages = read_pages(cluster[1].admin.ListNodes, pb.ListNodesRequest(page_size=2), "nodes")
    assert [len(page) for page in pages] == [2, 1]
    assert [(n.id, n.name, n.live, n.client_address, n.peer_address) for p in pages for n in p] == [
        (i + 1, node.name, True, node.address, node.peer_address)
        for i, node in enumerate(cluster.nodes)
    ]
    nodes = [node for page in pages for node in page]
    assert len({bytes.fromhex(pin) for node in nodes for pin in node.pins}) == 3
    for node in nodes:
        assert (node.state, node.denied, node.payload_version) == (pb.NODE_STATE_ACTIVE, False, 1)
        assert node.version
        assert node.free_bytes > 0


def test_a_new_group_is_usable_on_every_node_at_once(cluster, name):
    retention = pb.Retention(max_age_ms=3_600_000, max_bytes=1 << 30)
    made = cluster[2].admin.CreateGroup(pb.CreateGroupRequest(name=name, retention=retention))
    assert made.ready
    assert not made.already_existed
    assert (made.group.kind, made.group.policy) == (pb.GROUP_KIND_LOG, pb.POLICY_DURABLE)
    assert sorted(made.group.voters) == NODES
    assert made.group.leader in NODES
    assert made.group.retention == retention
    for node in cluster.nodes:
        append(node, name, node.name.encode())
    assert read_records(cluster[0], name) == [b"n1", b"n2", b"n3"]


def test_a_group_goes_to_the_nodes_that_are_named(cluster, name):
    group = cluster.create_group(name, voters=["n3"], learners=["n2"])
    assert (group.leader, group.voters, group.learners) == ("n3", ["n3"], ["n2"])
    assert {node: r.voter for node, r in get_replicas(cluster, name).items()} == {
        "n3": True,
        "n2": False,
    }


def test_creation_can_be_repeated_but_not_with_another_spec(cluster, name):
    request = pb.CreateGroupRequest(name=name)
    with ThreadPoolExecutor() as pool:
        answers = list(pool.map(lambda node: node.admin.CreateGroup(request), cluster.nodes * 2))
    assert len({answer.group.id for answer in answers}) == 1
    assert [answer.already_existed for answer in answers].count(False) == 1
    with refused("ALREADY_EXISTS"):
        cluster.create_group(name, replicas=1)
    with refused("ALREADY_EXISTS"):
        cluster.create_group("catalog")

    keyspace = cluster.create_keyspace(name, hashed=True, shards=2)
    again = cluster[1].admin.CreateKeyspace(
        pb.CreateKeyspaceRequest(name=name, hashed=True, shards=2, replicas=3)
    )
    assert (again.already_existed, again.ready, again.keyspace) == (True, True, keyspace)
    with refused("ALREADY_EXISTS"):
        cluster.create_keyspace(name, hashed=True, shards=3)


@pytest.mark.parametrize("bad", BAD_NAMES, ids=range(len(BAD_NAMES)))
def test_a_bad_name_is_refused_by_every_call(cluster, bad):
    admin = cluster[0].admin
    for method, request in [
        (admin.CreateGroup, pb.CreateGroupRequest(name=bad)),
        (admin.GetGroup, pb.GetGroupRequest(name=bad)),
        (admin.DeleteGroup, pb.DeleteGroupRequest(name=bad)),
        (admin.TransferLeadership, pb.TransferLeadershipRequest(group=bad, node="n1")),
        (admin.StartElection, pb.StartElectionRequest(group=bad, node="n1")),
        (admin.ChangeMembers, pb.ChangeMembersRequest(group=bad, demote="n1")),
        (admin.ChangeMembers, pb.ChangeMembersRequest(group="catalog", demote=bad)),
        (admin.SetTiming, pb.SetTimingRequest(group=bad)),
        (admin.SetQuota, pb.SetQuotaRequest(keyspace=bad)),
        (admin.ClearAlarm, pb.ClearAlarmRequest(node=bad, id=1)),
        (admin.CheckSafeToStop, pb.CheckSafeToStopRequest(nodes=[bad])),
        (admin.RemoveNode, pb.RemoveNodeRequest(name=bad)),
        (admin.DenyNode, pb.DenyNodeRequest(name=bad)),
        (admin.ReopenNode, pb.ReopenNodeRequest(name=bad)),
        (admin.ApproveApplicant, pb.ApproveApplicantRequest(name=bad)),
        (admin.CreateKeyspace, pb.CreateKeyspaceRequest(name=bad)),
        (admin.GetKeyspace, pb.GetKeyspaceRequest(name=bad)),
        (admin.DeleteKeyspace, pb.DeleteKeyspaceRequest(name=bad)),
    ]:
        with refused("INVALID_ARGUMENT"):
            method(request)


def test_an_unknown_name_is_not_found(cluster, name):
    admin = cluster[1].admin
    for method, request in [
        (admin.GetGroup, pb.GetGroupRequest(name=name)),
        (admin.DeleteGroup, pb.DeleteGroupRequest(name=name, confirm=True)),
        (admin.TransferLeadership, pb.TransferLeadershipRequest(group=name, node="n1")),
        (admin.StartElection, pb.StartElectionRequest(group=name, node="n1")),
        (admin.GetKeyspace, pb.GetKeyspaceRequest(name=name)),
        (admin.DeleteKeyspace, pb.DeleteKeyspaceRequest(name=name, confirm=True)),
    ]:
        with refused("NOT_FOUND") as error:
            method(request)
        assert name in error.message


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"name": ""}, "name"),
        ({"name": "default:1"}, "name"),
        ({"voters": ["n1", "n2", "n1"]}, "twice"),
        ({"voters": ["n1"], "learners": ["n1"]}, "twice"),
        ({"voters": ["n1", "n9"]}, "voters[1]"),
        ({"voters": ["n1"], "learners": ["n9"]}, "learners[0]"),
        ({"voters": ["n1"] * 8}, "at most 7"),
        ({"voters": ["n1"] * 1000}, "more nodes"),
        ({"voters": ["n1"], "replicas": 1}, "not both"),
        ({"learners": ["n1"]}, "voters"),
        ({"replicas": 4}, "has 3"),
        ({"replicas": 8}, "at most 7"),
        ({"policy": 9}, "policy"),
        ({"retention": {"max_age_ms": 2**64 - 1}}, "max_age_ms"),
    ],
)
def test_a_bad_group_spec_is_refused_with_its_cause(cluster, name, spec, cause):
    with refused("INVALID_ARGUMENT") as error:
        cluster.create_group(**{"name": name} | spec)
    assert cause in error.message
    assert name not in list_groups(cluster[0])


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"name": ""}, "name"),
        ({"shards": 2}, "hashed"),
        ({"hashed": True, "shards": 4097}, "4096"),
        ({"hashed": True, "split_at": [b"m"]}, "ordered"),
        ({"no_split": True, "hashed": True}, "no_split"),
        ({"no_split": True, "split_at": [b"m"]}, "no_split"),
        ({"split_at": [b""]}, "split_at[0]"),
        ({"split_at": [b"m", b"m"]}, "split_at[1]"),
        ({"split_at": [b"k" * 1025]}, "1024"),
        ({"split_at": [b"secret/7"], "unit_depth": 1}, "inside a unit"),
        ({"unit_depth": 65}, "unit_depth"),
        ({"replicas": 4}, "has 3"),
    ],
)
def test_a_bad_keyspace_spec_is_refused_with_its_cause(cluster, name, spec, cause):
    with refused("INVALID_ARGUMENT") as error:
        cluster.create_keyspace(**{"name": name} | spec)
    assert cause in error.message
    assert "secret" not in error.message


def test_a_bad_page_token_or_kind_is_refused(cluster):
    admin = cluster[0].admin
    for method, request in [
        (admin.ListNodes, pb.ListNodesRequest(page_token="p1.x")),
        (admin.ListNodes, pb.ListNodesRequest(page_token="p1." + "9" * 30)),
        (admin.ListGroups, pb.ListGroupsRequest(page_token="p1.?")),
        (admin.ListGroups, pb.ListGroupsRequest(kind=9)),
        (admin.ListKeyspaces, pb.ListKeyspacesRequest(page_token="p1.?")),
        (admin.GetKeyspace, pb.GetKeyspaceRequest(page_token="p1.1")),
    ]:
        with refused("INVALID_ARGUMENT"):
            method(request)


@pytest.mark.parametrize(
    "method",
    [
        "ListNodes",
        "ListGroups",
        "MapGroups",
        "ListKeyspaces",
        "GetKeyspace",
        "ListAlarms",
        "ListUsers",
        "ListRoles",
        "SafetyReport",
        "PlanRecovery",
    ],
)
def test_a_page_token_needs_a_known_version(cluster, method):
    def call(token):
        request = find_messages(f"flotilla.v1.Admin/{method}")[0](page_token=token)
        getattr(cluster[0].admin, method)(request, timeout=30)

    for token in ("p2.10", "p10.", "p2.?"):
        with refused("VERSION_UNSUPPORTED"):
            call(token)
    for token in ("10", "p", "p1", "p1.", "p.10"):
        with refused("INVALID_ARGUMENT"):
            call(token)


def test_so_does_one_of_a_shard_map(cluster):
    for token, reason in [
        (b"\2k", "VERSION_UNSUPPORTED"),
        (b"\0k", "INVALID_ARGUMENT"),
        (b"\1", "INVALID_ARGUMENT"),
    ]:
        with refused(reason):
            cluster[0].kv.GetShardMap(kv_pb2.GetShardMapRequest(page_token=token))


def test_lists_are_paged_in_order_of_name(cluster, name):
    names = [f"{name}.{letter}" for letter in "cab"]
    for each in names:
        cluster.create_group(each, replicas=1)
        cluster.create_keyspace(each, replicas=1)

    admin = cluster[2].admin
    for method, request, field in [
        (admin.ListGroups, pb.ListGroupsRequest(page_size=2, kind=pb.GROUP_KIND_LOG), "groups"),
        (admin.ListKeyspaces, pb.ListKeyspacesRequest(page_size=2), "keyspaces"),
    ]:
        pages = read_pages(method, request, field)
        assert all(1 <= len(page) <= 2 for page in pages)
        listed = [item.name for page in pages for item in page]
        assert listed == sorted(listed)
        assert [each for each in listed if each.startswith(f"{name}.")] == sorted(names)

    groups = list_groups(cluster[2])
    assert groups["catalog"].kind == pb.GROUP_KIND_CATALOG
    assert (groups["default:0"].kind, groups["default:0"].keyspace) == (pb.GROUP_KIND_KV, "default")
    assert all(groups[each].voters == [groups[each].leader] for each in names)


def test_status_shows_each_replica_and_no_payload(cluster, name):
    lineage = cluster.create_group(name, voters=["n2", "n1", "n3"]).lineage
    append(cluster[0], name, b"very secret", b"also secret")
    wait_until(
        lambda: all(r.quiet and r.item_count == 2 for r in get_replicas(cluster, name).values()),
        "the group to go quiet",
    )
    assert list_groups(cluster[2])[name].leader == "n2"

    status = cluster.get_group(name)
    assert b"secret" not in status.SerializeToString()
    leader, *followers = status.replicas
    assert (leader.node, leader.role, status.group.leader) == ("n2", pb.ROLE_LEADER, "n2")
    assert {f.node: f.match_index for f in leader.followers} == {
        "n1": leader.last_index,
        "n3": leader.last_index,
    }
    assert [(r.role, len(r.followers)) for r in followers] == [(pb.ROLE_FOLLOWER, 0)] * 2
    for replica in status.replicas:
        assert replica.reachable
        assert replica.quiet, "looking woke the group"
        assert (replica.term, replica.leader, replica.lineage) == (leader.term, "n2", lineage)
        assert replica.applied_index == replica.commit_index == leader.last_index


def test_leadership_moves_to_a_voter_and_to_nobody_else(cluster, name):
    first_term = cluster.create_group(name, voters=["n1", "n2"], learners=["n3"]).term

    def transfer(node):
        request = pb.TransferLeadershipRequest(group=name, node=node)
        return cluster[2].admin.TransferLeadership(request)

    moved = transfer("n2")
    assert moved.leader == "n2"
    assert moved.term > first_term
    assert cluster.get_group(name).group.leader == "n2"
    assert transfer("n2") == moved
    with refused("PRECONDITION_FAILED"):
        transfer("n3")
    with refused("INVALID_ARGUMENT"):
        transfer("n9")


def test_an_election_starts_only_on_a_voter_in_the_expected_term(cluster, name):
    term = cluster.create_group(name, voters=["n1", "n2"], learners=["n3"]).term

    def elect(node, expected_term=0):
        request = pb.StartElectionRequest(group=name, node=node, expected_term=expected_term)
        return cluster[0].admin.StartElection(request).replica

    winner = elect("n2", term)
    assert (winner.node, winner.role, winner.leader) == ("n2", pb.ROLE_LEADER, "n2")
    assert winner.term > term
    with refused("PRECONDITION_FAILED") as error:
        elect("n1", term)
    assert "term" in error.message
    with refused("PRECONDITION_FAILED"):
        elect("n3")
    with refused("INVALID_ARGUMENT"):
        elect("")


def test_a_hashed_keyspace_spreads_its_leaders_and_pages_its_shards(cluster, name):
    keyspace = cluster.create_keyspace(name, hashed=True, shards=16, unit_depth=2)
    assert (keyspace.hashed, keyspace.shard_count, keyspace.unit_depth) == (True, 16, 2)
    assert (keyspace.replicas, keyspace.history.max_age_ms) == (3, 3_600_000)

    request = pb.GetKeyspaceRequest(name=name, page_size=6)
    pages = read_pages(cluster[1].admin.GetKeyspace, request, "shards")
    assert [len(page) for page in pages] == [6, 6, 4]
    shards = [shard for page in pages for shard in page]
    bounds = [b"", *((i << 60).to_bytes(8, "big") for i in range(1, 16)), b""]
    assert [shard.range_start for shard in shards] == bounds[:-1]
    assert [shard.range_end for shard in shards] == bounds[1:]
    leaders = collections.Counter(shard.group.leader for shard in shards)
    assert sorted(leaders.values()) == [5, 5, 6]


def test_an_ordered_keyspace_splits_at_the_given_keys(cluster, name):
    keyspace = cluster.create_keyspace(name, split_at=[b"g", b"p/"], unit_depth=1, history={})
    assert keyspace.history == pb.Retention()
    for key in [b"a/1", b"g/1", b"o/1", b"p/1", b"p/2", b"z"]:
        put(cluster[1], name, key)

    def describe():
        return [(s.range_start, s.group.item_count) for s in get_shards(cluster[0], name)]

    wait_until(lambda: describe() == [(b"", 1), (b"g", 2), (b"p/", 3)], "the keys to be counted")


def test_a_group_that_holds_records_is_deleted_only_when_confirmed(cluster, name):
    old = cluster.create_group(name)
    append(cluster[0], name, b"a", b"b")
    for node in cluster.nodes:
        with refused("PRECONDITION_FAILED") as error:
            node.admin.DeleteGroup(pb.DeleteGroupRequest(name=name))
        assert "2 records" in error.message
        assert "confirm" in error.message
    with refused("PRECONDITION_FAILED"):
        cluster[0].admin.DeleteGroup(pb.DeleteGroupRequest(name=name, confirm=True, expected_id=1))

    request = pb.DeleteGroupRequest(name=name, confirm=True, expected_id=old.id)
    assert cluster[1].admin.DeleteGroup(request).id == old.id
    for node in cluster.nodes:
        with refused("NOT_FOUND"):
            append(node, name, b"late")

    new = cluster.create_group(name)
    assert new.id > old.id
    assert new.lineage.epoch != old.lineage.epoch
    assert read_records(cluster[2], name) == []
    assert cluster[2].admin.DeleteGroup(pb.DeleteGroupRequest(name=name)).id == new.id


def test_a_keyspace_that_holds_keys_is_deleted_only_when_confirmed(cluster, name):
    cluster.create_keyspace(name, hashed=True, shards=4, replicas=1)
    put(cluster[0], name, b"k")
    with refused("PRECONDITION_FAILED") as error:
        cluster[1].admin.DeleteKeyspace(pb.DeleteKeyspaceRequest(name=name))
    assert "1 key;" in error.message

    cluster[1].admin.DeleteKeyspace(pb.DeleteKeyspaceRequest(name=name, confirm=True))
    for node in cluster.nodes:
        with refused("NOT_FOUND"):
            put(node, name, b"k")
    assert f"{name}:0" not in list_groups(cluster[2])

    cluster.create_keyspace(name)
    assert read_keys(cluster[2], name) == {}
    cluster[0].admin.DeleteKeyspace(pb.DeleteKeyspaceRequest(name=name))


def test_the_catalog_the_default_keyspace_and_single_shards_stay(cluster):
    for name in ["catalog", "default:0"]:
        with refused("INVALID_ARGUMENT"):
            cluster[0].admin.DeleteGroup(pb.DeleteGroupRequest(name=name, confirm=True))
    for name in ["default", ""]:
        with refused("INVALID_ARGUMENT"):
            cluster[0].admin.DeleteKeyspace(pb.DeleteKeyspaceRequest(name=name, confirm=True))


def test_a_dead_node_is_shown_avoided_and_told_later(make_cluster):
    cluster = make_cluster()
    cluster.create_group("shared")
    cluster.create_group("lonely", voters=["n3"])
    append(cluster[0], "lonely", b"old")
    cluster[2].kill()
    wait_for_silence(cluster[0], 2)

    reachable = {node: r.reachable for node, r in get_replicas(cluster, "shared").items()}
    assert reachable == {"n1": True, "n2": True, "n3": False}
    lonely = list_groups(cluster[0])["lonely"]
    assert (lonely.leader, lonely.voters) == ("", ["n3"])
    assert sorted(cluster.create_group("pair", replicas=2).voters) == ["n1", "n2"]

    # What cannot be checked may hold data.
    with refused("PRECONDITION_FAILED") as error:
        cluster[0].admin.DeleteGroup(pb.DeleteGroupRequest(name="lonely"))
    assert "confirm" in error.message
    cluster[0].admin.DeleteGroup(pb.DeleteGroupRequest(name="lonely", confirm=True))
    request = pb.CreateGroupRequest(name="lonely", voters=["n3"])
    assert not cluster[0].admin.CreateGroup(request, timeout=3).ready

    cluster.start()
    assert read_records(cluster[2], "lonely") == []


def test_without_the_catalogs_quorum_known_names_work_also_after_a_restart(make_cluster):
    cluster = make_cluster()
    survivor = cluster[0]
    cluster.create_group("mine", voters=["n1"])
    cluster.create_group("gone", voters=["n1"])
    survivor.admin.DeleteGroup(pb.DeleteGroupRequest(name="gone"))
    append(survivor, "mine", b"before")
    cluster.stop()
    survivor.start()

    append(survivor, "mine", b"after")
    assert read_records(survivor, "mine") == [b"before", b"after"]
    status = survivor.admin.GetStatus(pb.GetStatusRequest())
    assert (status.stale, status.catalog_leader, status.group_count) == (True, "", 3)
    listed = survivor.admin.ListGroups(pb.ListGroupsRequest())
    assert listed.stale
    assert [group.name for group in listed.groups] == ["catalog", "default:0", "mine"]

    # Only a quorum can tell that a name is free, or change the catalog.
    for method, request in [
        (survivor.admin.GetGroup, pb.GetGroupRequest(name="other")),
        (survivor.admin.CreateGroup, pb.CreateGroupRequest(name="other")),
        (survivor.admin.DeleteGroup, pb.DeleteGroupRequest(name="mine", confirm=True)),
    ]:
        with refused("NO_QUORUM"):
            method(request, timeout=1.5)


@pytest.mark.parametrize(("size", "voters"), [(1, 1), (2, 2), (4, 3)])
def test_a_cluster_of_any_size_starts_with_a_catalog_on_every_node(make_cluster, size, voters):
    cluster = make_cluster(size, loops=1)
    catalog = cluster.get_group("catalog").group
    assert (len(catalog.voters), len(catalog.learners)) == (voters, size - voters)
    made = cluster[-1].admin.CreateGroup(pb.CreateGroupRequest(name="events"))
    assert (made.ready, len(made.group.voters)) == (True, voters)
    put(cluster[-1], "", b"k")


@pytest.mark.threads
def test_a_reused_name_never_reaches_its_old_group(cluster, name):
    def churn(node):
        group = f"{name}.{node.name}"
        for _ in range(5):
            node.admin.CreateGroup(pb.CreateGroupRequest(name=group))
            for writer in cluster.nodes:
                append(writer, group, b"r")
            assert read_records(node, group) == [b"r"] * 3
            node.admin.DeleteGroup(pb.DeleteGroupRequest(name=group, confirm=True))

    with ThreadPoolExecutor() as pool:
        list(pool.map(churn, cluster.nodes))


@pytest.mark.parametrize("method", ["SetTiming", "SetQuota", "SetPlacement"])
def test_a_setting_without_a_target_is_refused(cluster, method):
    with refused("INVALID_ARGUMENT") as refusal:
        getattr(cluster[0].admin, method)(getattr(pb, f"{method}Request")(), timeout=30)
    assert "there is no target" in refusal.message
