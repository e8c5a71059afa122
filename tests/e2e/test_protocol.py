"""What stock gRPC tools expect of a server: reflection, health and compression."""

import base64
import json
import subprocess

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from harness import kv_pb2, log_pb2, read_records


def grpcurl(node, *arguments, request=None, succeeds=True):
    """Runs grpcurl with no proto files, so that it learns everything through reflection."""
    data = [] if request is None else ["-d", json.dumps(request)]
    result = subprocess.run(
        ["grpcurl", "-plaintext", *data, node.address, *arguments],
        capture_output=True,
        text=True,
        timeout=60,
        check=False,
    )
    assert (result.returncode == 0) == succeeds, result.stderr
    return result.stdout if succeeds else result.stderr


def encode(text):
    return base64.b64encode(text.encode()).decode()


def test_grpcurl_lists_and_describes_every_service(cluster):
    services = set(grpcurl(cluster[0], "list").split())
    assert {"flotilla.v1.Admin", "flotilla.v1.KV", "flotilla.v1.Log"} <= services
    assert "grpc.health.v1.Health" in services
    assert not any("peer" in service for service in services)
    for service in services:
        assert "rpc " in grpcurl(cluster[0], "describe", service)
    assert "bytes key" in grpcurl(cluster[0], "describe", "flotilla.v1.PutRequest")


def test_grpcurl_writes_through_one_node_and_reads_through_another(cluster, name):
    key = encode(name)
    grpcurl(cluster[0], "flotilla.v1.KV/Put", request={"key": key, "value": encode("hello")})
    assert encode("hello") in grpcurl(cluster[1], "flotilla.v1.KV/Get", request={"key": key})


def test_grpcurl_streams_proposals(cluster, name):
    grpcurl(cluster[0], "flotilla.v1.Admin/CreateGroup", request={"name": name})
    request = {"proposal": {"group": name, "records": [encode("hello")]}}
    response = json.loads(grpcurl(cluster[1], "flotilla.v1.Log/ProposeStream", request=request))
    assert response["appended"]["nextOffset"] == "1"
    assert read_records(cluster[2], name) == [b"hello"]


def test_grpcurl_shows_the_reason_of_an_error(cluster):
    request = {"group": "no-such-group"}
    output = grpcurl(cluster[0], "flotilla.v1.Log/Read", request=request, succeeds=False)
    assert "Code: NotFound" in output
    assert '"NOT_FOUND"' in output


def test_grpcurl_is_told_of_an_unknown_symbol(cluster):
    assert "not found" in grpcurl(cluster[0], "describe", "flotilla.v1.Nothing", succeeds=False)


@pytest.mark.parametrize("service", ["", "flotilla.v1.KV", "flotilla.v1.Log", "flotilla.v1.Admin"])
def test_health_reports_serving(cluster, service):
    health = health_pb2_grpc.HealthStub(cluster[0].channel)
    request = health_pb2.HealthCheckRequest(service=service)
    assert health.Check(request).status == health_pb2.HealthCheckResponse.SERVING
    changes = health.Watch(request, timeout=30)
    assert next(changes).status == health_pb2.HealthCheckResponse.SERVING
    changes.cancel()


def test_health_does_not_know_other_services(cluster):
    health = health_pb2_grpc.HealthStub(cluster[0].channel)
    request = health_pb2.HealthCheckRequest(service="other")
    assert health.Check.future(request).code() == grpc.StatusCode.NOT_FOUND
    changes = health.Watch(request, timeout=30)
    assert next(changes).status == health_pb2.HealthCheckResponse.SERVICE_UNKNOWN
    changes.cancel()


@pytest.mark.parametrize("compression", [grpc.Compression.Gzip, grpc.Compression.Deflate])
def test_compressed_requests_are_understood(cluster, name, compression):
    # The library leaves a message plain if compression would not shrink it, so both forms occur.
    records = [b"compressible " * 50_000, b"x", b"again " * 1000]
    cluster.create_group(name)
    requests = (
        log_pb2.ProposeStreamRequest(proposal={"group": name, "records": [record]})
        for record in records
    )
    list(cluster[1].log.ProposeStream(requests, compression=compression))
    assert read_records(cluster[0], name) == records

    key = name.encode()
    cluster[1].kv.Put(kv_pb2.PutRequest(key=key, value=records[0]), compression=compression)
    assert cluster[0].kv.Get(kv_pb2.GetRequest(key=key)).item.value == records[0]


def test_metadata_that_the_node_does_not_know_is_ignored(cluster, name):
    metadata = [("x-trace", "a"), ("x-trace", "b"), ("x-trace-bin", b"\x00\xff")]
    assert cluster[0].kv.Put(kv_pb2.PutRequest(key=name.encode()), metadata=metadata).token
