/* Shakes groups of every shape with seeded faults while the cluster checks safety, then mends
 * everything and expects progress and quiet. RAFT_SEED and RAFT_SEED_COUNT choose the runs. */
#include "tests/unit/raft/cluster.h"

enum { DEFAULT_SEED_COUNT = 60, STEPS = 500, DRIFT_PPM = 100000 };

static int pick_node(struct cluster *cluster)
{
    return (int)rng_between(&cluster->rng, A, cluster->size);
}

/* One in four allows no lease. */
static struct raft_timing pick_timing(struct rng *rng)
{
    uint64_t heartbeat_ms = rng_between(rng, HEARTBEAT_MS / 2, 4UL * HEARTBEAT_MS);
    uint64_t election_min_ms = heartbeat_ms * rng_between(rng, 4, 8);
    return (struct raft_timing){1, heartbeat_ms, election_min_ms, 2 * election_min_ms,
                                rng_chance(rng, 25) ? 0 : DRIFT_PPM};
}

static size_t count_voters(const struct raft_config *config)
{
    size_t count = 0;
    for (size_t i = 0; i < config->member_count; i++) {
        count += config->members[i].voter;
    }
    return count;
}

/* It need not be wise: nobody waits for a learner to catch up. */
static void change_config(struct cluster *cluster, int leader)
{
    struct rng *rng = &cluster->rng;
    const struct raft_config *config = raft_get_config(cluster->nodes[leader].raft);
    int id = pick_node(cluster);
    enum standing standing = find_standing(config, id);
    size_t min_voters = cluster->replicated ? RAFT_MIN_REPLICATED_VOTERS : 1;
    int newcomer = (int)config->next_replica_id - REPLICA_ID_OFFSET;
    if (rng_chance(rng, 20)) {
        cluster_try_timing(cluster, leader, pick_timing(rng));
    } else if (newcomer <= MAX_NODES && rng_chance(rng, 15)) {
        cluster_try_change(cluster, leader, newcomer, LEARNER);
    } else if (standing == LEARNER) {
        cluster_try_change(cluster, leader, id, rng_chance(rng, 10) ? ABSENT : VOTER);
    } else if (standing == VOTER && count_voters(config) > min_voters && rng_chance(rng, 50)) {
        cluster_try_change(cluster, leader, id, rng_chance(rng, 25) ? ABSENT : LEARNER);
    }
}

/* As in the product, a replica is made only once its addition has committed. */
static void create_added_replicas(struct cluster *cluster)
{
    for (int id = A; id <= cluster->size; id++) {
        const struct raft *raft = cluster->nodes[id].raft;
        if (raft == NULL) {
            continue;
        }
        const struct raft_config *committed =
            raft_get_config_at(raft, raft_get_status(raft).commit_index);
        while ((int)committed->next_replica_id - REPLICA_ID_OFFSET > cluster->size + 1) {
            cluster_add_node(cluster);
        }
    }
}

static void send_request(struct cluster *cluster, int id)
{
    struct rng *rng = &cluster->rng;
    struct raft *raft = cluster->nodes[id].raft;
    uint64_t now_ms = cluster_read_clock(cluster, id);
    uint64_t choice = rng_below(rng, 100);
    if (choice < 45) {
        for (uint64_t count = rng_between(rng, 1, 12); count > 0; count--) {
            cluster_try_propose(cluster, id, rng_between(rng, 1, 600));
        }
    } else if (choice < 65) {
        change_config(cluster, id);
    } else if (choice < 80) {
        cluster_read(cluster, id);
    } else if (choice < 90) {
        cluster_trim(cluster, id);
    } else if (choice < 93) {
        raft_wake(raft, now_ms);
    } else if (choice < 97) {
        raft_transfer(raft, now_ms, 0);
    } else {
        raft_campaign(raft, now_ms);
    }
}

/* With a second suspended replica, the group could be fenced. */
static bool is_another_suspended(const struct cluster *cluster, int id)
{
    for (int other = A; other <= cluster->size; other++) {
        const struct node *node = &cluster->nodes[other];
        if (other != id && (node->raft != NULL ? cluster_status(cluster, other).suspended
                                               : node->disk.hard_state.marked)) {
            return true;
        }
    }
    return false;
}

static void cause_fault(struct cluster *cluster, int id)
{
    struct rng *rng = &cluster->rng;
    struct node *node = &cluster->nodes[id];
    uint64_t choice = rng_below(rng, 100);
    if (choice < 12 && !is_another_suspended(cluster, id)) {
        cluster_crash(cluster, id);
    } else if (choice < 20) {
        cluster_isolate(cluster, id);
    } else if (choice < 28) {
        cluster->links[id][pick_node(cluster)].lost_types = (uint32_t)rng_next(rng);
    } else if (choice < 45) {
        cluster_heal(cluster);
    } else if (choice < 65) {
        cluster_report(cluster, id, pick_node(cluster),
                       rng_chance(rng, 25) ? RAFT_NODE_SILENT : RAFT_NODE_BACK);
    } else {
        node->holds_syncs = rng_chance(rng, 30);
        node->holds_applies = rng_chance(rng, 20);
        node->holds_fetches = rng_chance(rng, 20);
    }
}

static void restart(struct cluster *cluster, int id)
{
    cluster_start(cluster, id);
    cluster_report_to_all(cluster, id, RAFT_NODE_REBOOTED);
}

