"""Runs the Go program of tests/etcd: the differential test, and clientv3 with its recipes."""

import itertools
import os
import subprocess
import time

import pytest

from harness import ROOT
from harness.etcd_programs import make_tenant, run_etcd, run_process

pytestmark = pytest.mark.etcd

CLIENTS = ROOT / "build-go/etcd-clients"
BUDGET_S = int(os.environ.get("BUDGET_SECONDS", "0"))


@pytest.mark.timeout(BUDGET_S + 300)
def test_random_calls_get_the_answers_of_etcd(make_cluster, tmp_path):
    end = time.monotonic() + BUDGET_S
    for seed in itertools.count(int(os.environ.get("SEED", "1"))):
        with run_etcd(tmp_path / str(seed)) as model:
            cluster = make_cluster()
            ours = [node.address for node in make_tenant(cluster)]
            with run_process(CLIENTS, f"-seed={seed}", "compare", model, *ours) as comparison:
                assert comparison.wait() == 0, f"seed {seed} failed"
            cluster.stop()
        if time.monotonic() > end:
            break


def test_locks_elections_and_stm_hold_while_the_leader_is_killed(make_cluster):
    cluster = make_cluster()
    leader = make_tenant(cluster)[0]
    command = [CLIENTS, "recipes", *(node.address for node in cluster.nodes)]
    with run_process(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as recipes:
        assert recipes.stdout.readline() == "under way\n"
        leader.kill()
        assert recipes.communicate("\n")[0] == "all recipes held\n"
        assert recipes.returncode == 0
