"""What the makers of tests/formats share: gathering questions, and storing answers and data."""

import json
import shutil
import tarfile
from pathlib import Path

from harness.feed import Subscriber, feed_pb2
from harness.samples import ask, find_messages, run_command, send, to_json
from harness.stubs import ROOT

# RocksDB puts the host's name into its files.
NAMELESS = ["unshare", "--map-root-user", "--uts", "sh", "-c", 'hostname sample && exec "$@"', "-"]


class Sampler:
    """Changes the node at once, and gathers questions for the end."""

    def __init__(self, cluster, folder):
        self.cluster, self.folder = cluster, folder
        self.reads, self.writes = [], []

    @staticmethod
    def _build(method, fields):
        call = method if "." in method else f"flotilla.v1.{method}"
        return call, find_messages(call)[0](**fields)

    def do(self, method, authorization=None, server_name=None, **fields):
        return send(self.cluster.reach(authorization, server_name), *self._build(method, fields))

    def run(self, *words, **options):
        return run_command(self.cluster, words, self.folder, **options)

    def make_question(self, method, error=None, **fields):
        own = ("authorization", "server_name", "keeps")
        extras = {key: value for key in own if (value := fields.pop(key, None))}
        call, request = self._build(method, fields)
        question = {"call": call, "request": to_json(request, with_defaults=False), "error": error}
        return question | extras

    def read(self, method, **fields):
        """A restored backup must give the same answer."""
        self.reads.append(self.make_question(method, **fields) | {"in_backup": True})

    def recall(self, method, **fields):
        """For what a backup lacks."""
        self.reads.append(self.make_question(method, **fields))

    def follow(self, **fields):
        self.reads.append({"follow": to_json(feed_pb2.Selection(**fields), with_defaults=False)})

    def repeat(self, method, **fields):
        """Makes a write that has a request id, now and at the end."""
        self.writes.append(self.make_question(method, **fields))
        return self.do(method, **fields)

    def take_cursor(self, **selection):
        with Subscriber(self.cluster[0]) as subscriber:
            return subscriber.follow(**selection).selection.cursor

    def turn_page(self, method, keeps=None, **fields):
        """Asks for the second item of a list."""
        token = self.do(method, page_size=1, **fields).next_page_token
        assert token, method
        self.recall(method, page_size=1, page_token=token, keeps=keeps, **fields)

    def store_answers(self, name):
        used = shutil.copytree(self.folder, self.cluster.directory / "used")
        with (self.folder / name).open("w") as file:
            for question in self.reads + self.writes:
                answer = ask(self.cluster, question, used)
                assert answer.get("error") == question.pop("error", None), (question, answer)
                print(json.dumps(question | {"answer": answer}, separators=",:"), file=file)


def store_directory(node, file):
    """As a crash would leave it, but for what RocksDB writes only for people."""

    def make_anonymous(entry):
        if Path(entry.name).name.startswith(("LOG", "OPTIONS")):
            return None
        entry.uid = entry.gid = entry.mtime = 0
        entry.uname = entry.gname = ""
        return entry

    node.pause()
    with tarfile.open(file, "w:xz") as archive:
        archive.add(node.data_dir, ".", filter=make_anonymous)
    node.resume()
    with tarfile.open(file) as archive:
        for entry in filter(tarfile.TarInfo.isfile, archive):
            content = archive.extractfile(entry).read()
            assert bytes(node.data_dir.parent) not in content and bytes(ROOT) not in content
