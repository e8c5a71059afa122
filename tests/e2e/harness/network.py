"""A loopback TCP proxy in front of each node's peer port, which can cut nodes off.

A cut stalls the bytes and closes nothing, as a dead switch would. Clients still reach every node.
"""

import contextlib
import os
import socket
import threading
from pathlib import Path

from harness.ports import HOST


def _find_dialler(nodes, from_port, to_port):
    """The node whose process holds the other end of a connection to the proxy."""
    ends = (f":{from_port:04X}", f":{to_port:04X}")
    rows = (line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:])
    sockets = {f"socket:[{row[9]}]" for row in rows if (row[1][-5:], row[2][-5:]) == ends}
    for node in nodes:
        if (process := node.process) is None:
            continue
        with contextlib.suppress(OSError):
            for descriptor in Path(f"/proc/{process.pid}/fd").iterdir():
                with contextlib.suppress(OSError):
                    if os.readlink(descriptor) in sockets:
                        return node
    return None


def _shut_down(*sockets):
    for each in sockets:
        with contextlib.suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)


class Network:
    def __init__(self, nodes, ports):
        self.addresses = {}
        self.forwarded_bytes = 0
        self._nodes = nodes
        self._cut_off = set()
        self._changed = threading.Condition()
        self._listeners = []
        self._links = {}  # The nodes at the ends of each pair of sockets.
        for node in nodes:
            port = ports.take()
            self.addresses[node] = f"{HOST}:{port}"
            listener = socket.create_server((HOST, port))
            self._listeners.append(listener)
            threading.Thread(target=self._accept, args=(listener, node), daemon=True).start()

    def cut_off(self, *nodes):
        """From now on nothing passes between these nodes and the rest."""
        with self._changed:
            self._cut_off = set(nodes)
            self._changed.notify_all()

    def heal(self):
        self.cut_off()

    def break_links(self, node):
        """Closes its connections, which loses the bytes that are under way."""
        with self._changed:
            for sockets, ends in self._links.items():
                if node in ends:
                    _shut_down(*sockets)

    def _accept(self, listener, target):
        with listener, contextlib.suppress(OSError):
            while True:
                inbound, _ = listener.accept()
                threading.Thread(target=self._link, args=(inbound, target), daemon=True).start()

    def _link(self, inbound, target):
        with inbound, socket.socket() as outbound, contextlib.suppress(OSError):
            dialler = _find_dialler(self._nodes, inbound.getpeername()[1], inbound.getsockname()[1])
            if dialler is None:
                return
            outbound.connect((HOST, target.peer_port))
            with self._changed:
                self._links[inbound, outbound] = (dialler, target)
            back = threading.Thread(
                target=self._pump, args=(outbound, inbound, target, dialler), daemon=True
            )
            back.start()
            self._pump(inbound, outbound, dialler, target)
            back.join()
            with self._changed:
                del self._links[inbound, outbound]

    def _pump(self, source, sink, sender, receiver):
        def is_open():
            return (sender in self._cut_off) == (receiver in self._cut_off)

        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                data = source.recv(1 << 16)
                with self._changed:
                    self._changed.wait_for(is_open)
                    self.forwarded_bytes += len(data)
                if not data:
                    break
                sink.sendall(data)
        _shut_down(source, sink)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.heal()
        _shut_down(*self._listeners)
