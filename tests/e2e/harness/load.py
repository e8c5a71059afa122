"""Writes to many groups without pause, remembers every answer, and checks them afterwards."""

import itertools
import threading
import time
from collections import Counter
from dataclasses import dataclass

import grpc

from harness.errors import CERTAINLY_NOT_APPENDED, get_reason
from harness.reading import read_keys, read_records
from harness.stubs import kv_pb2, log_pb2
from harness.waiting import wait_until

_KEYSPACE = "load"
_POSSIBLE_FAILURES = CERTAINLY_NOT_APPENDED | {"OUTCOME_UNKNOWN", "STORAGE_FAILED", None}


@dataclass(frozen=True)
class _Write:
    data: bytes
    started: float
    ended: float
    response: object  # None if the call failed.
    reason: str | None


class WriteLoad:
    """One writer for each of `group_count` new groups: half are log groups, and half shards.

    They call the cluster's nodes in turn, or else `client`, which has the stubs `kv` and `log`.
    `spec` is for the making of the groups.
    """

    def __init__(self, cluster, group_count, timeout_s=1, client=None, **spec):
        self._targets = [client] if client else cluster.nodes
        self._timeout_s = timeout_s
        self._logs = [f"log-{i:03}" for i in range(group_count // 2)]
        self._shards = [f"shard-{i:03}" for i in range(group_count - len(self._logs))]
        for name in self._logs:
            cluster.create_group(name, **spec)
        cluster.create_keyspace(
            _KEYSPACE, split_at=[name.encode() for name in self._shards[1:]], **spec
        )

        self._writes = {name: [] for name in self._logs + self._shards}
        self._stopping = threading.Event()
        self._threads = [
            threading.Thread(target=self._keep_writing, args=(name, i), daemon=True)
            for i, name in enumerate(self._writes)
        ]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        for thread in self._threads:
            thread.join()

    def _keep_writing(self, name, first_node):
        for number in itertools.count(first_node):
            nodes = self._targets.copy()  # The test may add and remove nodes.
            data = f"{name}/{number}".encode()
            started, response, reason = time.monotonic(), None, None
            try:
                response = self._write(nodes[number % len(nodes)], name, data)
            except grpc.RpcError as error:
                reason = get_reason(error)
            self._writes[name].append(_Write(data, started, time.monotonic(), response, reason))
            if self._stopping.wait(0 if response else 0.02):
                return

    def _write(self, node, name, data):
        if name in self._logs:
            request = log_pb2.ProposeRequest(group=name, records=[data])
            return node.log.Propose(request, timeout=self._timeout_s)
        request = kv_pb2.PutRequest(keyspace=_KEYSPACE, key=data, value=data[::-1])
        return node.kv.Put(request, timeout=self._timeout_s)

    def wait_for_every_group(self, since=None, write_count=1):
        """Waits until each group has acknowledged writes begun after `since`, by default now.

        Returns how many seconds after `since` the slowest group had done so.
        """
        since = since or time.monotonic()

        def find_end(writes):
            recent = itertools.takewhile(lambda write: write.started > since, reversed(writes))
            ends = sorted(write.ended for write in recent if write.response)
            return ends[write_count - 1] if len(ends) >= write_count else None

        ends = [
            wait_until(lambda writes=writes: find_end(writes), f"{name} to take a write", 60)
            for name, writes in self._writes.items()
        ]
        return max(ends) - since

    def count_failures(self):
        """By reason, which is None for an error that no node made."""
        writes = itertools.chain(*self._writes.values())
        return Counter(write.reason for write in writes if not write.response)

    def verify(self, node):
        """Asserts that what `node` reads has every acknowledged write, and no refused one."""
        values = read_keys(node, _KEYSPACE)
        assert all(value == key[::-1] for key, value in values.items())
        for name, writes in self._writes.items():
            acknowledged = [write for write in writes if write.response]
            if name in self._logs:
                stored = read_records(node, name)
                assert len(set(stored)) == len(stored), f"{name} holds a record twice"
                for write in acknowledged:
                    offset = write.response.first_offset
                    assert stored[offset : offset + 1] == [write.data], "a record was lost"
            else:
                stored = [key for key in values if key.startswith(name.encode())]
                assert not {write.data for write in acknowledged} - set(stored), "keys were lost"

            assert {write.reason for write in writes} <= _POSSIBLE_FAILURES
            allowed = {write.data for write in writes if write.reason not in CERTAINLY_NOT_APPENDED}
            assert not set(stored) - allowed, "a write that was refused, or never made, is stored"
