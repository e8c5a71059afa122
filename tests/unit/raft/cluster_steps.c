/* Plays the disks, the network and the passing of time. */
#include "tests/unit/raft/cluster.h"

#include "base/macros.h"

enum { MAX_ROUNDS_WITHOUT_TIME = 100000 };

static void store(struct disk *disk, const struct unsynced_write *unsynced)
{
    if (unsynced->write.has_hard_state) {
        disk->hard_state = unsynced->write.hard_state;
        disk->hard_state_writes++;
    }
    if (unsynced->write.truncate_through_index != 0) {
        assert_int_equal(unsynced->write.truncate_through_index,
                         disk->base.index + disk->entries.count);
        while (disk->base.index + disk->entries.count >= unsynced->entries.items[0]->index) {
            raft_entry_release(disk->entries.items[--disk->entries.count]);
        }
    }
    VECTOR_FOREACH (entry, &unsynced->entries) {
        assert_int_equal((*entry)->index, disk->base.index + disk->entries.count + 1);
        VECTOR_PUSH(&disk->entries, raft_entry_retain(*entry));
    }
}

void cluster_sync_one(struct cluster *cluster, int id)
{
    struct disk *disk = &cluster->nodes[id].disk;
    if (disk->unsynced.count == 0) {
        return;
    }
    struct unsynced_write oldest = disk->unsynced.items[0];
    memmove(disk->unsynced.items, disk->unsynced.items + 1,
            --disk->unsynced.count * sizeof(oldest));
    store(disk, &oldest);
    raft_entries_free(&oldest.entries);
    raft_report_durable(cluster->nodes[id].raft, cluster_read_clock(cluster, id),
                        oldest.write.number);
    cluster_drain(cluster, id);
}

void cluster_trim(struct cluster *cluster, int id)
{
    struct node *node = &cluster->nodes[id];
    struct disk *disk = &node->disk;
    uint64_t index = MIN(node->applied_index, cluster_status(cluster, id).durable_index);
    if (index <= disk->base.index || node->fetch.first_index != 0) {
        return;
    }
    size_t count = index - disk->base.index;
    const struct raft_entry *last = disk->entries.items[count - 1];
    disk->base = (struct raft_base){last->index, last->term, last->chain, last->clock_ms};
    disk->applied_index = index;
    free(disk->config);
    disk->config = raft_config_copy(raft_get_config_at(node->raft, index), 0);
    for (size_t i = 0; i < count; i++) {
        raft_entry_release(disk->entries.items[i]);
    }
    disk->entries.count -= count;
    memmove(disk->entries.items, disk->entries.items + count,
            disk->entries.count * sizeof(struct raft_entry *));
    raft_trim(node->raft, &disk->base);
}

static void answer_fetch(struct cluster *cluster, int id)
{
    struct node *node = &cluster->nodes[id];
    struct raft_fetch fetch = node->fetch;
    assert_true(fetch.first_index > node->disk.base.index);
    assert_true(fetch.last_index <= node->disk.base.index + node->disk.entries.count);
    struct raft_entries found = {.items = node->disk.entries.items +
                                          (fetch.first_index - node->disk.base.index - 1)};
    for (size_t bytes = 0;
         bytes < fetch.max_bytes && fetch.first_index + found.count <= fetch.last_index;) {
        bytes += found.items[found.count++]->body_size;
    }
    node->fetch = (struct raft_fetch){0};
    node->fetch_count++;
    raft_supply_entries(node->raft, cluster_read_clock(cluster, id), &found);
}

bool cluster_send_snapshot(struct cluster *cluster, int from, int to)
{
    const struct disk *source = &cluster->nodes[from].disk;
    struct node *node = &cluster->nodes[to];
    if (node->raft == NULL || cluster->links[from][to].lost_types != 0 ||
        raft_holds_committed(node->raft, source->base.index, source->base.term)) {
        return false;
    }
    struct raft_status status = cluster_status(cluster, to);
    uint64_t term = MAX(status.term, cluster_status(cluster, from).term);
    struct node before = *node;
    cluster_crash(cluster, to);
    raft_entries_free(&node->disk.entries);
    free(node->disk.config);
    node->disk = (struct disk){
        .config = raft_config_copy(source->config, 0),
        .base = source->base,
        .hard_state = {term, term == status.term ? status.voted_for : 0, source->base.index,
                       status.suspended},
        .applied_index = source->base.index,
    };
    node->snapshots_installed = before.snapshots_installed + 1;
    memcpy(node->thinks_silent, before.thinks_silent, sizeof(node->thinks_silent));
    cluster_start(cluster, to);
    cluster_repeat_silences(cluster, to);
    return true;
}

