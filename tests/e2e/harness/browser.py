"""Headless Chromium, which can reach nothing but this machine's loopback address."""

import contextlib
import shutil

from playwright.sync_api import sync_playwright

from harness.ports import HOST

_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    f"--host-resolver-rules=MAP * ^NOTFOUND,EXCLUDE {HOST}",
]


@contextlib.contextmanager
def open_browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_FLAGS)


@contextlib.contextmanager
def open_page(browser, **options):
    """Fails if a script throws, or if the page's policy has to stop anything."""
    with browser.new_context(viewport={"width": 1280, "height": 900}, **options) as context:
        page, faults = context.new_page(), []
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
        yield page
        assert not faults
