"""The Log service, as a stock gRPC client sees it."""

import queue
import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import admin_pb2, common_pb2, kv_pb2, log_pb2, read_records, refused, wait_until

MIB = 1 << 20
STALE = common_pb2.CONSISTENCY_STALE


@pytest.fixture
def group(cluster, name):
    """Led by cluster[0] at first, so that calls to the other nodes are forwarded."""
    cluster.create_group(name, voters=["n1", "n2", "n3"])
    return name


def propose(node, group, *records, **options):
    return node.log.Propose(log_pb2.ProposeRequest(group=group, records=records, **options))


def read(node, group, **options):
    return node.log.Read(log_pb2.ReadRequest(group=group, **options))


def trim(node, group, before_offset):
    return node.log.Trim(log_pb2.TrimRequest(group=group, before_offset=before_offset))


def claim(node, group, **options):
    return node.log.Claim(log_pb2.ClaimRequest(group=group, **options))


def wait_applied(node, token):
    node.log.WaitApplied(log_pb2.WaitAppliedRequest(token=token))


def streamed(group, *records, **options):
    proposal = log_pb2.ProposeRequest(group=group, records=records, **options)
    return log_pb2.ProposeStreamRequest(proposal=proposal)


def number_records(count):
    return [b"record %d" % i for i in range(count)]


def transfer(cluster, group, node):
    request = admin_pb2.TransferLeadershipRequest(group=group, node=node.name)
    node.admin.TransferLeadership(request)
    assert cluster.find_leader(group) is node


# ---- Propose and Read ----


def test_a_new_log_is_empty(cluster, group):
    page = read(cluster[1], group)
    assert (list(page.records), page.oldest_offset, page.end_offset) == ([], 0, 0)


def test_records_proposed_through_any_node_are_read_through_every_node(cluster, group):
    records = [b"\x00", bytes(range(256)), b"\xff" * 1000]
    for offset, node in enumerate(cluster):
        response = propose(node, group, records[offset])
        assert (response.first_offset, response.next_offset) == (offset, offset + 1)
    for node in cluster:
        assert read_records(node, group) == records


def test_a_record_carries_the_time_of_its_append(cluster, group):
    before_ms = int(time.time() * 1000)
    propose(cluster[1], group, b"now")
    after_ms = time.time() * 1000
    assert before_ms <= read(cluster[2], group).records[0].time_ms <= after_ms


@pytest.mark.threads
def test_concurrent_proposals_each_get_consecutive_offsets(cluster, group):
    batches = [[b"%d.%d" % (i, part) for part in range(3)] for i in range(90)]
    with ThreadPoolExecutor(12) as pool:
        responses = list(pool.map(lambda i: propose(cluster[i % 3], group, *batches[i]), range(90)))
    stored = read_records(cluster[2], group)
    assert len(stored) == 270
    assert [stored[each.first_offset : each.next_offset] for each in responses] == batches


def test_offsets_have_no_gap_across_elections(cluster, group):
    for offset, node in enumerate([*cluster.nodes[1:], cluster[0]]):
        transfer(cluster, group, node)
        assert propose(cluster[0], group, node.name.encode()).first_offset == offset
    assert read_records(cluster[1], group) == [b"n2", b"n3", b"n1"]


def test_a_page_may_start_and_end_inside_a_proposal(cluster, group):
    records = number_records(10)
    propose(cluster[0], group, *records[:5])
    propose(cluster[0], group, *records[5:])
    page = read(cluster[1], group, from_offset=3, limit=4)
    assert [record.data for record in page.records] == records[3:7]
    assert (page.next_offset, page.end_offset) == (7, 10)
    assert read_records(cluster[1], group, limit=3) == records


def test_a_page_keeps_to_max_bytes_but_holds_at_least_one_record(cluster, group):
    propose(cluster[0], group, *[b"x" * 1000] * 5)
    assert len(read(cluster[1], group, max_bytes=2500).records) == 2
    assert len(read(cluster[1], group, max_bytes=1).records) == 1


@pytest.mark.parametrize("offset", [1, 2, 2**64 - 1])
def test_a_read_at_or_beyond_the_end_is_empty(cluster, group, offset):
    propose(cluster[0], group, b"only")
    page = read(cluster[1], group, from_offset=offset)
    assert (list(page.records), page.end_offset) == ([], 1)


def test_the_largest_records_come_back_within_a_clients_default_limit(cluster, group):
    records = [bytes([i]) * (2 * MIB) for i in range(3)]
    for node, record in zip(cluster.nodes, records, strict=True):
        propose(node, group, record)
    assert read_records(cluster[1], group) == records


