"""Starts that do not succeed: refused ones, and ones that are killed midway."""

import contextlib
import os
import signal

from harness.waiting import wait_until


def read_tree(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


def assert_exits(node, exit_code, cause):
    """Starts the node, which must exit with this code and name this cause in its last line."""
    node.start(wait=False)
    node.wait_exit(exit_code)
    assert cause in node.read_log().splitlines()[-1]


def assert_refused(node, exit_code, cause):
    """The same, and it leaves its directory as it was."""
    directory = node.settings["data-dir"]
    before = read_tree(directory)
    assert_exits(node, exit_code, cause)
    assert read_tree(directory) == before


def kill_at_each_step(node, call, after_each):
    """Kills a start at the first, second, ... use of a system call by a thread, until one start
    gets ready unharmed. Returns how many were killed. `after_each` finds the node down."""

    def has_ended_or_is_ready():
        with contextlib.suppress(OSError):
            return node.process.poll() or node.http_get("/readyz")[0] == 200

    strace = ["strace", "-Dfqq", "-o", os.devnull, "-e", call]
    killed_count = 0
    while True:
        node.wrapper = [*strace, "-e", f"inject={call}:signal=KILL:when={killed_count + 1}"]
        node.start(wait=False)
        wait_until(has_ended_or_is_ready, f"{node.name} to die or be ready")
        was_killed = node.process.poll() == -signal.SIGKILL
        node.kill()
        node.wrapper = []
        after_each()
        if not was_killed:
            return killed_count
        killed_count += 1
