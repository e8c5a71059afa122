"""etcd's Auth service: the users, roles and tokens inside one tenant."""

import grpc
import pytest

from harness.access import LockedCluster, grant
from harness.etcd_api import Etcd, auth_pb2, etcd_error, prefix_end, rpc_pb2
from harness.mirrors import copy_once, promote
from harness.stubs import tenant_pb2
from harness.tls_proxy import Authority

Permission = auth_pb2.Permission
NO_PASSWORD = auth_pb2.UserAddOptions(no_password=True)


def denied():
    return etcd_error("PERMISSION_DENIED", "permission denied")


def invalid_token():
    return etcd_error("UNAUTHENTICATED", "invalid auth token")


def wrong_password():
    return etcd_error("INVALID_ARGUMENT", "authentication failed, invalid user ID or password")


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    with LockedCluster(tmp_path_factory.mktemp("hosts"), size=2, loops=1) as cluster:
        cluster.start()
        yield cluster


class Tenant:
    """A keyspace for every certificate of an authority of its own. `root` is at the first node."""

    def __init__(self, cluster, name, directory, exists=False, **selectors):
        self.cluster, self.name = cluster, name
        self.authority = Authority(directory / name)
        issued = tenant_pb2.EtcdCertificate(issuer=self.authority.certificate.read_text(), name="*")
        selected = tenant_pb2.EtcdSelectors(certificates=[issued], **selectors)
        if not exists:
            cluster.create_keyspace(name, etcd=True)
        change = tenant_pb2.ChangeSelectorsRequest(keyspace=name, add=selected)
        cluster[0].admin.ChangeSelectors(change)
        self.root = self.connect("root", node=cluster[0])

    def connect(self, common_name, node=None):
        certificate = self.authority.issue(common_name)
        return Etcd(self.cluster.connect(certificate=certificate, node=node).channel)

    def protect(self):
        self.root.call("UserAdd", name="root", options=NO_PASSWORD)
        self.root.call("UserGrantRole", user="root", role="root")
        self.root.call("AuthEnable")

    def allow(self, user, role, kind, key, range_end=b""):
        self.root.call("RoleAdd", name=role)
        permission = Permission(permType=kind, key=key, range_end=range_end)
        self.root.call("RoleGrantPermission", name=role, perm=permission)
        self.root.call("UserGrantRole", user=user, role=role)

    def add_user(self, name):
        self.root.call("UserAdd", name=name, options=NO_PASSWORD)
        return self.connect(name)

    def log_in(self, user, password):
        """A client that shows only the token, at another node than the one that gave it."""
        token = self.root.call("Authenticate", name=user, password=password).token
        self.cluster.tokens += [token, password]
        return Etcd(self.cluster.connect().channel, [("token", token)])


@pytest.fixture
def tenant(hosts, name, tmp_path):
    yield Tenant(hosts, name, tmp_path)
    hosts.check()


def test_kamaji_sets_up_and_removes_control_planes(tenant):
    root = tenant.root
    assert not root.call("AuthStatus").enabled
    root.call("UserAdd", name="root", options=NO_PASSWORD)
    root.call("RoleAdd", name="root")
    root.call("UserGrantRole", user="root", role="root")
    root.call("AuthEnable")
    assert root.call("AuthStatus").enabled

    # One of its releases ends the range at a backslash and a zero.
    ends = {"default_blue": b"/default_blue0", "default_green": b"\\0"}
    for plane, end in ends.items():
        with etcd_error("FAILED_PRECONDITION", "user name not found"):
            root.call("UserGet", name=plane)
        with etcd_error("FAILED_PRECONDITION", "role name not found"):
            root.call("RoleGet", role=plane)
        tenant.add_user(plane)
        tenant.allow(plane, plane, "READWRITE", f"/{plane}/".encode(), end)
        assert root.call("UserGet", name=plane).roles == [plane]
        assert [perm.range_end for perm in root.call("RoleGet", role=plane).perm] == [end]
    assert root.call("UserList").users == root.call("RoleList").roles == [*ends, "root"]

    blue, green = map(tenant.connect, ends)
    blue.put(b"/default_blue/pods/a", b"1")
    green.put(b"/default_green/pods/a", b"2")
    green.put(b"/far/beyond")
    with denied():
        green.get(b"/default_blue/pods/a")
    with denied():
        blue.range(b"/default_blue/", b"/default_h")
    with denied():
        blue.call("UserList")
    with denied():
        blue.call("UserGet", name="default_green")
    assert blue.call("UserGet", name="default_blue").roles == ["default_blue"]
    assert len(blue.call("RoleGet", role="default_blue").perm) == 1
    with wrong_password():
        blue.call("Authenticate", name="default_blue")

    root.call("RoleDelete", role="default_blue")
    assert root.delete(b"/default_blue/", prefix_end(b"/default_blue/")).deleted == 1
    deleted = root.call("UserDelete", name="default_blue")
    assert deleted.header.revision == 5
    with denied():
        blue.put(b"/default_blue/pods/a")
    assert green.get(b"/default_green/pods/a") == b"2"


