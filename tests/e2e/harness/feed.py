"""A subscriber of the feed, written from feed.proto and docs/feed.md, that checks every frame.

It reads only inside Subscriber.wait(), so a test makes it slow by doing something else.
"""

import hashlib
import importlib
import itertools
import queue
import struct
import threading
import time
import zlib
from collections import defaultdict

import grpc
import zstandard

from harness.errors import get_reason
from harness.stubs import log_pb2

feed_pb2 = importlib.import_module("flotilla.v1.feed_pb2")
feed_pb2_grpc = importlib.import_module("flotilla.v1.feed_pb2_grpc")

NO_INDEX = bytes(16)
# Without probing, gRPC takes in little more than what has been asked for.
_CHANNEL_OPTIONS = [("grpc.max_receive_message_length", 8 << 20), ("grpc.http2.bdp_probe", 0)]


def _hash_shard_index(layout, boundaries):
    data = struct.pack(">??I", layout.hashed, layout.no_split, layout.unit_depth)
    data += b"".join(struct.pack(">I", len(boundary)) + boundary for boundary in boundaries)
    digest = hashlib.sha256(data).digest()
    return digest[:15] + bytes([digest[15] | 1])


def _cut(joined, sizes):
    assert sum(sizes) == len(joined)
    ends = itertools.accumulate(sizes)
    return [joined[end - size : end] for size, end in zip(sizes, ends, strict=True)]


def _zip_columns(rows, *names):
    """Each row's value, and its items of these columns. Steps are added up."""
    columns = [_cut(rows.values, rows.value_sizes)]
    for name in names:
        column = getattr(rows, name) or [0] * len(rows.value_sizes)
        columns.append(itertools.accumulate(column) if name.endswith("_steps") else column)
    return zip(*columns, strict=True)


def _decode_versions(rows):
    names = ("revision_steps", "versions", "ages", "lags", "leases")
    for value, revision, version, age, lag, lease in _zip_columns(rows, *names):
        held = {"value": value, "version": version, "lease": lease}
        held |= {"create_revision": revision - age, "mod_revision": revision - lag}
        yield revision, held if version else None


def _decode_rows(data, is_keyspace):
    rows = feed_pb2.SegmentRows.FromString(data)
    common = list(_zip_columns(rows, "time_steps", "timeline_steps", "ttls_ms"))
    if not is_keyspace:
        return [
            feed_pb2.FeedRecord(offset=offset, data=value, time_ms=wall, timeline_ms=timeline)
            for offset, (value, wall, timeline, _) in enumerate(common, rows.first_offset)
        ]
    replaced = [held for _, held in _decode_versions(rows.previous)] or [None] * len(common)
    columns = (_cut(rows.keys, rows.key_sizes), _decode_versions(rows), replaced, common)
    return [
        feed_pb2.Change(
            key=key,
            revision=revision,
            current=current,
            previous=previous,
            time_ms=wall,
            timeline_ms=timeline,
            ttl_ms=ttl,
        )
        for key, (revision, current), previous, (_, wall, timeline, ttl) in zip(
            *columns, strict=True
        )
    ]


def _holds(start, end, key):
    return start <= key and (not end or key < end)


