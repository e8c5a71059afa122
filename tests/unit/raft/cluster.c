/* Plays the host for each replica of a test's group. */
#include "tests/unit/raft/cluster.h"

#include "base/checksum.h"
#include "base/macros.h"

enum { MAX_ROUNDS_WITHOUT_TIME = 100000, START_MS = 50000, MILLION = 1000 * 1000 };

struct raft_entry *make_entry(const struct raft_entry *previous, uint64_t term, struct slice body)
{
    const struct raft_entry header = {
        .kind = RAFT_ENTRY_COMMAND,
        .body_crc = checksum_crc32c(body),
        .index = previous == NULL ? 1 : previous->index + 1,
        .term = term,
        .previous_chain = previous == NULL ? 0 : previous->chain,
    };
    return raft_entry_create(&header, body);
}

static struct raft_config *create_origin(int voters, int learners, struct raft_timing timing)
{
    int size = voters + learners;
    const struct raft_config empty = {.next_replica_id = size + 1 + REPLICA_ID_OFFSET,
                                      .timing = timing};
    struct raft_config *origin = raft_config_copy(&empty, size);
    for (int id = A; id <= size; id++) {
        origin->members[origin->member_count++] =
            (struct raft_member){id + REPLICA_ID_OFFSET, id, id <= voters};
    }
    return origin;
}

struct cluster *cluster_create_timed(int voters, int learners, uint64_t seed,
                                     struct raft_timing timing)
{
    struct cluster *cluster = ALLOC(struct cluster);
    cluster->tuning = (struct raft_tuning){
        .quiet_after_ms = QUIET_AFTER_MS,
        .window_bytes = 8 * KIB,
        .window_entries = 32,
        .max_append_bytes = 2 * KIB,
        .max_unapplied_bytes = 32 * KIB,
        .max_unsynced_bytes = 4 * KIB,
        .max_apply_bytes = 2 * KIB,
        .max_cached_bytes = 2 * KIB,
    };
    cluster->rng.state = seed;
    cluster->now_ms = START_MS;
    cluster->origin = create_origin(voters, learners, timing);
    for (int i = 0; i < voters + learners; i++) {
        cluster_add_node(cluster);
    }
    return cluster;
}

struct cluster *cluster_create(int voters, int learners, uint64_t seed)
{
    const struct raft_timing timing = {1, HEARTBEAT_MS, ELECTION_MIN_MS, ELECTION_MAX_MS, 0};
    return cluster_create_timed(voters, learners, seed, timing);
}

struct cluster *cluster_create_led(int voters, int learners)
{
    struct cluster *cluster = cluster_create(voters, learners, 1);
    raft_lead_first_term(cluster->nodes[A].raft, cluster->now_ms);
    cluster_settle(cluster);
    assert_int_equal(cluster->nodes[cluster->size].applied_index, 1);
    return cluster;
}

struct cluster *cluster_create_quiet(int voters, int learners)
{
    struct cluster *cluster = cluster_create_led(voters, learners);
    cluster_run(cluster, QUIET_AFTER_MS + HEARTBEAT_MS);
    assert_true(cluster_is_quiet(cluster));
    return cluster;
}

void cluster_destroy(struct cluster *cluster)
{
    for (int id = A; id <= cluster->size; id++) {
        cluster_crash(cluster, id);
        raft_entries_free(&cluster->nodes[id].disk.entries);
        free(cluster->nodes[id].disk.config);
    }
    free(cluster->origin);
    VECTOR_FOREACH (packet, &cluster->packets) {
        buffer_free(&packet->bytes);
    }
    VECTOR_FREE(&cluster->packets);
    VECTOR_FREE(&cluster->applied_chains);
    VECTOR_FREE(&cluster->leaders);
    free(cluster);
}

uint64_t cluster_read_clock(const struct cluster *cluster, int id)
{
    uint64_t rate = (uint64_t)(MILLION + cluster->nodes[id].drift_ppm);
    return START_MS + (cluster->now_ms - START_MS) * rate / MILLION;
}

/* When the node's clock will show `clock_ms`. */
static uint64_t find_true_ms(const struct node *node, uint64_t clock_ms)
{
    uint64_t rate = (uint64_t)(MILLION + node->drift_ppm);
    return clock_ms == RAFT_NEVER ? RAFT_NEVER
                                  : START_MS + ((clock_ms - START_MS) * MILLION + rate - 1) / rate;
}

int cluster_add_node(struct cluster *cluster)
{
    int id = ++cluster->size;
    assert_true(id <= MAX_NODES);
    cluster->nodes[id].disk.config = raft_config_copy(cluster->origin, 0);
    cluster->nodes[id].disk.hard_state = (struct raft_hard_state){1, A + REPLICA_ID_OFFSET, 0};
    cluster_start(cluster, id);
    return id;
}

