"""What containers need of a node: a probe, and a reload without a signal. See also tests/deploy."""

import socket

from harness import run_cli
from harness.cli import start_cli
from harness.ports import HOST


def test_the_probe_tells_a_live_node_from_a_ready_one(make_cluster):
    cluster = make_cluster(2, start=False)
    node = cluster[0]
    address = f"{HOST}:{node.http_port}"
    assert "connection refused" in run_cli("probe", address, exit_code=1).stderr

    node.start(wait=False)
    unreadable = {"FLOTILLA_TOKEN_FILE": "missing"}
    assert run_cli("probe", address, "--live", "--wait=30s", env=unreadable).stdout == "live\n"
    assert "says: not serving\n" in run_cli("probe", address, exit_code=1).stderr
    assert node.address in run_cli("probe", node.address, exit_code=1).stderr
    run_cli("probe", "7402", exit_code=64)

    with start_cli("probe", address, "--wait=30s") as waiting:
        cluster[1].start()
        assert waiting.wait() == 0


def test_the_probe_gives_up_on_a_port_that_is_silent():
    with socket.create_server((HOST, 0)) as silent:
        address = f"{HOST}:{silent.getsockname()[1]}"
        assert "timed out" in run_cli("probe", address, "--timeout=100ms", exit_code=1).stderr


def test_a_changed_secret_is_reloaded_and_a_bad_one_is_not(make_cluster):
    cluster = make_cluster(1, start=False)
    node = cluster[0]
    node.settings["reload-interval"] = "20ms"
    node.start()
    assert "reload:" not in node.read_log()

    cluster.secret_file.unlink()
    node.wait_for_log("reload: nothing has changed")
    cluster.secret_file.write_text("another secret, which is long enough")
    node.wait_for_log("reload: read the secret")
