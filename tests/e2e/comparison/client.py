"""Runs `flotilla bench`, and takes the CPU time of the window that it measures."""

import json
import select
import time

from comparison.results import Run
from harness.cli import start_cli
from measuring import PATIENCE_S, get_cpu_s, get_process_cpu_s

_SAMPLING_S = 0.05


def _sample_cpu(nodes, client, limit_s):
    """Times, with the CPU time of the nodes and of the client, until the client first speaks.

    That is when it has measured: it reports, or says that it starts to read back.
    """
    samples, has_spoken = [], False
    while True:
        samples.append((time.monotonic(), sum(map(get_cpu_s, nodes)), get_process_cpu_s(client)))
        if has_spoken:
            return samples
        assert samples[-1][0] - samples[0][0] < limit_s, "flotilla bench does not end"
        has_spoken = select.select([client.stdout, client.stderr], [], [], _SAMPLING_S)[0]


def _count_busy_cores(samples, seconds):
    """Of the nodes and of the client, in the last `seconds`."""
    end, *after = samples[-1]
    start, *before = min(samples[:-1], key=lambda sample: abs(end - sample[0] - seconds))
    return [(new - old) / (end - start) for old, new in zip(before, after, strict=True)]


def run_bench(nodes, workload, flags, warmup_s, seconds):
    """Writes are read back afterwards, and gets check each value as it comes."""
    timing = [f"--warmup={round(warmup_s * 1000)}ms", f"--duration={round(seconds * 1000)}ms"]
    command = ["bench", workload, *flags, *timing, "--timeout=60s", "--quiet", "--output=json"]
    with start_cli(*command, *([] if workload == "get" else ["--verify"])) as client:
        samples = _sample_cpu(nodes, client, warmup_s + seconds + PATIENCE_S)
        output, complaint = client.communicate(timeout=PATIENCE_S)
    # With errors it exits 1, and still reports.
    assert client.returncode in (0, 1) and output, f"flotilla {' '.join(command)}: {complaint}"
    report = json.loads(output)
    rate = report["operations_per_second"]
    assert rate > 0, f"flotilla {' '.join(command)} completed nothing: {report['errors']}"
    nodes_cores, client_cores = _count_busy_cores(samples, report["seconds"])
    return Run(
        per_second=rate,
        nodes_cpu_us=1e6 * nodes_cores / rate,
        client_cpu_us=1e6 * client_cores / rate,
        p50_ms=report["latency_ms"]["p50"],
        p99_ms=report["latency_ms"]["p99"],
        read_back=report["calls" if workload == "get" else "verified_count"],
        errors=report["errors"],
    )