def test_namesakes_in_two_tenants_share_nothing(hosts, tenant, name, tmp_path):
    other = Tenant(hosts, f"{name}-other", tmp_path)
    for each, key in ((tenant, b"a"), (other, b"b")):
        each.protect()
        each.root.call("UserAdd", name="app", password=f"secret of {each.name}")
        each.allow("app", "app", "READWRITE", key)
    first, second = (each.log_in("app", f"secret of {each.name}") for each in (tenant, other))
    first.put(b"a", b"first")
    second.put(b"b", b"second")
    assert (other.root.get(b"a"), tenant.root.get(b"b")) == (None, None)
    with denied():
        first.put(b"b")
    with wrong_password():
        other.log_in("app", f"secret of {name}")
    intruder = other.connect("app")
    intruder.metadata = first.metadata
    with invalid_token():
        intruder.get(b"a")

    tenant.root.call("UserChangePassword", name="app", password="another secret")
    with invalid_token():
        first.get(b"a")
    assert second.get(b"b") == b"second"
    hosts.cli("keyspace", "delete", other.name, "--yes")
    with invalid_token():
        second.get(b"b")
    (tmp_path / "again").mkdir()
    assert not Tenant(hosts, other.name, tmp_path / "again").root.call("UserList").users


def test_roles_together_cover_a_call_and_a_lease_needs_all_its_keys(tenant):
    tenant.protect()
    app = tenant.add_user("app")
    tenant.allow("app", "low", "READWRITE", b"a", b"c")
    tenant.allow("app", "high", "READ", b"c", b"e")
    tenant.allow("app", "blind", "WRITE", b"x")
    assert app.range(b"a", b"e").count == 0
    app.put(b"x")
    elsewhere = rpc_pb2.RequestOp(request_put={"key": b"c"})
    for method, fields in (
        ("Range", {"key": b"a", "range_end": b"\0"}),
        ("DeleteRange", {"key": b"a", "range_end": b"d"}),
        ("Put", {"key": b"x", "prev_kv": True}),
        ("Txn", {"compare": [{"key": b"x", "version": 0}]}),
        ("Txn", {"failure": [{"request_txn": {"success": [elsewhere]}}]}),
    ):
        with denied():
            app.call(method, **fields)

    lease = app.call("LeaseGrant", TTL=600).ID
    app.put(b"a", lease=lease)
    app.put(b"x", lease=lease)
    tenant.root.put(b"d", lease=lease)
    with denied():
        app.put(b"b", lease=lease)
    with denied():
        app.call("LeaseRevoke", ID=lease)
    tenant.root.delete(b"d")
    app.call("LeaseRevoke", ID=lease)
    assert tenant.root.range(b"a", b"\0").count == 0