static void check_leases(struct cluster *cluster)
{
    int holders = 0;
    for (int id = A; id <= cluster->size; id++) {
        holders += cluster->nodes[id].raft != NULL && cluster_read_under_lease(cluster, id);
    }
    assert_in_range(holders, 0, 1);
}

static void take_step(struct cluster *cluster)
{
    struct rng *rng = &cluster->rng;
    create_added_replicas(cluster);
    if (rng_chance(rng, 70)) {
        check_leases(cluster);
    }
    cluster->holds_snapshots = rng_chance(rng, 70);
    for (int id = A; id <= cluster->size; id++) {
        if (cluster->nodes[id].raft == NULL) {
            if (rng_chance(rng, 10)) {
                restart(cluster, id);
            }
        } else if (rng_chance(rng, 50)) {
            send_request(cluster, id);
        } else if (rng_chance(rng, 20)) {
            cluster_sync_one(cluster, id);
        }
    }
    int victim = pick_node(cluster);
    if (cluster->nodes[victim].raft != NULL && rng_chance(rng, 30)) {
        cause_fault(cluster, victim);
    }
    cluster_run(cluster, rng_below(rng, rng_chance(rng, 4) ? 2 * QUIET_AFTER_MS : 60));
}

/* Only true news is given: a node that was never reported silent is not reported back. */
static void mend(struct cluster *cluster)
{
    cluster_heal(cluster);
    cluster->loss_percent = 0;
    cluster->holds_snapshots = false;
    for (int id = A; id <= cluster->size; id++) {
        struct node *node = &cluster->nodes[id];
        node->holds_syncs = node->holds_applies = node->holds_fetches = false;
        if (node->raft == NULL) {
            restart(cluster, id);
        }
        for (int other = A; other <= cluster->size; other++) {
            if (node->thinks_silent[other]) {
                cluster_report(cluster, id, other, RAFT_NODE_BACK);
            }
        }
    }
}

/* A removed replica that never heard of it may still think that it leads. */
static int find_latest_leader(const struct cluster *cluster)
{
    size_t term = cluster->leaders.count - 1;
    while (term > 0 && cluster->leaders.items[term] == 0) {
        term--;
    }
    int leader = cluster->leaders.items[term];
    assert_int_not_equal(leader, 0);
    assert_int_equal(cluster_status(cluster, leader).role, RAFT_LEADER);
    return leader;
}

/* Removed replicas run on, and must not keep the others awake. Returns the leader. */
static int assert_converges(struct cluster *cluster)
{
    for (int i = 0; i < 15; i++) {
        create_added_replicas(cluster);
        cluster_run(cluster, ELECTION_MAX_MS);
    }
    int leader = find_latest_leader(cluster);
    const struct raft_config *config = raft_get_config(cluster->nodes[leader].raft);
    for (size_t i = 0; i < config->member_count; i++) {
        int id = (int)config->members[i].node_id;
        assert_int_equal(cluster->nodes[id].next_tick_ms, RAFT_NEVER);
        assert_int_equal(cluster_status(cluster, id).leader_node_id, leader);
        assert_int_equal(cluster->nodes[id].applied_index,
                         cluster_status(cluster, leader).last_index);
        assert_true(cluster_is_read_ready(cluster, id));
    }
    return leader;
}

static void run_seed(uint64_t seed)
{
    struct rng shape = {seed};
    int voters = (int)rng_between(&shape, 1, 5);
    int learners = (int)rng_below(&shape, 3);
    struct cluster *cluster = cluster_create_timed(voters, learners, seed, pick_timing(&shape));
    for (int id = A; id <= MAX_NODES; id++) {
        cluster->nodes[id].drift_ppm = rng_chance(&shape, 50) ? DRIFT_PPM : -DRIFT_PPM;
    }
    cluster->loss_percent = rng_below(&shape, 20);
    cluster->repeat_percent = rng_below(&shape, 15);
    cluster->max_delay_ms = rng_below(&shape, 40);
    if (voters >= RAFT_MIN_REPLICATED_VOTERS && rng_chance(&shape, 40)) {
        cluster_make_replicated(cluster);
    }
    raft_lead_first_term(cluster->nodes[A].raft, cluster->now_ms);
    for (int step = 0; step < STEPS; step++) {
        take_step(cluster);
    }

    mend(cluster);
    uint64_t index = cluster_write(cluster, assert_converges(cluster));
    assert_converges(cluster);
    assert_int_equal(cluster->applied_chains.count, index);
    cluster_destroy(cluster);
}

static uint64_t read_setting(const char *name, uint64_t fallback)
{
    const char *text = getenv(name);
    return text == NULL ? fallback : strtoull(text, NULL, 10);
}

static void any_run_stays_safe_then_recovers_and_goes_quiet(void **state)
{
    (void)state;
    uint64_t first = read_setting("RAFT_SEED", 1);
    uint64_t count = read_setting("RAFT_SEED_COUNT", DEFAULT_SEED_COUNT);
    for (uint64_t seed = first; seed < first + count; seed++) {
        print_message("seed %llu\n", (unsigned long long)seed);
        run_seed(seed);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_run_stays_safe_then_recovers_and_goes_quiet),
    };
    return cmocka_run_group_tests_name("random", tests, NULL, NULL);
}
