"""Starting a node: settings, ports, data directories, and founding a cluster."""

import contextlib
import re
import shutil
import socket
from pathlib import Path

import pytest

from harness import ROOT, admin_pb2, kv_pb2, refused, run_cli
from harness.starting import assert_refused, kill_at_each_step, read_tree


def put(node, key=b"key", value=b"value"):
    node.kv.Put(kv_pb2.PutRequest(key=key, value=value), timeout=20, wait_for_ready=True)


def get(node, key=b"key"):
    return node.kv.Get(kv_pb2.GetRequest(key=key), timeout=20, wait_for_ready=True).item.value


def get_status(node):
    return node.admin.GetStatus(admin_pb2.GetStatusRequest(), timeout=20)


def crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = (crc >> 1) ^ (0x82F63B78 * (crc & 1))
    return crc ^ 0xFFFFFFFF


@pytest.fixture
def single(make_cluster):
    """A node, not yet started, with neither founders nor a secret."""
    node = make_cluster(1, start=False)[0]
    node.settings |= {"founders": None, "secret-file": None}
    return node


# ---- Settings ----


def test_the_help_and_the_manual_list_the_same_settings():
    text = run_cli("serve", "--help").stdout
    flags = set(re.findall(r"^ +--([a-z-]+)(?: \S+)?(?:  |$)", text, re.MULTILINE))
    manual = (ROOT / "docs/configuration.md").read_text().split("## Founding")[0]
    assert flags == set(re.findall(r"^\| `([a-z-]+)` \|", manual, re.MULTILINE))
    assert all(f"FLOTILLA_{flag.upper().replace('-', '_')}" in text for flag in flags)
    assert "Examples:" in text


def test_the_help_and_the_manual_list_the_same_exit_codes():
    listed = run_cli("serve", "--help").stdout.split("Exit codes:")[1].split("\n\n")[0]
    manual = (ROOT / "docs/configuration.md").read_text()
    assert re.findall(r"\d+", listed) == re.findall(r"^\| (\d+) \|", manual, re.MULTILINE)


@pytest.mark.parametrize(
    ("flags", "env", "exit_code", "cause"),
    [
        (["--data-dri", "d"], {}, 64, "--data-dir"),
        (["--cache-size", "lots"], {}, 64, "--cache-size takes a size"),
        (["--name"], {}, 64, "--name"),
        ([], {"FLOTILLA_DRAIN_TIMEOUT": "5"}, 78, "FLOTILLA_DRAIN_TIMEOUT takes a duration"),
        ([], {"FLOTILLA_ZONE": "a b"}, 78, "FLOTILLA_ZONE: 'a b' is not a name"),
        (["--config", "/nonexistent.yaml"], {}, 78, "No such file"),
        (["--secret-file", "/dev/null"], {}, 78, "too short"),
        (["--founders", "n1=127.0.0.1:1,n2=127.0.0.1:2"], {}, 78, "needs --secret-file"),
        (["--founders", "n2=127.0.0.1:1"], {}, 78, "needs --secret-file"),
        (["--join", "127.0.0.1:1"], {}, 78, "--join needs --secret-file or --join-pins"),
        (["--peer-key-file", "/dev/null"], {}, 78, "come together"),
    ],
)
def test_a_wrong_setting_is_refused_with_its_cause(single, flags, env, exit_code, cause):
    single.settings = {k: v for k, v in single.settings.items() if f"--{k}" not in flags}
    result = run_cli(*single.get_arguments(), *flags, env=env, exit_code=exit_code)
    assert cause in result.stderr
    assert not read_tree(single.data_dir)


def test_a_node_runs_from_a_file_with_variables_and_flags_over_it(single, tmp_path):
    keys = {**single.settings, "zone": "file", "advertise": "file", "loops": 3}
    lines = [f'{key}: "{value}"' for key, value in keys.items() if value is not None]
    (tmp_path / "node.yaml").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    single.settings = {"config": tmp_path / "node.yaml", "zone": "flag"}
    single.env |= {"FLOTILLA_ZONE": "variable", "FLOTILLA_ADVERTISE": "localhost"}
    single.start()

    described = get_status(single).node
    assert (described.zone, described.client_address) == ("flag", f"localhost:{single.port}")
    assert "with 3 loops" in single.read_log()


