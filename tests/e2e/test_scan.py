"""Scans and deletes of many keys, in every layout of shards, compared with a sorted list."""

import itertools
import os
import random

import pytest

from harness import common_pb2, kv_pb2, refused

MIB = 1024 * 1024
LAYOUTS = {
    "no-split": {"no_split": True},
    "ordered": {"split_at": [b"/a", b"a/", b"a/b", b"b", b"b\x00", b"\xff"]},
    "hashed": {"hashed": True, "shards": 20},
    "hashed-units": {"hashed": True, "shards": 3, "unit_depth": 1},
}
LETTERS = [b"\x00", b"/", b"a", b"b", b"\xff"]
WORDS = sorted(b"".join(w) for size in (1, 2, 3) for w in itertools.product(LETTERS, repeat=size))

every_layout = pytest.mark.parametrize("layout", LAYOUTS)


class Space:
    """A new keyspace in which each key's value is the key, unless another is given."""

    def __init__(self, cluster, name, layout, keys=(), value=None):
        cluster.create_keyspace(name, **LAYOUTS[layout])
        self.name, self.kv = name, cluster[2].kv
        self.tokens = self.load(keys, value)

    def load(self, keys, value=None):
        tokens, step = [], 1 if value else 1000
        for start in range(0, len(keys), step):
            # TSan makes a large value cost a loop up to seconds, and its node then seems dead.
            puts = [
                {"put": {"key": k, "value": value or k, "request_id": os.urandom(16)}}
                for k in keys[start : start + step]
            ]
            request = kv_pb2.BatchRequest(keyspace=self.name, operations=puts)
            answer = self.kv.Batch(request, timeout=60)
            assert [result.error for result in answer.results if not result.HasField("put")] == []
            tokens += answer.tokens
        return tokens

    def scan(self, **fields):
        return self.kv.Scan(kv_pb2.ScanRequest(keyspace=self.name, **fields))

    def delete(self, **fields):
        return self.kv.Delete(kv_pb2.DeleteRequest(keyspace=self.name, **fields))

    def list_keys(self, **fields):
        return [item.key for page in follow(self.scan, **fields) for item in page.items]


def follow(call, **fields):
    pages = [call(**fields)]
    while pages[-1].next_page_token:
        pages.append(call(page_token=pages[-1].next_page_token, **fields))
    return pages


def expect_names(keys, request):
    """The keys and common prefixes that a scan must list."""

    def roll_up(key):
        found = key.find(request.delimiter, len(request.prefix)) if request.delimiter else -1
        if found < 0 or not key.startswith(request.prefix):
            return key
        return key[: found + len(request.delimiter)]

    start, end = request.range.start, request.range.end
    chosen = [k for k in keys if k.startswith(request.prefix) and start <= k < (end or k + b"x")]
    names = sorted(set(map(roll_up, chosen)), reverse=request.reverse)
    if after := roll_up(request.start_after):
        names = [name for name in names if (name < after if request.reverse else name > after)]
    return names


def draw_fields(rng):
    start, end = sorted(rng.sample(WORDS, 2))
    options = {
        "prefix": rng.choice(WORDS)[: rng.randint(1, 2)],
        "range": {"start": rng.choice([start, b""]), "end": rng.choice([end, b""])},
        "start_after": rng.choice(WORDS),
        "delimiter": rng.choice([b"/", b"\xff", b"a/"]),
        "reverse": True,
        "keys_only": True,
    }
    fields = {field: value for field, value in options.items() if rng.random() < 0.4}
    return fields | {"limit": rng.choice([0, 3, 11, 40])}


@every_layout
def test_scans_agree_with_a_sorted_list(cluster, name, layout):
    rng = random.Random(layout)
    space = Space(cluster, name, layout, WORDS)
    gone = rng.sample(WORDS, 40)
    deletes = [{"delete": {"key": key}} for key in gone]
    space.kv.Batch(kv_pb2.BatchRequest(keyspace=name, operations=deletes))
    keys = set(WORDS) - set(gone)

    for _ in range(60):
        fields = draw_fields(rng)
        request = kv_pb2.ScanRequest(**fields)
        expected, listed = expect_names(keys, request), []
        for page in follow(space.scan, **fields):
            plain = [item.key for item in page.items]
            assert plain == sorted(plain, reverse=request.reverse), fields
            assert all(i.value == (b"" if request.keys_only else i.key) for i in page.items)
            assert page.count == min(request.limit or 1000, len(expected) - len(listed)), fields
            listed += sorted([*plain, *page.common_prefixes], reverse=request.reverse)
        assert listed == expected, fields
        if not request.delimiter:
            assert space.scan(count_only=True, **fields).count == len(expected), fields


@every_layout
def test_deletes_take_exactly_their_span(cluster, name, layout):
    space = Space(cluster, name, layout, WORDS)
    left = list(WORDS)
    for target in (
        {"prefix": b"a/"},
        {"prefix": b"a/"},
        {"range": {"start": b"/b", "end": b"b\x00"}},
        {"range": {"start": b"b", "end": b"b"}},
        {"prefix": b"\xff"},
        {"prefix": b""},
    ):
        expected = expect_names(left, kv_pb2.ScanRequest(**target))
        answer = space.delete(return_previous=True, **target)
        assert (answer.deleted, answer.next_page_token) == (len(expected), b"")
        assert sorted(item.value for item in answer.previous) == expected
        left = [key for key in left if key not in expected]
        assert space.list_keys() == left


