"""Only admitted peers are heard, and keys, certificates and the secret change without downtime."""

import itertools
import secrets
import shutil
from dataclasses import dataclass

import pytest
from OpenSSL import SSL

from harness import Cluster, Node, WriteLoad, admin_pb2, kv_pb2, wait_until
from harness.impostor import BY_ANSWERER, Credentials, Impostor, describe_sender, transport_pb2

_marks = itertools.count(1000)  # Each is above any boot id that came before.


def list_nodes(node):
    return node.admin.ListNodes(admin_pb2.ListNodesRequest(include_retired=True)).nodes


def get_pins(node):
    return list(node.admin.GetStatus(admin_pb2.GetStatusRequest()).node.pins)


def get_records(node):
    return [(n.id, n.name, n.state, n.peer_address, list(n.pins)) for n in list_nodes(node)]


def has_heard(node, mark):
    return any(other.free_bytes == mark for other in list_nodes(node))


def changed(sender, **fields):
    copy = transport_pb2.Sender()
    copy.CopyFrom(sender)
    for field, value in fields.items():
        setattr(copy, field, value)
    return copy


def assert_gets_in(node, impostor, sender):
    mark = next(_marks)
    assert impostor.open_link(sender, mark) is None
    wait_until(lambda: has_heard(node, mark), "the heartbeat to be heard")


def assert_kept_out(node, credentials, sender, reason, cause, **options):
    """`reason` is None for a refusal in the handshake."""
    records, mark = get_records(node), next(_marks)
    with Impostor(node, credentials, **options) as impostor:
        if reason is None:
            with pytest.raises(SSL.Error):
                impostor.open_link(sender, mark)
        else:
            assert impostor.open_link(sender, mark) == reason
    wait_until(
        lambda: any("refused" in line and cause in line for line in node.read_log().splitlines()),
        f"{node} to log '{cause}'",
    )
    assert not has_heard(node, mark)
    assert get_records(node) == records


def assert_whole(cluster):
    """Every node hears every other, and its own replica follows a write."""
    cluster.start()
    value = secrets.token_bytes(8)
    cluster[0].kv.Put(kv_pb2.PutRequest(key=b"whole", value=value), timeout=30)
    for node in cluster.nodes:
        assert node.kv.Get(kv_pb2.GetRequest(key=b"whole"), timeout=30).item.value == value


@dataclass
class Vacancy:
    """A cluster whose n3 is down, and all that it takes to be n3."""

    cluster: Cluster
    target: Node
    credentials: Credentials
    sender: transport_pb2.Sender
    secret: str


def make_vacancy(cluster):
    absent = cluster["n3"]
    sender = describe_sender(absent)
    absent.stop()
    secret = cluster.secret_file.read_text()
    return Vacancy(cluster, cluster[0], Credentials.read(absent), sender, secret)


@pytest.fixture(scope="module")
def vacancy(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("vacancy")) as cluster:
        cluster.start()
        yield make_vacancy(cluster)


def test_a_peer_with_the_pinned_key_is_heard(vacancy):
    with Impostor(vacancy.target, vacancy.credentials) as impostor:
        assert_gets_in(vacancy.target, impostor, vacancy.sender)


def test_a_peer_without_a_certificate_is_refused(vacancy):
    assert_kept_out(vacancy.target, None, vacancy.sender, None, "did not return a certificate")


def test_a_stranger_may_send_no_more_than_an_opening(vacancy):
    with Impostor(vacancy.target, Credentials.make("n9")) as impostor:
        assert impostor.call("Transport/Carry", bytes(8192), end=False) == "TOO_LARGE"


def test_a_peer_with_tls_1_2_is_refused(vacancy):
    assert_kept_out(
        vacancy.target,
        vacancy.credentials,
        vacancy.sender,
        None,
        "unsupported protocol",
        tls_version=SSL.TLS1_2_VERSION,
    )


