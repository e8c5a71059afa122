"""Puts the questions of tests/formats to a node, and lists the names that programs rely on.

A question is JSON, with one of three keys:

    call      A unary gRPC method, with its `request`, and any `authorization` or `server_name`.
              With `keeps`, only the paths in the answer that match that pattern count.
    follow    A selection of the feed, which is read until it has caught up.
    command   Arguments of `flotilla`, in which {address} and {folder} are filled in. Its
              input is `lines`, each with a count. {etcd} is an etcd that has been given the
              keys in `etcd`, and {key} is the file of the witness's private key.
"""

import contextlib
import hashlib
import importlib
import itertools
import json
import re
import tempfile
from pathlib import Path

import grpc
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from google.protobuf import descriptor_pool, json_format, message_factory

from harness.access import LockedCluster
from harness.cli import run_cli
from harness.errors import get_reason
from harness.etcd_api import Etcd
from harness.feed import Subscriber, feed_pb2
from harness.ports import HOST
from harness.real_etcd import RealEtcd
from harness.stubs import ROOT
from harness.waiting import wait_until
from harness.web import ask as ask_http

for _module in ("flotilla.v1.mirror_pb2", "flotilla.v1.witness_pb2"):
    importlib.import_module(_module)

HOUR_MS = 3600 * 1000
_ADMIN_TOKEN = "the-administrator-of-the-samples"
_MAX_SHOWN_CHARACTERS = 200
WITNESS_KEY = Ed25519PrivateKey.from_private_bytes(bytes(range(32)))

# Paths in an answer, of what may differ from one run or release to the next.
_PASSING = re.compile(
    r"""(^|\.)(tokens? | next_page_token | stale | \w+_address | free_bytes | used_bytes
    | item_bytes | request_rate | leader | term | raft_term | health | TTL | partial
    | nodes\.(\w+_)?version)$ | ^(replicas | blocks | position | progress)$""",
    re.VERBOSE,
)
# Likewise, of what docs/backup.md says that a restore changes.
_RENEWED = re.compile(
    r"""(^|\.)(revision | header | (group|keyspace)\.id | group\.name | lineage | predecessors
    | generation | cluster_id | last_backup_time_ms | mirror)$""",
    re.VERBOSE,
)


class SampleCluster(LockedCluster):
    def __init__(self, directory, **options):
        super().__init__(directory, 1, admin_token=_ADMIN_TOKEN, **options)
        self.authority.issue("n1", x509.DNSName("*.etcd.test"))

    def reach(self, authorization=None, server_name=None):
        """A channel to its node. With neither argument, the administrator's."""
        if authorization is None and server_name is None:
            return self[0].channel
        options = [("grpc.ssl_target_name_override", server_name)] if server_name else []
        channel = self[0].open_channel(options, self._make_credentials(authorization))
        return self._resources.enter_context(channel)


def start_survivor(cluster):
    """Its catalog has no quorum. A plan is refused until the others have been missed."""
    cluster[0].start()
    wait_until(lambda: cluster.cli("recover", exit_code=None).returncode == 0, "a plan")


def to_json(message, *, with_defaults=True):
    return json_format.MessageToDict(
        message,
        always_print_fields_with_no_presence=with_defaults,
        preserving_proto_field_name=True,
    )


def find_messages(call):
    """The classes of the request and the response of a method such as "flotilla.v1.KV/Get"."""
    method = descriptor_pool.Default().FindMethodByName(call.replace("/", "."))
    return [
        message_factory.GetMessageClass(each) for each in (method.input_type, method.output_type)
    ]


def send(channel, call, request):
    response_class = find_messages(call)[1]
    reply = channel.unary_unary(f"/{call}")(request.SerializeToString(), timeout=30)
    return response_class.FromString(reply)


def _call(cluster, question):
    request = json_format.ParseDict(question["request"], find_messages(question["call"])[0]())
    channel = cluster.reach(question.get("authorization"), question.get("server_name"))
    try:
        return to_json(send(channel, question["call"], request))
    except grpc.RpcError as error:
        return {"error": get_reason(error)}


def _follow(cluster, selection):
    parsed = json_format.ParseDict(selection, feed_pb2.Selection())
    with Subscriber(cluster[0]) as subscriber:
        copy = subscriber.follow(**{field.name: value for field, value in parsed.ListFields()})
    # Shards come in any order.
    rows = sorted(copy.rows, key=lambda row: getattr(row, "key", b""))
    return {
        "rows": [to_json(row) for row in rows],
        "checkpoint": copy.checkpoint and copy.checkpoint.hex(),
    }


@contextlib.contextmanager
def run_etcd(keys):
    """Its cluster id follows from its peer address, so that is fixed. Nothing connects to it."""
    peer = f"http://{HOST}:1"
    flags = ["--initial-advertise-peer-urls", peer, "--initial-cluster", f"default={peer}"]
    with tempfile.TemporaryDirectory() as scratch, RealEtcd(Path(scratch), *flags) as etcd:
        etcd.start()
        with etcd.open_channel() as channel:
            for key in keys:
                Etcd(channel).put(key.encode(), b"value")
        yield etcd


def join_lines(lines):
    return "".join(f"{line}\n" * count for line, count in lines)