@pytest.mark.threads
@pytest.mark.parametrize("layout", ["ordered", "hashed"])
def test_large_values_are_scanned_and_deleted_in_pages_that_fit(cluster, name, layout):
    keys = [b"a/%d" % n for n in range(3)] + [b"c/%d" % n for n in range(3)]
    space = Space(cluster, name, layout, keys, b"v" * (MIB + MIB // 4))
    assert space.list_keys() == keys
    assert space.list_keys(reverse=True) == keys[::-1]
    assert space.list_keys(keys_only=True) == keys

    pages = follow(space.delete, prefix=b"", return_previous=True, request_id=b"all")
    assert len(pages) > 2
    assert sorted(item.key for page in pages for item in page.previous) == keys
    assert space.list_keys() == []


def test_a_long_delete_goes_in_steps_and_is_not_repeated(cluster, name):
    keys = [b"a/%05d" % number for number in range(12_000)]
    space = Space(cluster, name, "hashed-units", keys)
    assert space.scan(prefix=b"a/0", count_only=True).count == 10_000
    assert space.scan(limit=2**32 - 1, keys_only=True).count == 10_000

    before = space.scan(prefix=b"a/", limit=1).revision
    pages = follow(space.delete, prefix=b"a/", request_id=b"once")
    assert sum(page.deleted for page in pages) == len(keys)
    assert pages[-1].revision > before + 1

    space.load([keys[-1]])
    repeated = follow(space.delete, prefix=b"a/", request_id=b"once")
    assert sum(page.deleted for page in repeated) == len(keys)
    assert space.list_keys() == [keys[-1]]


def test_a_page_holds_an_item_however_many_deleted_keys_come_first(cluster, name):
    keys = [b"a/%04d" % number + b"-" * 4000 for number in range(1500)]
    space = Space(cluster, name, "hashed-units")
    for start in range(0, len(keys), 250):
        space.load(keys[start : start + 250])
    follow(space.delete, prefix=b"a/")
    space.load([b"a/", b"a/z", b"b/1", b"c/1"])

    assert space.scan(start_after=b"a/").items[0].key == b"a/z"
    assert space.list_keys() == [b"a/", b"a/z", b"b/1", b"c/1"]
    assert space.list_keys(reverse=True) == [b"c/1", b"b/1", b"a/z", b"a/"]
    assert space.scan(prefix=b"a", count_only=True).count == 2


def test_a_scan_at_a_revision_shows_one_moment_of_one_shard(cluster, name):
    keys = [b"c1", b"c2", b"c3"]
    space = Space(cluster, name, "ordered", keys)
    revision = space.scan(prefix=b"c").revision
    space.delete(key=b"c2")
    space.load([b"c0", b"c3"], b"later")

    pages = follow(space.scan, prefix=b"c", revision=revision, limit=1)
    assert [item.value for page in pages for item in page.items] == keys
    assert space.scan(prefix=b"c", revision=revision - 1, count_only=True).count == 2
    assert space.scan().revision == 0
    with refused("CROSS_SHARD"):
        space.scan(revision=revision)

    space.kv.Compact(kv_pb2.CompactRequest(keyspace=name, key=b"c", revision=revision + 1))
    with refused("COMPACTED"):
        space.scan(prefix=b"c", revision=revision)


def test_a_stale_scan_sees_the_writes_of_its_tokens(cluster, name):
    space = Space(cluster, name, "hashed", WORDS)
    space.kv = cluster[0].kv
    assert space.list_keys(consistency=common_pb2.CONSISTENCY_STALE, tokens=space.tokens) == WORDS


def test_a_page_token_fits_only_its_own_request(cluster, name):
    space = Space(cluster, name, "ordered", WORDS)
    token = space.scan(prefix=b"a", limit=1).next_page_token
    assert space.scan(prefix=b"a", page_token=token, keys_only=True).items[0].key == b"a\x00"

    for fields in ({"prefix": b"b"}, {"reverse": True}, {"delimiter": b"/"}, {"count_only": True}):
        with refused("INVALID_ARGUMENT") as error:
            space.scan(**{"prefix": b"a", "page_token": token, **fields})
        assert "another request" in error.message
    with refused("INVALID_ARGUMENT"):
        space.delete(prefix=b"a", page_token=token)
    for size in range(1, len(token)):
        with refused("INVALID_ARGUMENT") as error:
            space.scan(prefix=b"a", page_token=token[:size])
        assert "damaged" in error.message


def test_a_malformed_scan_is_refused(cluster):
    def scan(**fields):
        return cluster[0].kv.Scan(kv_pb2.ScanRequest(**fields))

    for fields in (
        {"range": {"start": b"b", "end": b"a"}},
        {"count_only": True, "delimiter": b"/"},
        {"consistency": 9},
        {"tokens": [b"no token"], "count_only": True},
    ):
        with refused("INVALID_ARGUMENT"):
            scan(**fields)
    long = b"k" * 16385
    for fields in ({"prefix": long}, {"start_after": long}, {"range": {"end": long}}):
        with refused("TOO_LARGE"):
            scan(**fields)
    with refused("NOT_FOUND"):
        scan(keyspace="never-made")
