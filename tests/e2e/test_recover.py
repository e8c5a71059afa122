"""`flotilla recover` on real processes, by the commands of docs/recovery.md."""

import base64
import hashlib
import json
import signal
import subprocess

import pytest

from harness import (
    admin_pb2,
    common_pb2,
    kv_pb2,
    log_pb2,
    read_keys,
    read_records,
    refused,
    run_cli,
    wait_until,
)
from harness.cli import start_cli
from harness.feed import Subscriber, propose
from harness.manual import Operator
from harness.stubs import recovery_pb2

STALE = common_pb2.CONSISTENCY_STALE


def put(node, key, value, keyspace="users"):
    request = kv_pb2.PutRequest(keyspace=keyspace, key=key, value=value, request_id=key + value)
    return node.kv.Put(request, timeout=30)


def get(node, key, *tokens, keyspace="users", **fields):
    request = kv_pb2.GetRequest(
        keyspace=keyspace, key=key, consistency=STALE, tokens=tokens, **fields
    )
    return node.kv.Get(request, timeout=30).item.value


def wait_applied(node, token):
    node.log.WaitApplied(log_pb2.WaitAppliedRequest(token=token), timeout=30)


def write_checkpoint(node, group, token):
    first = log_pb2.WriteCheckpointRequest(
        group=group, token=token, data=b"state", sha256=hashlib.sha256(b"state").digest()
    )
    return node.log.WriteCheckpoint(iter([first]), timeout=30).checkpoint


def lose(survivor, *lost):
    """Kills them, starts the survivor if it is down, and waits until it misses them."""
    for node in lost:
        node.kill()
    if survivor.process is None:
        survivor.start()

    def list_live():
        nodes = survivor.admin.ListNodes(admin_pb2.ListNodesRequest(), timeout=30).nodes
        return {node.name for node in nodes if node.live}

    wait_until(lambda: list_live().isdisjoint(node.name for node in lost), "the silence")


def recover_one(node, planned):
    succession = {
        "group_id": planned["group_id"],
        "epoch": int(planned["epoch"], 16),
        "new_epoch": int(planned["new_epoch"], 16),
        "attestations": [
            {"node_id": lost["node_id"], "operator_word": True} for lost in planned["lost_voters"]
        ],
    }
    request = recovery_pb2.RecoverGroupsRequest(successions=[succession])
    [outcome] = node.admin.RecoverGroups(request, timeout=60).outcomes
    assert not outcome.HasField("error")


def wait_for_three_voters(cluster):
    def is_whole():
        groups = cluster[0].admin.ListGroups(admin_pb2.ListGroupsRequest(), timeout=30).groups
        return all(len(group.voters) == 3 and not group.HasField("plan") for group in groups)

    wait_until(is_whole, "the groups to grow back", timeout_s=90)


def check_tokens(node, kept_puts, lost_puts, kept_records, lost_records):
    for written in kept_puts + kept_records:
        wait_applied(node, written.token)
    assert get(node, b"a", *(written.token for written in kept_puts))
    assert get(node, b"z", *(written.token for written in kept_puts))
    for written in lost_puts + lost_records:
        with refused("LINEAGE_MISMATCH"):
            wait_applied(node, written.token)
    for written in lost_puts:
        with refused("LINEAGE_MISMATCH"):
            get(node, b"z", written.token, kept_puts[-1].token)
    for written in lost_records:
        with refused("LINEAGE_MISMATCH"):
            node.log.Read(log_pb2.ReadRequest(group="events", tokens=[written.token]), timeout=30)
        with refused("LINEAGE_MISMATCH"):
            write_checkpoint(node, "events", written.token)


