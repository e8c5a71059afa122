"""Certificates, and a peer that says whatever a test wants to a node that the test has started."""

import base64
import contextlib
import datetime
import hashlib
import hmac
import importlib
import select
import socket
import struct
import sys
import tempfile
import time
from dataclasses import dataclass

import h2.connection
import h2.events
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from grpc_tools import protoc
from OpenSSL import SSL

from harness.ports import HOST
from harness.raw_client import frame
from harness.stubs import ROOT, admin_pb2

_generated = tempfile.TemporaryDirectory(prefix="flotilla-peer-stubs-")
_protos = [f"{ROOT}/proto/flotilla/peer/v1/{name}.proto" for name in ("transport", "frame")]
if protoc.main(["protoc", f"-I{ROOT / 'proto'}", f"--python_out={_generated.name}", *_protos]) != 0:
    raise ImportError("protoc refused the peer protos")
sys.path.insert(0, _generated.name)

frame_pb2 = importlib.import_module("flotilla.peer.v1.frame_pb2")
transport_pb2 = importlib.import_module("flotilla.peer.v1.transport_pb2")

BY_CALLER, BY_ANSWERER = b"\1", b"\2"
_PEM = serialization.Encoding.PEM
_PATIENCE_S = 20


@dataclass(frozen=True)
class Credentials:
    key: ec.EllipticCurvePrivateKey
    certificate: x509.Certificate

    @classmethod
    def make(cls, slot, *, key=None, issuer=None, days_left=1):
        """Without a slot, those of an authority. Without an issuer, self-signed."""
        key = key or ec.generate_private_key(ec.SECP256R1())
        serial = x509.random_serial_number()
        subject = x509.Name.from_rfc4514_string(f"CN={serial}")
        now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
        builder = x509.CertificateBuilder(
            issuer.certificate.subject if issuer else subject,
            subject,
            key.public_key(),
            serial,
            now - 2 * day,
            now + days_left * day,
        ).add_extension(x509.BasicConstraints(ca=slot is None, path_length=None), critical=True)
        if slot is not None:
            uri = x509.UniformResourceIdentifier(f"flotilla://node/{slot}")
            builder = builder.add_extension(x509.SubjectAlternativeName([uri]), critical=False)
        return cls(key, builder.sign(issuer.key if issuer else key, hashes.SHA256()))

    @classmethod
    def read(cls, node):
        """Those that the node uses."""
        text = (node.data_dir / "peer-key.pem").read_bytes()
        key = serialization.load_pem_private_key(text, None)
        return cls(key, x509.load_pem_x509_certificate(text))

    @property
    def pin(self):
        form = serialization.PublicFormat.SubjectPublicKeyInfo
        encoded = self.key.public_key().public_bytes(serialization.Encoding.DER, form)
        return hashlib.sha256(encoded).hexdigest()

    @property
    def certificate_text(self):
        return self.certificate.public_bytes(_PEM)

    @property
    def key_text(self):
        form = serialization.PrivateFormat.PKCS8
        return self.key.private_bytes(_PEM, form, serialization.NoEncryption())


def describe_sender(node):
    """What a running node says of itself when it opens a link, as from another process."""
    status = node.admin.GetStatus(admin_pb2.GetStatusRequest())
    stamp = (node.data_dir / "stamp").read_bytes()
    name = node.name.encode()
    (incarnation,) = struct.unpack_from(">Q", stamp, stamp.index(name) + len(name))
    return transport_pb2.Sender(
        cluster_id=status.cluster_id,
        node_id=status.node.id,
        incarnation=incarnation,
        revision=1,
        process_id=1,
        peer_address=node.peer_address,
    )


class Impostor:
    """One connection to a node's peer port. Its methods raise SSL.Error once that is refused."""

    def __init__(self, node, credentials, *, tls_version=SSL.TLS1_3_VERSION):
        self._target = node.admin.GetStatus(admin_pb2.GetStatusRequest()).node
        context = SSL.Context(SSL.TLS_METHOD)
        context.set_max_proto_version(tls_version)
        context.set_alpn_protos([b"h2"])
        if credentials is not None:
            context.use_certificate(credentials.certificate)
            context.use_privatekey(credentials.key)
        self._socket = socket.create_connection((HOST, node.peer_port))
        self._tls = SSL.Connection(context, self._socket)
        self._tls.set_connect_state()
        self._http = h2.connection.H2Connection()
        self._http.initiate_connection()

    def make_proof(self, secret, method, direction=BY_CALLER):
        self._tls.do_handshake()
        binding = self._tls.export_keying_material(b"EXPORTER-Channel-Binding", 32)
        text = direction + binding + f"/flotilla.peer.v1.{method}".encode()
        return 2 * hmac.digest(hashlib.sha256(secret.encode()).digest(), text, "sha256")

    def call(self, method, *messages, proof=None, end=True):
        """Returns the reason of a refusal, or the first reply's bytes."""
        stream = self._http.get_next_available_stream_id()
        headers = {
            ":method": "POST",
            ":scheme": "https",
            ":path": f"/flotilla.peer.v1.{method}",
            ":authority": self._target.peer_address,
            "content-type": "application/grpc",
        }
        if proof is not None:
            headers["flotilla-proof-bin"] = base64.b64encode(proof)
        self._http.send_headers(stream, list(headers.items()))
        self._http.send_data(stream, b"".join(map(frame, messages)), end_stream=end)
        while True:
            for event in self._exchange():
                if getattr(event, "stream_id", None) != stream:
                    continue
                if isinstance(event, h2.events.DataReceived):
                    return event.data[5:]
                if reason := dict(getattr(event, "headers", ())).get(b"flotilla-error"):
                    return reason.decode()

    def open_link(self, sender, free_bytes):
        """Also sends a heartbeat at once. Returns None, or the reason of a refusal."""
        opening = transport_pb2.CarryRequest(
            protocol_version=self._target.protocol_version,
            sender=sender,
            to_node_id=self._target.id,
        )
        heartbeat = frame_pb2.NodeHeartbeat(payload_version=1, free_bytes=free_bytes)
        envelope = frame_pb2.Envelope(heartbeat=heartbeat)
        beat = frame_pb2.Frame(version=1, boot_id=free_bytes, envelopes=[envelope])
        messages = (opening.SerializeToString(), beat.SerializeToString())
        answer = self.call("Transport/Carry", *messages, end=False)
        return answer if isinstance(answer, str) else None

    def exchange_proofs(self, proof):
        version = self._target.protocol_version
        request = transport_pb2.ProveRequest(protocol_version=version, proof=proof)
        reply = self.call("Transport/Prove", request.SerializeToString())
        return transport_pb2.ProveResponse.FromString(reply).proof

    def introduce(self, sender, secret):
        """Returns None, or the reason of a refusal."""
        request = transport_pb2.IntroduceRequest(sender=sender).SerializeToString()
        proof = self.make_proof(secret, "Transport/Introduce")
        return self.call("Transport/Introduce", request, proof=proof) or None

    def wait_closed(self):
        """Answers pings, so that only the node's own decision ends the connection."""
        deadline = time.monotonic() + _PATIENCE_S
        with contextlib.suppress(SSL.Error):
            while time.monotonic() < deadline:
                self._exchange()
            raise AssertionError("the node kept the connection open")

    def _exchange(self):
        if data := self._http.data_to_send():
            self._tls.sendall(data)
        assert select.select([self._socket], [], [], _PATIENCE_S)[0], "the node says nothing"
        return self._http.receive_data(self._tls.recv(1 << 16))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._socket.close()
