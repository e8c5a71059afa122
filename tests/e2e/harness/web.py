"""Calls a node's HTTP port."""

import contextlib
import http.client
import json
from typing import NamedTuple

from harness.ports import HOST


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


def ask(node, method, path, body=None, *, headers=(), tls=None):
    """`body` is sent as JSON, unless it is bytes already. `tls` is an ssl.SSLContext."""
    headers = dict(headers)
    if body is not None:
        headers.setdefault("Content-Type", "application/json")
        body = body if isinstance(body, bytes) else json.dumps(body)
    connection = (
        http.client.HTTPSConnection(HOST, node.http_port, timeout=70, context=tls)
        if tls
        else http.client.HTTPConnection(HOST, node.http_port, timeout=70)
    )
    with contextlib.closing(connection):
        connection.request(method, path, body, headers)
        response = connection.getresponse()
        return Answer(response.status, response.headers, response.read())