void cluster_start(struct cluster *cluster, int id)
{
    struct node *node = &cluster->nodes[id];
    const struct raft_options options = {
        .tuning = &cluster->tuning,
        .replica_id = id + REPLICA_ID_OFFSET,
        .seed = rng_next(&cluster->rng),
        .config = node->disk.config,
        .base = node->disk.base,
        .hard_state = node->disk.hard_state,
        .applied_index = node->disk.applied_index,
    };
    node->raft = raft_create(&options);
    VECTOR_FOREACH (entry, &node->disk.entries) {
        assert_true(raft_restore_entry(node->raft, *entry));
    }
    assert_true(raft_start(node->raft, cluster_read_clock(cluster, id)));
    node->handed_index = node->applied_index = options.applied_index;
    cluster_drain(cluster, id);
}

void cluster_crash(struct cluster *cluster, int id)
{
    struct node *node = &cluster->nodes[id];
    if (node->raft != NULL) {
        raft_destroy(node->raft);
    }
    VECTOR_FOREACH (write, &node->disk.unsynced) {
        raft_entries_free(&write->entries);
    }
    VECTOR_FREE(&node->disk.unsynced);
    VECTOR_FREE(&node->read_floors);
    *node = (struct node){.disk = node->disk, .drift_ppm = node->drift_ppm};
}

void cluster_cut(struct cluster *cluster, int one, int other)
{
    cluster->links[one][other].lost_types = ALL_TYPES;
    cluster->links[other][one].lost_types = ALL_TYPES;
}

void cluster_isolate(struct cluster *cluster, int id)
{
    for (int other = A; other <= cluster->size; other++) {
        cluster_cut(cluster, id, other);
    }
}

void cluster_heal(struct cluster *cluster)
{
    memset(cluster->links, 0, sizeof(cluster->links));
}

void cluster_report(struct cluster *cluster, int to, int about, enum raft_node_event event)
{
    if (cluster->nodes[to].raft != NULL) {
        cluster->nodes[to].thinks_silent[about] = event == RAFT_NODE_SILENT;
        uint64_t now_ms = cluster_read_clock(cluster, to);
        raft_report_node(cluster->nodes[to].raft, now_ms, about, event, now_ms);
        cluster_drain(cluster, to);
    }
}

void cluster_report_to_all(struct cluster *cluster, int about, enum raft_node_event event)
{
    for (int id = A; id <= cluster->size; id++) {
        cluster_report(cluster, id, about, event);
    }
}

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
    if (votes || message->type == RAFT_ACK) {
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

bool cluster_read_under_lease(struct cluster *cluster, int id)
{
    uint64_t index = 0;
    if (!raft_read_under_lease(cluster->nodes[id].raft, cluster_read_clock(cluster, id), &index)) {
        return false;
    }
    assert_true(index >= cluster->commit_index);
    return true;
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
    assert_int_equal(find_stored_chain(&node->disk, entry->index), entry->chain);
    if (entry->index > cluster->applied_chains.count) {
        VECTOR_PUSH(&cluster->applied_chains, entry->chain);
    }
    assert_int_equal(cluster->applied_chains.items[entry->index - 1], entry->chain);
}

static void repeat_silences(struct cluster *cluster, int id)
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
    node->next_tick_ms = find_true_ms(node, out.next_tick_ms);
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
        repeat_silences(cluster, id);
    }
}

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
        .hard_state = {term, term == status.term ? status.voted_for : 0, source->base.index},
        .applied_index = source->base.index,
    };
    node->snapshots_installed = before.snapshots_installed + 1;
    memcpy(node->thinks_silent, before.thinks_silent, sizeof(node->thinks_silent));
    cluster_start(cluster, to);
    repeat_silences(cluster, to);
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

void cluster_trim(struct cluster *cluster, int id)
{
    struct node *node = &cluster->nodes[id];
    struct disk *disk = &node->disk;
    uint64_t index = node->applied_index;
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

enum raft_result cluster_inject(struct cluster *cluster, int from, int to,
                                struct raft_message message)
{
    message.from_replica_id = from + REPLICA_ID_OFFSET;
    message.to_replica_id = to + REPLICA_ID_OFFSET;
    return raft_receive(cluster->nodes[to].raft, cluster_read_clock(cluster, to), from, &message);
}

struct raft_status cluster_status(const struct cluster *cluster, int id)
{
    return raft_get_status(cluster->nodes[id].raft);
}

struct raft_member_status cluster_member(const struct cluster *cluster, int leader, int id)
{
    const struct raft *raft = cluster->nodes[leader].raft;
    const struct raft_config *config = raft_get_config(raft);
    const struct raft_member *member = raft_config_find_node(config, id);
    assert_non_null(member);
    return raft_get_member(raft, member - config->members);
}

bool cluster_is_quiet(const struct cluster *cluster)
{
    for (int id = A; id <= cluster->size; id++) {
        if (cluster->nodes[id].raft != NULL && cluster->nodes[id].next_tick_ms != RAFT_NEVER) {
            return false;
        }
    }
    return true;
}
