"""A gRPC client that sends a round of requests in one write, and then waits for all the replies.

A node therefore batches the same requests together in every run, however fast or busy the machine.
"""

import collections
import struct

import h2.events

from harness.raw_client import RawClient, frame

_PREFIX = struct.Struct(">BI")


class LockstepClient(RawClient):
    """A round must fit HTTP/2's first window, 64 KiB."""

    def __init__(self, node):
        super().__init__(node)
        self.socket.settimeout(120)
        self.open_windows()
        self._bodies = collections.defaultdict(bytes)

    def open_stream(self, path, *extra_headers):
        stream = self.http.get_next_available_stream_id()
        # A name, since the length of a port's code would differ between runs.
        headers = {":method": "POST", ":scheme": "http", ":path": path, ":authority": "flotilla"}
        headers |= {"content-type": "application/grpc", "te": "trailers"}
        self.http.send_headers(stream, [*headers.items(), *extra_headers])
        return stream

    def call_all(self, path, requests):
        """Makes a unary call of each, and returns the replies as bytes."""
        streams = []
        for request in requests:
            streams.append(self.open_stream(path, ("grpc-timeout", "60S")))
            self._queue(streams[-1], [request])
            self.http.end_stream(streams[-1])
        self.flush()
        replies = [self._take_reply(stream) for stream in streams]
        for stream in streams:
            assert self.wait_end(stream)["grpc-status"] == "0", self._headers[stream]
        return replies

    def exchange(self, stream, requests):
        """Sends them on an open stream, and returns as many replies."""
        self._queue(stream, requests)
        self.flush()
        return [self._take_reply(stream) for _ in requests]

    def _queue(self, stream, requests):
        data = b"".join(frame(request.SerializeToString()) for request in requests)
        step = self.http.max_outbound_frame_size
        for start in range(0, len(data), step):
            self.http.send_data(stream, data[start : start + step])

    def _take_reply(self, stream):
        while True:
            body = self._bodies.pop(stream, b"")
            end = _PREFIX.size + (_PREFIX.unpack_from(body)[1] if len(body) >= _PREFIX.size else 0)
            if len(body) >= end:
                self._bodies[stream] = body[end:]
                return body[_PREFIX.size : end]
            assert stream not in self._ended, f"a call failed: {self._headers[stream]}"
            self._bodies[stream] = body
            self._receive()

    def _take_event(self, event):
        super()._take_event(event)
        if isinstance(event, h2.events.DataReceived):
            self._bodies[event.stream_id] += event.data
