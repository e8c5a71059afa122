"""Generates the Python stubs of the public API from proto/, as a client's author would."""

import importlib
import sys
import tempfile
from pathlib import Path

from grpc_tools import protoc

ROOT = Path(__file__).resolve().parents[3]

_generated = tempfile.TemporaryDirectory(prefix="flotilla-stubs-")
_outputs = [f"--python_out={_generated.name}", f"--grpc_python_out={_generated.name}"]
_protos = [str(path) for path in sorted(ROOT.glob("proto/flotilla/v1/*.proto"))]
if protoc.main(["protoc", f"-I{ROOT / 'proto'}", *_outputs, *_protos]) != 0:
    raise ImportError("protoc refused the public protos")
sys.path.insert(0, _generated.name)

access_pb2 = importlib.import_module("flotilla.v1.access_pb2")
admin_pb2 = importlib.import_module("flotilla.v1.admin_pb2")
admin_pb2_grpc = importlib.import_module("flotilla.v1.admin_pb2_grpc")
backup_pb2 = importlib.import_module("flotilla.v1.backup_pb2")
common_pb2 = importlib.import_module("flotilla.v1.common_pb2")
feed_pb2 = importlib.import_module("flotilla.v1.feed_pb2")
kv_pb2 = importlib.import_module("flotilla.v1.kv_pb2")
kv_pb2_grpc = importlib.import_module("flotilla.v1.kv_pb2_grpc")
log_pb2 = importlib.import_module("flotilla.v1.log_pb2")
log_pb2_grpc = importlib.import_module("flotilla.v1.log_pb2_grpc")
recovery_pb2 = importlib.import_module("flotilla.v1.recovery_pb2")
tenant_pb2 = importlib.import_module("flotilla.v1.tenant_pb2")
