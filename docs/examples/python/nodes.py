"""Calls a cluster through whichever of its nodes answers."""

import asyncio
import logging
import random
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

import grpc

T = TypeVar("T")

# Well inside the five minutes for which a request id is remembered.
GIVE_UP_S = 60
# None stands for an error of gRPC's own, such as a broken connection or a deadline.
TRANSIENT = {
    None,
    "CLOSED",
    "NOT_LEADER",
    "NO_QUORUM",
    "OUTCOME_UNKNOWN",
    "OVERLOADED",
    "STORAGE_FAILED",
}


def get_reason(error: grpc.aio.AioRpcError) -> str | None:
    reason = error.trailing_metadata().get("flotilla-error")
    return None if reason is None else str(reason)


async def pause() -> None:
    """Of random length, so that clients do not all come back at once."""
    await asyncio.sleep(random.uniform(0.05, 0.3))


class Nodes:
    def __init__(self, addresses: Sequence[str]) -> None:
        options = [
            ("grpc.max_reconnect_backoff_ms", 2000),
            ("grpc.max_receive_message_length", 8 << 20),
        ]
        self.channels = [grpc.aio.insecure_channel(address, options) for address in addresses]
        self._current = 0

    async def call(self, attempt: Callable[[grpc.aio.Channel], Awaitable[T]]) -> T:
        """Makes a call that is safe to repeat. If this raises, it may still have taken effect."""
        give_up = time.monotonic() + GIVE_UP_S
        while True:
            tried = self._current
            try:
                return await attempt(self.channels[tried])
            except grpc.aio.AioRpcError as error:
                if get_reason(error) not in TRANSIENT or time.monotonic() > give_up:
                    raise
                logging.warning("trying another node: %s", error.details())
            self._current = (tried + 1) % len(self.channels)
            await pause()

    async def aclose(self) -> None:
        for channel in self.channels:
            await channel.close()
