"""The .deb and its unit, on three machines that run systemd, set up as docs/deploy.md says."""

import os
import re
import shutil

import pytest
from containers import ROOT, run
from waiting import wait_until

HOSTS = ["db1.example", "db2.example", "db3.example"]
CLIENT = """export FLOTILLA_TLS_CA=credentials/node/ca.crt FLOTILLA_USER=admin \
FLOTILLA_PASSWORD_FILE=credentials/node/admin-password FLOTILLA_ENDPOINTS=localhost:7400
"""

pytestmark = pytest.mark.usefixtures("network")


def get_blocks(heading):
    text = (ROOT / "docs/deploy.md").read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(r"^```sh\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def read_unit(machine):
    text = machine.shell("systemctl show flotilla -p ActiveState,SubState,ExecMainStatus,MainPID")
    return dict(line.split("=") for line in text.splitlines())


def wait_for_boot(machine):
    ask = ["systemctl", "is-system-running", "--wait"]
    wait_until(
        lambda: machine.execute(*ask, check=False).stdout in ("running\n", "degraded\n"), "systemd"
    )


def read_journal(machine):
    return machine.shell("journalctl --unit flotilla --output cat")


@pytest.fixture(scope="module")
def machines(shared_network, tmp_path_factory):
    """They share their working directory, which stands for copying files between them."""
    directory = tmp_path_factory.mktemp("machines")
    (directory / "build").mkdir()
    shutil.copy(os.environ["FLOTILLA_PACKAGE"], directory / "build/flotilla_test.deb")
    # systemd needs the capability to build the unit's sandbox.
    options = [
        "--systemd=always",
        "--cap-add=SYS_ADMIN",
        f"--volume={directory}:/work",
        "--workdir=/work",
    ]
    machines = [
        shared_network.start(shared_network.add_host(host), "localhost/machine", options)
        for host in HOSTS
    ]
    _, install, make_credentials, configure, use = get_blocks("Debian and systemd")
    for machine in machines:
        wait_for_boot(machine)
        machine.shell(install.replace("apt-get", "apt-get --yes"))
        assert read_unit(machine)["ActiveState"] == "inactive"
    machines[0].shell(make_credentials)
    for number, machine in enumerate(machines, 1):
        edit = f"sed -i 's/^name: .*/name: n{number}/' /etc/flotilla/flotilla.yaml"
        machine.shell(re.sub(r"(?m)^# Edit .*", edit, configure))
    machines[0].shell(use)
    machines[0].shell(CLIENT + "flotilla put greeting hello")
    return machines


def test_the_package_has_the_manuals_completions_and_protos(machines):
    machine = machines[0]
    assert "safe-to-stop" in machine.shell("man flotilla")
    for shell, path in {
        "bash": "bash-completion/completions/flotilla",
        "zsh": "zsh/vendor-completions/_flotilla",
        "fish": "fish/vendor_completions.d/flotilla.fish",
    }.items():
        machine.shell(f"flotilla completion {shell} | cmp - /usr/share/{path}")
    linked = "deploy/{monitoring/alerts.yaml,helm/flotilla/Chart.yaml},proto/flotilla/v1/kv.proto"
    machine.shell(f"ls /usr/share/doc/flotilla/{{docs/deploy.md,{linked}}}")
    assert machine.shell("dpkg --verify flotilla") == ""


def test_the_protos_compile_alone(tmp_path):
    run("dpkg-deb", "--extract", os.environ["FLOTILLA_PACKAGE"], tmp_path)
    protos = tmp_path / "usr/share/flotilla/proto"
    run(
        "protoc",
        f"-I{protos}",
        f"-o{tmp_path}/set",
        protos / "flotilla/v1/kv.proto",
        *protos.rglob("*.proto"),
    )


def test_the_unit_is_sound_and_its_sandbox_is_in_force(machines):
    machine = machines[0]
    assert machine.shell("systemd-analyze verify flotilla.service 2>&1") == ""
    print(machine.shell("systemd-analyze security --threshold=15 flotilla.service"))
    process = f"/proc/{read_unit(machine)['MainPID']}"
    status = dict(re.findall(r"(\w+):\s+(\S+)", machine.shell(f"cat {process}/status")))
    assert status["Uid"] != "0"
    assert (status["NoNewPrivs"], int(status["CapBnd"], 16)) == ("1", 0)
    mounts = {
        line.split()[4]: line.split()[5][:2]
        for line in machine.shell(f"cat {process}/mountinfo").splitlines()
    }
    assert (mounts["/"], mounts["/var/lib/flotilla"]) == ("ro", "rw")


def test_a_reload_reaches_the_node_and_an_upgrade_does_not_restart_it(machines):
    machine, before = machines[0], read_unit(machines[0])
    machine.shell("systemctl reload flotilla; dpkg --install build/*.deb")
    wait_until(lambda: "reload: read the certificates" in read_journal(machine), "the reload")
    assert read_unit(machine) == before


def test_a_damaged_node_comes_back_by_itself_and_a_misconfigured_one_stays_down(machines):
    machine = machines[2]
    machine.shell(
        "systemctl stop flotilla; echo >>/var/lib/flotilla/data/stamp; systemctl start flotilla"
    )
    machine.shell("flotilla probe --wait 2m")
    assert "status=65" in read_journal(machine)
    assert machine.shell(CLIENT + "flotilla get greeting") == "hello\n"

    machine.shell("echo 'loop: 2' >>/etc/flotilla/flotilla.yaml; systemctl restart flotilla")
    wait_until(lambda: read_unit(machine)["SubState"] == "failed", "the unit to fail for good")
    assert read_unit(machine)["ExecMainStatus"] == "78"
    machine.shell("sed -i '$d' /etc/flotilla/flotilla.yaml; systemctl start flotilla")
    machine.shell(CLIENT + "flotilla probe --wait 2m; flotilla node safe-to-stop n2 --wait 2m")


def test_a_purge_stops_the_node_and_leaves_its_data(machines):
    machines[1].shell("dpkg --purge flotilla; ls /var/lib/flotilla/data/stamp")
    assert read_unit(machines[1])["MainPID"] == "0"
    assert machines[0].shell(CLIENT + "flotilla get greeting") == "hello\n"
