"""A keyspace whose shards split and merge, and writers that must not notice."""

import itertools
import re
import threading
import time

import grpc

from harness.errors import get_reason
from harness.reading import read_keys
from harness.stubs import admin_pb2, kv_pb2
from harness.waiting import wait_until

_BATCH_BYTES = 1024 * 1024
_BATCH_OPERATIONS = 1000
_PASSING_FAILURES = {"NOT_LEADER", "NO_QUORUM", "CLOSED", "OUTCOME_UNKNOWN", None}


class Keyspace:
    """Makes the keyspace. Its calls go to the first node that runs."""

    def __init__(self, cluster, name, **spec):
        self.cluster, self.name = cluster, name
        cluster.create_keyspace(name, **spec)

    @property
    def node(self):
        return self.cluster.get_running()[0]

    def call(self, method, node=None, timeout_s=30, **fields):
        """`method` is one of the KV service, such as "Put"."""
        request = getattr(kv_pb2, f"{method}Request")(keyspace=self.name, **fields)
        return getattr((node or self.node).kv, method)(request, timeout=timeout_s)

    def fill(self, keys, value, **fields):
        keys = iter(keys)
        count = min(_BATCH_OPERATIONS, _BATCH_BYTES // len(value))
        while batch := list(itertools.islice(keys, count)):
            puts = [{"put": {"key": key, "value": value, **fields}} for key in batch]
            results = self.call("Batch", operations=puts).results
            assert not [result.error for result in results if result.HasField("error")]

    def delete(self, **target):
        token = b""
        while token := self.call("Delete", page_token=token, **target).next_page_token:
            pass

    def read(self):
        return read_keys(self.node, self.name)

    def get_shards(self):
        request = admin_pb2.GetKeyspaceRequest(name=self.name, page_size=1000)
        return list(self.node.admin.GetKeyspace(request, timeout=30).shards)

    def wait_for_shards(self, accepts, timeout_s=60):
        """Waits until none splits or merges, and `accepts(shards)`."""

        def look():
            shards = self.get_shards()
            return not any(shard.group.reshaping for shard in shards) and accepts(shards) and shards

        return wait_until(look, f"the shards of {self.name}", timeout_s)

    def expect_reshaping(self):
        """Returns a function that waits for the next split or merge, and gives its node.

        It reads the logs, since a shard's status may show it too briefly to be seen.
        """

        def count(node):
            return len(re.findall("splitting off group|merging into group", node.read_log()))

        counts = [(node, count(node)) for node in self.cluster.nodes]

        def look():
            return next((node for node, before in counts if count(node) > before), None)

        return lambda: wait_until(look, "a split or a merge")

    def count_keys(self, shard):
        replicas = self.cluster.get_group(shard.group.name).replicas
        return max(replicas, key=lambda replica: replica.applied_index).item_count

    def assert_replicas_agree(self):
        """Waits until every replica of every shard has caught up, and has the same state."""

        def agree(shard):
            request = admin_pb2.SafetyReportRequest(group=shard.group.name)
            [report] = self.node.admin.SafetyReport(request, timeout=30).groups
            assert report.verdict != admin_pb2.VERDICT_FAIL, report
            return report.verdict == admin_pb2.VERDICT_PASS

        self.wait_for_shards(lambda shards: all(map(agree, shards)))

    def split(self, **fields):
        request = admin_pb2.SplitShardRequest(keyspace=self.name, **fields)
        return self.node.admin.SplitShard(request, timeout=60)


class Counters:
    """One thread for each key, which counts it up through all nodes in turn, and reads it back.

    With `retrying`, a write that fails is sent again with its request id; otherwise none may fail.
    """

    def __init__(self, keyspace, keys, *, retrying=False, pause_s=0.005):
        self._keyspace, self._retrying, self._pause_s = keyspace, retrying, pause_s
        self.counts = dict.fromkeys(keys, 0)
        self.longest_round_s = dict.fromkeys(
            keys, 0.0
        )  # A pause may fall on the write or the read.
        self._failures = []
        self._stopping = threading.Event()
        self._threads = [threading.Thread(target=self._run, args=(key,)) for key in keys]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        for thread in self._threads:
            thread.join()
        assert not self._failures, self._failures

    def wait_for_progress(self):
        before = self.counts.copy()
        wait_until(
            lambda: self._failures or all(self.counts[key] > before[key] + 1 for key in before),
            "every counter to rise",
        )
        assert not self._failures, self._failures

    def _call(self, nodes, method, **fields):
        deadline = time.monotonic() + 60
        while True:
            try:
                return self._keyspace.call(method, next(nodes), timeout_s=10, **fields)
            except grpc.RpcError as error:
                passing = get_reason(error) in _PASSING_FAILURES
                if not (self._retrying and passing and time.monotonic() < deadline):
                    raise
                time.sleep(0.02)

    def _run(self, key):
        nodes = itertools.cycle(self._keyspace.cluster.nodes)
        revision = 0
        try:
            while not self._stopping.wait(self._pause_s):
                count = self.counts[key] + 1
                value, started = b"%d" % count, time.monotonic()
                put = self._call(nodes, "Put", key=key, value=value, request_id=key + value)
                item = self._call(nodes, "Get", key=key).item
                elapsed_s = time.monotonic() - started
                assert (item.value, item.version, item.mod_revision) == (value, count, put.revision)
                assert put.revision > revision
                revision, self.counts[key] = put.revision, count
                self.longest_round_s[key] = max(self.longest_round_s[key], elapsed_s)
        except (grpc.RpcError, AssertionError) as failure:
            self._failures.append((key, failure))
