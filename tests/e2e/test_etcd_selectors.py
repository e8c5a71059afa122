"""How a caller of etcd's API chooses its tenant and proves itself, with TLS and authentication."""

import contextlib
import datetime
import socket

import grpc
import pytest
from cryptography import x509

from harness import admin_pb2, kv_pb2, refused, wait_until
from harness.access import LockedCluster, grant
from harness.etcd_api import Etcd, etcd_error, rpc_pb2
from harness.ports import HOST
from harness.stubs import access_pb2, tenant_pb2
from harness.tls_proxy import Authority

UNKNOWN = "UNAUTHENTICATED"
DENIED = ("PERMISSION_DENIED", "permission denied")
APISERVER = "kube-apiserver-etcd-client"


class Host(LockedCluster):
    """One node, whose certificate is good for every name under `etcd.test`."""

    def __init__(self, directory):
        super().__init__(directory, 1)
        self.authority.issue("n1", x509.DNSName("*.etcd.test"))

    def reach(self, *, certificate=(), server_name=None, port=None, token=None):
        port = port or self[0].port

        def is_open():
            with socket.socket() as probe:
                return probe.connect_ex((HOST, port)) == 0

        wait_until(is_open, f"port {port}")
        options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
        if server_name:
            options.append(("grpc.ssl_target_name_override", server_name))
        credentials = self._make_credentials(certificate=certificate)
        channel = grpc.secure_channel(f"{HOST}:{port}", credentials, options)
        return Etcd(self._resources.enter_context(channel), [("token", token)] if token else [])

    def make_tenant(self, name, *flags):
        """It holds its name under the key `name`."""
        self.cli("keyspace", "create", name, "--etcd", *flags)
        self[0].kv.Put(kv_pb2.PutRequest(keyspace=name, key=b"name", value=name.encode()))


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    with Host(tmp_path_factory.mktemp("host")) as made:
        made.start()
        yield made
        made.check()


@pytest.fixture
def make_authority(tmp_path_factory):
    """All have the same name, as those of kubeadm's clusters do."""
    return lambda name="etcd-ca", **more: Authority(tmp_path_factory.mktemp("plane") / name, **more)


def signed_by(authority, names=APISERVER):
    return "--issuer", authority.certificate, "--common-names", names


def get_tenant(client):
    return client.get(b"name").decode()


@contextlib.contextmanager
def refused_with(reason, text):
    with refused(reason) as error:
        yield
    assert text in error.message


def test_issuers_of_one_name_lead_to_their_own_tenants_and_nowhere_else(host, make_authority, name):
    authorities = {f"{name}-{letter}": make_authority() for letter in "ab"}
    for tenant, authority in authorities.items():
        host.make_tenant(tenant, *signed_by(authority))
    for tenant, authority in authorities.items():
        assert get_tenant(host.reach(certificate=authority.issue(APISERVER))) == tenant
    with pytest.raises(grpc.RpcError) as failure:
        get_tenant(host.reach(certificate=make_authority().issue(APISERVER)))
    assert failure.value.code() == grpc.StatusCode.UNAVAILABLE
    for unmapped in (authority.issue("other"), host.authority.issue(APISERVER), ()):
        with refused_with(UNKNOWN, "no keyspace has this caller's"):
            get_tenant(host.reach(certificate=unmapped))

    # A tenant's authority makes no user of the cluster, in either API.
    request = access_pb2.CreateUserRequest(name=name, roles=["admin"], certificates=[name])
    host[0].admin.CreateUser(request)
    host.cli("keyspace", "select", f"{name}-a", "--cluster-users", name)
    assert get_tenant(host.reach(certificate=host.authority.issue(name))) == f"{name}-a"
    with refused(UNKNOWN):
        get_tenant(host.reach(certificate=authority.issue(name)))
    with refused(UNKNOWN):
        host.connect(certificate=authority.issue(name)).get_name()


