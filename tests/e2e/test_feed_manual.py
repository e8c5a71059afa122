"""The subscriber in docs/feed.md works."""

import itertools
import os
import re
import select
import subprocess
import sys

from harness import ROOT, kv_pb2, wait_until


def test_the_first_subscriber_prints_its_keys_in_order_and_no_others(cluster, name, tmp_path):
    manual = (ROOT / "docs/feed.md").read_text()
    program = re.search(r"^```python\n(.*?)^```", manual, re.DOTALL | re.MULTILINE)[1]
    protoc = [sys.executable, "-m", "grpc_tools.protoc", "-I", ROOT / "proto"]
    protos = [f"flotilla/v1/{stem}.proto" for stem in ("common", "feed")]
    outputs = [f"--python_out={tmp_path}", f"--grpc_python_out={tmp_path}"]
    subprocess.run([*protoc, *outputs, *protos], check=True, timeout=60)
    key = f"jobs/{name}".encode()
    numbers = itertools.count()

    def put(key, value):
        cluster[0].kv.Put(kv_pb2.PutRequest(key=key, value=value), timeout=60)

    with subprocess.Popen(
        [sys.executable, "-u", "-c", program, cluster[1].address],
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        stdout=subprocess.PIPE,
        bufsize=0,
    ) as subscriber:

        def has_output(timeout_s):
            return select.select([subscriber.stdout], [], [], timeout_s)[0]

        def has_begun():
            put(key, b"%d" % next(numbers))
            return has_output(0.1)

        lines = []
        try:
            wait_until(has_begun, "the subscriber to print", 60)
            put(name.encode(), b"not a job")
            cluster[0].kv.Delete(kv_pb2.DeleteRequest(key=key), timeout=60)
            while f"{key} None\n" not in lines:
                assert has_output(60)
                assert subscriber.poll() is None
                lines.append(subscriber.stdout.readline().decode())
        finally:
            subscriber.kill()

    values = [b"%d" % number for number in range(next(numbers))] + [None]
    assert lines == [f"{key} {value}\n" for value in values[-len(lines) :]]
