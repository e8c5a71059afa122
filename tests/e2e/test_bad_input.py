"""Messages that no correct client sends get a clear error, and the node goes on."""

import contextlib
import gzip
import random
import socket

import grpc
import pytest
from grpc import StatusCode

from harness import admin_pb2, get_reason, kv_pb2, log_pb2, refused
from harness.ports import HOST
from harness.raw_client import RawClient, frame

MIB = 1 << 20
PUT = kv_pb2.PutRequest(key=b"never-stored", value=b"value").SerializeToString()
GET = kv_pb2.GetRequest(key=b"never-stored").SerializeToString()
GZIP = {"grpc-encoding": "gzip"}


@pytest.fixture
def node(cluster, name):
    """A node that, after the test, still serves and has stored nothing of the bad requests."""
    yield cluster[0]
    cluster[0].kv.Put(kv_pb2.PutRequest(key=name.encode()))
    assert not cluster[0].kv.Get(kv_pb2.GetRequest(key=b"never-stored")).found


def call_with_bytes(node, method, message):
    return node.channel.unary_unary(f"/flotilla.v1.{method}")(message)


def encode_varint(number):
    low = number & 0x7F
    return bytes([low]) if number == low else bytes([low | 0x80]) + encode_varint(number >> 7)


def nest(field_number, depth):
    """A message in a message, `depth` times over."""
    prefixes, size = [], 0
    for _ in range(depth):
        prefixes.append(encode_varint(field_number << 3 | 2) + encode_varint(size))
        size += len(prefixes[-1])
    return b"".join(reversed(prefixes))


@pytest.mark.parametrize(
    "message",
    [
        pytest.param(PUT[:-1], id="truncated"),
        pytest.param(PUT + b"\x00", id="field number zero"),
        pytest.param(PUT + b"\x0f", id="no such wire type"),
        pytest.param(PUT + b"\x78" + b"\xff" * 11, id="endless varint"),
        pytest.param(PUT + b"\x7a\xff\xff\xff\xff\x07", id="length beyond the end"),
        pytest.param(PUT + b"\x08\x01", id="number for a string"),
        pytest.param(PUT + b"\x7b" * 100_000 + b"\x7c" * 100_000, id="deeply nested groups"),
    ],
)
def test_a_malformed_message_is_refused(node, message):
    with refused("INVALID_ARGUMENT", code=StatusCode.INTERNAL):
        call_with_bytes(node, "KV/Put", message)


@pytest.mark.parametrize("keyspace", [b"\xff\xfe", b"default\x00x"])
def test_a_name_that_is_not_text_is_refused(node, keyspace):
    with pytest.raises(grpc.RpcError) as caught:
        call_with_bytes(node, "KV/Put", PUT + b"\x0a" + bytes([len(keyspace)]) + keyspace)
    assert get_reason(caught.value) == "INVALID_ARGUMENT"


@pytest.mark.parametrize("field", ["compares", "then_operations", "else_operations"])
def test_a_deeply_nested_message_is_refused(node, field):
    number = kv_pb2.TxnRequest.DESCRIPTOR.fields_by_name[field].number
    with pytest.raises(grpc.RpcError) as caught:
        call_with_bytes(node, "KV/Txn", nest(number, 50_000))
    assert get_reason(caught.value) in {"INVALID_ARGUMENT", "TOO_LARGE"}


def test_a_message_that_would_unpack_to_a_great_size_is_refused(node):
    number = kv_pb2.BatchRequest.DESCRIPTOR.fields_by_name["operations"].number
    with refused("TOO_LARGE"):
        call_with_bytes(node, "KV/Batch", nest(number, 1) * (2 * MIB - 10))


def test_an_oversized_message_is_refused(node):
    with refused("TOO_LARGE"):
        node.kv.Put(kv_pb2.PutRequest(key=b"never-stored", value=bytes(16 * MIB)))


def test_a_message_that_inflates_beyond_the_limit_is_refused(node):
    request = kv_pb2.PutRequest(key=b"never-stored", value=bytes(64 * MIB))
    with refused("TOO_LARGE"):
        node.kv.Put(request, compression=grpc.Compression.Gzip)


def test_an_unknown_method_is_refused(node):
    with refused("UNIMPLEMENTED"):
        call_with_bytes(node, "KV/put", PUT)


def test_a_voter_listed_twice_is_refused(node, name):
    with refused("INVALID_ARGUMENT") as error:
        node.admin.CreateGroup(admin_pb2.CreateGroupRequest(name=name, voters=["n1", "n2", "n1"]))
    assert "twice" in error.message


def test_a_stream_answers_what_came_before_a_malformed_message(cluster, node, name):
    cluster.create_group(name)
    good = log_pb2.ProposeStreamRequest(proposal={"group": name, "records": [b"x"]})
    call = node.channel.stream_stream(
        "/flotilla.v1.Log/ProposeStream",
        response_deserializer=log_pb2.ProposeStreamResponse.FromString,
    )
    responses = call(iter([good.SerializeToString(), b"\xff"]))
    assert next(responses).appended.next_offset == 1
    with refused("INVALID_ARGUMENT", code=StatusCode.INTERNAL):
        next(responses)


