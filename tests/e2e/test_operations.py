"""docs/operations.md works: its shell blocks run in order on one cluster, as an operator's would.

A line that is only a comment is a step on a machine, which the Administrator takes.
"""

import re

import pytest

from harness import NEXT_BINARY, ROOT, run_cli, wait_until
from harness.manual import Operator, get_blocks

MANUAL = (ROOT / "docs/operations.md").read_text()


class Administrator(Operator):
    def __init__(self, cluster):
        super().__init__(cluster)
        self.steps = {
            r"Restart (\w+) with SIGTERM.*": lambda name: cluster[name].restart(),
            r"Start (\w+)\.": self.add,
            r"See that (\w+) has exited.*": self.see_off,
            r"Stop (\w+), empty its data directory.*": self.wipe,
            r"Restart (\w+) with another --listen.*": self.move,
            r"Start (\w+), and set pin .*": self.apply,
            r"Fill (\w+) until .*": self.fill,
            r"Restart (\w+) with the new build\.": self.upgrade,
        }

    def add(self, name):
        self.cluster.add_node(name)

    def see_off(self, name):
        node = self.cluster[name]
        node.wait_exit(78)
        self.cluster.forget(node)

    def wipe(self, name):
        self.cluster[name].stop()
        self.cluster[name].wipe()
        self.cluster[name].start()

    def move(self, name):
        self.cluster[name].stop()
        self.cluster[name].change_ports()
        self.cluster[name].start()

    def apply(self, name):
        for node in self.cluster.nodes:
            node.flags += ["--join-policy", "approval"]
            node.restart()
        joiner = self.cluster.add_node(name, start=False)
        joiner.start(wait=False)
        joiner.wait_for_log(f"flotilla node approve {name} --expect-pin")
        return "pin=" + re.search(r"--expect-pin (\w+)", joiner.read_log())[1]

    def fill(self, group):
        def is_refused():
            append = self.cluster.cli("log", "append", group, stdin="x" * 2**19, exit_code=None)
            return "NO_SPACE" in append.stderr

        wait_until(is_refused, f"{group} to be full")
        (alarm,) = wait_until(lambda: self.cluster.cli_json("alarm", "list"), "the alarm")
        assert f"group {group} is over its quota" in self.cluster.cli("status").stdout
        return f"id={alarm['id']}"

    def upgrade(self, name):
        self.cluster[name].binary = NEXT_BINARY
        self.cluster[name].restart()


@pytest.mark.slow
def test_every_task_works_as_the_manual_says(make_cluster):
    cluster = make_cluster(
        flags=["--balance-interval", "200ms", "--balance-delay", "1h"], start=False
    )
    cluster["n2"].flags += ["--zone", "east"]
    cluster.start()
    cluster.create_group("events", voters=["n1", "n2", "n3"])
    cluster.create_keyspace("users", hashed=True, shards=2)
    cluster.cli("log", "append", "events", "born")
    cluster.cli("put", "ada", "London", "--keyspace", "users")
    operator = Administrator(cluster)
    blocks = iter(get_blocks("operations.md"))

    def run_next(command):
        block = next(blocks)
        assert command in block
        return operator.run(block)

    def get_nodes():
        return {node["name"]: node for node in cluster.cli_json("node", "list", "--all")}

    assert "heartbeat 100ms, election 1s to 2s, drift 0 ppm" in run_next("status")
    assert run_next("safe-to-stop").count("would lose its quorum") == 3
    assert re.search(r"^n4 +4 +live", run_next("Start n4"), re.MULTILINE)
    assert re.search(r"move +n\d +n4 .*\(paused\)", run_next("rebalance"))
    assert run_next("placement set").count("in 2 of 2 groups") == 2
    run_next("group move")
    group = cluster.get_group("events").group
    assert (sorted(group.voters), group.learners) == (["n2", "n3", "n4"], [])

    assert "no longer fixed" in run_next("keyspace split")
    assert len(cluster.cli_json("keyspace", "show", "users")["shards"]) == 3
    assert "drained node n4" in run_next("node drain")
    run_next("node remove n4")
    assert get_nodes()["n4"]["state"] == "retired"
    run_next("empty its data directory")
    assert get_nodes()["n3"]["id"] == 5
    assert sorted(cluster.get_group("events").group.voters) == ["n1", "n2", "n3"]
    run_next("another --listen")
    wait_until(lambda: get_nodes()["n2"]["peer_address"] == cluster["n2"].peer_address, "the news")

    assert re.search(r"^n5 +waiting", run_next("node approve"), re.MULTILINE)
    cluster["n5"].wait_ready()
    run_next("node deny")
    operator.see_off("n5")
    assert get_nodes()["n5"]["denied"]
    run_next("node allow")
    assert get_nodes()["n5"]["state"] == "retired"

    assert "London\n" in run_next("timing set")
    timing = cluster.get_group("users:1").group.timing
    assert (timing.heartbeat_ms, timing.election_max_ms, timing.max_drift_ppm) == (200, 4000, 1000)
    run_next("quota set")
    wait_until(lambda: not cluster.cli_json("alarm", "list"), "the alarm to clear")
    cluster.cli("log", "append", "events", "room again")
    assert "shop-" in run_next("tenant quota")
    assert "the cluster version is now 2" in run_next("raise-version")
    assert re.search(r"policy +replicated", run_next("--policy replicated"))

    assert next(blocks, None) is None
    assert cluster.cli("log", "read", "events", "--limit", 1).stdout == "0\tborn\n"
    cluster.cli("safety")


def test_every_flag_that_the_manual_names_exists():
    commands = ["serve", "node remove", "node approve", "timing set", "group move", "get"]
    commands += ["placement set", "keyspace create", "keyspace split", "tenant quota"]
    helps = "".join(run_cli("help", *command.split()).stdout for command in commands)
    prose = re.sub(r"(?ms)^```sh\n.*?^```", "", MANUAL)
    flags = set(re.findall(r"--[a-z][a-z-]*[a-z]\b(?!-)", prose))
    assert "--join" in flags
    assert {flag for flag in flags if not re.search(rf"{flag}\s", helps)} == set()