def test_a_key_id_finds_its_issuer_among_more_namesakes_than_are_tried(host, make_authority, name):
    for crowd in "ab":
        issuers = [make_authority("crowd").certificate.read_text() for _ in range(16)]
        selectors = {"certificates": [{"issuer": each, "name": APISERVER} for each in issuers]}
        host.create_keyspace(f"{name}-{crowd}", etcd=True, selectors=selectors)
    last = make_authority("crowd", gives_key_ids=True)
    host.make_tenant(f"{name}-c", *signed_by(last))
    assert get_tenant(host.reach(certificate=last.issue(APISERVER))) == f"{name}-c"


def test_a_name_wins_over_any_name_and_a_removal_holds_at_once(host, make_authority, name):
    authority = make_authority()
    host.make_tenant(f"{name}-all", *signed_by(authority, "*"))
    host.make_tenant(f"{name}-one", *signed_by(authority, "one,two"))
    one, other = (host.reach(certificate=authority.issue(each)) for each in ("one", "other"))
    assert [get_tenant(one), get_tenant(other)] == [f"{name}-one", f"{name}-all"]

    [shown] = host.cli_json("keyspace", "show", f"{name}-all")["keyspace"]["selectors"][
        "certificates"
    ]
    assert shown["issuer"] == authority.certificate.read_text()
    create = rpc_pb2.WatchRequest(create_request={"key": b"k"})
    watch = other.watch.Watch(iter([create]), timeout=30)
    assert not next(watch).canceled
    removal = ("--issuer", shown["issuer_hash"], "--common-names", "*")
    assert host.cli("keyspace", "unselect", f"{name}-all", *removal).stdout == "no selectors\n"
    assert "permission denied" in next(watch).cancel_reason
    watch.cancel()
    with refused(UNKNOWN):
        get_tenant(other)
    assert get_tenant(one) == f"{name}-one"


def test_an_expired_certificate_is_told_so(host, make_authority, name):
    authority = make_authority()
    host.make_tenant(name, *signed_by(authority))
    authority.now -= datetime.timedelta(days=3)
    with refused_with(UNKNOWN, "certificate has expired"):
        get_tenant(host.reach(certificate=authority.issue(APISERVER)))


def test_a_server_name_and_a_port_choose_but_prove_nothing(host, make_authority, name):
    authority, port = make_authority(), host.ports.take()
    host.make_tenant(name, "--server-names", "Shop.etcd.test", "--port", port)
    host.make_tenant(f"{name}-b", "--server-names", "b.etcd.test", *signed_by(authority))
    token = host.add_user(name, grant("read", keyspace=name))
    outsider = host.add_user(f"{name}-b", grant("admin", keyspace=f"{name}-b"))
    for way, url in (
        ({"server_name": "shop.etcd.test"}, f"https://shop.etcd.test:{host[0].port}"),
        ({"port": port}, f"https://{HOST}:{port}"),
    ):
        assert host.reach(**way).call("MemberList").members[0].clientURLs == [url]
        with refused_with(UNKNOWN, "proves nothing"):
            get_tenant(host.reach(**way))
        reader = host.reach(**way, token=token)
        assert get_tenant(reader) == name
        with etcd_error(*DENIED):
            reader.put(b"k")
        with etcd_error(*DENIED):
            get_tenant(host.reach(**way, token=outsider))
        with refused_with("PRECONDITION_FAILED", "its certificate belongs to another"):
            get_tenant(host.reach(**way, certificate=authority.issue(APISERVER)))
        with refused(UNKNOWN):
            get_tenant(host.reach(**way, certificate=authority.issue("root")))
    with refused_with("PRECONDITION_FAILED", "its server name belongs to another"):
        host.reach(port=port, server_name="b.etcd.test").call("MemberList")
    with refused(UNKNOWN):
        host.reach(server_name="none.etcd.test", token=host.admin_token).call("MemberList")