def test_a_user_of_the_cluster_is_held_to_both_its_rights(hosts, name, tmp_path):
    token = hosts.add_user(name, grant("read,write", keyspace=name, key_prefix=b"k"))
    tenant = Tenant(hosts, name, tmp_path, users=[name])
    both = Etcd(hosts.connect().channel, [("token", token)])
    lease = both.call("LeaseGrant", TTL=600).ID
    both.put(b"k1", lease=lease)
    both.put(b"k5", lease=lease)
    with denied():
        both.call("RoleAdd", name="own")

    tenant.protect()
    tenant.add_user(name)
    tenant.allow(name, "app", "READWRITE", b"a", b"k3")
    both.put(b"k2")
    for key in (b"a", b"k5"):
        with denied():
            both.put(key)
    with denied():
        both.call("LeaseRevoke", ID=lease)


def test_bad_input_is_refused_with_its_cause(tenant):
    huge = Permission(key=b"k" * 200_000)
    for method, fields, code, text in (
        ("Authenticate", {"name": "a"}, "FAILED_PRECONDITION", "authentication is not enabled"),
        ("AuthEnable", {}, "FAILED_PRECONDITION", "root user does not exist"),
        ("UserAdd", {"name": "a", "hashedPassword": "JDJh"}, "UNIMPLEMENTED", "hashedPassword"),
        ("UserAdd", {"name": "a", "password": "p" * 1025}, "INVALID_ARGUMENT", "1024 bytes"),
        ("RoleAdd", {"name": "r" * 513}, "INVALID_ARGUMENT", "512 bytes"),
        ("RoleGrantPermission", {"perm": huge}, "RESOURCE_EXHAUSTED", "128 KiB"),
        ("RoleGrantPermission", {"name": "r"}, "INVALID_ARGUMENT", "permission not given"),
    ):
        with pytest.raises(grpc.RpcError) as caught:
            tenant.root.call(method, **fields)
        assert (caught.value.code().name, text in caught.value.details()) == (code, True), method
    assert tenant.root.call("AuthStatus").authRevision == 1


def test_a_restore_brings_the_users_and_opens_nothing(hosts, tenant, tmp_path):
    def restore(file):
        hosts.cli("restore", tmp_path / file, "--keyspace", tenant.name, "--in-place", "--yes")

    hosts.cli("backup", tmp_path / "open", "--keyspace", tenant.name)
    tenant.protect()
    tenant.root.call("UserAdd", name="app", password="kept in a backup")
    tenant.allow("app", "app", "READWRITE", b"a")
    hosts.cli("backup", tmp_path / "protected", "--keyspace", tenant.name)
    tenant.root.call("UserDelete", name="app")

    stranger = tenant.connect("stranger")
    for file in ("protected", "open"):
        restore(file)
        tenant.log_in("app", "kept in a backup").put(b"a")
        with denied():
            stranger.get(b"a")
    hosts.cli("auth", "disable-etcd", tenant.name)
    assert stranger.get(b"a") == b""


def test_a_mirror_has_the_users_or_serves_nobody(hosts, tenant, name, tmp_path):
    def mirror_as(token, copy):
        sides = {"FLOTILLA_FROM_TOKEN": token, "FLOTILLA_TO_TOKEN": hosts.admin_token}
        for side in ("FROM", "TO"):
            sides[f"FLOTILLA_{side}_TLS_CA"] = str(hosts.authority.certificate)
        chosen = ("--keyspace", name, "--as", copy)
        notes = copy_once(hosts, hosts, *chosen, env=sides).stderr
        promote(hosts, "--keyspace", copy, env=sides)
        return Tenant(hosts, copy, tmp_path, exists=True), notes

    tenant.protect()
    tenant.add_user("app")
    tenant.allow("app", "app", "READ", b"a")
    tenant.root.put(b"a", b"1")

    told, _ = mirror_as(hosts.admin_token, f"{name}-told")
    assert told.connect("app").get(b"a") == b"1"
    with denied():
        told.connect("stranger").get(b"a")

    untold, notes = mirror_as(hosts.add_user(name, grant("read", keyspace=name)), f"{name}-untold")
    assert "only an administrator" in notes
    with pytest.raises(grpc.RpcError, match="serves nobody"):
        untold.root.get(b"a")
    hosts.cli("auth", "disable-etcd", untold.name)
    assert untold.root.get(b"a") == b"1"
