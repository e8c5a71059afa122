"""What each release has stored opens whole, and the names that it offered are still there."""

import json
import shutil
import tarfile

import pytest

from harness import ROOT, refused, run_cli
from harness.samples import (
    SampleCluster,
    ask,
    find_messages,
    list_differences,
    list_names,
    omit_renewed,
    send,
    start_survivor,
)
from test_startup import crc32c

FOLDERS = sorted(ROOT.glob("tests/formats/*/"))
assert FOLDERS, "tests/formats has lost its samples"
each_release = pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)


@pytest.fixture
def lone(tmp_path):
    """A node that has not been started."""
    with SampleCluster(tmp_path) as cluster:
        yield cluster


def start(cluster):
    """The report has every group apply all that it holds, and check its stored log."""
    cluster.start()
    cluster.cli("safety")


def read_questions(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


def unpack(cluster, file):
    with tarfile.open(file) as archive:
        archive.extractall(cluster[0].data_dir)
    run_cli("inspect", "--data-dir", cluster[0].data_dir)


def check_answers(cluster, file):
    used = shutil.copytree(file.parent, cluster.directory / "used")
    for question in read_questions(file):
        stored = question.pop("answer")
        assert list_differences(ask(cluster, question, used), stored) == [], question


@each_release
def test_a_released_directory_opens_whole_and_honours_what_it_handed_out(lone, folder):
    unpack(lone, folder / "directory.tar.xz")
    start(lone)
    check_answers(lone, folder / "answers.jsonl")


@each_release
def test_a_released_survivor_is_recovered_with_its_receipts(lone, folder):
    unpack(lone, folder / "survivor.tar.xz")
    start_survivor(lone)
    check_answers(lone, folder / "survivor.jsonl")


@each_release
def test_a_released_backup_is_restored_whole(lone, folder):
    run_cli("restore", folder / "cluster.backup", "--data-dir", lone[0].data_dir, "--name", "n1")
    start(lone)
    for question in read_questions(folder / "answers.jsonl"):
        if question.get("in_backup"):
            stored = omit_renewed(question.pop("answer"))
            assert list_differences(ask(lone, question, None), stored) == [], question


@each_release
def test_every_released_name_is_still_there(cluster, folder):
    assert set((folder / "names.txt").read_text().splitlines()) - list_names(cluster[0]) == set()


def test_a_later_releases_page_token_or_position_is_refused(cluster):
    token = b"\2later" + crc32c(b"\2later").to_bytes(4, "big")
    for call, fields in {
        "KV/Scan": {"page_token": token},
        "KV/Delete": {"prefix": b"k", "page_token": token},
        "Backup/ReadBackup": {
            "kind": "SOURCE_KIND_KEYSPACE",
            "name": "default",
            "position": b"\x08\2",
        },
    }.items():
        method = f"flotilla.v1.{call}"
        with refused("VERSION_UNSUPPORTED"):
            send(cluster[0].channel, method, find_messages(method)[0](**fields))


@pytest.mark.parametrize(
    ("file", "command"),
    [
        ("watch.cursor", ["watch", "--once", "--cursor-file"]),
        ("import.resume", ["import", "--resume-file"]),
    ],
)
def test_a_later_releases_file_is_refused_and_left_alone(cluster, tmp_path, file, command):
    later = (FOLDERS[0] / file).read_text().replace(" 1 ", " 99 ")
    (tmp_path / file).write_text(later)
    assert "VERSION_UNSUPPORTED" in cluster.cli(*command, tmp_path / file, exit_code=2).stderr
    assert (tmp_path / file).read_text() == later