def run_command(cluster, words, folder, etcd=None, **options):
    key = cluster.directory / "witness.key"
    key.touch(mode=0o600)
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    key.write_bytes(WITNESS_KEY.private_bytes(*form, serialization.NoEncryption()))
    environment = cluster.admin_env | {"FLOTILLA_ENDPOINTS": cluster[0].address}
    for side in ("FROM_", "TO_"):
        environment |= {
            name.replace("_", f"_{side}", 1): value for name, value in cluster.admin_env.items()
        }
    places = {"address": cluster[0].address, "folder": folder, "key": key, "etcd": etcd}
    patience = [] if words[0] == "fence" else ["--timeout", "30s"]
    words = [word.format(**places) for word in words]
    return run_cli(*words, *patience, env=environment, **options).stdout


def _run(cluster, question, folder):
    words, stdin = question["command"], join_lines(question.get("lines", []))
    with run_etcd(question["etcd"]) if "etcd" in question else contextlib.nullcontext() as etcd:
        printed = run_command(cluster, words, folder, etcd and etcd.address, stdin=stdin)
    if not question["shows"]:
        return {"printed": None}
    return {"printed": json.loads(printed) if "json" in words else printed.splitlines()}


def _rewrite(value, left_out, path=""):
    if isinstance(value, dict):
        paths = {name: f"{path}.{name}".lstrip(".") for name in value}
        return {
            name: _rewrite(part, left_out, paths[name])
            for name, part in value.items()
            if not left_out.search(paths[name])
        }
    if isinstance(value, list):
        return [_rewrite(item, left_out, path) for item in value]
    if path.endswith("remaining_ms"):
        return round(int(value) / HOUR_MS) * HOUR_MS
    if isinstance(value, str) and len(value) > _MAX_SHOWN_CHARACTERS:
        return f"sha256 {hashlib.sha256(value.encode()).hexdigest()}"
    return value


def ask(cluster, question, folder):
    """The lasting parts of the answer, from a SampleCluster."""
    if "call" in question:
        answer = _call(cluster, question)
    elif "follow" in question:
        answer = _follow(cluster, question["follow"])
    else:
        answer = _run(cluster, question, folder)
    if "keeps" in question:
        return _rewrite(answer, re.compile(f"^(?!error$|{question['keeps']})"))
    return _rewrite(answer, _PASSING)


def omit_renewed(answer):
    return _rewrite(answer, _RENEWED)


def list_differences(answer, stored, path=""):
    """Fields that later releases have added are none."""
    if isinstance(answer, dict) and isinstance(stored, dict) and "error" not in answer:
        pairs = [(name, answer.get(name, "missing"), part) for name, part in stored.items()]
    elif isinstance(answer, list) and isinstance(stored, list) and len(answer) == len(stored):
        pairs = zip(itertools.count(), answer, stored)
    else:
        return [] if answer == stored else [f"{path} was {stored!r}, and is {answer!r}"]
    return [line for name, *pair in pairs for line in list_differences(*pair, f"{path}/{name}")]


def _list_command_line():
    page = run_cli("man").stdout.replace("\\-", "-")
    yield from (f"variable {name}" for name in re.findall(r"FLOTILLA_\w+", page))
    for heading, text in re.findall(r'(?ms)^\.S[HS] "?(.*?)"?$(.*?)(?=^\.S[HS] |\Z)', page):
        command = re.match(r"flotilla(?: [a-z][a-z-]*(?= |$))+", heading)
        owner = command[0] if command else "flotilla"
        yield f"command {owner}"
        for line in re.findall(r"(?m)^\.TP\n(\\fB-.*)", text):
            choices = re.search(r"\\fI([a-z0-9|-]+)\\fR", line)
            for flag in re.findall(r"\\fB(-[\w-]+)", line):
                yield f"flag {owner} {flag}"
                for choice in choices[1].split("|") if choices else []:
                    yield f"choice {owner} {flag} {choice}"


def _list_reasons():
    """From the source, since no program lists them."""

    def find(pattern, file):
        return re.findall(pattern, (ROOT / file).read_text())

    codes = dict(find(r"ROW\(([A-Z_]+), (\w+)\)", "groups/common/status.c"))
    for name, number in find(r"REASON_(\w+) = (\d+)", "groups/common/status.h"):
        yield f"reason {name} is stored as {number}"
        yield from [f"reason {name} has the code {codes[name]}"] if name in codes else []
    exit_codes = dict(find(r"(CLI_\w+) = (\d+)", "server/cli/failure.h"))
    for name, code in find(r'\{"(\w+)", (CLI_\w+)\}', "server/cli/failure.c"):
        yield f"reason {name} exits with {exit_codes[code]}"


def _list_pages(node):
    def get(path):
        login = {"Authorization": f"Bearer {_ADMIN_TOKEN}"} if node.http_tls else {}
        return ask_http(node, "GET", path, headers=login, tls=node.http_tls)

    for route in json.loads(get("/v1").body)["routes"]:
        yield "route {method} {path} calls {call}".format(**route)
    pages = ("/", "/healthz", "/readyz", "/metrics")
    yield from (f"route GET {page}" for page in pages if get(page).status != 404)
    yield from (
        f"metric {kind}" for kind in re.findall(r"# TYPE (.*)", get("/metrics").body.decode())
    )


def list_names(node):
    return {*_list_command_line(), *_list_reasons(), *_list_pages(node)}
