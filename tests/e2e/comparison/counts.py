"""Counts a keyspace again and again: much work for a node, and next to none for its client."""

import time
from concurrent.futures import ThreadPoolExecutor

from comparison.results import Run
from harness import kv_pb2
from measuring import PATIENCE_S, get_cpu_s

COUNTS = "keys counted"
_CALLERS = 8


def _count(node):
    # Without a prefix, each shard would answer from its counter.
    request, total = kv_pb2.ScanRequest(keyspace="bench", prefix=b"bench/", count_only=True), 0
    while True:
        page = node.kv.Scan(request, timeout=PATIENCE_S)
        total += page.count
        if not page.next_page_token:
            return total
        request.page_token = page.next_page_token


def _count_for(node, seconds):
    end = time.monotonic() + seconds

    def go_on(_):
        totals = []
        while time.monotonic() < end:
            totals.append(_count(node))
        return totals

    with ThreadPoolExecutor(_CALLERS) as callers:
        return [total for totals in callers.map(go_on, range(_CALLERS)) for total in totals]


def run_counts(node, options):
    _count_for(node, options.warmup)
    started, cpu_s = time.monotonic(), get_cpu_s(node)
    totals = _count_for(node, options.seconds)
    right = totals.count(options.keys)
    return Run(
        per_second=sum(totals) / (time.monotonic() - started),
        nodes_cpu_us=1e6 * (get_cpu_s(node) - cpu_s) / sum(totals),
        read_back=right * options.keys,
        errors={} if right == len(totals) else {"WRONG_COUNT": len(totals) - right},
    )
