/* Shakes groups of every shape with seeded faults while the cluster checks safety, then mends
 * everything and expects progress and quiet. RAFT_SEED and RAFT_SEED_COUNT choose the runs. */
#include "tests/unit/raft/cluster.h"

enum { DEFAULT_SEED_COUNT = 60, STEPS = 500 };

static int pick_node(struct cluster *cluster)
{
    return (int)rng_between(&cluster->rng, A, cluster->size);
}

static void send_request(struct cluster *cluster, int id)
{
    struct rng *rng = &cluster->rng;
    struct raft *raft = cluster->nodes[id].raft;
    uint64_t choice = rng_below(rng, 100);
    if (choice < 55) {
        for (uint64_t count = rng_between(rng, 1, 12); count > 0; count--) {
            cluster_try_propose(cluster, id, rng_between(rng, 1, 600));
        }
    } else if (choice < 80) {
        cluster_read(cluster, id);
    } else if (choice < 90) {
        cluster_trim(cluster, id);
    } else if (choice < 93) {
        raft_wake(raft, cluster->now_ms);
    } else if (choice < 97) {
        raft_transfer(raft, cluster->now_ms, 0);
    } else {
        raft_campaign(raft, cluster->now_ms);
    }
}

static void cause_fault(struct cluster *cluster, int id)
{
    struct rng *rng = &cluster->rng;
    struct node *node = &cluster->nodes[id];
    uint64_t choice = rng_below(rng, 100);
    if (choice < 12) {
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

static void take_step(struct cluster *cluster)
{
    struct rng *rng = &cluster->rng;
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

static void assert_converges(struct cluster *cluster)
{
    cluster_run(cluster, 10UL * ELECTION_MAX_MS);
    assert_true(cluster_is_quiet(cluster));
    int leader = cluster_await_leader(cluster, 0, 10);
    for (int id = A; id <= cluster->size; id++) {
        assert_int_equal(cluster_status(cluster, id).leader_node_id, leader);
        assert_int_equal(cluster->nodes[id].applied_index,
                         cluster_status(cluster, leader).last_index);
        assert_true(cluster_is_read_ready(cluster, id));
    }
}

static void run_seed(uint64_t seed)
{
    struct rng shape = {seed};
    int voters = (int)rng_between(&shape, 1, 5);
    struct cluster *cluster = cluster_create(voters, (int)rng_below(&shape, 3), seed);
    cluster->loss_percent = rng_below(&shape, 20);
    cluster->repeat_percent = rng_below(&shape, 15);
    cluster->max_delay_ms = rng_below(&shape, 40);
    raft_lead_first_term(cluster->nodes[A].raft, cluster->now_ms);
    for (int step = 0; step < STEPS; step++) {
        take_step(cluster);
    }

    mend(cluster);
    assert_converges(cluster);
    uint64_t index = cluster_write(cluster, cluster_await_leader(cluster, 0, 10));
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
