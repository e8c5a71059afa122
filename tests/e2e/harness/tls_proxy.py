"""Ends TLS in front of a node's client port, as an operator's proxy would."""

import asyncio
import contextlib
import datetime
import ipaddress
import ssl
import threading

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from harness.ports import HOST

_PEM = serialization.Encoding.PEM


class Authority:
    """The files of a new authority's `certificate`, and of a `leaf` for this host."""

    def __init__(self, directory, *, gives_key_ids=False):
        directory.mkdir()
        self._gives_key_ids = gives_key_ids
        self.now = datetime.datetime.now(datetime.UTC)  # What it signs holds a day either way.
        self.certificate = directory / "ca.pem"
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = x509.Name.from_rfc4514_string(f"CN={directory.name}")
        may_issue = x509.BasicConstraints(ca=True, path_length=None)
        self.certificate.write_bytes(self._sign(self._name, self._key, may_issue))
        self.leaf, self.leaf_key = self.issue("leaf")

    def _sign(self, name, key, extension):
        now, day = self.now, datetime.timedelta(days=1)
        serial = x509.random_serial_number()
        fields = (self._name, name, key.public_key(), serial, now - day, now + day)
        builder = x509.CertificateBuilder(*fields).add_extension(extension, critical=False)
        if self._gives_key_ids:
            for key_id in (
                x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
                x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()),
            ):
                builder = builder.add_extension(key_id, critical=False)
        return builder.sign(self._key, hashes.SHA256()).public_bytes(_PEM)

    def issue(self, common_name, *more_names):
        """The files of a certificate for this host and these x509.GeneralNames, and of its key."""
        key = ec.generate_private_key(ec.SECP256R1())
        name = x509.Name.from_rfc4514_string(f"CN={common_name}")
        hosts = [x509.IPAddress(ipaddress.ip_address(HOST)), *more_names]
        files = [self.certificate.with_name(f"{common_name}.{end}") for end in ("pem", "key")]
        files[0].write_bytes(self._sign(name, key, x509.SubjectAlternativeName(hosts)))
        plain = (serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        files[1].write_bytes(key.private_bytes(_PEM, *plain))
        return files


async def _pump(reader, writer):
    with contextlib.suppress(OSError), contextlib.closing(writer):
        while data := await reader.read(65536):
            writer.write(data)
            await writer.drain()


class TlsProxy:
    """Shows the authority's leaf. With `clients`, it admits only those of that authority."""

    def __init__(self, node, authority, clients=None):
        self._node = node
        self._context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._context.set_alpn_protocols(["h2"])
        self._context.load_cert_chain(authority.leaf, authority.leaf_key)
        if clients:
            self._context.verify_mode = ssl.CERT_REQUIRED
            self._context.load_verify_locations(clients.certificate)
        self._runner = asyncio.Runner()
        self._stopping = asyncio.Event()

    async def _relay(self, reader, writer):
        node_reader, node_writer = await asyncio.open_connection(HOST, self._node.port)
        await asyncio.gather(_pump(reader, node_writer), _pump(node_reader, writer))

    def __enter__(self):
        starting = asyncio.start_server(self._relay, HOST, 0, ssl=self._context)
        self._server = self._runner.run(starting)
        self.address = f"{HOST}:{self._server.sockets[0].getsockname()[1]}"
        self._thread = threading.Thread(target=self._runner.run, args=(self._stopping.wait(),))
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._runner.get_loop().call_soon_threadsafe(self._stopping.set)
        self._thread.join()
        self._server.close()
        self._runner.close()