def test_a_user_logs_in_and_is_held_to_its_rights(host, name):
    host.set_grants(name, grant("read,write", keyspace=name))
    request = access_pb2.CreateUserRequest(name=name, roles=[name], password="first password")
    host[0].admin.CreateUser(request)
    host.make_tenant(name, "--cluster-users", name)
    for user, password in ((name, "wrong"), ("nobody", "first password")):
        with etcd_error("INVALID_ARGUMENT", "authentication failed, invalid user ID or password"):
            host.reach().call("Authenticate", name=user, password=password)
    stale = host.reach(token="outdated")
    client = host.reach(
        token=stale.call("Authenticate", name=name, password="first password").token
    )
    assert get_tenant(client) == name

    # The token has no password in it, and is good for nothing but this tenant.
    [(_, token)] = client.metadata
    assert b"first password".hex() not in token
    with refused(UNKNOWN):
        host.connect(f"Bearer {token}").get_name()
    host.cli("keyspace", "unselect", name, "--cluster-users", name)
    host.make_tenant(f"{name}-b", "--cluster-users", name)
    host.set_grants(name, grant("read", keyspace=name), grant("read", keyspace=f"{name}-b"))
    with etcd_error("UNAUTHENTICATED", "invalid auth token"):
        get_tenant(client)
    token = stale.call("Authenticate", name=name, password="first password").token
    client = host.reach(token=token)
    assert get_tenant(client) == f"{name}-b"
    with etcd_error("UNAUTHENTICATED", "invalid auth token"):
        get_tenant(host.reach(token=token[:-1] + ("1" if token[-1] == "0" else "0")))

    host.set_grants(name)
    with etcd_error(*DENIED):
        get_tenant(client)
    host[0].admin.UpdateUser(access_pb2.UpdateUserRequest(name=name, password="second password"))
    with etcd_error("UNAUTHENTICATED", "invalid auth token"):
        get_tenant(client)


def test_a_user_needs_the_same_rights_for_leases_as_in_the_native_api(host, name):
    client = host.reach(token=host.add_user(name, grant("write", keyspace=name, key_prefix=b"k")))
    host.make_tenant(name, "--cluster-users", name)
    lease = client.call("LeaseGrant", TTL=600).ID
    with etcd_error(*DENIED):
        client.call("LeaseGrant", TTL=600, ID=7)
    with etcd_error(*DENIED):
        client.call("LeaseLeases")
    host.set_grants(name, grant("read", keyspace=name))
    renewal = iter([rpc_pb2.LeaseKeepAliveRequest(ID=lease)])
    for write in (
        lambda: client.call("LeaseGrant", TTL=600),
        lambda: client.call("LeaseRevoke", ID=lease),
        lambda: next(client.lease.LeaseKeepAlive(renewal, metadata=client.metadata, timeout=30)),
    ):
        with etcd_error(*DENIED):
            write()
    assert client.call("LeaseTimeToLive", ID=lease).grantedTTL == 600


def test_only_the_clusters_administrator_gives_selectors(host, name):
    owner = host.log_in(name, grant("admin", keyspace=name))
    wanted = tenant_pb2.EtcdSelectors(server_names=["owned.etcd.test"])
    with refused("PERMISSION_DENIED"):
        owner.admin.CreateKeyspace(
            admin_pb2.CreateKeyspaceRequest(name=name, etcd=True, selectors=wanted)
        )
    owner.admin.CreateKeyspace(admin_pb2.CreateKeyspaceRequest(name=name, etcd=True))
    with refused("PERMISSION_DENIED"):
        owner.admin.ChangeSelectors(tenant_pb2.ChangeSelectorsRequest(keyspace=name, add=wanted))


