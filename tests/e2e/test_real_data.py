"""This machine's Debian package index goes in, and comes out the same after a restart."""

import pytest

from harness import admin_pb2, kv_pb2, log_pb2, read_keys, read_records
from harness.packages import read_package_index

BATCH_SIZE = 500


@pytest.mark.slow
def test_the_package_index_is_read_back_from_another_node_after_a_restart(make_cluster):
    packages = read_package_index()
    names = list(packages)
    batches = [names[i : i + BATCH_SIZE] for i in range(0, len(names), BATCH_SIZE)]
    cluster = make_cluster()
    cluster.create_keyspace("packages", hashed=True, shards=16)
    cluster.create_group("packages")

    for batch in batches:
        operations = [{"put": {"key": name, "value": packages[name]}} for name in batch]
        request = kv_pb2.BatchRequest(keyspace="packages", operations=operations)
        results = cluster[0].kv.Batch(request).results
        assert [result.WhichOneof("kind") for result in results] == ["put"] * len(batch)
    proposals = (
        log_pb2.ProposeStreamRequest(
            proposal={"group": "packages", "records": [packages[name] for name in batch]}
        )
        for batch in batches
    )
    responses = list(cluster[0].log.ProposeStream(proposals))
    assert responses[-1].appended.next_offset == len(packages)

    cluster.restart()

    # Plain booleans, since pytest would take minutes to describe a difference of this size.
    keys_are_equal = read_keys(cluster[1], "packages") == packages
    assert keys_are_equal
    records_are_equal = read_records(cluster[2], "packages") == list(packages.values())
    assert records_are_equal
    shards = cluster[1].admin.GetKeyspace(admin_pb2.GetKeyspaceRequest(name="packages")).shards
    assert len(shards) == 16
    for shard in shards:
        assert shard.group.item_count == pytest.approx(len(packages) / 16, rel=0.2)