@pytest.mark.slow
def test_one_node_of_three_goes_on_twice_and_misleads_nobody(make_cluster, cluster, name):
    elsewhere, cluster = cluster, make_cluster(loops=1, flags=["--balance-interval", "100ms"])
    n1, n2, n3 = cluster

    def replace_machines():
        for node in (n2, n3):
            node.wipe()
            node.start()

    operator = Operator(
        cluster,
        {
            "Make sure that n2 and n3 are stopped, and stay so.": lambda: None,
            "Send request.txt to each witness, who checks the machines and signs.": lambda: None,
            "Start n2 and n3 with empty directories.": replace_machines,
        },
    )
    mirror = ["mirror", "--from", cluster.endpoints, "--to", elsewhere.endpoints, "--once"]
    mirror += ["--keyspace", "users", "--as", name]

    # n1 has these writes, and misses the next.
    cluster.create_keyspace("users")
    old_lineage = cluster.create_group("events").lineage
    kept_puts = [put(n2, b"a", b"kept"), put(n2, b"z", b"kept")]
    kept_records = [propose(n2, "events", b"kept")]
    for written in kept_puts + kept_records:
        wait_applied(n1, written.token)
    n1.stop()
    lost_puts = [put(n2, b"z", b"lost")]
    claim = log_pb2.ClaimRequest(group="events", request_id=b"lost")
    lost_epoch = n2.log.Claim(claim, timeout=30).writer_epoch
    lost_records = [propose(n2, "events", b"lost", writer_epoch=lost_epoch, request_id=b"r")]
    with Subscriber(n2) as subscriber:
        sources = [{"keyspace": "users"}, {"group": "events"}]
        selections = [subscriber.add(**source) for source in sources]
        subscriber.catch_up(*selections)
    run_cli(*mirror)
    lose(n1, n2, n3)

    # Nothing changes without both the operator's word and a confirmation.
    assert "add --fenced n2,n3" in operator.run_section("recovery.md", "A lost quorum")
    assert "'n3'" in cluster.cli("recover", "--fenced", "n2", "--yes", exit_code=4).stderr
    assert "add --yes" in cluster.cli("recover", "--fenced", "n2,n3", exit_code=4).stderr
    shown = cluster.cli_json("recover")
    assert not shown["carried_out"]
    planned = {group["group"]: group for group in shown["plan"]["groups"]}
    assert list(planned) == ["catalog", "default:0", "events", "users:0"]

    # A run gets as far as the catalog and one shard, and then the power fails.
    for group in (planned["catalog"], planned["users:0"]):
        recover_one(n1, group)
    n1.kill()
    n1.start()
    left = cluster.cli_json("recover")["plan"]
    assert [group["group"] for group in left["groups"]] == ["default:0", "events"]

    assert "predecessor" in operator.run_section("recovery.md", "Recovering on your word")
    group = cluster.get_group("events").group
    assert f"{group.lineage.epoch:016x}" == planned["events"]["new_epoch"]
    [predecessor] = group.predecessors
    assert predecessor.lineage == old_lineage
    assert predecessor.kept_index == planned["events"]["kept_index"]
    assert predecessor.committed_index == planned["events"]["committed_index"]
    assert "nothing needs" in cluster.cli("recover", "--fenced", "n2,n3", "--yes").stdout

    # New writes take the places of the lost ones, and nobody confuses them.
    assert get(n1, b"z") == b"kept"
    kept_puts.append(put(n1, b"z", b"new"))
    assert kept_puts[-1].revision > lost_puts[0].revision + 2**32
    with refused("COMPACTED"):
        get(n1, b"z", revision=lost_puts[0].revision)
    claim.request_id = b"new"
    epoch = n1.log.Claim(claim, timeout=30).writer_epoch
    with refused("PRECONDITION_FAILED"):
        propose(n1, "events", b"fenced", writer_epoch=lost_epoch)
    kept_records.append(propose(n1, "events", b"new", writer_epoch=epoch))
    check_tokens(n1, kept_puts, lost_puts, kept_records, lost_records)
    assert write_checkpoint(n1, "events", kept_records[0].token).next_offset == 1
    with refused("PRECONDITION_FAILED"):
        n1.admin.SetQuota(
            admin_pb2.SetQuotaRequest(group="events", quota_bytes=1, expected_lineage=old_lineage)
        )
    with Subscriber(n1) as subscriber:
        errors = [
            subscriber.fail(**source, cursor=selection.cursor).reason
            for source, selection in zip(sources, selections, strict=True)
        ]
    assert errors == ["COMPACTED", "LINEAGE_MISMATCH"]
    assert "LINEAGE_MISMATCH" in run_cli(*mirror, exit_code=4).stderr
    assert elsewhere.cli("get", "-k", name, "z").stdout == "lost\n"

    # The old nodes, a majority with the longer logs, disturb nothing.
    for node in (n2, n3):
        node.start(wait=False)
    for node in (n2, n3):
        n1.wait_for_log(f"({node.name}) is retired")
    assert read_keys(n1, "users") == {b"a": b"kept", b"z": b"new"}
    assert cluster.get_group("events").group.lineage == group.lineage
    for node in (n2, n3):
        node.kill()

    operator.run_section("recovery.md", "Afterwards")
    operator.run_section("recovery.md", "Recovering with witnesses")
    wait_for_three_voters(cluster)
    cluster.cli("keyspace", "split", "users", "--at", "m")
    check_tokens(n2, kept_puts, lost_puts, kept_records, lost_records)

    # The second time a witness must sign.
    wait_applied(n1, put(n1, b"z", b"newer").token)
    n1.stop()
    lost_puts.append(put(n2, b"z", b"lost too"))
    lose(n1, n2, n3)
    assert "'ada'" in cluster.cli("recover", "--fenced", "n2,n3", "--yes", exit_code=4).stderr
    operator.run_section("recovery.md", "Collecting receipts")

    assert read_keys(n1, "users") == {b"a": b"kept", b"z": b"newer"}
    assert read_records(n1, "events") == [b"kept", b"new"]
    assert len(cluster.get_group("events").group.predecessors) == 2
    check_tokens(n1, kept_puts, lost_puts, kept_records, lost_records)


