"""The programs of docs/examples do what their README says, also when things go wrong."""

import contextlib
import functools
import json
import queue
import signal
import subprocess
import sys
import threading

import pytest

from harness import ROOT, kv_pb2, log_pb2, wait_until
from harness.relay import Relay
from harness.shards import Keyspace

pytestmark = pytest.mark.slow

COMMANDS = {
    "go": ["./election"],
    "java": [
        *("java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"),  # These save half its CPU.
        *("-cp", "target/classes:target/dependency/*", "example.Main"),
    ],
    "python": [sys.executable, "ledger.py"],
}


@functools.cache
def build(language):
    """Takes no time after tests/run, which has done it before."""
    script = f". tests/runner/tools.sh; . tests/runner/examples.sh; need_example {language}"
    subprocess.run(["bash", "-c", script], cwd=ROOT, check=True)
    return ROOT / "build-examples" / language


class Program:
    """A running example, which talks in lines."""

    def __init__(self, language, arguments, log_path):
        self._log_path = log_path
        with log_path.open("wb") as log:
            self.process = subprocess.Popen(
                ["setpriv", "--pdeathsig", "KILL", *COMMANDS[language], *map(str, arguments)],
                cwd=build(language),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        self.lines = queue.Queue()
        self._reader = threading.Thread(target=self._read)
        self._reader.start()

    def _read(self):
        for line in self.process.stdout:
            self.lines.put(line.rstrip("\n"))
        self.lines.put(None)

    def hear(self):
        line = self.lines.get(timeout=90)
        assert line is not None, "it has ended"
        return line

    def tell(self, *lines):
        print(*lines, sep="\n", file=self.process.stdin, flush=True)

    def ask(self, line):
        self.tell(line)
        return self.hear()

    def read_log(self):
        return self._log_path.read_text()

    def finish(self):
        self.process.stdin.close()
        assert self.process.wait(60) == 0

    def close(self):
        with contextlib.suppress(BrokenPipeError), self.process:
            self.process.kill()
            self._reader.join()
        print(f"{self.process.args}:\n{self.read_log()[-4000:]}")


@pytest.fixture
def start(tmp_path):
    programs = []

    def start_program(language, *arguments):
        programs.append(Program(language, arguments, tmp_path / f"{len(programs)}.log"))
        return programs[-1]

    yield start_program
    for program in programs:
        program.close()


class Front:
    """A relay before each node, which notes the calls that are answered and may lose replies."""

    def __init__(self, cluster, stack):
        self.calls = []  # As (method, node, first request).
        self.losses = set()  # The next reply to each of these methods is lost.
        self.refuses_feed = False
        self.most_replies = 0  # Of any one call.
        relays = [Relay(node, functools.partial(self._meddle, node)) for node in cluster]
        self.endpoints = ",".join(stack.enter_context(relay).address for relay in relays)

    def _meddle(self, node, method, requests, replies):
        for number, reply in enumerate(replies):
            if number == 0:
                self.calls.append((method, node, requests[0]))
            if method in self.losses or (method == "Subscribe" and self.refuses_feed):
                self.losses.discard(method)
                raise ConnectionError("the reply is lost")
            self.most_replies = max(self.most_replies, number + 1)
            yield reply

    def list_nodes(self, method):
        return [node for called, node, _ in self.calls if called == method]


@pytest.fixture
def make_front():
    with contextlib.ExitStack() as stack:
        yield lambda cluster: Front(cluster, stack)


# ---- Python ----


def test_ledgers_agree_on_each_result_through_a_kill_and_a_lost_reply(
    make_cluster, make_front, start
):
    cluster = make_cluster()
    cluster.create_group("ledger")
    front = make_front(cluster)
    ledgers = [start("python", front.endpoints, "ledger") for _ in range(2)]
    front.losses.add("Propose")
    assert ledgers[0].ask("deposit ada 30") == "ok"
    assert len(front.list_nodes("Propose")) >= 2
    assert ledgers[1].ask("show") == '{"ada": 30}'
    assert ledgers[1].ask("deposit ada lots") == "bad command"

    # They race for the same money, while the node that feeds both dies.
    for ledger, payee in zip(ledgers, ["ben", "cy"], strict=True):
        assert ledger.ask(f"transfer ada {payee} 1") == "ok"
    for ledger, payee in zip(ledgers, ["ben", "cy"], strict=True):
        ledger.tell(*[f"transfer ada {payee} 1"] * 25)
    front.list_nodes("Subscribe")[-1].kill()
    results = [[ledger.hear() for _ in range(25)] for ledger in ledgers]
    assert sorted(results[0] + results[1]) == ["insufficient funds"] * 22 + ["ok"] * 28
    balances = {"ada": 0, "ben": 1 + results[0].count("ok"), "cy": 1 + results[1].count("ok")}
    for ledger in ledgers:
        assert json.loads(ledger.ask("show")) == balances
        ledger.finish()


def test_a_ledger_that_is_behind_a_trim_catches_up_from_the_checkpoint(
    cluster, name, make_front, start
):
    cluster.create_group(name)
    front = make_front(cluster)
    writer = start("python", cluster.endpoints, name, "--checkpoint-every", 10)
    behind = start("python", front.endpoints, name)
    assert writer.ask("deposit ada 1") == "ok"
    assert behind.ask("show") == '{"ada": 1}'
    front.refuses_feed = True

    # Long names make the checkpoint take several parts.
    balances = {"ada": 1} | {f"{number}-{'x' * 60_000}": number for number in range(1, 43)}
    for account, amount in list(balances.items())[1:]:
        assert writer.ask(f"deposit {account} {amount}") == "ok"
    request = log_pb2.ReadRequest(group=name, limit=1)
    wait_until(lambda: cluster[0].log.Read(request, timeout=30).oldest_offset >= 40, "a trim")
    assert writer.ask("deposit ada 1") == "ok"
    balances["ada"] += 1
    writer.process.kill()

    front.refuses_feed = False
    for ledger in behind, start("python", cluster.endpoints, name):
        is_equal = json.loads(ledger.ask("show")) == balances
        assert is_equal
        assert "restoring the checkpoint at offset 4" in ledger.read_log()


# ---- Go ----


class Contest:
    def __init__(self, cluster, key, start):
        self._cluster, self.key, self._start = cluster, key.encode(), start
        self.endpoints = cluster.endpoints

    def stand(self, name, ttl):
        flags = ["-endpoints", self.endpoints, "-key", self.key.decode(), "-ttl", ttl]
        return self._start("go", *flags, "-name", name)

    def stand_behind(self, name, ttl):
        candidate = self.stand(name, ttl)
        # On a machine that stalls, a short lease may run out by itself.
        wait_until(
            lambda: "waiting for the leader" in candidate.read_log() or candidate.lines.qsize(),
            f"{name} to stand",
        )
        return candidate

    def get(self, suffix=b"", revision=0):
        request = kv_pb2.GetRequest(key=self.key + suffix, revision=revision)
        return self._cluster.get_running()[0].kv.Get(request, timeout=30).item

    def wait_for_report(self, name):
        """Returns the token that it was written with."""

        def look():
            token, _, author = self.get(b"/report").value.decode().partition(" ")
            return author == name and int(token)

        return wait_until(look, f"a report by {name}", timeout_s=50)

    def count_reports(self):
        """Those of the present term, or fewer."""
        latest, term = self.get(b"/report"), self.get().create_revision
        return term and latest.version - self.get(b"/report", term).version

    def check_that_only_leaders_wrote(self):
        report = self.get(b"/report")
        assert report.version > 0
        while report.version > 0:
            leader = self.get(revision=report.mod_revision)
            assert report.value == b"%d %s" % (leader.create_revision, leader.value)
            report = self.get(b"/report", report.mod_revision - 1)


def test_a_candidate_takes_over_from_a_leader_that_dies_or_resigns(make_cluster, start):
    cluster = make_cluster()
    contest = Contest(cluster, "leader", start)
    ada = contest.stand("ada", "3s")
    tokens = [contest.wait_for_report("ada")]
    ben = contest.stand_behind("ben", "1h")

    ada.process.kill()
    cluster.find_leader("default:0").kill()
    tokens.append(contest.wait_for_report("ben"))
    assert ben.hear() == f"leading with token {tokens[-1]}"

    contest.stand_behind("cy", "1h")
    ben.process.send_signal(signal.SIGINT)
    assert ben.hear() == "stepped down"
    ben.finish()
    tokens.append(contest.wait_for_report("cy"))
    assert tokens[0] < tokens[1] < tokens[2]
    contest.check_that_only_leaders_wrote()


def test_a_leader_renews_its_lease_and_steps_down_after_a_pause(cluster, name, start):
    contest = Contest(cluster, name, start)
    ada = contest.stand("ada", "3s")
    contest.wait_for_report("ada")
    # Reports are at least 250 ms apart, so these outlast the lease's first time to live.
    wait_until(lambda: contest.count_reports() > 16, "a long term", timeout_s=90)
    contest.stand_behind("ben", "1h")
    ada.process.send_signal(signal.SIGSTOP)
    contest.wait_for_report("ben")
    ada.process.send_signal(signal.SIGCONT)
    wait_until(lambda: "waiting for the leader" in ada.read_log(), "ada to wait")
    ada.process.send_signal(signal.SIGTERM)
    assert list(iter(ada.lines.get, None))[-1] == "stepped down"
    contest.check_that_only_leaders_wrote()


def test_the_token_stops_a_deposed_leader_whose_lease_still_runs(cluster, name, make_front, start):
    contest = Contest(cluster, name, start)
    ada = contest.stand("ada", "1h")
    token = contest.wait_for_report("ada")
    front = make_front(cluster)
    contest.endpoints = front.endpoints
    contest.stand_behind("ben", "1h")
    wait_until(lambda: front.most_replies >= 3, "ben to wait on the feed, rather than poll")

    ada.process.send_signal(signal.SIGSTOP)
    cluster[0].kv.Delete(kv_pb2.DeleteRequest(key=contest.key), timeout=30)
    assert contest.wait_for_report("ben") > token
    ada.process.send_signal(signal.SIGCONT)
    assert [ada.hear(), ada.hear()] == [f"leading with token {token}", "stepped down"]
    contest.check_that_only_leaders_wrote()


# ---- Java ----


def wait_for_answer(cache, key, answer):
    wait_until(lambda: cache.ask(f"get {key}") == answer, f"{key} to be '{answer}'", timeout_s=60)


def test_the_cache_writes_once_through_each_node_in_turn(cluster, name, make_front, start):
    keyspace = Keyspace(cluster, name)
    front = make_front(cluster)
    cache = start("java", front.endpoints, name, "config/")
    front.losses.add("Put")
    assert cache.ask("put config/colour dark red") == "ok"
    first, second = [request for method, _, request in front.calls if method == "Put"][:2]
    assert first == second
    for number in range(3):
        assert cache.ask(f"put config/colour shade {number}") == "ok"
    assert set(front.list_nodes("Put")[2:]) == set(cluster)
    assert keyspace.call("Get", key=b"config/colour").item.version == 4

    wait_for_answer(cache, "config/colour", "memory: shade 2")
    assert cache.ask("delete config/colour") == "ok"
    wait_for_answer(cache, "config/colour", "memory: (none)")
    cache.finish()


def test_the_cache_stays_fresh_through_a_split_a_kill_and_a_lost_cursor(
    make_cluster, make_front, start
):
    cluster = make_cluster()
    keyspace = Keyspace(cluster, "settings", split_at=[b"config/1"])
    keyspace.fill([b"other", *(b"config/%d" % number for number in range(300))], b"old")
    front = make_front(cluster)
    cache = start("java", front.endpoints, "settings", "config/")
    marks = iter(["first", "second", "third"])

    def wait_for_copy():
        """The marks follow all other writes to their shards."""
        mark = next(marks)
        for key in "config/0", "config/150", "config/99":
            keyspace.call("Put", key=key.encode(), value=mark.encode())
            wait_for_answer(cache, key, f"memory: {mark}")
        stored = keyspace.read()
        for number in range(300):
            value = stored.get(b"config/%d" % number, b"(none)").decode()
            wait_for_answer(cache, f"config/{number}", f"memory: {value}")

    wait_for_copy()
    assert cache.ask("get other") == "cluster: old"

    keyspace.split(key=b"config/2")
    front.list_nodes("Subscribe")[-1].kill()
    keyspace.read()  # Waits for leaders, so that the writes below are not in doubt.
    keyspace.delete(prefix=b"config/1")
    keyspace.fill([b"config/2%d" % number for number in range(100)], b"new")
    wait_for_copy()
    assert "resuming the feed" in cache.read_log()
    assert "refilling" not in cache.read_log()

    # Without the feed it does not trust its memory, and misses a deletion that is then forgotten.
    front.refuses_feed = True
    keyspace.call("Delete", key=b"config/7")
    wait_for_answer(cache, "config/7", "cluster: (none)")
    revision = keyspace.call("Put", key=b"config/8", value=b"newer").revision
    keyspace.call("Compact", key=b"config/7", revision=revision)
    front.refuses_feed = False
    wait_for_copy()
    assert "refilling" in cache.read_log()
