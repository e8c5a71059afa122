"""Runs copiers between two clusters, and describes sources so that they can be compared."""

import contextlib
import json
import tempfile
import threading

import grpc

from harness.cli import check_no_sanitizer_report, run_cli, start_cli
from harness.errors import get_reason
from harness.stubs import admin_pb2, kv_pb2, log_pb2
from harness.waiting import wait_until


class Copier:
    """A running `flotilla mirror` or import from etcd, with its latest report."""

    def __init__(self, process, stderr):
        self.process, self._stderr = process, stderr
        self.report = {}
        self.reader = threading.Thread(target=self._read)
        self.reader.start()

    def _read(self):
        for line in self.process.stdout:
            self.report = json.loads(line)

    def read_notes(self):
        self._stderr.seek(0)
        return self._stderr.read()

    def wait_for_lag(self, accepts=lambda _: True):
        def look():
            assert self.process.poll() is None, self.read_notes()
            return (lag_ms := self.report.get("lag_ms")) is not None and accepts(lag_ms)

        wait_until(look, "the copier's lag", 60)

    def wait_exit(self, exit_code):
        assert self.process.wait(60) == exit_code, self.read_notes()
        return self.read_notes()


@contextlib.contextmanager
def follow(*arguments):
    """Runs a command that reports its lag, and kills it afterwards."""
    reports = ("-o", "json", "--report-interval", "50ms")
    with (
        tempfile.TemporaryFile("a+") as stderr,
        start_cli(*arguments, *reports, stderr=stderr) as process,
    ):
        copier = Copier(process, stderr)
        try:
            yield copier
        finally:
            process.kill()
            copier.reader.join()
            print(notes := copier.read_notes())
            check_no_sanitizer_report("the copier", notes)


def start_copier(origin, target, *arguments):
    return follow("mirror", "--from", origin.endpoints, "--to", target.endpoints, *arguments)


def copy_once(origin, target, *arguments, **options):
    sides = ("--from", origin.endpoints, "--to", target.endpoints)
    return run_cli("mirror", *sides, "--once", "--timeout", "30s", *arguments, **options)


def promote(target, *arguments, **options):
    side = ("--to", target.endpoints, "--timeout", "30s")
    return run_cli("mirror", *side, "--promote", *arguments, **options)


def _describe_source(source):
    source.mirror = False
    return source


def describe_keyspace(cluster, name):
    node = cluster.get_running()[0]
    shown = node.admin.GetKeyspace(admin_pb2.GetKeyspaceRequest(name=name), timeout=30)
    request, keys = kv_pb2.ScanRequest(keyspace=name), {}
    while True:
        page = node.kv.Scan(request, timeout=30)
        for item in page.items:
            numbers = (item.version, item.create_revision, item.mod_revision, item.lease)
            keys[item.key] = (item.value, *numbers)
        request.page_token = page.next_page_token
        if not request.page_token:
            return {
                "source": _describe_source(shown.source),
                "layout": (shown.keyspace.hashed, shown.keyspace.unit_depth),
                "history": shown.keyspace.history,
                "boundaries": [shard.range_start for shard in shown.shards],
                "keys": keys,
            }


def describe_log(cluster, name):
    node = cluster.get_running()[0]
    request, records = log_pb2.ReadRequest(group=name), []
    while True:
        page = node.log.Read(request, timeout=30)
        records += [(record.offset, record.time_ms, record.data) for record in page.records]
        request.from_offset = page.next_offset
        if page.next_offset >= page.end_offset:
            break
    shown = cluster.get_group(name)
    return {
        "source": _describe_source(shown.source),
        "retention": shown.group.retention,
        "offsets": (page.oldest_offset, page.end_offset),
        "records": records,
        "index": node.log.GetIndex(log_pb2.GetIndexRequest(group=name), timeout=30),
        "checkpoint": _read_checkpoint(node, name),
    }


def _read_checkpoint(node, name):
    request, data = log_pb2.ReadCheckpointRequest(group=name), b""
    while True:
        try:
            page = node.log.ReadCheckpoint(request, timeout=30)
        except grpc.RpcError as error:
            if get_reason(error) != "NOT_FOUND":
                raise
            return None
        data += page.data
        request.page_token = page.next_page_token
        if not request.page_token:
            return page.checkpoint, data


def wait_until_alike(describe, origin, target, name):
    def is_alike():
        try:
            return describe(target, name) == describe(origin, name)
        except grpc.RpcError as error:
            if get_reason(error) not in {"NOT_FOUND", "PRECONDITION_FAILED"}:
                raise
            return False

    try:
        wait_until(is_alike, f"the mirror of {name}", 60)
    except AssertionError:
        assert describe(target, name) == describe(origin, name)
        raise
