"""Three processes of tests/bench/dragonboat, each a node with its clients inside."""

import contextlib
import json
import os
import select
import subprocess
import tempfile
from pathlib import Path

from harness.ports import HOST, PortBlock

_PATIENCE_S = 300


class DragonboatNode:
    def __init__(self, process, log_path):
        self.process, self._log_path = process, log_path

    def send(self, **command):
        print(json.dumps(command), file=self.process.stdin, flush=True)

    def receive(self):
        has_spoken = select.select([self.process.stdout], [], [], _PATIENCE_S)[0]
        line = has_spoken and self.process.stdout.readline()
        assert line, f"Dragonboat did not answer:\n{self._log_path.read_text()[-2000:]}"
        return json.loads(line)


@contextlib.contextmanager
def start_dragonboat_cluster(program, parent_directory, flags):
    """Yields the nodes once every group has a leader."""
    environment = {"GOGC": "400", **os.environ}
    with contextlib.ExitStack() as stack:
        scratch = tempfile.TemporaryDirectory(prefix="flotilla-dragonboat-", dir=parent_directory)
        folder, ports = Path(stack.enter_context(scratch)), stack.enter_context(PortBlock())
        peers = ",".join(f"{HOST}:{ports.take()}" for _ in range(3))
        nodes = []
        for number in (1, 2, 3):
            command = ["setpriv", "--pdeathsig", "KILL", program, *flags, f"-peers={peers}"]
            command += [f"-node={number}", f"-dir={folder}/n{number}"]
            log_path = folder / f"n{number}.log"
            with log_path.open("wb") as log:
                pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
                process = subprocess.Popen(command, env=environment, text=True, **pipes)
            stack.enter_context(process)
            stack.callback(process.kill)
            nodes.append(DragonboatNode(process, log_path))
        for node in nodes:
            node.receive()
        yield nodes
    os.sync()
