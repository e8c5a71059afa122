/* Takes what a core puts out, and checks that it is safe. */
#include "tests/unit/raft/cluster.h"

#include "base/macros.h"

static uint64_t find_stored_chain(const struct disk *disk, uint64_t index)
{
    if (index == disk->base.index) {
        return disk->base.chain;
    }
    assert_in_range(index, disk->base.index + 1, disk->base.index + disk->entries.count);
    return disk->entries.items[index - disk->base.index - 1]->chain;
}

static void check_promise(const struct disk *disk, const struct raft_message *message)
{
    bool votes = message->type == RAFT_VOTE || message->granted;
    if (message->type == RAFT_HELD) {
        assert_true(disk->hard_state.marked);
    }
    if (votes || message->type == RAFT_ACK || message->type == RAFT_HELD) {
        assert_int_equal(disk->hard_state.term, message->term);
    }
    if (votes) {
        assert_int_equal(disk->hard_state.voted_for,
                         message->granted ? message->to_replica_id : message->from_replica_id);
    }
    if (message->type == RAFT_ACK) {
        assert_int_equal(find_stored_chain(disk, message->index), message->chain);
    }
}

static void transmit(struct cluster *cluster, int from, const struct raft_message *message)
{
    check_promise(&cluster->nodes[from].disk, message);
    cluster->sent[message->type]++;
    cluster->sent_count++;
    int to = (int)message->to_node_id;
    if ((cluster->links[from][to].lost_types & TYPE(message->type)) != 0 ||
        rng_chance(&cluster->rng, cluster->loss_percent)) {
        return;
    }
    do {
        uint64_t max_delay_ms = cluster->max_delay_ms;
        if (cluster->loss_percent > 0 && rng_chance(&cluster->rng, 2)) {
            max_delay_ms = 2UL * ELECTION_MAX_MS;
        }
        uint64_t due_ms = cluster->now_ms + rng_between(&cluster->rng, 0, max_delay_ms);
        struct packet packet = {.from = from, .to = to, .type = message->type, .due_ms = due_ms};
        raft_message_encode(message, &packet.bytes);
        VECTOR_PUSH(&cluster->packets, packet);
    } while (rng_chance(&cluster->rng, cluster->repeat_percent));
}

static void check_status(struct cluster *cluster, int id)
{
    struct raft_status status = cluster_status(cluster, id);
    cluster->commit_index = MAX(cluster->commit_index, status.commit_index);
    while (cluster->leaders.count <= status.term) {
        VECTOR_PUSH(&cluster->leaders, 0);
    }
    if (status.role == RAFT_LEADER) {
        int *leader = &cluster->leaders.items[status.term];
        assert_true(*leader == 0 || *leader == id);
        *leader = id;
    }
    if (status.role != RAFT_LEADER || status.held_by_all_index == status.base_index) {
        return;
    }
    for (size_t i = 0; i < status.member_count; i++) {
        uint64_t other = raft_get_member(cluster->nodes[id].raft, i).member.node_id;
        const struct disk *disk = &cluster->nodes[other].disk;
        assert_true(status.held_by_all_index <= disk->base.index + disk->entries.count);
    }
}

static void check_committed(struct cluster *cluster, struct node *node,
                            const struct raft_entry *entry)
{
    assert_int_equal(entry->index, ++node->handed_index);
    if (!cluster->replicated) {
        assert_int_equal(find_stored_chain(&node->disk, entry->index), entry->chain);
    }
    if (entry->index > cluster->applied_chains.count) {
        VECTOR_PUSH(&cluster->applied_chains, entry->chain);
    }
    assert_int_equal(cluster->applied_chains.items[entry->index - 1], entry->chain);
}

void cluster_repeat_silences(struct cluster *cluster, int id)
{
    struct node *node = &cluster->nodes[id];
    uint64_t now_ms = cluster_read_clock(cluster, id);
    for (int other = A; other <= cluster->size; other++) {
        if (node->thinks_silent[other]) {
            raft_report_node(node->raft, now_ms, other, RAFT_NODE_SILENT, now_ms);
            node->next_tick_ms = cluster->now_ms;
        }
    }
}

void cluster_drain(struct cluster *cluster, int id)
{
    struct node *node = &cluster->nodes[id];
    struct raft_output out;
    raft_drain(node->raft, cluster_read_clock(cluster, id), &out);
    check_status(cluster, id);
    node->next_tick_ms = node_find_true_ms(node, out.next_tick_ms);
    if (out.write.number != 0) {
        struct unsynced_write write = {.write = out.write};
        for (size_t i = 0; i < out.write.entry_count; i++) {
            VECTOR_PUSH(&write.entries, raft_entry_retain(out.write.entries[i]));
        }
        VECTOR_PUSH(&node->disk.unsynced, write);
    }
    for (size_t i = 0; i < out.message_count; i++) {
        transmit(cluster, id, &out.messages[i]);
    }
    for (size_t i = 0; i < out.committed_count; i++) {
        check_committed(cluster, node, out.committed[i]);
    }
    if (out.fetch.first_index != 0) {
        assert_int_equal(node->fetch.first_index, 0);
        node->fetch = out.fetch;
    }
    if (out.read_number > node->ready_number) {
        assert_true(out.read_number <= node->read_floors.count);
        assert_true(out.read_index >= node->read_floors.items[out.read_number - 1]);
        node->ready_number = out.read_number;
        node->ready_index = out.read_index;
    }
    if (out.config_changed) {
        cluster_repeat_silences(cluster, id);
    }
}
