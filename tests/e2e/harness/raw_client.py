"""A bare HTTP/2 client, for the bad input and bad manners that no gRPC library can produce."""

import collections
import socket
import struct

import h2.connection
import h2.events
import h2.settings

from harness.ports import HOST


def frame(message, *, flag=0, declared_size=None):
    """A message behind gRPC's five-byte prefix."""
    size = len(message) if declared_size is None else declared_size
    return struct.pack(">BI", flag, size) + message


class RawClient:
    """Until open_windows(), the node may send it only HTTP/2's first 64 KiB of replies."""

    def __init__(self, node):
        self.socket = socket.create_connection((HOST, node.port), timeout=20)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.http = h2.connection.H2Connection()
        self._authority = node.address
        self._headers = collections.defaultdict(dict)
        self._ended = set()
        self.http.initiate_connection()
        self.flush()

    def flush(self):
        self.socket.sendall(self.http.data_to_send())

    def open_windows(self):
        self.http.update_settings({h2.settings.SettingCodes.INITIAL_WINDOW_SIZE: 2**31 - 1})
        self.http.increment_flow_control_window(2**31 - 2**16)
        self.flush()

    def start_call(self, method, headers=()):
        """Returns the stream's id. `method` is such as "KV/Put"."""
        stream = self.http.get_next_available_stream_id()
        usual = {
            ":method": "POST",
            ":scheme": "http",
            ":path": f"/flotilla.v1.{method}",
            ":authority": self._authority,
            "content-type": "application/grpc",
            "te": "trailers",
        }
        self.http.send_headers(stream, list((usual | dict(headers)).items()))
        self.flush()
        return stream

    def send(self, stream, data, *, end=False):
        """Waits for flow control, and raises TimeoutError if the node gives no more window."""
        while data and stream not in self._ended:
            window = self.http.local_flow_control_window(stream)
            if size := min(window, self.http.max_outbound_frame_size):
                self.http.send_data(stream, data[:size])
                data = data[size:]
                self.flush()
            else:
                self._receive()
        if end and stream not in self._ended:
            self.http.end_stream(stream)
            self.flush()

    def wait_end(self, stream):
        """Returns the response's headers and trailers."""
        while stream not in self._ended:
            self._receive()
        return self._headers[stream]

    def call(self, method, body, headers=()):
        stream = self.start_call(method, headers)
        self.send(stream, body, end=True)
        return self.wait_end(stream)

    def _receive(self):
        data = self.socket.recv(1 << 16)
        if not data:
            raise ConnectionError("the node closed the connection")
        for event in self.http.receive_data(data):
            self._take_event(event)
        self.flush()

    def _take_event(self, event):
        if isinstance(event, h2.events.ResponseReceived | h2.events.TrailersReceived):
            self._headers[event.stream_id] |= {k.decode(): v.decode() for k, v in event.headers}
        elif isinstance(event, h2.events.StreamEnded | h2.events.StreamReset):
            self._ended.add(event.stream_id)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()