def test_some_groups_are_recovered_with_receipts_after_an_interruption(make_cluster, tmp_path):
    cluster = make_cluster(loops=1)
    n1, _, n3 = cluster
    for group in ("events", "other"):
        cluster.create_group(group, voters=["n1", "n3"])
        kept = propose(n1, group, b"kept")
    cluster.create_keyspace("users", hashed=True, shards=3, replicas=1)
    keys = [b"%d" % number for number in range(30)]
    tokens = {key: put(n1, key, b"v").token for key in keys}
    for witness in ("ada", "ben"):
        run_cli("witness", "keygen", tmp_path / witness)
        cluster.cli("witness", "add", witness, tmp_path / f"{witness}.pub")
    lose(n1, n3)

    # The catalog has its quorum, but the witnesses cannot be sent away, or stood in for.
    assert "no live quorum" in cluster.cli("witness", "remove", "ada", exit_code=4).stderr
    request = tmp_path / "request"
    [planned] = cluster.cli_json("recover", "--group", "events")["plan"]["groups"]
    cluster.cli("recover", "--request", request)
    ada, ben = (
        run_cli("fence", "sign", request, "--key", tmp_path / witness, "--fenced", "n3").stdout
        for witness in ("ada", "ben")
    )
    receipts = tmp_path / "receipts"
    recover = ["recover", "--receipts", receipts, "--yes"]
    receipts.write_text(ada)
    assert "'ben'" in cluster.cli(*recover, exit_code=4).stderr
    receipts.write_text(ada + ada.replace(ada.split()[6], ben.split()[6]))
    assert "damaged" in cluster.cli(*recover, exit_code=4).stderr
    assert cluster.cli_json("recover", "--group", "events")["plan"]["groups"] == [planned]

    # An open subscription is told, and the other log is left alone.
    receipts.write_text(ada + ben, encoding="utf-16", newline="\r\n")
    with Subscriber(n1) as subscriber:
        selection = subscriber.add(group="events", contents=True)
        subscriber.wait(lambda: selection.copy, "the handshake")
        cluster.cli(*recover, "--group", "events")
        assert subscriber.wait(lambda: selection.error, "the end").reason == "LINEAGE_MISMATCH"
    propose(n1, "events", b"new")
    assert not cluster.get_group("other").group.predecessors

    # The command and its node are killed as soon as the plan is out.
    with start_cli(*recover, "--endpoints", n1.address) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGKILL)
        n1.kill()
    n1.start()
    outcome = cluster.cli_json(*recover)
    wait_applied(n1, kept.token)

    # One shard had its only replica on n3.
    [keyspace] = outcome["left"]["keyspaces"]
    assert len(keyspace["gaps"]) == 1
    with refused("PRECONDITION_FAILED"):
        read_keys(n1, "users")
    assert cluster.cli_json(*recover, "--fill-gaps")["filled"] == [keyspace]
    left = read_keys(n1, "users")
    assert 0 < len(left) < len(keys)
    for key, token in tokens.items():
        if key in left:
            assert get(n1, key, token) == b"v"
        else:
            with refused("LINEAGE_MISMATCH"):
                get(n1, key, token)
    cluster.cli("witness", "remove", "ada")
    assert [witness["name"] for witness in cluster.cli_json("witness", "list")] == ["ben"]


