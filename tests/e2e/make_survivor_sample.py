"""Stores the one node that is left of a crashed cluster, with the receipts for its recovery.

It has what a cluster of one cannot: `replicated` groups, other members, and applicants.
"""

import tempfile
from pathlib import Path

from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from harness import wait_until
from harness.sampler import NAMELESS, Sampler, store_directory
from harness.samples import WITNESS_KEY, SampleCluster, start_survivor

# The stored node goes on calling the lost ones, so they are where no test listens.
ASIDE = "127.70.0.1"
LOST = ["n2", "n3"]


def apply(sampler, *flags):
    """Starts a node that asks to join, and returns it with the fields that decide on it."""
    node = sampler.cluster.add_node(start=False, flags=flags)
    node.settings["peer-listen"] = f"{ASIDE}:{node.peer_port}"
    node.settings["join"] = sampler.cluster[0].peer_address
    node.start(wait=False)

    def find_pins():
        applicants = sampler.do("Admin/ListApplicants").applicants
        return [each.pin for each in applicants if each.name == node.name]

    return node, {"name": node.name, "expected_pin": wait_until(find_pins, "its petition")[0]}


def gather_nodes(sampler):
    for name in LOST:
        node, decision = apply(sampler, "--zone", f"zone-of-{name}")
        sampler.do("Admin/ApproveApplicant", **decision)
        node.wait_ready()
    for method in ("Admin/ApproveApplicant", "Admin/RejectApplicant", None):
        node, decision = apply(sampler)
        node.kill()
        sampler.cluster.forget(node)
        if method:
            sampler.do(method, **decision)


def exceed_quotas(sampler):
    for name in ("full", "fuller"):
        sampler.do("Admin/CreateGroup", name=name, voters=["n1"])
        sampler.do("Log/Propose", group=name, records=[bytes(2000)])
        sampler.do("Admin/SetQuota", group=name, quota_bytes=1000)
    wait_until(lambda: len(sampler.do("Admin/ListAlarms").alarms) == 2, "the alarms")


def write_and_crash(sampler):
    """Only `clicks` is taking writes at the crash, so only its replica is suspended."""
    do, cluster = sampler.do, sampler.cluster
    do("Admin/CreateKeyspace", name="sessions", replicas=3, policy="POLICY_REPLICATED")
    token = do("KV/Put", keyspace="sessions", key=b"key", value=b"from memory").token
    do("Log/WaitApplied", token=token)
    cluster.restart()

    do("Admin/CreateGroup", name="learnt", voters=["n1", "n2"], learners=["n3"])
    do("Admin/CreateGroup", name="clicks", voters=["n1", *LOST], policy="POLICY_REPLICATED")
    do("Admin/SetPlacement", group="learnt", leader_zone="zone-of-n2", no_wait=True)
    do("Admin/SetBalancing", paused=True)
    do("Log/Propose", group="clicks", records=[b"first"])
    cluster["n3"].stop()
    do("Admin/DenyNode", name="n3", force=True)
    for group in ("learnt", "clicks"):
        do("Log/WaitApplied", token=do("Log/Propose", group=group, records=[b"kept"]).token)
    cluster.kill()
    for name in LOST:
        cluster.forget(cluster[name])
    start_survivor(cluster)


def prepare_recovery(sampler):
    sampler.recall("Admin/ListNodes")
    for group in ("learnt", "sessions:0"):
        kept = r"group$|group\.(policy|voters|learners|placement|lineage)"
        sampler.recall("Admin/GetGroup", name=group, keeps=kept)
    plan = sampler.do("Admin/PlanRecovery").groups
    suspended = {group.group: group.survivors[0].suspended for group in plan}
    assert suspended["clicks"] and not suspended["sessions:0"], plan
    sampler.recall("Admin/PlanRecovery")
    sampler.turn_page("Admin/PlanRecovery", groups=["clicks", "learnt"])

    sampler.run("recover", "--request", "{folder}/fence.request")
    sign = ["fence", "sign", "{folder}/fence.request", "--key", "{key}", "--fenced", ",".join(LOST)]
    (sampler.folder / "fence.receipts").write_text(sampler.run(*sign))
    recover = ["recover", "--receipts", "{folder}/fence.receipts", "--yes"]
    sampler.reads += [{"command": sign, "shows": True}, {"command": recover, "shows": False}]

    # These come after the recovery, since each would wait for the lost catalog.
    sampler.recall("Admin/GetStatus", keeps="balancing_paused$")
    sampler.recall("Admin/ListApplicants")
    sampler.recall("Admin/ListAlarms")
    sampler.turn_page("Admin/ListAlarms")
    sampler.recall("Log/Propose", group="full", records=[b"more"], error="NO_SPACE")
    sampler.recall("KV/Scan", keyspace="sessions", keeps="items")
    for group in ("clicks", "learnt"):
        sampler.recall("Log/Read", group=group)


def store_survivor(folder):
    flags = ["--join-policy", "approval"]
    with (
        tempfile.TemporaryDirectory() as scratch,
        SampleCluster(Path(scratch), flags=flags, wrapper=NAMELESS) as cluster,
    ):
        cluster.start()
        sampler = Sampler(cluster, folder)
        public_key = WITNESS_KEY.public_key().public_bytes(Encoding.Raw, PublicFormat.Raw)
        sampler.do("Witnesses/AddWitness", witness={"name": "ada", "public_key": public_key})
        gather_nodes(sampler)
        exceed_quotas(sampler)
        write_and_crash(sampler)
        prepare_recovery(sampler)
        store_directory(cluster[0], folder / "survivor.tar.xz")
        sampler.store_answers("survivor.jsonl")