@pytest.mark.parametrize(
    ("slot", "has_key", "reason", "cause"),
    [
        (None, True, None, "has no URI"),
        ("n2", True, "UNAUTHENTICATED", "names the wrong slot"),
        ("n3", False, "NOT_FOUND", "not pinned for n3"),
    ],
)
def test_a_certificate_with_the_wrong_slot_or_key_is_refused(vacancy, slot, has_key, reason, cause):
    credentials = Credentials.make(slot, key=vacancy.credentials.key if has_key else None)
    assert_kept_out(vacancy.target, credentials, vacancy.sender, reason, cause)


@pytest.mark.parametrize(
    ("field", "reason", "cause"),
    [
        ("node_id", "UNAUTHENTICATED", "sender field is forged"),
        ("incarnation", "UNAUTHENTICATED", "another data directory"),
        ("cluster_id", "LINEAGE_MISMATCH", "different clusters"),
    ],
)
def test_a_forged_field_is_refused(vacancy, field, reason, cause):
    sender = changed(vacancy.sender, **{field: getattr(vacancy.sender, field) ^ 1})
    assert_kept_out(vacancy.target, vacancy.credentials, sender, reason, cause)


def test_a_node_of_another_cluster_is_refused_at_either_end(vacancy, make_cluster):
    foreign = make_cluster(1, start=False)[0]
    foreign.settings |= {"founders": None, "peer-listen": vacancy.cluster["n3"].peer_address}
    foreign.start()
    vacancy.target.wait_for_log("the key is not pinned for n1")
    credentials, sender = Credentials.read(foreign), describe_sender(foreign)
    cause = "calls itself n1: the two nodes belong to different clusters"
    assert_kept_out(vacancy.target, credentials, sender, "LINEAGE_MISMATCH", cause)


def test_a_proof_is_useless_on_another_connection_or_for_another_purpose(vacancy):
    target, secret, stranger = vacancy.target, vacancy.secret, Credentials.make("n9")
    records = get_records(target)
    with Impostor(target, stranger) as first, Impostor(target, stranger) as second:
        proof = first.make_proof(secret, "Transport/Prove")
        answer = first.exchange_proofs(proof)
        assert answer == first.make_proof(secret, "Transport/Prove", BY_ANSWERER)
        assert first.exchange_proofs(answer) == b""
        assert second.exchange_proofs(proof) == b""
        target.wait_for_log("made for another connection")

        greeting_proof = first.make_proof(secret, "Door/Greet")
        assert isinstance(first.call("Door/Greet", b"", proof=greeting_proof), bytes)
        assert first.call("Door/Greet", b"", proof=proof) == "UNAUTHENTICATED"
        for method in ("Door/Greet", "Door/Join", "Transport/Introduce"):
            assert second.call(method, b"", proof=first.make_proof(secret, method)) == (
                "UNAUTHENTICATED"
            )
    assert get_records(target) == records


@pytest.mark.slow
def test_only_a_node_that_is_cut_off_takes_an_introduction_and_the_catalog_ends_it(make_cluster):
    vacancy = make_vacancy(cluster := make_cluster())
    target, stranger = vacancy.target, Credentials.make("n9")
    sender = changed(vacancy.sender, node_id=9)
    with Impostor(target, stranger) as impostor:
        assert impostor.introduce(sender, vacancy.secret) == "PRECONDITION_FAILED"
        target.wait_for_log("takes no introduction")
        assert_kept_out(target, stranger, sender, "NOT_FOUND", "not in the catalog here yet")

        cluster["n2"].kill()
        assert impostor.introduce(sender, "not the cluster's secret") == "UNAUTHENTICATED"
        assert impostor.introduce(sender, vacancy.secret) is None
        assert impostor.open_link(sender, next(_marks)) is None
        cluster["n2"].start()
        impostor.wait_closed()