def test_bad_selectors_are_refused_with_their_cause(host, make_authority, name):
    host.make_tenant(name)
    authority = make_authority()
    pem = authority.certificate.read_text()

    def certificate(issuer, **more):
        return {"certificates": [{"issuer": issuer, "name": "n", **more}]}

    for selectors, cause in (
        (certificate(pem[:200]), "is no certificate"),
        (certificate(pem + pem), "several certificates"),
        (certificate(authority.leaf.read_text()), "not the certificate of an authority"),
        (certificate(pem, issuer_hash="0" * 64), "does not have the hash"),
        (certificate("", issuer_hash="0" * 64), "needs that of its issuer"),
        ({"server_names": ["10.0.0.1"]}, "is an address"),
        ({"port": 65536}, "at most 65535"),
    ):
        request = tenant_pb2.ChangeSelectorsRequest(keyspace=name, add=selectors)
        with refused_with("INVALID_ARGUMENT", cause):
            host[0].admin.ChangeSelectors(request)
    for arguments, cause in (
        (("select", "default", "--server-names", "a.test"), "made with `etcd`"),
        (("select", name, "--cluster-users", "nobody"), "there is no user 'nobody'"),
        (("unselect", name, "--server-names", "a.test"), "does not have server name 'a.test'"),
        (("create", "cut", "--etcd", "--split-at", "m"), "never splits"),
    ):
        assert cause in host.cli("keyspace", *arguments, exit_code=None).stderr


def test_a_tenants_own_users_prove_callers_and_only_its_selectors_name_them(
    host, make_authority, name
):
    own, foreign, port = make_authority(), make_authority(), host.ports.take()
    host.make_tenant(name, "--port", port, *signed_by(own, f"{APISERVER},app"))
    host.make_tenant(f"{name}-b", "--server-names", "rival.etcd.test", *signed_by(foreign))
    owner = host.reach(certificate=own.issue(APISERVER))
    owner.call("UserAdd", name="root", password="secret")
    owner.call("UserGrantRole", user="root", role="root")
    owner.call("UserAdd", name="app", options={"no_password": True})
    owner.call("UserGrantRole", user="app", role="root")
    owner.call("AuthEnable")

    with etcd_error("INVALID_ARGUMENT", "user name is empty"):
        get_tenant(host.reach(port=port))
    token = host.reach(port=port).call("Authenticate", name="root", password="secret").token
    assert get_tenant(host.reach(token=token)) == name
    with etcd_error("UNAUTHENTICATED", "invalid auth token"):
        get_tenant(host.reach(token=token, server_name="rival.etcd.test"))
    assert get_tenant(host.reach(port=port, certificate=own.issue("app"))) == name
    # Any of these authorities may have made a `root` for another tenant.
    with etcd_error(*DENIED):
        get_tenant(host.reach(port=port, certificate=host.authority.issue("root")))
    for authority in (own, foreign):
        with etcd_error("INVALID_ARGUMENT", "user name is empty"):
            get_tenant(host.reach(port=port, certificate=authority.issue("root")))

    root = host.reach(token=token)
    create = rpc_pb2.WatchRequest(create_request={"key": b"k"})
    watch = root.watch.Watch(iter([create]), metadata=root.metadata, timeout=30)
    assert not next(watch).canceled
    root.call("AuthDisable")
    owner.put(b"k", b"not for its former users")
    assert "permission denied" in next(watch).cancel_reason
    watch.cancel()
    with refused(UNKNOWN):
        get_tenant(host.reach(port=port, token=token))


def test_a_node_without_authorities_of_its_own_knows_tenants_from_its_start(
    make_authority, tmp_path
):
    authority = make_authority()
    with Host(tmp_path) as host:
        host[0].settings["tls-client-ca-file"] = None
        host.start()
        early = host.reach(certificate=authority.issue(APISERVER))
        with refused(UNKNOWN):
            get_tenant(early)
        port = host.ports.take()
        host.make_tenant("shop", "--port", port, *signed_by(authority))
        assert get_tenant(early) == "shop"
        host.restart()
        assert get_tenant(host.reach(port=port, certificate=authority.issue(APISERVER))) == "shop"
        with refused(UNKNOWN):
            get_tenant(host.reach(port=port, certificate=make_authority().issue(APISERVER)))
        host.check()
