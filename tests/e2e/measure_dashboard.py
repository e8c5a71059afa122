"""Times what an operator does among many groups, with one sick group and some load.

tests/bench/dashboard runs it. docs/benchmarks.md has the method.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

from playwright.sync_api import expect

from harness import Cluster, WriteLoad, wait_until
from harness.browser import open_browser, open_page
from harness.web import ask

REDRAW = """field => {
    const startedMs = performance.now();
    field.dispatchEvent(new Event("input"));
    return performance.now() - startedMs;
}"""


def time_path(node, path):
    durations_s = []
    for _ in range(5):
        started = time.monotonic()
        answer = ask(node, "GET", path)
        durations_s.append(time.monotonic() - started)
        assert answer.status == 200, answer.body
    lines = answer.body.count(b"\n")
    print(f"{path}: {statistics.median(durations_s) * 1000:.0f} ms, {lines} lines")


def browse(page, cluster, screenshot):
    started = time.monotonic()
    page.goto(f"http://{cluster[0].http_address}/")
    expect(page.get_by_role("link", name="scratch")).to_be_visible(timeout=60_000)
    print(f"the page shows the sick group after {time.monotonic() - started:.2f} s")
    redraws_ms = [page.get_by_label("Find groups").evaluate(REDRAW) for _ in range(5)]
    print(f"drawing the map and ranking the groups: {statistics.median(redraws_ms):.0f} ms")
    if screenshot:
        with WriteLoad(cluster, 12):
            page.wait_for_timeout(30_000)
            page.screenshot(path=screenshot, full_page=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--groups", type=int, default=10_000)
    parser.add_argument("--screenshot", type=Path, help="where to save a picture of the page")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory, Cluster(Path(directory), loops=1) as cluster:
        cluster.start()
        for name in ("carts", "orders", "sessions", "users"):
            cluster.create_keyspace(name, hashed=True, shards=options.groups // 4)
        spare = cluster.add_node()
        cluster.create_group("scratch", voters=[spare.name])
        cluster.create_group("audit", voters=["n1", "n2", spare.name])
        spare.kill()
        sick = "/v1/groups?filter=unhealthy"
        wait_until(lambda: len(ask(cluster[0], "GET", sick).json["groups"]) == 2, "two sick groups")
        for path in (sick, "/v1/map", "/metrics"):
            time_path(cluster[0], path)
        cluster.forget(spare)
        with open_browser() as browser, open_page(browser) as page:
            browse(page, cluster, options.screenshot)


if __name__ == "__main__":
    main()
