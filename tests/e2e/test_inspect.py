"""`flotilla inspect` tells what a stopped directory holds, sound or not, and changes nothing."""

import json
import os
import shutil
import subprocess

import pytest

from harness import BINARY, ENVIRONMENT, Cluster, run_cli
from harness.manual import Operator
from harness.stores import replace_bytes

SECRET = "a-private-payload"


def take_fingerprint(directory):
    return {
        path: (path.lstat().st_mtime_ns, path.is_file() and path.read_bytes())
        for path in [directory, *directory.rglob("*")]
    }


def inspect(directory, exit_code=0):
    before = take_fingerprint(directory)
    output = run_cli("inspect", "--data-dir", directory, "-o", "json", exit_code=exit_code).stdout
    assert take_fingerprint(directory) == before
    assert SECRET not in output
    report = json.loads(output)
    report["by_id"] = {replica["group_id"]: replica for replica in report["replicas"]}
    report["text"] = "\n".join(problem["what"] for problem in report["problems"])
    return report


@pytest.fixture(scope="module")
def stopped(tmp_path_factory):
    """A node that was stopped once and then killed, so it has tables and a write-ahead log."""
    with Cluster(tmp_path_factory.mktemp("inspect"), 1) as cluster:
        cluster.start()
        node = cluster[0]
        cluster.create_group("events")
        cluster.cli("put", SECRET, SECRET)
        cluster.cli("log", "append", "events", SECRET)
        refusal = run_cli("inspect", "--data-dir", node.data_dir, exit_code=4)
        assert "a node is running" in refusal.stderr
        operator = Operator(cluster, {r"Stop n1\.": node.stop}, {"dir": node.data_dir})
        printed = operator.run_section("recovery.md", "Inspect a directory")
        assert "no damage found" in printed
        assert SECRET not in printed
        node.start()
        for _ in range(3):
            cluster.cli("log", "append", "events", "later")
        node.events = cluster.get_group("events")
        node.kill()
        yield node


@pytest.fixture
def copy(stopped, tmp_path):
    """The same node, on a copy of its directory."""
    original = stopped.data_dir
    stopped.data_dir = stopped.settings["data-dir"] = shutil.copytree(original, tmp_path / "copy")
    yield stopped
    stopped.data_dir = stopped.settings["data-dir"] = original


def test_it_shows_what_the_running_node_last_said(copy):
    (copy.data_dir / "failure").write_text("cannot sync the log")
    report = inspect(copy.data_dir)
    assert (report["stamp"]["node"], report["stamp"]["node_id"]) == ("n1", 1)
    assert (report["failed"], report["failure_cause"]) == (True, "cannot sync the log")
    assert report["last_write"] >= report["witnessed_write"] > 0
    assert [replica["group"] for replica in report["replicas"]] == [
        "catalog",
        "default:0",
        "events",
    ]
    live = copy.events.replicas[0]
    stored = report["by_id"][copy.events.group.id]
    assert (stored["term"], stored["last_index"]) == (live.term, live.last_index)
    assert int(stored["lineage"]["epoch"], 16) == live.lineage.epoch
    assert 0 < stored["applied_index"] <= stored["commit_index"] <= stored["last_index"]
    assert stored["members"] == [{"replica_id": 1, "node_id": 1, "node": "n1", "voter": True}]
    assert stored["voted_for_replica_id"] == 1


def test_it_needs_no_right_to_write(copy):
    subprocess.run(["chmod", "-R", "a-w", copy.data_dir], check=True)
    as_anyone = ["setpriv", "--bounding-set", "-dac_override"] if os.geteuid() == 0 else []
    try:
        assert subprocess.run([*as_anyone, "touch", copy.data_dir / "x"], check=False).returncode
        command = [*as_anyone, BINARY, "inspect", "--data-dir", copy.data_dir]
        assert "no damage found" in subprocess.check_output(command, env=ENVIRONMENT, text=True)
    finally:
        subprocess.run(["chmod", "-R", "u+w", copy.data_dir], check=True)


def flip(path):
    data = bytearray(path.read_bytes())
    data[20] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("pattern", "harm", "finding", "shows_replicas"),
    [
        ("stamp", flip, "the stamp is damaged", True),
        ("stamp", os.unlink, "the stamp is missing", True),
        ("witness", os.unlink, "the witness is missing", True),
        ("log/*.log", flip, "is not the last", True),
        ("log/*.log", lambda path: os.truncate(path, 0), "was synced", True),
        ("log/CURRENT", os.unlink, "log", False),
        ("state/*.sst", flip, "Corruption", True),
        ("state/*.sst", os.unlink, "state", True),
        ("state", shutil.rmtree, "state", True),
    ],
)
def test_it_names_damage_and_shows_the_rest(copy, pattern, harm, finding, shows_replicas):
    harm(max(copy.data_dir.glob(pattern), key=lambda path: path.stat().st_size))
    report = inspect(copy.data_dir, exit_code=1)
    assert finding in report["text"]
    assert len(report["replicas"]) == (3 if shows_replicas else 0)


def test_it_finds_a_damaged_entry_also_once_that_is_set_aside(copy):
    group_id = copy.events.group.id
    replace_bytes(copy, group_id, b"later", b"latex", store="log", column=b"records")
    report = inspect(copy.data_dir, exit_code=1)
    assert [problem["group_id"] for problem in report["problems"]] == [group_id]
    assert [replica["notes"] for replica in report["replicas"]] == [[], [], ["damaged"]]

    copy.start(wait=False)
    copy.wait_exit(65)
    set_aside = copy.data_dir / inspect(copy.data_dir, exit_code=1)["set_aside"]
    again = inspect(set_aside, exit_code=1)
    assert "this data was set aside" in again["text"]
    assert report["text"] in again["text"]


def test_it_refuses_what_is_no_data_directory(tmp_path):
    run_cli("inspect", exit_code=64)
    run_cli("inspect", "--data-dir", tmp_path, exit_code=3)
    run_cli("inspect", "--data-dir", tmp_path / "missing", exit_code=3)
    assert not list(tmp_path.iterdir())