def test_a_denied_node_is_cut_off_at_once_and_stops(make_cluster):
    vacancy = make_vacancy(cluster := make_cluster())
    target, sender = vacancy.target, vacancy.sender
    with Impostor(target, vacancy.credentials) as impostor:
        assert_gets_in(target, impostor, sender)
        cluster["n2"].admin.DenyNode(admin_pb2.DenyNodeRequest(name="n3"), timeout=30)
        impostor.wait_closed()
    assert_kept_out(target, vacancy.credentials, sender, "PERMISSION_DENIED", "(n3) is denied")

    cluster["n2"].stop()
    cluster["n3"].start(wait=False)
    cluster["n3"].wait_for_log("it says: node 3 (n3) is denied")
    cluster["n3"].check()  # One of its two peers is not enough.
    cluster["n2"].start()
    cluster["n3"].wait_exit(78)
    assert "most of its peers refuse this node" in cluster["n3"].read_log()


def test_a_retired_key_or_id_is_never_heard_again(make_cluster):
    vacancy = make_vacancy(cluster := make_cluster())
    target, sender = vacancy.target, vacancy.sender
    target.admin.RemoveNode(admin_pb2.RemoveNodeRequest(name="n3", shrink=True), timeout=60)
    assert_kept_out(target, vacancy.credentials, sender, "PERMISSION_DENIED", "(n3) is retired")
    for credentials, node_id in [(vacancy.credentials, 9), (Credentials.make("n3"), 3)]:
        with Impostor(target, credentials) as impostor:
            newer = changed(sender, node_id=node_id, revision=99)
            assert impostor.introduce(newer, vacancy.secret) == "PERMISSION_DENIED"
    cluster["n3"].start(wait=False)
    cluster["n3"].wait_exit(78)
    assert "is retired" in cluster["n3"].read_log()


@pytest.mark.slow
def test_a_process_on_a_copy_of_a_live_directory_is_refused_and_stops(make_cluster):
    cluster = make_cluster()
    original, copy = cluster["n3"], cluster.add_node("n3", start=False)
    original.stop()
    shutil.copytree(original.data_dir, copy.data_dir)
    cluster.forget(copy)
    assert_whole(cluster)
    records = get_records(cluster[0])
    copy.start(wait=False)
    copy.wait_exit(78)
    assert "Never start a copy" in copy.read_log()
    cluster[0].wait_for_log("another process is running as n3")
    assert get_records(cluster[0]) == records
    assert_whole(cluster)


def test_a_node_that_moved_is_found_when_the_catalog_needs_it_for_a_quorum(make_cluster):
    cluster = make_cluster()
    stayer, moved = cluster["n1"], cluster["n3"]
    cluster["n2"].kill()
    moved.kill()
    moved.change_ports()
    moved.settings["founders"] = None
    moved.start()
    stayer.kv.Put(kv_pb2.PutRequest(key=b"k"), timeout=30)
    wait_until(lambda: list_nodes(stayer)[2].peer_address == moved.peer_address, "its record")


def wait_for_only_pin(node, is_wanted):
    wait_until(lambda: len(pins := get_pins(node)) == 1 and is_wanted(pins[0]), f"{node}'s new pin")


def rotate_keys(nodes):
    old = {node: Credentials.read(node).pin for node in nodes}
    for node in nodes:
        (node.data_dir / "peer-key.next").touch()
        node.reload()
    for node in nodes:
        wait_for_only_pin(node, lambda pin, node=node: pin != old[node])


@pytest.mark.threads
def test_keys_and_the_secret_rotate_under_load_and_no_call_fails(make_cluster):
    cluster = make_cluster()
    old_key, sender = Credentials.read(cluster["n3"]), describe_sender(cluster["n3"])
    old_secret, new_secret = cluster.secret_file.read_text(), secrets.token_hex(16)

    def is_accepted(secret):
        with Impostor(cluster[0], Credentials.make("n9")) as impostor:
            return impostor.exchange_proofs(impostor.make_proof(secret, "Transport/Prove")) != b""

    with WriteLoad(cluster, 4, timeout_s=20) as load:
        load.wait_for_every_group()
        rotate_keys(cluster.nodes)
        for text, expected in [
            ("short", (True, False)),
            (f"{old_secret}\n\n{new_secret}", (True, True)),
            (new_secret, (False, True)),
        ]:
            cluster.secret_file.write_text(text)
            for node in cluster.nodes:
                assert ("too short" in node.reload()) == (text == "short")
            assert (is_accepted(old_secret), is_accepted(new_secret)) == expected
        load.wait_for_every_group()
    assert not load.count_failures()
    load.verify(cluster[0])
    assert_kept_out(cluster[0], old_key, sender, "NOT_FOUND", "not pinned for n3")