def test_the_limit_on_open_files_is_raised(single):
    single.wrapper += ["prlimit", "--nofile=100:900"]
    single.start()
    limits = Path(f"/proc/{single.process.pid}/limits").read_text()
    assert re.search(r"Max open files +900 +900", limits)


def test_sighup_reads_the_secret_again_and_keeps_it_if_the_file_is_bad(make_cluster):
    cluster = make_cluster(1)
    node = cluster[0]
    cluster.secret_file.write_text("another secret, which is just as long as the first")
    assert "read the secret" in node.reload()
    joiner = cluster.add_node(start=False)
    joiner.settings["secret-file"] = shutil.copy(cluster.secret_file, cluster.directory / "copy")

    cluster.secret_file.write_text("short")
    assert "too short" in node.reload()
    joiner.start()
    assert get_status(joiner).cluster_id == get_status(node).cluster_id


# ---- Ports ----


@pytest.mark.parametrize("flag", ["listen", "peer-listen", "http-listen"])
def test_a_busy_port_is_named_and_leaves_no_stamp(single, flag):
    host, port = single.settings[flag].split(":")
    with socket.create_server((host, int(port))):
        assert_refused(
            single, 75, f"{port} is in use by another process; stop that, or change --{flag}"
        )


def test_the_http_port_answers_probes_whatever_else_it_is_sent(cluster):
    node = cluster[0]

    def connect():
        return socket.create_connection(("127.0.0.1", node.http_port), timeout=10)

    def ask(request):
        with connect() as connection, connection.makefile("rb") as answer:
            connection.sendall(request)
            return int(answer.readline().split()[1])

    assert ask(b"HEAD /healthz?verbose HTTP/1.0\r\n\r\n") == 200
    assert ask(b"GET /other HTTP/1.1\r\n\r\n") == 404
    assert ask(b"POST /healthz HTTP/1.1\r\nContent-Length: 2\r\n\r\nhi") == 405
    assert ask(b"\x16\x03\x01 not HTTP") == 400
    assert ask(b"GET /" + b"a" * 20_000) == 431
    with contextlib.ExitStack() as idle:
        for _ in range(300):
            idle.enter_context(connect())
        assert node.http_get("/healthz") == (200, b"ok\n")


# ---- The data directory ----


def test_a_single_node_keeps_its_data_with_other_loops_and_founders(single):
    single.settings["data-dir"] = single.data_dir / "made" / "as needed"
    single.start()
    put(single)
    cluster_id = get_status(single).cluster_id
    single.stop()

    single.settings |= {"loops": 3, "founders": "n8=127.0.0.1:1,n9=127.0.0.1:2"}
    single.start()
    assert get(single) == b"value"
    assert get_status(single).cluster_id == cluster_id
    assert "ignoring --founders" in single.read_log()


def test_a_second_process_on_a_directory_is_refused(cluster):
    result = run_cli(*cluster[0].get_arguments(), exit_code=75)
    assert f"the directory {cluster[0].data_dir} is in use by another process" in result.stderr
    assert cluster[0].http_get("/healthz")[0] == 200


def test_a_foreign_directory_is_refused_but_a_fresh_volume_is_not(single):
    (single.data_dir / "lost+found").mkdir(parents=True)
    (single.data_dir / "notes.txt").write_text("mine")
    assert_refused(single, 78, "it holds 'notes.txt'")
    (single.data_dir / "notes.txt").rename(single.data_dir / "stamp")
    assert_refused(single, 78, "it holds 'stamp'")
    (single.data_dir / "stamp").unlink()
    single.start()


