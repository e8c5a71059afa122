"""Reserves loopback ports that stay ours while a node is down.

They lie below the kernel's ephemeral range, so no outgoing connection takes one. A block belongs to
the process that has bound its last port, so parallel test runs never share one.
"""

import random
import socket
from pathlib import Path

HOST = "127.0.0.1"
_LOWEST_PORT = 10_000
_BLOCK_SIZE = 100


def _is_free(port):
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((HOST, port))
        except OSError:
            return False
    return True


class PortBlock:
    """99 consecutive ports from `first`. Use them by number, or one at a time through take()."""

    def __init__(self):
        ephemeral = int(Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split()[0])
        starts = list(range(_LOWEST_PORT, ephemeral - _BLOCK_SIZE, _BLOCK_SIZE))
        random.SystemRandom().shuffle(starts)
        for self.first in starts:
            if self._claim():
                return
        raise RuntimeError(f"no free block of ports from {_LOWEST_PORT} to {ephemeral}")

    def _claim(self):
        ports = range(self.first, self.first + _BLOCK_SIZE - 1)
        self._unused = iter(ports)
        self._guard = socket.socket()
        try:
            self._guard.bind((HOST, ports.stop))
        except OSError:
            self._guard.close()
            return False
        if all(_is_free(port) for port in ports):
            return True
        self._guard.close()
        return False

    def take(self):
        return next(self._unused)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._guard.close()
