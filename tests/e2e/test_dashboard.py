"""The dashboard in a real browser."""

import http.server
import re
import threading

import pytest
from playwright.sync_api import expect

from harness import WriteLoad
from harness.access import ADMIN_PASSWORD, grant
from harness.browser import open_browser, open_page
from harness.ports import HOST

MARKUP = '<img src=x onerror="document.title=1">'

pytestmark = pytest.mark.slow
expect.set_options(timeout=30_000)


def find_card(page, title):
    return page.locator("section").filter(has=page.get_by_role("heading", name=title))


def read_square(page, name):
    """Its colour, once the map shows no other."""
    page.get_by_label("Find groups").fill(name)
    script = "canvas => [...canvas.getContext('2d').getImageData(5, 5, 1, 1).data].slice(0, 3)"
    return page.locator("canvas").evaluate(script)


def name_nodes_with_markup(route):
    """No node would be admitted under such a name, but the page must not rely on that."""
    nodes = [node | {"name": MARKUP} for node in route.fetch().json()["nodes"]]
    route.fulfill(json={"nodes": nodes})


def browse_a_cluster_that_loses_its_nodes(page, cluster):
    cluster.create_keyspace("shop", split_at=[MARKUP.encode(), b"\xff\x00"])
    cluster.create_group("doomed", voters=["n3"])
    cluster.create_group("full", voters=["n1"], quota_bytes=1)
    cluster.cli("log", "append", "full", "a record")
    requests = []
    page.on("request", lambda request: requests.append(request.url))

    page.route("**/v1/nodes?*", name_nodes_with_markup)
    page.goto(f"http://{cluster[0].http_address}/")
    expect(find_card(page, "Nodes")).to_contain_text(MARKUP)
    page.unroute_all(behavior="wait")
    expect(find_card(page, "Alarms")).to_contain_text("no spacefull")
    with WriteLoad(cluster, 1):
        expect(find_card(page, "Calls a second")).to_contain_text(re.compile(r"all [1-9]"))
        expect(find_card(page, "latency")).to_contain_text(re.compile(r"p99 [\d.,]+ ms"))

    page.get_by_role("link", name="shop", exact=True).click()
    expect(find_card(page, "Shards")).to_contain_text("<img src=x")
    expect(find_card(page, "Shards")).to_contain_text("0xff00")
    page.get_by_role("link", name="shop:1").click()
    expect(find_card(page, "Last entries")).to_contain_text("term start")
    assert not [url for url in requests if "safety" in url]
    page.get_by_role("button").click()
    expect(find_card(page, "Safety report").get_by_text("pass")).to_have_count(6)

    cluster.cli("group", "transfer", "shop:1", "--to", "n2")
    cluster[2].kill()
    cluster.cli("put", "-k", "shop", "z", "missed by n3")
    expect(find_card(page, "Replicas")).to_contain_text(re.compile(r"n3voterunreachable[1-9]"))
    expect(find_card(page, "Recent events")).to_contain_text("n2 leads")

    page.get_by_role("link", name="Flotilla").click()
    expect(find_card(page, "Least healthy").locator("tr").nth(1)).to_contain_text("doomedno leader")
    assert len({tuple(read_square(page, name)) for name in ("full", "shop:1", "doomed")}) == 3
    page.locator("canvas").click(position={"x": 5, "y": 5})
    expect(page.locator("h1")).to_have_text("Group doomed")

    page.goto(f"http://{cluster[0].http_address}/#/groups/{MARKUP}%")
    expect(page.locator("h1")).to_have_text(f"Group {MARKUP}%")
    page.get_by_role("link", name="Flotilla").click()
    cluster[1].kill()
    expect(page.get_by_role("alert")).to_contain_text("no quorum")
    cluster[0].kill()
    expect(page.get_by_role("alert")).to_contain_text("out of date")
    assert page.title() == "Flotilla"
    assert all(url.startswith(f"http://{cluster[0].http_address}/") for url in requests)


def log_in(page, locked, name):
    locked.create_keyspace(name)
    token = locked.add_user(name, grant("read", keyspace=name))
    page.goto(f"https://{locked[0].http_address}/")
    page.get_by_placeholder("Password or token").fill(token)
    page.get_by_role("button", name="Log in").click()
    expect(find_card(page, "Keyspaces").get_by_role("link")).to_have_text([name])
    expect(find_card(page, "Least healthy").get_by_role("link")).to_have_text([f"{name}:0"])

    page.evaluate("sessionStorage.clear()")
    page.get_by_placeholder("User").fill("admin")
    page.get_by_placeholder("Password or token").fill(ADMIN_PASSWORD)
    page.get_by_role("button", name="Log in").click()
    expect(find_card(page, "Keyspaces")).to_contain_text("default")


class EmptyPage(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()


def act_from_another_origin(page, cluster):
    with http.server.ThreadingHTTPServer((HOST, 0), EmptyPage) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        page.goto(f"http://{HOST}:{site.server_port}/")
        site.shutdown()
    url = f"http://{cluster[0].http_address}/v1/groups?name=planted"
    with page.expect_response(url) as answered:
        page.evaluate("url => { fetch(url, {method: 'POST', mode: 'no-cors'}) }", url)
    assert answered.value.status == 403


def test_the_dashboard(make_cluster, locked, name):
    """One test, since a browser is slow to start."""
    cluster = make_cluster()
    with open_browser() as browser:
        with open_page(browser) as page:
            act_from_another_origin(page, cluster)
        with open_page(browser) as page:
            browse_a_cluster_that_loses_its_nodes(page, cluster)
        with open_page(browser, ignore_https_errors=True) as page:
            log_in(page, locked, name)
