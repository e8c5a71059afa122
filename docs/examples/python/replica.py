"""One replica of a state machine whose commands are the records of a log group."""

import asyncio
import hashlib
import logging
import uuid
from collections import deque
from collections.abc import Iterator
from typing import Protocol

import grpc

from feed import follow
from flotilla.v1 import log_pb2, log_pb2_grpc
from nodes import GIVE_UP_S, Nodes

CALL_TIMEOUT_S = 5
UPLOAD_TIMEOUT_S = 600
PART_BYTES = 1 << 20
RESULTS_KEPT = 10_000


class Machine(Protocol):
    def apply(self, command: bytes) -> str:
        """Must take any bytes, and depend on nothing but them and the state."""

    def save(self) -> bytes: ...

    def restore(self, checkpoint: bytes) -> None: ...


class Replica:
    """Keeps nothing on disk: it starts from the group's checkpoint and the records after it."""

    def __init__(self, nodes: Nodes, group: str, machine: Machine, checkpoint_every: int) -> None:
        self._nodes = nodes
        self._group = group
        self._machine = machine
        self._checkpoint_every = checkpoint_every
        self._next_offset = 0
        self._results: deque[str] = deque(maxlen=RESULTS_KEPT)  # Of the records just below that.
        self._advanced = asyncio.Event()
        self._checkpoint_due = asyncio.Event()

    async def run(self) -> None:
        """Must be running for the other methods to return. Ends only by an error."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(follow(self._nodes, self._group, self))
            tasks.create_task(self._write_checkpoints())

    async def execute(self, command: bytes) -> str | None:
        """Has every replica apply the command once, and returns its result.

        None means that it was applied, but that this replica fell behind and lost the result.
        """
        request = log_pb2.ProposeRequest(
            group=self._group, records=[command], request_id=uuid.uuid4().bytes
        )
        response = await self._nodes.call(
            lambda channel: log_pb2_grpc.LogStub(channel).Propose(request, timeout=CALL_TIMEOUT_S)
        )
        await self._reach(response.next_offset)
        # This picks one replica for each checkpoint. If that one dies, the next makes up for it.
        if response.next_offset % self._checkpoint_every == 0:
            self._checkpoint_due.set()
        age = self._next_offset - response.first_offset
        return self._results[-age] if age <= len(self._results) else None

    async def catch_up(self) -> None:
        """Returns once the machine reflects every command that any replica has completed."""
        request = log_pb2.ReadRequest(group=self._group, from_offset=2**63)  # An empty page.
        response = await self._nodes.call(
            lambda channel: log_pb2_grpc.LogStub(channel).Read(request, timeout=CALL_TIMEOUT_S)
        )
        await self._reach(response.end_offset)

    def take_record(self, offset: int, data: bytes) -> None:
        if offset != self._next_offset:
            raise RuntimeError(f"record {offset} came instead of {self._next_offset}")
        self._results.append(self._machine.apply(data))
        self._next_offset += 1
        self._advanced.set()

    def take_checkpoint(self, next_offset: int, data: bytes) -> None:
        logging.info("restoring the checkpoint at offset %d", next_offset)
        self._machine.restore(data)
        self._results.clear()
        self._next_offset = next_offset
        self._advanced.set()

    async def _reach(self, offset: int) -> None:
        async with asyncio.timeout(GIVE_UP_S):
            while self._next_offset < offset:
                self._advanced.clear()
                await self._advanced.wait()

    async def _write_checkpoints(self) -> None:
        while await self._checkpoint_due.wait():
            self._checkpoint_due.clear()
            try:
                await self._nodes.call(self._write_checkpoint)
            except grpc.aio.AioRpcError as error:
                # Nothing is lost: the log is trimmed only once a checkpoint is whole.
                logging.warning("skipping a checkpoint: %s", error.details())

    async def _write_checkpoint(self, channel: grpc.aio.Channel) -> None:
        # No `await` comes between these two, so they agree.
        next_offset, data = self._next_offset, self._machine.save()

        def make_parts() -> Iterator[log_pb2.WriteCheckpointRequest]:
            yield log_pb2.WriteCheckpointRequest(
                group=self._group, next_offset=next_offset, trim=True
            )
            for start in range(0, len(data), PART_BYTES):
                yield log_pb2.WriteCheckpointRequest(data=data[start : start + PART_BYTES])
            yield log_pb2.WriteCheckpointRequest(sha256=hashlib.sha256(data).digest())

        await log_pb2_grpc.LogStub(channel).WriteCheckpoint(make_parts(), timeout=UPLOAD_TIMEOUT_S)
