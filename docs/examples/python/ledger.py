"""A replicated ledger. Reads `deposit TO AMOUNT`, `transfer FROM TO AMOUNT` and `show`."""

import argparse
import asyncio
import contextlib
import json
import logging
import re
import sys

from nodes import Nodes
from replica import Replica


class Ledger:
    def __init__(self) -> None:
        self._balances: dict[str, int] = {}

    def apply(self, command: bytes) -> str:
        match command.decode(errors="replace").split():
            case ["deposit", payee, amount] if _is_amount(amount):
                self._add(payee, int(amount))
            case ["transfer", payer, payee, amount] if _is_amount(amount):
                if self._balances.get(payer, 0) < int(amount):
                    return "insufficient funds"
                self._add(payer, -int(amount))
                self._add(payee, int(amount))
            case _:
                return "bad command"
        return "ok"

    def save(self) -> bytes:
        return json.dumps(self._balances, sort_keys=True).encode()

    def restore(self, checkpoint: bytes) -> None:
        self._balances = json.loads(checkpoint)

    def _add(self, account: str, amount: int) -> None:
        self._balances[account] = self._balances.get(account, 0) + amount


def _is_amount(word: str) -> bool:
    return re.fullmatch("[0-9]{1,18}", word) is not None


async def serve(endpoints: str, group: str, checkpoint_every: int) -> None:
    lines = asyncio.StreamReader()
    protocol = asyncio.StreamReaderProtocol(lines)
    await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, sys.stdin)

    ledger, nodes = Ledger(), Nodes(endpoints.split(","))
    replica = Replica(nodes, group, ledger, checkpoint_every)
    async with contextlib.aclosing(nodes), asyncio.TaskGroup() as tasks:
        running = tasks.create_task(replica.run())
        async for line in lines:
            if line.strip() == b"show":
                await replica.catch_up()
                print(ledger.save().decode(), flush=True)
            else:
                print(await replica.execute(line) or "applied, result unknown", flush=True)
        running.cancel()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("endpoints", help="HOST:PORT,...")
    parser.add_argument("group")
    parser.add_argument("--checkpoint-every", type=int, default=1000, metavar="RECORDS")
    logging.basicConfig(level=logging.INFO)
    asyncio.run(serve(**vars(parser.parse_args())))
