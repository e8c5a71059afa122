"""Clusters with TLS and authentication, and clients that log in to them."""

import base64
import secrets
import shutil
import ssl

import grpc

from harness.cluster import Cluster
from harness.feed import feed_pb2_grpc
from harness.stubs import access_pb2, admin_pb2_grpc, kv_pb2_grpc, log_pb2_grpc
from harness.tls_proxy import Authority

ADMIN_PASSWORD = "correct hörse: battery"


def basic(user, password):
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


def grant(rights, **scope):
    """grant("read,write", keyspace="k", key_prefix=b"a/")"""
    return access_pb2.Grant(rights=[f"RIGHT_{name.upper()}" for name in rights.split(",")], **scope)


class Client:
    """Stubs on a connection of their own."""

    def __init__(self, channel):
        self.channel = channel
        self.kv = kv_pb2_grpc.KVStub(channel)
        self.log = log_pb2_grpc.LogStub(channel)
        self.feed = feed_pb2_grpc.FeedStub(channel)
        self.admin = admin_pb2_grpc.AdminStub(channel)

    def get_name(self):
        return self.admin.GetCaller(access_pb2.GetCallerRequest()).user.name


class LockedCluster(Cluster):
    """The nodes' own stubs, and cli(), are the administrator's."""

    def __init__(self, directory, size=3, *, admin_token=None, **options):
        self.authority = Authority(directory / "authority")
        self.admin_token = admin_token or secrets.token_urlsafe(32)
        self.tokens = [self.admin_token]
        self.admin_env = {
            "FLOTILLA_TLS_CA": str(shutil.copy(self.authority.certificate, directory / "ca.crt")),
            "FLOTILLA_TOKEN": self.admin_token,
        }
        (directory / "admin.token").write_text(self.admin_token)
        (directory / "admin.password").write_bytes(f"\ufeff{ADMIN_PASSWORD}\r\n".encode())
        super().__init__(directory, size, **options)
        for node in self.nodes:
            node.settings["admin-token-file"] = directory / "admin.token"
            node.settings["admin-password-file"] = directory / "admin.password"

    def _equip(self, node):
        super()._equip(node)
        node.settings["tls-cert-file"], node.settings["tls-key-file"] = self.authority.issue(
            node.name
        )
        node.settings["tls-client-ca-file"] = self.authority.certificate
        trusting = ssl.create_default_context(cafile=self.authority.certificate)
        trusting.verify_flags &= ~ssl.VERIFY_X509_STRICT
        node.secure(self._make_credentials(f"Bearer {self.admin_token}"), trusting)

    def _make_credentials(self, authorization=None, certificate=()):
        own = [path.read_bytes() for path in reversed(certificate)]
        tls = grpc.ssl_channel_credentials(self.authority.certificate.read_bytes(), *own)
        if authorization is None:
            return tls
        shown = grpc.metadata_call_credentials(
            lambda _, give: give([("authorization", authorization)], None)
        )
        return grpc.composite_channel_credentials(tls, shown)

    def connect(self, authorization=None, *, certificate=(), node=None):
        """It is closed with the cluster. `certificate` is what Authority.issue() gave."""
        credentials = self._make_credentials(authorization, certificate)
        channel = (node or self[-1]).open_channel(credentials=credentials)
        return Client(self._resources.enter_context(channel))

    def set_grants(self, name, *grants):
        role = access_pb2.AccessRole(name=name, grants=grants)
        self[0].admin.PutRole(access_pb2.PutRoleRequest(role=role))

    def add_user(self, name, *grants):
        """Makes a user, with a role and a token of that name, and returns the token."""
        self.set_grants(name, *grants)
        self[0].admin.CreateUser(access_pb2.CreateUserRequest(name=name, roles=[name]))
        request = access_pb2.CreateTokenRequest(user=name, name=name)
        self.tokens.append(self[0].admin.CreateToken(request).token)
        return self.tokens[-1]

    def log_in(self, name, *grants):
        """A client of a new user, at another node than the one that made it."""
        return self.connect(f"Bearer {self.add_user(name, *grants)}")

    def cli(self, *arguments, env=None, **options):
        return super().cli(*arguments, env=self.admin_env | (env or {}), **options)

    def check(self):
        super().check()
        for node in self.nodes:
            log = node.read_log()
            assert not [secret for secret in [*self.tokens, ADMIN_PASSWORD] if secret in log]
