/* What a test asks of a replica: writes, reads and changes of configuration. */
#include "tests/unit/raft/cluster.h"

#include "base/checksum.h"
#include "base/macros.h"

enum raft_result cluster_try_propose(struct cluster *cluster, int id, size_t size)
{
    uint64_t words[128];
    assert_true(size <= sizeof(words));
    for (size_t i = 0; i * sizeof(words[0]) < size; i++) {
        words[i] = rng_next(&cluster->rng);
    }
    struct raft_proposal proposal = {.kind = RAFT_ENTRY_COMMAND, .body = slice_make(words, size)};
    proposal.body_crc = checksum_crc32c(proposal.body);
    uint64_t index = 0;
    return raft_propose(cluster->nodes[id].raft, cluster_read_clock(cluster, id), &proposal,
                        &index);
}

uint64_t cluster_write(struct cluster *cluster, int id)
{
    assert_int_equal(cluster_try_propose(cluster, id, 100), RAFT_OK);
    uint64_t index = cluster_status(cluster, id).last_index;
    cluster_settle(cluster);
    return index;
}

void cluster_campaign(struct cluster *cluster, int id)
{
    assert_int_equal(raft_campaign(cluster->nodes[id].raft, cluster_read_clock(cluster, id)),
                     RAFT_OK);
    cluster_settle(cluster);
}

void cluster_read(struct cluster *cluster, int id)
{
    struct node *node = &cluster->nodes[id];
    node->read_number = raft_request_read(node->raft, cluster_read_clock(cluster, id));
    if (node->read_number > node->read_floors.count) {
        VECTOR_PUSH(&node->read_floors, 0);
    }
    assert_int_equal(node->read_number, node->read_floors.count);
    node->read_floors.items[node->read_number - 1] = cluster->commit_index;
}

bool cluster_is_read_ready(const struct cluster *cluster, int id)
{
    return cluster->nodes[id].ready_number >= cluster->nodes[id].read_number;
}

bool cluster_read_under_lease(struct cluster *cluster, int id)
{
    uint64_t index = 0;
    if (!raft_read_under_lease(cluster->nodes[id].raft, cluster_read_clock(cluster, id), &index)) {
        return false;
    }
    assert_true(index >= cluster->commit_index);
    return true;
}

enum standing find_standing(const struct raft_config *config, int id)
{
    const struct raft_member *member = raft_config_find_node(config, id);
    if (member == NULL) {
        return ABSENT;
    }
    return member->voter ? VOTER : LEARNER;
}

/* Frees `config`. */
static enum raft_result propose_config(struct cluster *cluster, int id, struct raft_config *config)
{
    enum raft_result result =
        raft_propose_config(cluster->nodes[id].raft, cluster_read_clock(cluster, id), config, 1, 0);
    free(config);
    return result;
}

enum raft_result cluster_try_change(struct cluster *cluster, int leader, int id,
                                    enum standing standing)
{
    const struct raft_config *before = raft_get_config(cluster->nodes[leader].raft);
    struct raft_config *config = raft_config_copy(before, 1);
    config->member_count = 0;
    for (size_t i = 0; i < before->member_count; i++) {
        if (before->members[i].node_id != (uint64_t)id) {
            config->members[config->member_count++] = before->members[i];
        }
    }
    if (standing != ABSENT) {
        uint64_t replica_id = id + REPLICA_ID_OFFSET;
        config->members[config->member_count++] =
            (struct raft_member){replica_id, id, standing == VOTER};
        config->next_replica_id = MAX(config->next_replica_id, replica_id + 1);
    }
    return propose_config(cluster, leader, config);
}

void cluster_change(struct cluster *cluster, int leader, int id, enum standing standing)
{
    assert_int_equal(cluster_try_change(cluster, leader, id, standing), RAFT_OK);
    cluster_settle(cluster);
}

enum raft_result cluster_try_timing(struct cluster *cluster, int leader, struct raft_timing timing)
{
    struct raft_config *config = raft_config_copy(raft_get_config(cluster->nodes[leader].raft), 0);
    timing.generation = config->timing.generation + 1;
    config->timing = timing;
    return propose_config(cluster, leader, config);
}

enum raft_result cluster_inject(struct cluster *cluster, int from, int to,
                                struct raft_message message)
{
    message.from_replica_id = from + REPLICA_ID_OFFSET;
    message.to_replica_id = to + REPLICA_ID_OFFSET;
    return raft_receive(cluster->nodes[to].raft, cluster_read_clock(cluster, to), from, &message);
}