class Copy:
    """What has been heard of one source, over all streams. `frames` are those of the latest."""

    def __init__(self, selection):
        self.selection = selection
        self.keys = {}  # The KeyVersion of each.
        self.batches = []  # Of changes or records, as they were applied.
        self.checkpoint = None
        self.next_offset = None
        self._revisions = {}  # Of each key's last change.
        self._marks = {}  # The revision up to which each range is said to have been sent.

    def begin_stream(self):
        self.frames = []
        self.handshake = self.index_hash = self.end = self.stall = self._run = None
        self.caught_up = False

    @property
    def rows(self):
        return list(itertools.chain(*self.batches))

    @property
    def records(self):
        return [record.data for record in self.rows]

    @property
    def values(self):
        return {key: held.value for key, held in self.keys.items()}

    def get(self, kind):
        """The bodies of one kind, such as "segment"."""
        return [getattr(frame, kind) for frame in self.frames if frame.HasField(kind)]

    def take(self, frame):
        assert frame.sequence == len(self.frames), "a frame was lost or repeated"
        assert self.end is None, "a frame follows the end"
        self.frames.append(frame)
        kind = frame.WhichOneof("body")
        body = getattr(frame, kind)
        if kind in ("handshake", "stall", "end"):
            setattr(self, kind, body)
        elif kind != "clock_offset":
            getattr(self, f"_take_{kind}")(body)

    @property
    def _is_keyspace(self):
        return self.handshake.kind == feed_pb2.SOURCE_KIND_KEYSPACE

    def _take_index(self, index):
        if self.index_hash != "continued":
            assert index.base_hash in (b"", self.index_hash)
            if not index.base_hash:
                self.blobs, self.boundaries, self.layout = [], [], index.shards
        self.blobs += [index.blob] if index.blob else []
        kept = set(self.boundaries) - set(index.shards.removed_boundaries)
        self.boundaries = sorted(kept | set(index.shards.boundaries))
        self.index_hash = "continued" if index.continued else index.hash
        if self._is_keyspace and not index.continued:
            assert index.hash == _hash_shard_index(self.layout, self.boundaries)

    def _take_rows(self, rows):
        assert rows.index_hash == self.index_hash
        if rows.changes or rows.records or rows.HasField("position"):
            self._join(feed_pb2.SEGMENT_KIND_HISTORY, [*rows.changes, *rows.records], rows)
        if rows.caught_up:
            self.caught_up, self.stall = True, None

    def _take_segment(self, segment):
        assert segment.index_hash == self.index_hash
        assert zlib.crc32(segment.data) == segment.crc32
        data = zstandard.decompress(segment.data, max_output_size=segment.decoded_bytes)
        assert len(data) == segment.decoded_bytes
        assert segment.first or self._run, "a run lacks its start"
        if segment.first:
            self._run = None
        is_checkpoint = segment.kind == feed_pb2.SEGMENT_KIND_CHECKPOINT
        items = [data] if is_checkpoint else _decode_rows(data, self._is_keyspace)
        self._join(segment.kind, items, segment)

    def _join(self, kind, items, body):
        assert body.continued != body.HasField("position")
        run_kind, run_range, run = self._run or (kind, body.range, [])
        assert (run_kind, run_range) == (kind, body.range), "other data lies inside a run"
        run += items
        self._run = (kind, body.range, run) if body.continued else None
        if body.continued:
            return
        if kind == feed_pb2.SEGMENT_KIND_CHECKPOINT:
            self.checkpoint, self.next_offset = b"".join(run), body.next_offset
        elif kind == feed_pb2.SEGMENT_KIND_CONTENTS:
            self._apply_cut(run, body)
        elif run:
            self.batches.append(run)
            (self._apply_changes if self._is_keyspace else self._apply_records)(run, body)
        if self._is_keyspace and not self.layout.hashed:
            ends = (body.range.start, body.range.end)
            assert body.revision >= self._marks.get(ends, 0), "a position went back"
            self._marks[ends] = body.revision
        self.selection.advance(body.position, self)

    def _apply_records(self, records, _):
        first = records[0].offset if self.next_offset is None else self.next_offset
        self.next_offset = first + len(records)
        assert [record.offset for record in records] == list(range(first, self.next_offset))

    def _apply_cut(self, rows, body):
        for row in rows:
            assert row.key not in self._revisions, "a key is in two cuts"
            assert row.current.mod_revision <= body.revision
            self.keys[row.key], self._revisions[row.key] = row.current, body.revision

    def _apply_changes(self, changes, body):
        wanted = self.selection.message
        for change in changes:
            key = change.key
            assert key.startswith(wanted.key_prefix)
            assert self._revisions.get(key, 0) < change.revision <= body.revision
            assert self.layout.hashed or _holds(body.range.start, body.range.end, key)
            for ends, revision in self._marks.items():
                assert change.revision > revision or not _holds(*ends, key), "a position ran ahead"
            old = self.keys.pop(key, None)
            if wanted.contents or key in self._revisions:
                assert change.current.version in (0, old.version + 1 if old else 1), "one is lost"
                previous = change.previous if change.HasField("previous") else None
                assert previous == (old if wanted.previous_values else None)
            if change.HasField("current"):
                self.keys[key] = change.current
        self._revisions |= {change.key: change.revision for change in changes}


class Selection:
    """`copies` are by name. `cursors` has each cursor so far, with how many rows it covered."""

    def __init__(self, message):
        self.message = message
        self.copies = {}
        self.accepted = False
        self.refusal = None
        self.cursors = []
        self._parts = {}

    @property
    def copy(self):
        """Of its only source, or None until that is introduced."""
        assert len(self.copies) <= 1
        return next(iter(self.copies.values()), None)

    @property
    def cursor(self):
        return list(self._parts.values()) or list(self.message.cursor)

    @property
    def error(self):
        ends = (copy.end.error for copy in self.copies.values() if copy.end is not None)
        return self.refusal or next((error for error in ends if error.reason), None)

    def advance(self, position, copy):
        for part in position.replaces:
            self._parts.pop(part, None)
        self._parts[position.part] = position.value
        self.cursors.append((self.cursor, sum(map(len, copy.batches))))

    def resume(self):
        message = feed_pb2.Selection()
        message.CopyFrom(self.message)
        message.cursor[:] = self.cursor
        return message