def test_the_most_records_that_a_proposal_may_hold_come_back_too(cluster, group):
    assert propose(cluster[1], group, *[b"x"] * 262_144).next_offset == 262_144
    assert read_records(cluster[2], group) == [b"x"] * 262_144


# ---- Conditions ----


def test_an_expected_offset_must_be_the_end_of_the_log(cluster, group):
    propose(cluster[1], group, b"a", expected_offset=0)
    for wrong in (0, 2):
        with refused("PRECONDITION_FAILED"):
            propose(cluster[1], group, b"refused", expected_offset=wrong)
    propose(cluster[2], group, b"b", expected_offset=1)
    assert read_records(cluster[0], group) == [b"a", b"b"]


def test_one_of_many_racing_for_an_offset_wins(cluster, group):
    records = number_records(30)
    calls = [
        cluster[i % 3].log.Propose.future(
            log_pb2.ProposeRequest(group=group, records=[record], expected_offset=0)
        )
        for i, record in enumerate(records)
    ]
    winners = [record for record, call in zip(records, calls, strict=True) if not call.exception()]
    assert len(winners) == 1
    assert read_records(cluster[0], group) == winners


def test_a_claim_fences_earlier_writers_under_later_leaders_too(cluster, group):
    propose(cluster[0], group, b"unclaimed")
    first = claim(cluster[1], group)
    assert (first.writer_epoch, first.next_offset) == (1, 1)
    propose(cluster[1], group, b"first", writer_epoch=1)

    second = claim(cluster[2], group)
    assert (second.writer_epoch, second.next_offset) == (2, 2)
    transfer(cluster, group, cluster[2])
    for wrong in (0, 1, 3):
        with refused("PRECONDITION_FAILED"):
            propose(cluster[1], group, b"fenced", writer_epoch=wrong)
    propose(cluster[1], group, b"second", writer_epoch=2)
    assert read_records(cluster[0], group) == [b"unclaimed", b"first", b"second"]


# ---- Request ids ----


def test_a_repeated_request_id_gets_the_first_outcome_from_any_node_and_leader(cluster, group):
    first = propose(cluster[0], group, b"once", request_id=b"id", expected_offset=0)
    propose(cluster[0], group, b"other")
    transfer(cluster, group, cluster[1])
    for node in cluster:
        assert propose(node, group, b"once", request_id=b"id", expected_offset=0) == first
    assert read_records(cluster[0], group) == [b"once", b"other"]


def test_a_request_id_in_flight_many_times_appends_once(cluster, group):
    request = log_pb2.ProposeRequest(group=group, records=[b"once"], request_id=b"id")
    calls = [cluster[i % 3].log.Propose.future(request) for i in range(30)]
    assert {call.result().first_offset for call in calls} == {0}
    assert read_records(cluster[0], group) == [b"once"]


def test_a_request_id_is_refused_for_another_request(cluster, group):
    propose(cluster[0], group, b"one", request_id=b"id")
    with refused("INVALID_ARGUMENT"):
        propose(cluster[1], group, b"another", request_id=b"id")


def test_a_repeated_claim_starts_one_epoch(cluster, group):
    assert [claim(node, group, request_id=b"id").writer_epoch for node in cluster] == [1, 1, 1]


def test_records_trims_epochs_and_request_ids_survive_a_crash(make_cluster):
    cluster = make_cluster()
    cluster.create_group("log")
    propose(cluster[0], "log", b"trimmed", b"kept")
    trim(cluster[0], "log", 1)
    claim(cluster[0], "log")
    first = propose(cluster[0], "log", b"once", writer_epoch=1, request_id=b"id")

    cluster.kill()
    cluster.start()
    assert propose(cluster[1], "log", b"once", writer_epoch=1, request_id=b"id") == first
    with refused("PRECONDITION_FAILED"):
        propose(cluster[1], "log", b"fenced")
    assert read_records(cluster[2], "log") == [b"kept", b"once"]


# ---- Tokens ----


@pytest.mark.threads
def test_a_stale_read_sees_the_write_whose_token_it_carries(cluster, group):
    for offset, record in enumerate(number_records(30)):
        token = propose(cluster[0], group, record).token
        page = read(
            cluster[offset % 3], group, from_offset=offset, consistency=STALE, tokens=[token]
        )
        assert [each.data for each in page.records] == [record]