def test_the_directory_of_another_node_or_a_later_version_is_refused(single):
    single.start()
    put(single)
    single.stop()

    single.settings["name"] = "n2"
    assert_refused(single, 78, "belongs to node n1, not to n2")
    single.settings["name"] = "n1"

    stamp_path = single.data_dir / "stamp"
    stamp = stamp_path.read_bytes()
    later = b"FLOTILLA" + (2).to_bytes(4, "big") + b"another layout"
    stamp_path.write_bytes(later + crc32c(later).to_bytes(4, "big"))
    assert_refused(single, 76, "a later version")

    stamp_path.write_bytes(stamp)
    single.start()
    assert get(single) == b"value"


@pytest.mark.slow
@pytest.mark.parametrize("call", ["fsync", "fdatasync"])
def test_a_first_start_that_is_killed_at_any_step_can_be_repeated(single, call):
    def start_again():
        single.start()
        put(single)
        single.stop()
        single.wipe()

    assert kill_at_each_step(single, call, start_again) > 1


# ---- Founding ----


@pytest.mark.threads
def test_founders_wait_for_the_last_and_name_it(make_cluster):
    cluster = make_cluster(start=False)
    n1, n2, n3 = cluster.nodes
    n2.settings["founders"] = ",".join(reversed(cluster.founders.split(",")))
    for node in (n1, n2):
        node.start(wait=False)
    for node in (n1, n2):
        node.wait_for_log(f"waiting for n3 at {n3.peer_address}")
        with refused("NO_QUORUM") as error:
            put(node)
        assert error.message.endswith("waiting for n3")
        assert node.http_get("/healthz")[0] == 200
        assert node.http_get("/readyz")[0] == 503

    n1.stop()
    n2.kill()
    cluster.start()
    put(n1)
    assert get(n3) == b"value"
    assert len({get_status(node).cluster_id for node in cluster.nodes}) == 1


def test_a_changed_list_is_refused_while_founding(make_cluster):
    cluster = make_cluster(start=False)
    node = cluster[0]
    node.start(wait=False)
    node.wait_for_log("waiting for n2")
    node.stop()
    for founders in (cluster.founders.rpartition(",")[0], None):
        node.settings["founders"] = founders
        assert_refused(node, 78, "to start over")


def test_founders_with_another_secret_or_list_are_named(make_cluster, tmp_path):
    cluster = make_cluster(start=False)
    n1, n2, n3 = cluster.nodes
    (tmp_path / "secret").write_text("another secret, just as long")
    n2.settings["secret-file"] = tmp_path / "secret"
    n3.settings["founders"] = f"n1={n1.peer_address},n3={n3.peer_address}"
    for node in (n2, n3):
        node.start(wait=False)
        node.wait_for_log("waiting for")
    n1.start(wait=False)
    n1.wait_for_log(f"n2 at {n2.peer_address} (it does not prove the secret")
    n1.wait_for_log(f"n3 at {n3.peer_address} (it was started with other --founders)")
    assert not any((node.data_dir / "log").exists() for node in cluster.nodes)


def test_a_member_needs_neither_the_secret_nor_the_list_to_start_again(make_cluster):
    cluster = make_cluster()
    node = cluster[2]
    node.stop()
    put(cluster[0])
    node.settings |= {"founders": None, "secret-file": None}
    node.start()
    assert get(node) == b"value"


def test_wiped_nodes_neither_vote_nor_found_a_second_cluster(make_cluster, tmp_path):
    cluster = make_cluster()
    n1, n2, n3 = cluster.nodes
    put(n1)
    cluster.stop()
    for node in (n1, n2):
        shutil.move(node.data_dir, tmp_path / node.name)
        node.start(wait=False)
    for node in (n1, n2):
        node.wait_for_log("waiting for n3")

    n3.start()
    for node in (n1, n2):
        node.wait_for_log("the cluster exists already")
        with refused("NO_QUORUM") as error:
            put(node)
        assert "has not joined its cluster yet" in error.message
        assert not (node.data_dir / "log").exists()

    # One directory turns up again. That makes a quorum, which lets the other node in.
    n1.stop()
    n1.settings["data-dir"] = tmp_path / "n1"
    n1.start()
    n2.wait_ready()
    assert get(n2) == b"value"
    assert [get_status(node).node.id for node in cluster.nodes] == [1, 4, 3]