class _Stream:
    def __init__(self, node):
        self.requests, self.responses = queue.Queue(), queue.Queue()
        self._wanted = threading.Semaphore()
        self._channel = node.open_channel(_CHANNEL_OPTIONS)
        self._call = feed_pb2_grpc.FeedStub(self._channel).Subscribe(iter(self.requests.get, None))
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        try:
            for response in self._call:
                self.responses.put(response)
                self._wanted.acquire()
            self.responses.put(AssertionError("the stream ended without an error"))
        except grpc.RpcError as error:
            self.responses.put(error)

    def receive(self):
        """A response, an error, or None if there is neither for the moment."""
        try:
            response = self.responses.get(timeout=0.02)
        except queue.Empty:
            return None
        self._wanted.release()
        return response

    def close(self):
        self._call.cancel()
        self.requests.put(None)
        self._wanted.release(2)
        self._channel.close()


class Subscriber:
    """Starts at the first node. With several, it goes on at the next when a stream fails."""

    def __init__(self, *nodes):
        self._nodes = itertools.cycle(nodes)
        self._moves_on = len(nodes) > 1
        self._ids = itertools.count(1)
        self._selections = {}
        self._stream = None
        self.reconnect()

    def reconnect(self, node=None):
        if self._stream:
            self._stream.close()
        self.node = node or next(self._nodes)
        self._stream = _Stream(self.node)
        self.ordinals = []  # The Copy of each.
        self.empty_response_count = 0
        for selection in self._selections.values():
            for copy in selection.copies.values():
                copy.begin_stream()
        if self._selections:
            self.send(add=[selection.resume() for selection in self._selections.values()])

    def send(self, **fields):
        self._stream.requests.put(feed_pb2.SubscribeRequest(**fields))

    def close_sending(self):
        self._stream.requests.put(None)

    def add(self, **fields):
        """Takes the fields of a Selection, and does not wait."""
        selection = Selection(feed_pb2.Selection(id=next(self._ids), **fields))
        self._selections[selection.message.id] = selection
        self.send(add=[selection.message])
        return selection

    def follow(self, **fields):
        """Adds a selection of one source, and returns its Copy once that has caught up."""
        return self.catch_up(self.add(**fields))[0]

    def catch_up(self, *selections):
        def have_caught_up():
            assert not [selection.error for selection in selections if selection.error]
            return all(selection.copy and selection.copy.caught_up for selection in selections)

        self.wait(have_caught_up, "the sources to catch up")
        return [selection.copy for selection in selections]

    def fail(self, **fields):
        """Adds a selection, and returns the Error with which it is refused or ends."""
        selection = self.add(**fields)
        error = self.wait(lambda: selection.error, f"the failure of {selection.message}")
        del self._selections[selection.message.id]
        return error

    def drop(self, selection):
        self.send(drop=[selection.message.id])
        self.wait(lambda: all(copy.end for copy in selection.copies.values()), "the drop")
        del self._selections[selection.message.id]

    def wait(self, condition, what, timeout_s=60):
        """Takes responses until `condition()` is true, and returns its result."""
        deadline = time.monotonic() + timeout_s
        while not (result := condition()):
            assert time.monotonic() < deadline, f"waited {timeout_s} s for {what}"
            response = self._stream.receive()
            if isinstance(response, grpc.RpcError) and self._moves_on:
                assert get_reason(response) in (None, "CLOSED"), response
                self.reconnect()
            elif isinstance(response, Exception):
                raise response
            elif response is not None:
                self._take(response)
        return result

    def wait_for_frames(self, copy, count):
        goal = len(copy.frames) + count
        self.wait(lambda: len(copy.frames) >= goal, "more frames")

    def _take(self, response):
        self.empty_response_count += response.ByteSize() == 0
        for frame in response.frames:
            if frame.ordinal >= len(self.ordinals):
                assert (frame.ordinal, frame.WhichOneof("body")) == (
                    len(self.ordinals),
                    "handshake",
                )
                selection = self._selections[frame.handshake.selection]
                copy = selection.copies.setdefault(frame.handshake.name, Copy(selection))
                copy.begin_stream()
                self.ordinals.append(copy)
            self.ordinals[frame.ordinal].take(frame)
        for refusal in response.refusals:
            self._selections[refusal.selection].refusal = refusal.error
        for accepted in response.accepted:
            self._selections[accepted].accepted = True

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stream.close()


def group_by_key(changes):
    """The order between keys is not the same on every stream, but that of each key is."""
    grouped = defaultdict(list)
    for change in changes:
        grouped[change.key].append((change.revision, change.current.value))
    return grouped


def propose(node, group, *records, **fields):
    request = log_pb2.ProposeRequest(group=group, records=records, **fields)
    return node.log.Propose(request, timeout=30)
