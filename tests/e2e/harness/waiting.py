"""Waits for a condition instead of for a guessed time."""

import time


def wait_until(condition, what, timeout_s=30.0):
    """Returns the first true result of `condition()`. `what` completes "waited for ..."."""
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout_s} s for {what}")
        time.sleep(0.03)
    return result
