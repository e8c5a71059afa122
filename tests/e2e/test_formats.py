"""What each release has stored opens whole, and the names that it offered are still there."""

import json
import shutil
import tarfile

import pytest

from harness import ROOT, run_cli
from harness.samples import SampleCluster, ask, list_differences, list_names, omit_renewed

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


def read_questions(folder):
    return [json.loads(line) for line in (folder / "answers.jsonl").read_text().splitlines()]


@each_release
def test_a_released_directory_opens_whole_and_honours_what_it_handed_out(lone, folder):
    used = shutil.copytree(folder, lone.directory / "used")
    with tarfile.open(folder / "directory.tar.xz") as archive:
        archive.extractall(lone[0].data_dir)
    run_cli("inspect", "--data-dir", lone[0].data_dir)
    start(lone)
    for question in read_questions(folder):
        stored = question.pop("answer")
        assert list_differences(ask(lone, question, used), stored) == [], question


@each_release
def test_a_released_backup_is_restored_whole(lone, folder):
    run_cli("restore", folder / "cluster.backup", "--data-dir", lone[0].data_dir, "--name", "n1")
    start(lone)
    for question in read_questions(folder):
        if question.get("in_backup"):
            stored = omit_renewed(question.pop("answer"))
            assert list_differences(ask(lone, question, None), stored) == [], question


@each_release
def test_every_released_name_is_still_there(cluster, folder):
    assert set((folder / "names.txt").read_text().splitlines()) - list_names(cluster[0]) == set()
