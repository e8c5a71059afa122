"""Checks errors against the API's contract: a code, a message, and the reason in two places."""

import contextlib
from types import SimpleNamespace

import grpc
import pytest
from google.rpc import error_details_pb2
from grpc_status import rpc_status

CODES = {
    "NOT_LEADER": grpc.StatusCode.UNAVAILABLE,
    "NO_QUORUM": grpc.StatusCode.UNAVAILABLE,
    "CLOSED": grpc.StatusCode.UNAVAILABLE,
    "OUTCOME_UNKNOWN": grpc.StatusCode.UNKNOWN,
    "STORAGE_FAILED": grpc.StatusCode.UNKNOWN,
    "OVERLOADED": grpc.StatusCode.RESOURCE_EXHAUSTED,
    "NO_SPACE": grpc.StatusCode.RESOURCE_EXHAUSTED,
    "TOO_LARGE": grpc.StatusCode.RESOURCE_EXHAUSTED,
    "COMPACTED": grpc.StatusCode.OUT_OF_RANGE,
    "LINEAGE_MISMATCH": grpc.StatusCode.FAILED_PRECONDITION,
    "ENTRY_SUPERSEDED": grpc.StatusCode.FAILED_PRECONDITION,
    "PRECONDITION_FAILED": grpc.StatusCode.FAILED_PRECONDITION,
    "CROSS_SHARD": grpc.StatusCode.FAILED_PRECONDITION,
    "VERSION_UNSUPPORTED": grpc.StatusCode.FAILED_PRECONDITION,
    "NOT_FOUND": grpc.StatusCode.NOT_FOUND,
    "ALREADY_EXISTS": grpc.StatusCode.ALREADY_EXISTS,
    "INVALID_ARGUMENT": grpc.StatusCode.INVALID_ARGUMENT,
    "UNAUTHENTICATED": grpc.StatusCode.UNAUTHENTICATED,
    "PERMISSION_DENIED": grpc.StatusCode.PERMISSION_DENIED,
    "UNIMPLEMENTED": grpc.StatusCode.UNIMPLEMENTED,
}

CERTAINLY_NOT_APPENDED = frozenset(
    {"NOT_LEADER", "NO_QUORUM", "CLOSED", "OVERLOADED", "NO_SPACE", "TOO_LARGE"}
)


def get_reason(error):
    """The reason of a failed call, or None if the error was not made by a node."""
    return dict(error.trailing_metadata() or ()).get("flotilla-error")


@contextlib.contextmanager
def refused(*reasons, code=None):
    """Asserts that the block fails with one of `reasons`, and with `code` or the reason's own.

    Yields an object that afterwards has `reason`, `message` and ErrorInfo's `metadata`.
    """
    outcome = SimpleNamespace()
    with pytest.raises(grpc.RpcError) as caught:
        yield outcome
    error = caught.value
    reason = get_reason(error)
    assert reason in reasons, f"{error.code().name}: {error.details()}"
    assert error.code() == (code or CODES[reason])
    assert error.details()

    status = rpc_status.from_call(error)
    assert status is not None, "the error has no details"
    info = error_details_pb2.ErrorInfo()
    assert any(detail.Unpack(info) for detail in status.details)
    assert info.reason == reason
    vars(outcome).update(reason=reason, message=error.details(), metadata=dict(info.metadata))
