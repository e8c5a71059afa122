"""`bench --verify` and `--rate` report what a relay does to the answers."""

import json
import time

import pytest

from harness import kv_pb2, log_pb2, run_cli
from harness.relay import Relay

SERIAL = ["--in-flight", 1, "--duration", "200ms", "--rate", 25]


def bench_through(cluster, meddle, *arguments, exit_code=1):
    with Relay(cluster[0], meddle) as relay:
        target = ["--endpoints", relay.address, "--no-direct", "-o", "json"]
        return json.loads(run_cli("bench", *target, *arguments, exit_code=exit_code).stdout)


def find_value(method, request):
    if method == "Put":
        return kv_pb2.PutRequest.FromString(request).value
    return kv_pb2.BatchRequest.FromString(request).operations[0].put.value


@pytest.mark.parametrize(
    ("workload", "spoil", "reason"),
    [
        ("put", lambda values: {"value": values[-2]}, "WRITE_LOST"),
        ("batch", lambda values: {"value": values[-2]}, "WRITE_LOST"),
        (
            "put",
            lambda values: {"value": values[-1][:-1] + bytes([values[-1][-1] ^ 1])},
            "WRONG_VALUE",
        ),
        ("put", lambda _: None, "KEY_MISSING"),
    ],
)
def test_verify_notices_a_key_that_is_not_as_last_written(cluster, name, workload, spoil, reason):
    cluster.create_keyspace(name)
    values = []

    def meddle(method, requests, replies):
        for reply in replies:
            if method in ("Put", "Batch"):
                values.append(find_value(method, requests[0]))
            spoiled = method == "Get"
            yield kv_pb2.GetResponse(item=spoil(values)).SerializeToString() if spoiled else reply

    one_key = ["-k", name, "--keys", 1, "--batch-size", 1]
    report = bench_through(cluster, meddle, workload, *SERIAL, *one_key, "--verify")
    assert (report["errors"], report["verified_count"]) == ({reason: 1}, 0)


def test_verify_accepts_a_write_whose_answer_was_lost(cluster, name):
    cluster.create_keyspace(name)
    puts = []

    def meddle(method, _, replies):
        answers = list(replies)
        puts.extend(answers if method == "Put" else [])
        if method == "Put" and len(puts) > 3:
            raise ConnectionError
        return answers

    report = bench_through(cluster, meddle, *SERIAL, "-k", name, "--keys", 1, "--verify")
    assert (report["calls"], report["errors"]) == (2, {"UNAVAILABLE": 3})
    assert report["verified_count"] == 1


def swap_two_records(page):
    if len(page.records) > 1:
        page.records[0].data, page.records[1].data = page.records[1].data, page.records[0].data


def drop_last_record(page):
    del page.records[-1]


@pytest.mark.parametrize(
    ("workload", "spoil", "errors"),
    [
        ("log-stream", swap_two_records, {"WRONG_RECORD": 2}),
        ("log-append", drop_last_record, {"RECORD_MISSING": 1}),
    ],
)
def test_verify_notices_records_that_are_not_where_they_were_put(
    cluster, name, workload, spoil, errors
):
    cluster.create_group(f"{name}0")

    def meddle(method, _, replies):
        for reply in replies:
            if method != "Read":
                yield reply
                continue
            page = log_pb2.ReadResponse.FromString(reply)
            spoil(page)
            yield page.SerializeToString()

    is_stream = workload == "log-stream"
    groups = ["--groups-prefix", name, "--groups", 1] if is_stream else ["--group", f"{name}0"]
    report = bench_through(cluster, meddle, workload, *SERIAL, *groups, "--verify")
    assert (report["errors"], report["verified_count"]) == (errors, 5 - sum(errors.values()))


def test_a_stream_that_breaks_fails_its_open_proposals_and_is_opened_again(cluster, name):
    cluster.create_group(f"{name}0")

    def meddle(method, _, replies):
        for number, reply in enumerate(replies):
            if method == "ProposeStream" and number == 2:
                raise ConnectionError
            yield reply

    groups = ["--groups-prefix", name, "--groups", 1]
    report = bench_through(cluster, meddle, "log-stream", *SERIAL, *groups, "--verify")
    assert (report["errors"], report["verified_count"]) == ({"UNAVAILABLE": 1}, 4)


def test_a_silent_stream_times_out(cluster, name):
    cluster.create_group(f"{name}0")

    def meddle(method, _, replies):
        return (reply for reply in replies if method != "ProposeStream")

    flags = ["--groups-prefix", name, "--groups", 1, "--duration", "1ms", "--timeout", "2s"]
    report = bench_through(cluster, meddle, "log-stream", *flags, "--rate", 1, "--in-flight", 1)
    assert report["errors"] == {"DEADLINE_EXCEEDED": 1}


def delay_puts(method, _, replies):
    time.sleep(0.05 if method == "Put" else 0)
    return replies


def test_an_open_loop_counts_the_wait_for_a_slow_server(cluster, name):
    cluster.create_keyspace(name)
    flags = ["-k", name, "--in-flight", 1, "--rate", 1000, "--duration", "10ms"]
    report = bench_through(cluster, delay_puts, *flags, exit_code=0)
    assert report["calls"] == 10
    # The last was due after 9 ms, and ended after ten delays.
    assert report["latency_ms"]["max"] >= 10 * 50 - 9


def test_an_open_loop_drops_what_has_waited_for_the_timeout(cluster, name):
    cluster.create_keyspace(name)
    flags = ["-k", name, "--in-flight", 1, "--rate", 10**6, "--duration", "10ms", "--timeout", "2s"]
    report = bench_through(cluster, delay_puts, *flags)
    assert report["errors"]["BACKLOG"] >= 10_000 - 42
    assert report["calls"] + report["error_count"] == 10_000
