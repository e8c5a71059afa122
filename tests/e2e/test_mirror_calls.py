"""The Mirror service by itself, with the test as the copier."""

import hashlib
import importlib

import pytest

from harness import read_keys, read_records, refused

mirror_pb2 = importlib.import_module("flotilla.v1.mirror_pb2")
mirror_pb2_grpc = importlib.import_module("flotilla.v1.mirror_pb2_grpc")

LOG, KEYSPACE = "SOURCE_KIND_LOG", "SOURCE_KIND_KEYSPACE"


@pytest.fixture
def call(cluster):
    stub = mirror_pb2_grpc.MirrorStub(cluster[0].channel)

    def call(method, **fields):
        return getattr(stub, method)(getattr(mirror_pb2, f"{method}Request")(**fields), timeout=30)

    return call


@pytest.fixture
def open_mirror(call, name):
    def open_mirror(kind, copier_id=1, **fields):
        original = {"kind": kind, "identity": b"i" * 16, "lineage": b"l" * 16}
        shards = {"shards": {"boundaries": [b"m"]}} if kind == KEYSPACE else {}
        fields = {"name": name, "original": original, "copier_id": copier_id} | shards | fields
        return call("OpenMirror", **fields)

    return open_mirror


def make_records(first_offset, *data):
    return [{"offset": first_offset + i, "data": item, "time_ms": 7} for i, item in enumerate(data)]


def make_put(key, revision):
    numbers = {"create_revision": 2, "mod_revision": revision, "version": revision - 1}
    return {"key": key, "revision": revision, "current": {"value": b"%d" % revision, **numbers}}


def test_records_and_their_progress_are_stored_together_or_not_at_all(
    cluster, call, open_mirror, name
):
    opened = open_mirror(LOG)

    def copy(count, cursor, **fields):
        progress = {"cursor": cursor}
        call("CopyRecords", handle=opened.handle, copy_count=count, progress=progress, **fields)

    count = opened.copy_count
    copy(count, b"first", records=make_records(0, b"a", b"b"))
    with refused("PRECONDITION_FAILED"):
        copy(count, b"repeat", records=make_records(2, b"c"))
    with refused("PRECONDITION_FAILED"):
        copy(count + 1, b"gap", records=make_records(2, b"c") + make_records(4, b"e"))
    with refused("PRECONDITION_FAILED"):
        copy(count + 1, b"beyond", trim_to_offset=3)
    with refused("INVALID_ARGUMENT"):
        copy(count + 1, b"mixed", records=make_records(2, b"c"), trim_to_offset=1)
    with refused("TOO_LARGE"):
        copy(count + 1, bytes(4096))

    later = open_mirror(LOG, copier_id=2)
    assert later.progress.cursor == b"first"
    assert later.handle.copier > opened.handle.copier
    with refused("PRECONDITION_FAILED"):
        copy(count + 1, b"shut out", records=make_records(2, b"c"))
    with refused("PRECONDITION_FAILED"):
        open_mirror(LOG, handle=opened.handle)
    assert read_records(cluster[1], name) == [b"a", b"b"]


def test_uploads_that_were_given_up_do_not_keep_the_next_out(cluster, call, open_mirror, name):
    def copy(opened, number, **step):
        count = opened.copy_count + number
        fields = {"handle": opened.handle, "copy_count": count, "progress": {}, "checkpoint": step}
        return call("CopyRecords", **fields)

    for _ in range(6):
        opened = open_mirror(LOG)
        upload = copy(opened, 0, begin_offset=9).upload
    copy(opened, 1, upload=upload, piece=b"state")
    copy(opened, 2, upload=upload, piece_count=1, sha256=hashlib.sha256(b"state").digest())
    [listed] = call("ListSources", kind=LOG, name=name, current=True).sources
    assert (listed.extent.end_offset, listed.extent.checkpoint.size_bytes) == (9, 5)


def test_shards_skip_the_changes_that_they_have_had(cluster, call, open_mirror, name):
    handle = open_mirror(KEYSPACE).handle

    def copy(run, revision, *changes, **fields):
        fields |= {"range": {}, "run": run, "revision": revision, "changes": changes}
        call("CopyChanges", handle=handle, progress={"cursor": b"%d" % run}, **fields)

    with refused("PRECONDITION_FAILED"):
        copy(1, 3, make_put(b"a", 3))
    copy(2, 2, make_put(b"a", 2), make_put(b"z", 2), contents=True)
    copy(3, 5, make_put(b"a", 3), make_put(b"z", 4), {"key": b"z", "revision": 5})
    copy(4, 4, make_put(b"z", 4))
    with refused("INVALID_ARGUMENT"):
        copy(5, 7, make_put(b"a", 7), make_put(b"a", 6))

    assert open_mirror(KEYSPACE, copier_id=2).progress.cursor == b"4"
    with refused("PRECONDITION_FAILED"):
        copy(6, 8, make_put(b"a", 8))
    assert read_keys(cluster[1], name) == {b"a": b"3"}


@pytest.mark.parametrize("kind", [LOG, KEYSPACE])
def test_a_mirror_keeps_to_one_history_before_it_has_any_progress(open_mirror, kind):
    open_mirror(kind)
    twin = {"kind": kind, "identity": b"i" * 16, "lineage": b"t" * 16}
    with refused("LINEAGE_MISMATCH"):
        open_mirror(kind, copier_id=2, original=twin)


def test_labels_that_come_late_do_not_replace_later_ones(cluster, call, open_mirror, name):
    earlier, later = open_mirror(LOG).handle, open_mirror(LOG, copier_id=2).handle
    for handle, revision in ((later, 3), (earlier, 2)):
        original = {"identity": b"i" * 16, "lineage": b"l" * 16, "metadata": b"%d" % revision}
        call("UpdateMirror", handle=handle, original=original | {"revision": revision})
    assert cluster.get_group(name).source.metadata == b"3"


def test_requests_that_make_no_sense_are_refused(cluster, call, open_mirror, name):
    log, keys = open_mirror(LOG).handle, open_mirror(KEYSPACE).handle
    for method, fields in [
        ("ListSources", {"name": name}),
        ("ListSources", {"kind": KEYSPACE, "is_prefix": True}),
        ("OpenMirror", {"name": name, "copier_id": 1}),
        ("UpdateMirror", {"handle": log, "original": {"identity": b"j" * 16}}),
        ("CopyRecords", {"progress": {}}),
        ("CopyRecords", {"handle": log}),
        ("CopyRecords", {"handle": keys, "progress": {}}),
        ("CopyChanges", {"handle": log, "range": {}}),
        ("CopyChanges", {"handle": keys}),
        ("CopyChanges", {"handle": keys, "range": {}, "leases": [{"id": 1, "ttl_ms": 1}]}),
        ("CopyChanges", {"handle": keys, "range": {"start": b"z", "end": b"a"}}),
        ("PromoteMirror", {"name": name}),
    ]:
        with refused("INVALID_ARGUMENT"):
            call(method, **fields)
    for fields in [{"copier_id": 0}, {"name": "no good"}, {"shards": {}}]:
        with refused("INVALID_ARGUMENT"):
            open_mirror(LOG, **fields)

    cluster.cli("group", "delete", name, "--yes")
    with refused("NOT_FOUND"):
        open_mirror(LOG, handle=log)
    keys.cluster_id ^= 1
    with refused("PRECONDITION_FAILED"):
        call("CopyChanges", handle=keys, range={})
