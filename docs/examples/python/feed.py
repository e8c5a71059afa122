"""Follows one log group through the feed, by the rules of docs/feed.md."""

import asyncio
import itertools
import logging
import zlib
from collections.abc import Iterator
from typing import NoReturn, Protocol

import grpc
import zstandard

from flotilla.v1 import common_pb2, feed_pb2, feed_pb2_grpc
from nodes import TRANSIENT, Nodes, get_reason, pause

# A healthy stream has a frame every second.
SILENCE_S = 10


class Sink(Protocol):
    def take_record(self, offset: int, data: bytes) -> None: ...

    def take_checkpoint(self, next_offset: int, data: bytes) -> None: ...


class FeedEndedError(Exception):
    """No node can go on: the group is gone or sealed, or what we need of it is trimmed."""


class _ResumeError(Exception):
    """This stream is of no more use, but another can go on from the cursor."""


async def follow(nodes: Nodes, group: str, sink: Sink) -> NoReturn:
    """Gives the sink each record once and in order, or a checkpoint for those that are trimmed."""
    cursor: dict[int, bytes] = {}
    channels = itertools.cycle(nodes.channels)
    while True:
        selection = feed_pb2.Selection(group=group, from_offset=0, cursor=cursor.values())
        try:
            await _Stream(cursor, sink).read(next(channels), selection)
        except grpc.aio.AioRpcError as error:
            if get_reason(error) not in TRANSIENT:
                raise
            logging.warning("resuming the feed: %s", error.details())
        except _ResumeError as error:
            logging.warning("resuming the feed: %s", error)
        await pause()


def _require(condition: bool, complaint: str) -> None:
    if not condition:
        raise _ResumeError(complaint)


def _fail(error: common_pb2.Error) -> NoReturn:
    _require(error.reason not in TRANSIENT, error.message)
    raise FeedEndedError(f"{error.reason}: {error.message}" if error.reason else "it is sealed")


def _decode_records(data: bytes) -> Iterator[tuple[int, bytes]]:
    rows = feed_pb2.SegmentRows.FromString(data)
    bounds = itertools.pairwise(itertools.accumulate(rows.value_sizes, initial=0))
    values = rows.values
    return enumerate((values[start:end] for start, end in bounds), rows.first_offset)


class _Stream:
    """What lasts only as long as one connection."""

    def __init__(self, cursor: dict[int, bytes], sink: Sink) -> None:
        self._cursor = cursor
        self._sink = sink
        self._sequence = itertools.count()
        self._index_hash = b""
        # The run that has not ended yet.
        self._records: list[tuple[int, bytes]] = []
        self._checkpoint = bytearray()

    async def read(self, channel: grpc.aio.Channel, selection: feed_pb2.Selection) -> NoReturn:
        request = feed_pb2.SubscribeRequest(add=[selection])
        call = feed_pb2_grpc.FeedStub(channel).Subscribe(iter([request]))
        responses = aiter(call)
        try:
            while response := await asyncio.wait_for(anext(responses, None), SILENCE_S):
                for refusal in response.refusals:
                    _fail(refusal.error)
                for frame in response.frames:
                    self._take_frame(frame)
            raise _ResumeError("the stream has ended")
        except TimeoutError:
            raise _ResumeError("the node is silent") from None
        finally:
            call.cancel()

    def _take_frame(self, frame: feed_pb2.Frame) -> None:
        _require(frame.sequence == next(self._sequence), "a gap in the sequence")
        match frame.WhichOneof("body"):
            case "index":
                _require(frame.index.base_hash in (b"", self._index_hash), "another index hash")
                if not frame.index.continued:
                    self._index_hash = frame.index.hash
            case "rows":
                _require(frame.rows.index_hash == self._index_hash, "another index hash")
                self._records += [(record.offset, record.data) for record in frame.rows.records]
                if frame.rows.HasField("position"):
                    self._end_run(frame.rows.position)
            case "segment":
                self._take_segment(frame.segment)
            case "stall":
                raise _ResumeError(frame.stall.error.message)
            case "end":
                _fail(frame.end.error)

    def _take_segment(self, segment: feed_pb2.Segment) -> None:
        _require(segment.index_hash == self._index_hash, "another index hash")
        _require(segment.crc32 == zlib.crc32(segment.data), "a wrong checksum")
        data = zstandard.decompress(segment.data, segment.decoded_bytes)
        if segment.first:
            self._records.clear()
            self._checkpoint.clear()
        is_checkpoint = segment.kind == feed_pb2.SEGMENT_KIND_CHECKPOINT
        if is_checkpoint:
            self._checkpoint += data
        else:
            self._records += _decode_records(data)
        if segment.HasField("position"):
            if is_checkpoint:
                self._sink.take_checkpoint(segment.next_offset, bytes(self._checkpoint))
            self._end_run(segment.position)

    def _end_run(self, position: feed_pb2.Position) -> None:
        for offset, data in self._records:
            self._sink.take_record(offset, data)
        self._records.clear()
        self._checkpoint.clear()
        # A log has one part, so `position.replaces` is of no use here.
        self._cursor[position.part] = position.value
