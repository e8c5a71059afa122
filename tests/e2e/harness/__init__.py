"""What the end-to-end tests stand on: real processes, official gRPC stubs and fault injection."""

import os

# The tests start processes while gRPC's threads run, and those processes never use gRPC's library.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
os.environ.setdefault("GRPC_VERBOSITY", "NONE")

import pytest

pytest.register_assert_rewrite(
    "harness.errors",
    "harness.lagging",
    "harness.load",
    "harness.reading",
    "harness.shards",
    "harness.starting",
)

from harness.cli import BINARY, ENVIRONMENT, run_cli
from harness.cluster import Cluster
from harness.errors import CERTAINLY_NOT_APPENDED, CODES, get_reason, refused
from harness.load import WriteLoad
from harness.node import NEXT_BINARY, Node
from harness.ports import PortBlock
from harness.reading import read_keys, read_records
from harness.stubs import ROOT, admin_pb2, common_pb2, kv_pb2, log_pb2
from harness.waiting import wait_until

__all__ = [
    "BINARY",
    "CERTAINLY_NOT_APPENDED",
    "CODES",
    "ENVIRONMENT",
    "NEXT_BINARY",
    "ROOT",
    "Cluster",
    "Node",
    "PortBlock",
    "WriteLoad",
    "admin_pb2",
    "common_pb2",
    "get_reason",
    "kv_pb2",
    "log_pb2",
    "read_keys",
    "read_records",
    "refused",
    "run_cli",
    "wait_until",
]
