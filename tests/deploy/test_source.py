"""A build from a git URL, on a bare Debian that has never seen the checkout."""

import pytest

pytestmark = pytest.mark.source


def test_what_cmake_installs_runs_a_cluster(network):
    machine = network.start(
        network.add_host("machine"),
        "localhost/from-source",
        ["--user=nobody"],
        ["flotilla", "dev", "--dir=/tmp/cluster"],
    )
    for port in 7402, 7412, 7422:
        machine.execute("flotilla", "probe", f"127.0.0.1:{port}", "--wait=1m")
    machine.flotilla("put", "greeting", "hello")
    assert machine.shell("flotilla get greeting --endpoints 127.0.0.1:7420") == "hello\n"
    assert len(machine.flotilla("node", "list")) == 3
    machine.shell("cd /usr/local; ls bin/flotilla lib/systemd/system/flotilla.service")
    machine.shell("cd /usr/local/share; ls man/man1/flotilla.1.gz zsh/site-functions/_flotilla")
    machine.shell("ls /usr/local/share/doc/flotilla/proto/flotilla/v1/kv.proto")
    assert machine.end("TERM") == 0
