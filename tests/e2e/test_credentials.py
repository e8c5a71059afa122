"""Passwords, tokens and certificates, from founding to a reset, and at the command line."""

import json
import signal
import socket
import ssl

import grpc
import pytest
from cryptography import x509

from harness import admin_pb2, kv_pb2, refused, run_cli, wait_until
from harness.access import ADMIN_PASSWORD, LockedCluster, basic, grant
from harness.manual import Operator
from harness.ports import HOST
from harness.starting import assert_exits
from harness.stubs import access_pb2
from harness.tls_proxy import Authority

UNKNOWN = "UNAUTHENTICATED"
REFUSED, USAGE = 2, 64


def test_the_manual_sets_up_a_user(locked):
    printed = Operator(locked).run_section("security.md", "Turning it on")
    assert "orders  read,write         keyspace  shop      orders/" in printed
    revoked = locked.cli(
        "whoami", "--token-file", locked.directory / "billing.token", exit_code=REFUSED
    )
    assert "revoked" in revoked.stderr


@pytest.mark.threads
def test_a_password_works_until_it_is_changed_and_survives_a_copy(locked, name):
    admin = locked[0].admin
    admin.CreateUser(access_pb2.CreateUserRequest(name=name, password="first: pässword"))
    client = locked.connect(basic(name, "first: pässword"))
    # A stream that opens first has to wait for the hash, with its request unread.
    request = kv_pb2.GetRequest(key=b"k").SerializeToString()
    answers = client.channel.stream_stream("/flotilla.v1.Log/ProposeStream")(iter([request]))
    assert len(list(answers)) == 1
    assert client.get_name() == name
    messages = set()
    for authorization in (basic(name, "first: pässword "), basic("nobody", "first: pässword")):
        with refused(UNKNOWN) as error:
            locked.connect(authorization).get_name()
        messages.add(error.message)
    assert messages == {"the user or the password is wrong"}
    for malformed in (
        "Basic",
        "Basic ====",
        "Basic !!!!",
        "Basic YWJj",
        basic("a\0", "b"),
        "Bearer",
    ):
        with refused(UNKNOWN):
            locked.connect(malformed).get_name()

    with refused("INVALID_ARGUMENT"):
        client.admin.ChangePassword(access_pb2.ChangePasswordRequest(password="short"))
    client.admin.ChangePassword(access_pb2.ChangePasswordRequest(password="second password"))
    with refused(UNKNOWN):
        client.get_name()

    token = admin.CreateToken(access_pb2.CreateTokenRequest(user=name, name="t")).token
    [bare, whole] = (
        next(user for user in admin.ListUsers(request).users if user.name == name)
        for request in (access_pb2.ListUsersRequest(with_hashes=hashes) for hashes in (False, True))
    )
    assert b"second" not in whole.SerializeToString()
    admin.DeleteUser(access_pb2.DeleteUserRequest(name=name))
    with refused("INVALID_ARGUMENT"):
        admin.PutUser(access_pb2.PutUserRequest(user=bare))
    admin.PutUser(access_pb2.PutUserRequest(user=whole))
    for authorization in (basic(name, "second password"), f"bearer {token}"):
        assert locked.connect(authorization).get_name() == name


def test_a_certificate_stands_for_the_user_who_has_its_name(locked, name, tmp_path):
    uri = f"spiffe://example/{name}"
    by_name = locked.authority.issue(name)
    by_uri = locked.authority.issue(f"{name}-2", x509.UniformResourceIdentifier(uri))
    with refused(UNKNOWN):
        locked.connect(certificate=locked.authority.issue("admin")).get_name()
    locked[0].admin.CreateUser(access_pb2.CreateUserRequest(name=name, certificates=[name, uri]))
    clients = [locked.connect(certificate=files) for files in (by_name, by_uri)]
    assert [client.get_name() for client in clients] == [name, name]
    with refused(UNKNOWN):
        locked.connect("Bearer wrong", certificate=by_name).get_name()
    with pytest.raises(grpc.RpcError) as failure:
        locked.connect(certificate=Authority(tmp_path / "other").issue(name)).get_name()
    assert failure.value.code() == grpc.StatusCode.UNAVAILABLE

    flags = ["--tls-cert", by_name[0], "--tls-key", by_name[1]]
    assert locked.cli("whoami", *flags).stdout == f"{name}\n"
    locked.cli("user", "update", name, "--remove-certificate-name", name)
    with refused(UNKNOWN):
        clients[0].get_name()


def test_sighup_replaces_the_certificate_unless_the_new_one_is_bad(locked):
    node = locked[1]

    def get_certificates():
        context = ssl.create_default_context(cafile=locked.authority.certificate)
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        for port in (node.port, node.http_port):
            context.set_alpn_protocols(["h2", "http/1.1"])
            with context.wrap_socket(
                socket.create_connection((HOST, port)), server_hostname=HOST
            ) as tls:
                yield ssl.DER_cert_to_PEM_cert(tls.getpeercert(binary_form=True))

    old = node.settings["tls-cert-file"].read_text()
    node.settings["tls-cert-file"].write_text("half a file")
    node.send_signal(signal.SIGHUP)
    node.wait_for_log("clients get the same certificate as before")
    assert set(get_certificates()) == {old}
    new = locked.authority.issue(node.name, x509.DNSName("db.example"))[0].read_text()
    node.send_signal(signal.SIGHUP)
    wait_until(lambda: set(get_certificates()) == {new}, "the new certificate")

    whoami = ["whoami", "--endpoints", node.address, "--timeout", "1s", "--tls-server-name"]
    run_cli(*whoami, "db.example", env=locked.admin_env)
    assert "mismatch" in run_cli(*whoami, "other", env=locked.admin_env, exit_code=None).stderr
    assert "if it speaks TLS" in run_cli(*whoami[:-1], exit_code=None).stderr