static bool send_snapshots(struct cluster *cluster, int id)
{
    bool sent = false;
    for (size_t i = 0; i < cluster_status(cluster, id).member_count; i++) {
        struct raft_member_status status = raft_get_member(cluster->nodes[id].raft, i);
        if (status.needs_snapshot) {
            sent |= cluster_send_snapshot(cluster, id, (int)status.member.node_id);
        }
    }
    return sent;
}

/* Returns whether there was anything to do. */
static bool serve_node(struct cluster *cluster, int id)
{
    struct node *node = &cluster->nodes[id];
    if (node->raft == NULL) {
        return false;
    }
    if (!node->holds_syncs && node->disk.unsynced.count > 0) {
        cluster_sync_one(cluster, id);
        return true;
    }
    if (!node->holds_fetches && node->fetch.first_index != 0) {
        answer_fetch(cluster, id);
    } else if (!node->holds_applies && node->applied_index < node->handed_index) {
        node->applied_index = node->handed_index;
        raft_report_applied(node->raft, node->applied_index);
    } else if (node->next_tick_ms <= cluster->now_ms) {
        raft_tick(node->raft, cluster_read_clock(cluster, id));
    } else {
        return !cluster->holds_snapshots && send_snapshots(cluster, id);
    }
    cluster_drain(cluster, id);
    return true;
}

static void deliver(struct cluster *cluster, const struct packet *packet)
{
    struct node *node = &cluster->nodes[packet->to];
    if (node->raft == NULL) {
        return;
    }
    struct arena scratch = {0};
    struct raft_entries entries = {0};
    struct raft_message message;
    assert_int_equal(
        raft_message_decode(buffer_slice(&packet->bytes), &scratch, &message, &entries),
        RAFT_DECODED);
    assert_int_equal(
        raft_receive(node->raft, cluster_read_clock(cluster, packet->to), packet->from, &message),
        RAFT_OK);
    node->entries_received += entries.count;
    raft_entries_free(&entries);
    arena_free(&scratch);
}

static bool is_held(const struct cluster *cluster, const struct packet *packet)
{
    return (cluster->links[packet->from][packet->to].held_types & TYPE(packet->type)) != 0;
}

/* A node takes all that has come for it before it drains, as on a real loop. */
static bool deliver_due(struct cluster *cluster)
{
    bool received[MAX_NODES + 1] = {false};
    size_t kept = 0;
    VECTOR_FOREACH (packet, &cluster->packets) {
        if (packet->due_ms > cluster->now_ms || is_held(cluster, packet)) {
            cluster->packets.items[kept++] = *packet;
        } else {
            deliver(cluster, packet);
            received[packet->to] = true;
            buffer_free(&packet->bytes);
        }
    }
    bool delivered = kept < cluster->packets.count;
    cluster->packets.count = kept;
    for (int id = A; id <= cluster->size; id++) {
        if (received[id] && cluster->nodes[id].raft != NULL) {
            cluster_drain(cluster, id);
        }
    }
    return delivered;
}

void cluster_settle(struct cluster *cluster)
{
    for (int id = A; id <= cluster->size; id++) {
        if (cluster->nodes[id].raft != NULL) {
            cluster_drain(cluster, id);
        }
    }
    bool busy = true;
    for (int round = 0; busy; round++) {
        assert_true(round < MAX_ROUNDS_WITHOUT_TIME);
        busy = deliver_due(cluster);
        for (int id = A; id <= cluster->size; id++) {
            busy |= serve_node(cluster, id);
        }
    }
}

static uint64_t find_next_event_ms(const struct cluster *cluster)
{
    uint64_t next_ms = RAFT_NEVER;
    for (int id = A; id <= cluster->size; id++) {
        if (cluster->nodes[id].raft != NULL) {
            next_ms = MIN(next_ms, cluster->nodes[id].next_tick_ms);
        }
    }
    VECTOR_FOREACH (packet, &cluster->packets) {
        if (!is_held(cluster, packet)) {
            next_ms = MIN(next_ms, packet->due_ms);
        }
    }
    return next_ms;
}

void cluster_run(struct cluster *cluster, uint64_t duration_ms)
{
    uint64_t end_ms = cluster->now_ms + duration_ms;
    cluster_settle(cluster);
    while (cluster->now_ms < end_ms) {
        uint64_t next_ms = find_next_event_ms(cluster);
        cluster->now_ms = MIN(next_ms, end_ms);
        cluster_settle(cluster);
    }
}

int cluster_await_leader(struct cluster *cluster, int except, uint64_t limit_ms)
{
    for (uint64_t waited_ms = 0; waited_ms < limit_ms; waited_ms += 10) {
        cluster_run(cluster, 10);
        for (int id = A; id <= cluster->size; id++) {
            if (id != except && cluster->nodes[id].raft != NULL &&
                cluster_status(cluster, id).role == RAFT_LEADER) {
                return id;
            }
        }
    }
    fail_msg("no leader was elected in time");
    return 0;
}