@pytest.mark.parametrize(
    ("body", "headers", "code"),
    [
        pytest.param(frame(PUT)[:-1], {}, StatusCode.INTERNAL, id="ends in the message"),
        pytest.param(frame(PUT)[:3], {}, StatusCode.INTERNAL, id="ends in the prefix"),
        pytest.param(b"", {}, StatusCode.UNIMPLEMENTED, id="no message"),
        pytest.param(frame(PUT) * 2, {}, StatusCode.UNIMPLEMENTED, id="two messages"),
        pytest.param(frame(PUT, flag=2), {}, StatusCode.INTERNAL, id="unknown flag"),
        pytest.param(frame(PUT, flag=1), {}, StatusCode.INTERNAL, id="no encoding named"),
        pytest.param(frame(PUT, flag=1), GZIP, StatusCode.INTERNAL, id="not gzip"),
        pytest.param(
            frame(gzip.compress(PUT)[:-4], flag=1), GZIP, StatusCode.INTERNAL, id="truncated gzip"
        ),
        pytest.param(
            frame(PUT, flag=1), {"grpc-encoding": "lz"}, StatusCode.UNIMPLEMENTED, id="no encoding"
        ),
        pytest.param(
            frame(PUT, declared_size=2**32 - 1), {}, StatusCode.RESOURCE_EXHAUSTED, id="4 GiB"
        ),
        pytest.param(
            frame(PUT), {"x-large": "x" * 12_000}, StatusCode.RESOURCE_EXHAUSTED, id="large headers"
        ),
    ],
)
def test_bad_framing_fails_the_call_and_not_the_connection(node, body, headers, code):
    with RawClient(node) as client:
        response = client.call("KV/Put", body, headers)
        assert int(response["grpc-status"]) == code.value[0]
        assert response["flotilla-error"]
        assert response["grpc-message"]
        assert client.call("KV/Get", frame(GET))["grpc-status"] == "0"


def test_another_content_type_gets_http_415(node):
    with RawClient(node) as client:
        response = client.call("KV/Put", frame(PUT), {"content-type": "application/json"})
        assert response[":status"] == "415"


def test_a_message_may_arrive_a_byte_at_a_time(node):
    with RawClient(node) as client:
        stream = client.start_call("KV/Get")
        for byte in frame(GET):
            client.send(stream, bytes([byte]))
        client.send(stream, b"", end=True)
        assert client.wait_end(stream)["grpc-status"] == "0"


def test_a_client_may_vanish_inside_a_message(node):
    with RawClient(node) as client:
        client.send(client.start_call("KV/Put"), frame(PUT, declared_size=MIB))
        assert client.call("KV/Get", frame(GET))["grpc-status"] == "0"


@pytest.mark.parametrize("port", ["port", "peer_port", "http_port"])
@pytest.mark.parametrize("opening", [b"", b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"], ids=["bare", "h2"])
def test_noise_on_any_port_ends_that_connection(node, port, opening):
    with socket.create_connection((HOST, getattr(node, port)), timeout=20) as connection:
        with contextlib.suppress(ConnectionError):
            connection.sendall(opening + random.Random(1).randbytes(50_000))
            while connection.recv(1 << 16):
                pass
        assert node.http_get("/healthz")[0] == 200


@pytest.mark.threads
def test_damaged_copies_of_good_requests_all_get_an_answer_with_a_reason(cluster, node, name):
    cluster.create_group(name)
    cluster.create_keyspace(name, hashed=True, shards=2)
    token = node.kv.Put(kv_pb2.PutRequest(keyspace=name, key=b"key")).token
    requests = {
        "KV/Put": kv_pb2.PutRequest(keyspace=name, key=b"key", value=b"v", request_id=b"id"),
        "KV/Scan": kv_pb2.ScanRequest(keyspace=name, limit=3, tokens=[token]),
        "Log/Propose": log_pb2.ProposeRequest(group=name, records=[b"a", b"b"], expected_offset=0),
        "Log/Read": log_pb2.ReadRequest(group=name, from_offset=1, limit=2, max_bytes=3),
        "Log/Trim": log_pb2.TrimRequest(group=name, before_offset=1),
        "Log/WaitApplied": log_pb2.WaitAppliedRequest(token=token),
    }
    draw = random.Random(1)
    for method, request in requests.items():
        for _ in range(60):
            message = bytearray(request.SerializeToString())
            for _ in range(draw.randint(1, 3)):
                message[-draw.randint(1, min(len(message), 16))] = draw.randrange(256)
            try:
                call_with_bytes(node, method, bytes(message))
            except grpc.RpcError as error:
                assert get_reason(error), error