def install(node, credentials, authorities):
    texts = {
        "peer-cert-file": credentials.certificate_text,
        "peer-key-file": credentials.key_text,
        "peer-ca-file": b"".join(authority.certificate_text for authority in authorities),
    }
    for flag, text in texts.items():
        node.settings[flag] = node.data_dir.with_suffix(f".{flag}")
        node.settings[flag].write_bytes(text)


def test_a_pki_is_checked_and_replaced_under_load_and_no_call_fails(make_cluster):
    cluster = make_cluster(start=False)
    old_authority, new_authority = Credentials.make(None), Credentials.make(None)
    old = {node: Credentials.make(node.name, issuer=old_authority) for node in cluster.nodes}
    # n1 keeps its key.
    new = {
        node: Credentials.make(node.name, key=None if i else old[node].key, issuer=new_authority)
        for i, node in enumerate(cluster.nodes)
    }
    for node in cluster.nodes:
        install(node, old[node], [old_authority])
    cluster.start()

    def roll_out(credentials, *authorities):
        for node in cluster.nodes:
            install(node, credentials[node], authorities)
            node.reload()
        for node in cluster.nodes:
            wait_for_only_pin(node, credentials[node].pin.__eq__)

    with WriteLoad(cluster, 4, timeout_s=20) as load:
        load.wait_for_every_group()
        install(cluster[0], new[cluster[0]], [old_authority])
        assert "do not vouch for the certificate" in cluster[0].reload()
        roll_out(old, old_authority, new_authority)
        roll_out(new, old_authority, new_authority)
        roll_out(new, new_authority)
        load.wait_for_every_group()
    assert not load.count_failures()
    load.verify(cluster[0])

    vacancy = make_vacancy(cluster)
    key, target = vacancy.credentials.key, vacancy.target
    for credentials, cause in [
        (Credentials.make("n3", key=key, issuer=old_authority), "unable to get local issuer"),
        (Credentials.make("n3", key=key, issuer=new_authority, days_left=-1), "has expired"),
    ]:
        assert_kept_out(target, credentials, vacancy.sender, None, cause)
    with Impostor(target, vacancy.credentials) as impostor:
        assert_gets_in(target, impostor, vacancy.sender)


@pytest.mark.slow
def test_a_rotation_survives_a_crash_at_each_step(make_cluster):
    cluster = make_cluster()
    node, watcher = cluster["n3"], cluster["n1"]
    old = Credentials.read(node).pin
    node.kill()
    (node.data_dir / "peer-key.next").touch()
    node.start(wait=False)
    wait_until(lambda: len(list_nodes(watcher)[2].pins) == 2, "the new key to be pinned")
    node.kill()
    node.start(wait=False)
    wait_until(lambda: Credentials.read(node).pin != old, "the new key to be in use")
    node.kill()
    node.start()
    wait_for_only_pin(node, Credentials.read(node).pin.__eq__)
    assert_whole(cluster)


@pytest.mark.slow
def test_a_node_that_slept_while_one_peer_was_replaced_and_one_changed_keys_returns(make_cluster):
    cluster = make_cluster()
    replaced, rotated, sleeper = cluster.nodes
    sleeper.stop()
    cluster.add_node()
    rotated.admin.RemoveNode(admin_pb2.RemoveNodeRequest(name=replaced.name), timeout=60)
    replaced.wait_exit(78)
    cluster.forget(replaced)
    rotate_keys([rotated])

    assert_whole(cluster)
    assert "which proved the secret" in sleeper.read_log()
    assert get_records(sleeper) == get_records(rotated)