def test_after_wait_applied_a_node_has_the_write(cluster, group):
    for count in range(1, 20):
        wait_applied(cluster[1], propose(cluster[0], group, b"x").token)
        assert read(cluster[1], group, consistency=STALE).end_offset == count


def test_after_a_barrier_a_node_has_every_earlier_write(cluster, group):
    for count in range(1, 20):
        propose(cluster[0], group, b"x")
        token = cluster[1].log.Barrier(log_pb2.BarrierRequest(group=group)).token
        assert read(cluster[1], group, consistency=STALE).end_offset == count
        assert read(cluster[2], group, consistency=STALE, tokens=[token]).end_offset == count


def test_tokens_of_other_kinds_of_group_can_be_waited_for(cluster, group):
    key = group.encode()
    token = cluster[0].kv.Put(kv_pb2.PutRequest(key=key, value=b"v")).token
    wait_applied(cluster[1], token)
    wait_applied(cluster[2], cluster[0].log.Barrier(log_pb2.BarrierRequest(group="catalog")).token)
    assert read(cluster[1], group, consistency=STALE, tokens=[token]).end_offset == 0


def test_a_damaged_token_is_refused(cluster, group):
    token = propose(cluster[0], group, b"x").token
    for damaged in (b"", b"junk", token[:-1], token + b"x"):
        with refused("INVALID_ARGUMENT"):
            wait_applied(cluster[1], damaged)
    with refused("INVALID_ARGUMENT"):
        read(cluster[1], group, tokens=[b"junk"])


def test_a_token_of_another_cluster_is_refused(cluster, make_cluster):
    foreign = make_cluster(1)[0].log.Barrier(log_pb2.BarrierRequest(group="catalog")).token
    with refused("LINEAGE_MISMATCH"):
        wait_applied(cluster[0], foreign)


# ---- Trim and retention ----


def test_a_trim_removes_exactly_the_records_below_its_offset(cluster, group):
    records = number_records(10)
    propose(cluster[0], group, *records)
    assert trim(cluster[1], group, 7).oldest_offset == 7
    assert trim(cluster[2], group, 3).oldest_offset == 7
    for node in cluster:
        assert read_records(node, group) == records[7:]
        with refused("COMPACTED") as error:
            read(node, group, from_offset=6)
        assert re.search(r"\b7\b", error.message)


def test_a_trim_reaches_the_end_but_not_beyond(cluster, group):
    propose(cluster[0], group, b"a", b"b")
    with refused("PRECONDITION_FAILED"):
        trim(cluster[1], group, 3)
    trim(cluster[1], group, 2)
    assert read_records(cluster[2], group) == []
    assert propose(cluster[2], group, b"c").first_offset == 2


def test_retention_by_size_keeps_the_newest_records(cluster, name):
    cluster.create_group(name, retention=admin_pb2.Retention(max_bytes=10_000))
    records = [b"%04d" % i * 250 for i in range(40)]
    for record in records:
        propose(cluster[0], name, record)
    wait_until(lambda: read(cluster[1], name).oldest_offset >= 30, "retention")
    assert read_records(cluster[1], name) == records[30:]


def test_retention_by_age_empties_a_log_that_nobody_calls(cluster, name):
    cluster.create_group(name, retention=admin_pb2.Retention(max_age_ms=3000))
    started = time.monotonic()
    propose(cluster[0], name, b"a", b"b")
    wait_until(lambda: cluster.get_group(name).group.item_count == 0, "retention")
    assert time.monotonic() - started > 2.99
    page = read(cluster[1], name)
    assert (list(page.records), page.oldest_offset, page.end_offset) == ([], 2, 2)


# ---- ProposeStream ----


