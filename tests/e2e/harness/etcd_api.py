"""Stubs of etcd's v3 API, generated from proto/etcd, and a few short forms of its calls."""

import contextlib
import importlib
import sys
import tempfile
from pathlib import Path

import grpc
import pytest
from grpc_tools import protoc

from harness.stubs import ROOT

_generated = tempfile.TemporaryDirectory(prefix="flotilla-etcd-stubs-")
_outputs = [f"--python_out={_generated.name}", f"--grpc_python_out={_generated.name}"]
# Patroni brings a package that is named `etcd` too.
_folder = Path(_generated.name, "etcd_v3")
_folder.mkdir()
for _path in ROOT.glob("proto/etcd/*.proto"):
    (_folder / _path.name).write_text(_path.read_text().replace('"etcd/', '"etcd_v3/'))
_protos = [str(path) for path in _folder.iterdir()]
if protoc.main(["protoc", f"-I{_generated.name}", *_outputs, *_protos]) != 0:
    raise ImportError("protoc refused etcd's protos")
sys.path.insert(0, _generated.name)

auth_pb2 = importlib.import_module("etcd_v3.auth_pb2")
mvcc_pb2 = importlib.import_module("etcd_v3.mvcc_pb2")
rpc_pb2 = importlib.import_module("etcd_v3.rpc_pb2")
rpc_pb2_grpc = importlib.import_module("etcd_v3.rpc_pb2_grpc")


def prefix_end(prefix):
    return prefix[:-1] + bytes([prefix[-1] + 1])


class Etcd:
    """A client on one channel. `metadata` goes with every call made by call()."""

    def __init__(self, channel, metadata=()):
        self.metadata = list(metadata)
        self.kv = rpc_pb2_grpc.KVStub(channel)
        self.watch = rpc_pb2_grpc.WatchStub(channel)
        self.lease = rpc_pb2_grpc.LeaseStub(channel)
        self.cluster = rpc_pb2_grpc.ClusterStub(channel)
        self.maintenance = rpc_pb2_grpc.MaintenanceStub(channel)
        self.auth = rpc_pb2_grpc.AuthStub(channel)

    def call(self, method, timeout=30, **fields):
        """Makes a unary call by its name, such as "LeaseGrant"."""
        for service in rpc_pb2.DESCRIPTOR.services_by_name.values():
            if described := service.methods_by_name.get(method):
                request = getattr(rpc_pb2, described.input_type.name)(**fields)
                send = getattr(getattr(self, service.name.lower()), method)
                return send(request, timeout=timeout, metadata=self.metadata)
        raise KeyError(method)

    def put(self, key, value=b"", **fields):
        return self.call("Put", key=key, value=value, **fields)

    def range(self, key, range_end=b"", **fields):
        return self.call("Range", key=key, range_end=range_end, **fields)

    def get(self, key, **fields):
        """The key's value, or None."""
        return next((pair.value for pair in self.range(key, **fields).kvs), None)

    def delete(self, key, range_end=b"", **fields):
        return self.call("DeleteRange", key=key, range_end=range_end, **fields)


@contextlib.contextmanager
def etcd_error(code, text):
    """Asserts that the block fails with the code of that name, and "etcdserver: " and the text."""
    with pytest.raises(grpc.RpcError) as caught:
        yield
    found = (caught.value.code().name, caught.value.details())
    assert found == (code, f"etcdserver: {text}"), found