REQUEST = "fence-1 n2 2 7 00000000000000aa/00000000000000bb 00000000000000aa/00000000000000cc\n"


def test_a_receipt_is_what_the_api_says_and_openssl_makes_its_keys(tmp_path):
    def openssl(*arguments):
        subprocess.run(["openssl", *arguments], cwd=tmp_path, check=True, capture_output=True)

    openssl("genpkey", "-algorithm", "ed25519", "-out", "key")
    (tmp_path / "request").write_text(REQUEST + REQUEST.replace("n2 2", "n3 3"))
    sign = ["fence", "sign", tmp_path / "request", "--key", tmp_path / "key"]
    signed = run_cli(*sign, "--fenced", "n2")
    assert "also asks about n3" in signed.stderr
    [receipt] = signed.stdout.splitlines()

    numbers = b"".join(number.to_bytes(8, "big") for number in (0xAA, 0xBB, 0xAA, 0xCC, 7, 2))
    (tmp_path / "statement").write_bytes(b"flotilla fence 1\0" + numbers + b"n2")
    (tmp_path / "signature").write_bytes(bytes.fromhex(receipt.split()[-1]))
    files = ["-inkey", "key", "-in", "statement", "-sigfile", "signature"]
    openssl("pkeyutl", "-verify", "-rawin", *files)


def test_wrong_files_for_a_witness_are_refused_with_the_cause(tmp_path):
    key, request = tmp_path / "key", tmp_path / "request"
    made = json.loads(run_cli("witness", "keygen", key, "-o", "json").stdout)
    public = base64.b64decode((tmp_path / "key.pub").read_text().splitlines()[1])
    assert public.hex().endswith(made["public_key"])
    assert key.stat().st_mode & 0o777 == 0o600
    run_cli("witness", "keygen", key, exit_code=4)
    assert "no public key" in run_cli("witness", "add", "ada", key, exit_code=2).stderr

    def sign(text, key=key, fenced="n2", exit_code=2):
        request.write_text(text)
        result = run_cli("fence", "sign", request, "--key", key, "--fenced", fenced, exit_code=None)
        assert (result.returncode, result.stdout) == (exit_code, "")
        return result.stderr

    assert "no private key" in sign(REQUEST, key=f"{key}.pub")
    assert "does not ask about node 'n4'" in sign(REQUEST, fenced="n2,n4", exit_code=3)
    assert "line 2: it has 5 words" in sign(REQUEST + REQUEST.replace("bb ", "bb\n"))
    assert "line 1: a lineage" in sign(REQUEST.replace("cc", "c"))
    assert "does not start with fence-1" in sign('{"plan":{}}')