@pytest.mark.threads
@pytest.mark.parametrize("entry", ["n1", "n2"])
def test_a_stream_appends_and_answers_in_request_order(cluster, group, entry):
    other = cluster.create_group(f"{group}-other", voters=["n3", "n1", "n2"]).name
    records = number_records(2000)
    requests = (streamed((group, other)[i % 2], record) for i, record in enumerate(records))
    responses = cluster[entry].log.ProposeStream(requests)
    assert [each.appended.next_offset for each in responses] == [i // 2 + 1 for i in range(2000)]
    assert read_records(cluster[2], group) == records[0::2]
    assert read_records(cluster[2], other) == records[1::2]


def test_a_stream_goes_on_after_a_refused_proposal(cluster, group):
    requests = [
        streamed(group, b"a", expected_offset=0),
        streamed(group, b"late", expected_offset=0),
        streamed("no-such-group", b"lost"),
        streamed(group),
        log_pb2.ProposeStreamRequest(),
        streamed(group, b"b", expected_offset=1),
    ]
    reasons = [each.error.reason for each in cluster[1].log.ProposeStream(iter(requests))]
    assert reasons == ["", "PRECONDITION_FAILED", "NOT_FOUND", *["INVALID_ARGUMENT"] * 2, ""]
    assert read_records(cluster[0], group) == [b"a", b"b"]


def test_a_stream_answers_before_the_client_has_finished(cluster, group):
    requests = queue.Queue()
    responses = cluster[1].log.ProposeStream(iter(requests.get, None), timeout=60)
    for count in range(1, 4):
        requests.put(streamed(group, b"x"))
        assert next(responses).appended.next_offset == count
    requests.put(None)
    assert list(responses) == []


def test_an_empty_stream_ends_well(cluster):
    assert list(cluster[0].log.ProposeStream(iter([]))) == []


def test_a_stream_keeps_its_order_while_leadership_moves(cluster, group):
    sent = []
    with ThreadPoolExecutor(1) as pool:
        moves = pool.submit(lambda: [transfer(cluster, group, cluster[i % 3]) for i in range(1, 7)])

        def send_until_moved():
            while not moves.done():
                sent.append(b"%d" % len(sent))
                yield streamed(group, sent[-1], request_id=sent[-1])

        responses = list(cluster[1].log.ProposeStream(send_until_moved()))
        moves.result()
    appended = [
        record for record, each in zip(sent, responses, strict=True) if each.HasField("appended")
    ]
    assert appended
    assert read_records(cluster[2], group) == appended


@pytest.mark.threads
def test_a_cancelled_stream_leaves_a_prefix_of_its_proposals(cluster, group):
    records = number_records(5000)
    responses = cluster[1].log.ProposeStream(streamed(group, record) for record in records)
    for _ in range(50):
        next(responses)
    responses.cancel()
    stored = read_records(cluster[0], group)
    assert len(stored) >= 50
    assert stored == records[: len(stored)]


# ---- Bad input ----


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        pytest.param({}, "INVALID_ARGUMENT", id="no record"),
        pytest.param({"records": [b"x", b""]}, "INVALID_ARGUMENT", id="an empty record"),
        pytest.param({"records": [b"x" * (2 * MIB + 1)]}, "TOO_LARGE", id="a large record"),
        pytest.param({"records": [b"x" * MIB] * 4}, "TOO_LARGE", id="a large request"),
        pytest.param({"records": [b"x"] * 262_145}, "TOO_LARGE", id="many records"),
        pytest.param({"records": [b"x"], "request_id": b"i" * 129}, "TOO_LARGE", id="a long id"),
    ],
)
def test_a_bad_proposal_is_refused_whole(cluster, group, fields, reason):
    with refused(reason):
        cluster[1].log.Propose(log_pb2.ProposeRequest(group=group, **fields))
    assert propose(cluster[1], group, b"good").first_offset == 0


@pytest.mark.parametrize(
    ("wrong", "reason"), [("no-such-group", "NOT_FOUND"), ("", "INVALID_ARGUMENT")]
)
def test_every_call_refuses_a_group_that_does_not_exist(cluster, wrong, reason):
    node = cluster[1]
    for call in (
        lambda: propose(node, wrong, b"x"),
        lambda: read(node, wrong),
        lambda: claim(node, wrong),
        lambda: trim(node, wrong, 0),
        lambda: node.log.Barrier(log_pb2.BarrierRequest(group=wrong)),
    ):
        with refused(reason):
            call()


def test_the_catalog_and_shards_take_no_records(cluster):
    shard = cluster[0].admin.GetKeyspace(admin_pb2.GetKeyspaceRequest()).shards[0].group.name
    for other_kind in ("catalog", shard):
        with refused("INVALID_ARGUMENT"):
            propose(cluster[1], other_kind, b"x")
        with refused("INVALID_ARGUMENT"):
            read(cluster[1], other_kind)


def test_an_unknown_consistency_is_refused(cluster, group):
    with refused("INVALID_ARGUMENT"):
        read(cluster[0], group, consistency=77)


def test_no_error_or_log_line_holds_a_record(cluster, group):
    with refused("PRECONDITION_FAILED") as error:
        propose(cluster[1], group, b"confidential", expected_offset=9)
    propose(cluster[1], group, b"confidential")
    assert "confidential" not in error.message + "".join(node.read_log() for node in cluster)