def test_commands_take_credentials_from_flags_variables_and_files(locked, name, tmp_path):
    token = locked.add_user(name, grant("read,write", keyspace="default"))
    (tmp_path / "token").write_text(f"{token}\r\n")
    (tmp_path / "two").write_text(f"{token}\n{token}\n")
    by_password = {"FLOTILLA_USER": "admin", "FLOTILLA_PASSWORD": ADMIN_PASSWORD}
    assert (
        locked.cli_json("whoami", "--token-file", tmp_path / "token", env=by_password)["user"][
            "name"
        ]
        == name
    )
    assert (
        locked.cli_json("whoami", env=by_password | {"FLOTILLA_TOKEN": ""})["user"]["name"]
        == "admin"
    )
    for flags, env, cause in (
        ([], by_password, "both a user and a token"),
        (["--user", "admin"], {}, "give --password-file"),
        (["--token-file", tmp_path / "two"], {}, "more than one line"),
        ([], {"FLOTILLA_TOKEN": f"Bearer {token}"}, "FLOTILLA_TOKEN holds no token"),
    ):
        failed = locked.cli("whoami", *flags, env=env, exit_code=USAGE)
        assert cause in failed.stderr
        assert token not in failed.stderr

    own = {"FLOTILLA_TOKEN": token}
    report = json.loads(
        locked.cli("bench", "put", "--duration", "300ms", "-o", "json", env=own).stdout
    )
    assert report["error_count"] == 0
    assert [name, name, "-", name, "-"] in map(
        str.split, locked.cli("user", "list").stdout.splitlines()
    )
    locked.cli("role", "revoke", name, "write", "--keyspace", "default")
    locked.cli("put", name, "v", env=own, exit_code=REFUSED)
    assert "has the role" in locked.cli("role", "delete", name, exit_code=None).stderr


def test_a_cluster_is_locked_down_later_and_then_takes_a_mirror(locked, make_cluster, name):
    other = make_cluster(1, start=False)
    node = other[0]
    # A name that is on loopback here, but not known to be.
    node.settings["http-listen"] = f"127.1:{node.http_port}"
    assert_exits(node, 78, "or else --insecure")
    node.flags = ["--insecure"]
    other.start()
    node.stop()
    node.flags = []
    assert_exits(node, 78, "listens beyond loopback without --insecure")
    node.flags = ["--insecure"]
    other.start()
    joiner = other.add_node(start=False)
    joiner.settings["http-listen"] = f"127.1:{joiner.http_port}"
    assert_exits(joiner, 78, "the cluster has no authentication")
    assert len(node.admin.ListNodes(admin_pb2.ListNodesRequest()).nodes) == 1

    assert "nobody could administer" in other.cli("auth", "enable", exit_code=None).stderr
    other.cli("user", "create", "root", "--roles", "admin")
    token = other.cli("token", "create", "root", "t").stdout
    other.cli("auth", "enable")
    joiner.start()
    for member in (node, joiner):
        with refused(UNKNOWN):
            member.kv.Get(kv_pb2.GetRequest(key=b"k"))

    locked.create_group(name)
    locked.cli("log", "append", name, "copied")
    locked.cli("group", "seal", name, "--yes")
    root = {"FLOTILLA_TOKEN": token}
    other.cli("role", "create", "copier", env=root)
    other.cli("role", "grant", "copier", "admin", "--group-prefix", name, env=root)
    other.cli("user", "create", "copier", "--roles", "copier", env=root)
    sides = {
        "FLOTILLA_FROM_TOKEN": locked.add_user(name, grant("read", group_prefix=name)),
        "FLOTILLA_FROM_TLS_CA": locked.admin_env["FLOTILLA_TLS_CA"],
        "FLOTILLA_TO_TOKEN": other.cli("token", "create", "copier", "t", env=root).stdout,
    }
    run_cli(
        "mirror", "--from", locked.endpoints, "--to", other.endpoints, "--group", name, env=sides
    )
    assert "copied" in other.cli("log", "read", name, env=root).stdout


def test_the_manuals_reset_gets_an_administrator_back_in(tmp_path):
    with LockedCluster(tmp_path, 1) as cluster:
        cluster.start()
        node = cluster[0]
        (tmp_path / "new.password").write_text("a new password\n")
        steps = {r"Send SIGHUP to that node( again)?\.": lambda _: node.reload() and None}
        operator = Operator(cluster, steps, {"DATA_DIR": node.data_dir, "NODE": node.address})
        operator.run_section("security.md", "Resetting the administrator")
        assert not (node.data_dir / "rescue-token").exists()

        cluster.tokens.append((tmp_path / "rescue.token").read_text().strip())
        with refused(UNKNOWN):
            cluster.connect(f"Bearer {cluster.tokens[-1]}").get_name()

        # The file that founded the cluster brings nothing back.
        node.restart()
        assert cluster.connect(basic("admin", "a new password")).get_name() == "admin"
        with refused(UNKNOWN):
            cluster.connect(basic("admin", ADMIN_PASSWORD)).get_name()
