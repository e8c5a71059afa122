/* Makes a test's group, and starts, stops and parts its nodes. */
#include "tests/unit/raft/cluster.h"

#include "base/checksum.h"
#include "base/macros.h"

enum { START_MS = 50000, MILLION = 1000 * 1000 };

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
        .max_held_bytes = 2 * KIB,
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

void cluster_make_replicated(struct cluster *cluster)
{
    cluster->replicated = true;
    for (int id = A; id <= cluster->size; id++) {
        cluster_crash(cluster, id);
        cluster_start(cluster, id);
    }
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

uint64_t node_find_true_ms(const struct node *node, uint64_t clock_ms)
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
    cluster->nodes[id].disk.hard_state =
        (struct raft_hard_state){.term = 1, .voted_for = A + REPLICA_ID_OFFSET};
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
        .replicated = cluster->replicated,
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
