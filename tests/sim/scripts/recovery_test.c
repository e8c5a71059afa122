/* Lost quorums: plans, interruptions, rivals, and ranges in the middle of a change. */
#include "base/ed25519.h"
#include "flotilla/v1/kv.pb-c.h"
#include "groups/host/replica.h"
#include "groups/machines/catalog/catalog.h"
#include "groups/routing/admin_routes.h"
#include "groups/routing/kv_routes.h"
#include "groups/routing/recovery/recovery_routes.h"
#include "groups/routing/router_parts.h"
#include "groups/routing/witness_routes.h"
#include "tests/sim/checks/aftermath.h"
#include "tests/sim/load/rescuer.h"
#include "tests/sim/scripts/shards.h"

#define ACTION(name) FLOTILLA__V1__RECOVERY_ACTION__RECOVERY_ACTION_##name
#define NODES(a, b) (1U << (a) | 1U << (b))

typedef Flotilla__V1__PlanRecoveryResponse Plan;

enum { PATIENCE_MS = 60000 };

static struct rescuer rescuer;
static struct aftermath *aftermath;

static void keep_only(struct sim *sim, unsigned survivors)
{
    for (uint64_t node = 1; node <= sim->machine_count; node++) {
        if ((survivors & 1U << node) == 0) {
            node_halt(script_node(sim, node));
        }
    }
    rescuer = (struct rescuer){.sim = sim, .survivors = survivors, .fenced = ~survivors};
    aftermath = aftermath_begin(sim);
    script_heal(sim);
    sim_run_for(sim, 2 * SCRIPT_ELECTION_MS);
}

static void end(struct sim *sim, uint64_t witness)
{
    aftermath_require_order(aftermath, script_node(sim, witness), PATIENCE_MS);
    aftermath_destroy(aftermath);
    script_discard(sim);
    rescuer_free(&rescuer);
}

static const struct directory *get_directory(struct sim *sim, uint64_t node)
{
    return script_node(sim, node)->loops[0].router->directory;
}

static const struct directory_group *get_group(struct sim *sim, uint64_t node, uint64_t group_id)
{
    return directory_get_group(get_directory(sim, node), group_id);
}

static const Flotilla__V1__GroupRecovery *find_in_plan(const Plan *plan, uint64_t group_id)
{
    for (size_t i = 0; i < plan->n_groups; i++) {
        if (plan->groups[i]->group_id == group_id) {
            return plan->groups[i];
        }
    }
    return NULL;
}

static struct outcome *start_recovery(struct sim *sim, uint64_t node,
                                      Flotilla__V1__Succession *succession)
{
    Flotilla__V1__RecoverGroupsRequest request = FLOTILLA__V1__RECOVER_GROUPS_REQUEST__INIT;
    request.successions = &succession;
    request.n_successions = 1;
    return script_call(sim, node, route_admin_recover_groups, &request.base);
}

/* The reason of its error, or "". */
static const char *recover(struct sim *sim, uint64_t node, Flotilla__V1__Succession *succession)
{
    const Flotilla__V1__RecoverGroupsResponse *response =
        script_succeed(sim, start_recovery(sim, node, succession), PATIENCE_MS);
    return response->outcomes[0]->error != NULL ? response->outcomes[0]->error->reason : "";
}

static bool is_frozen(struct sim *sim, uint64_t node, uint64_t group_id)
{
    return node_find_replica(script_node(sim, node), group_id)->frozen;
}

static void restart_all(struct sim *sim)
{
    for (uint64_t node = 1; node <= sim->scenario.node_count; node++) {
        node_stop(script_node(sim, node));
        node_start(script_node(sim, node));
    }
    script_settle(sim);
}

/* ---- Whole clusters ---- */

static void a_sole_survivor_goes_on_and_the_old_majority_disturbs_nothing(void **state)
{
    (void)state;
    struct sim *sim = script_begin(1, 3);
    sim->scenario.router.balancer = balancer_get_default_tuning();
    script_write(sim, 1, "k", "kept");
    script_settle(sim);
    script_isolate(sim, 3);
    script_write(sim, 1, "k", "lost");
    node_stop(script_node(sim, 3));
    node_start(script_node(sim, 3));
    keep_only(sim, 1U << 3);

    const Plan *plan = rescuer_plan(&rescuer);
    assert_int_equal(plan->n_groups, 2);
    assert_string_equal(plan->groups[0]->group, "catalog");
    assert_int_equal(plan->groups[0]->n_lost_voters, 2);
    Flotilla__V1__Succession *unattested = rescuer_accept(&rescuer, plan->groups[0]);
    unattested->n_attestations--;
    assert_int_equal(script_await(sim, start_recovery(sim, 3, unattested)),
                     REASON_PRECONDITION_FAILED);
    assert_false(is_frozen(sim, 3, CATALOG_GROUP_ID));

    rescuer_finish(&rescuer, PATIENCE_MS);
    assert_string_equal(recover(sim, 3, rescuer_accept(&rescuer, plan->groups[0])), "");
    assert_string_equal(recover(sim, 3, rescuer_accept(&rescuer, plan->groups[1])), "");
    assert_int_equal(get_group(sim, 3, DEFAULT_GROUP_ID)->lineage.epoch,
                     plan->groups[1]->new_epoch);
    assert_int_equal(get_group(sim, 3, DEFAULT_GROUP_ID)->recovery_count, 1);

    uint64_t term = script_get_status(sim, 3, DEFAULT_GROUP_ID).term;
    node_start(script_node(sim, 1));
    node_start(script_node(sim, 2));
    script_write(sim, 1, "k", "elsewhere");
    assert_string_equal(script_read(sim, 3, "k"), "kept");
    assert_int_equal(script_get_status(sim, 3, DEFAULT_GROUP_ID).term, term);

    node_halt(script_node(sim, 1));
    node_halt(script_node(sim, 2));
    script_join(sim, 4);
    script_join(sim, 5);
    assert_true(script_node(sim, 4)->id > 1000);
    sim_run_for(sim, PATIENCE_MS);
    aftermath_require_order(aftermath, script_node(sim, 3), PATIENCE_MS);
    node_halt(script_node(sim, 3));
    assert_string_equal(script_read(sim, 4, "k"), "kept");
    node_start(script_node(sim, 3));
    sim_run_for(sim, SCRIPT_ELECTION_MS);
    end(sim, 4);
}

static void disjoint_survivors_make_different_lineages(void **state)
{
    (void)state;
    struct sim *sim = script_begin(2, 3);
    script_settle(sim);
    keep_only(sim, NODES(1, 2));
    aftermath_forget(aftermath);
    script_isolate(sim, 1);
    sim_run_for(sim, 2 * SCRIPT_ELECTION_MS);
    for (uint64_t node = 1; node <= 2; node++) {
        rescuer.survivors = 1U << node;
        rescuer.fenced = ~rescuer.survivors;
        rescuer_finish(&rescuer, PATIENCE_MS);
        script_write(sim, node, "k", script_node(sim, node)->name);
    }
    script_heal(sim);
    sim_run_for(sim, 2 * SCRIPT_ELECTION_MS);
    for (uint64_t id = CATALOG_GROUP_ID; id <= DEFAULT_GROUP_ID; id++) {
        assert_false(lineage_equal(get_group(sim, 1, id)->lineage, get_group(sim, 2, id)->lineage));
    }
    assert_string_equal(script_read(sim, 1, "k"), "n1");
    assert_string_equal(script_read(sim, 2, "k"), "n2");
    end(sim, 1);
}

static void a_voter_that_another_node_hears_is_not_given_up(void **state)
{
    (void)state;
    struct sim *sim = script_begin(3, 7);
    script_settle(sim);
    keep_only(sim, NODES(1, 2) | 1U << 6);
    network_cut(sim, 2, 1, false);
    sim_run_for(sim, SCRIPT_ELECTION_MS);
    Flotilla__V1__PlanRecoveryRequest request = FLOTILLA__V1__PLAN_RECOVERY_REQUEST__INIT;
    assert_int_equal(
        script_await(sim, script_call(sim, 1, route_admin_plan_recovery, &request.base)),
        REASON_PRECONDITION_FAILED);
    script_heal(sim);
    rescuer.fills_gaps = true;
    rescuer_finish(&rescuer, PATIENCE_MS);
    end(sim, 6);
}

static void a_survivor_that_missed_a_witness_cannot_take_the_operators_word(void **state)
{
    (void)state;
    struct sim *sim = script_begin(8, 5);
    script_settle(sim);
    node_stop(script_node(sim, 5));
    uint8_t key[ED25519_KEY_BYTES] = {1};
    Flotilla__V1__Witness witness = FLOTILLA__V1__WITNESS__INIT;
    witness.name = "ada";
    witness.public_key = slice_to_field(slice_make(key, sizeof key));
    Flotilla__V1__AddWitnessRequest add = FLOTILLA__V1__ADD_WITNESS_REQUEST__INIT;
    add.witness = &witness;
    script_succeed(sim, script_call(sim, 1, route_witnesses_add, &add.base), PATIENCE_MS);
    keep_only(sim, NODES(4, 5));
    node_start(script_node(sim, 5));
    sim_run_for(sim, 2 * SCRIPT_ELECTION_MS);
    assert_int_equal(directory_get_witnesses(get_directory(sim, 5))->n_witnesses, 0);

    rescuer.survivors = 1U << 4;
    Flotilla__V1__Succession *on_word = rescuer_accept(&rescuer, rescuer_plan(&rescuer)->groups[0]);
    assert_int_equal(script_await(sim, start_recovery(sim, 4, on_word)),
                     REASON_PRECONDITION_FAILED);
    assert_string_equal(recover(sim, 5, on_word), "NO_QUORUM");
    assert_false(is_frozen(sim, 4, CATALOG_GROUP_ID));
    aftermath_destroy(aftermath);
    script_discard(sim);
    rescuer_free(&rescuer);
}

static bool has_new_catalog(struct sim *sim, void *node)
{
    (void)sim;
    return node_find_replica(node, CATALOG_GROUP_ID)->recovery_count > 0;
}

/* Returns the chosen survivor, which is cut off before it can tell another. */
static uint64_t begin_lineage_unheard(struct sim *sim)
{
    const Flotilla__V1__GroupRecovery *catalog = rescuer_plan(&rescuer)->groups[0];
    uint64_t chosen = strtoull(catalog->survivors[0]->node + 1, NULL, 10);
    struct outcome *outcome = start_recovery(sim, chosen, rescuer_accept(&rescuer, catalog));
    assert_true(sim_run_until(sim, has_new_catalog, script_node(sim, chosen), PATIENCE_MS));
    script_isolate(sim, chosen);
    script_succeed(sim, outcome, PATIENCE_MS);
    sim_run_for(sim, 3 * SCRIPT_ELECTION_MS);
    return chosen;
}

static void miss_the_catalogs_new_lineage(bool crashes)
{
    struct sim *sim = script_begin(9, 5);
    script_settle(sim);
    keep_only(sim, NODES(1, 2));
    uint64_t other = 3 - begin_lineage_unheard(sim);
    if (crashes) {
        node_crash(script_node(sim, other));
        node_start(script_node(sim, other));
    }
    assert_true(is_frozen(sim, other, CATALOG_GROUP_ID));

    script_heal(sim);
    sim_run_for(sim, 2 * SCRIPT_ELECTION_MS);
    assert_int_equal(get_group(sim, other, CATALOG_GROUP_ID)->recovery_count, 1);
    rescuer_finish(&rescuer, PATIENCE_MS);
    script_write(sim, other, "k", "v");
    end(sim, other);
}

static void a_survivor_that_missed_the_catalogs_new_lineage_follows_when_it_is_back(void **state)
{
    (void)state;
    miss_the_catalogs_new_lineage(false);
    miss_the_catalogs_new_lineage(true);
}

static void but_not_if_a_later_recovery_has_frozen_it_again(void **state)
{
    (void)state;
    struct sim *sim = script_begin(10, 7);
    script_settle(sim);
    keep_only(sim, NODES(1, 2) | 1U << 6);
    aftermath_forget(aftermath);
    uint64_t first = begin_lineage_unheard(sim);
    rescuer.survivors &= ~(1U << first);
    rescuer.fenced = ~rescuer.survivors;
    uint64_t second = begin_lineage_unheard(sim);
    uint64_t last = 1 + 2 + 6 - first - second;
    node_crash(script_node(sim, last));
    node_start(script_node(sim, last));

    script_heal(sim);
    script_isolate(sim, second);
    sim_run_for(sim, 3 * SCRIPT_ELECTION_MS);
    assert_true(is_frozen(sim, last, CATALOG_GROUP_ID));
    script_heal(sim);
    sim_run_for(sim, 3 * SCRIPT_ELECTION_MS);
    assert_true(lineage_equal(get_group(sim, last, CATALOG_GROUP_ID)->lineage,
                              get_group(sim, second, CATALOG_GROUP_ID)->lineage));
    aftermath_destroy(aftermath);
    script_discard(sim);
    rescuer_free(&rescuer);
}

/* ---- Single groups. The catalog keeps its quorum. ---- */

enum { LOG_GROUP_ID = DEFAULT_GROUP_ID + 1 };

static struct sim *begin_with_log(uint64_t seed, char **voters, char **learners,
                                  size_t learner_count)
{
    struct sim *sim = script_begin(seed, 6);
    Flotilla__V1__CreateGroupRequest create = FLOTILLA__V1__CREATE_GROUP_REQUEST__INIT;
    create.name = "events";
    create.voters = voters;
    create.n_voters = 3 - learner_count;
    create.learners = learners;
    create.n_learners = learner_count;
    script_succeed(sim, script_call(sim, 1, route_admin_create_group, &create.base), PATIENCE_MS);
    script_settle(sim);
    keep_only(sim, NODES(1, 2) | NODES(3, 4));
    return sim;
}

static void a_learner_is_survivor_enough_and_other_groups_are_left_alone(void **state)
{
    (void)state;
    struct sim *sim = begin_with_log(4, (char *[]){"n5", "n6"}, (char *[]){"n4"}, 1);
    const Plan *plan = rescuer_plan(&rescuer);
    assert_int_equal(plan->n_groups, 1);
    assert_int_equal(plan->groups[0]->action, ACTION(RECOVER));
    assert_false(plan->groups[0]->survivors[0]->voter);

    Flotilla__V1__Succession *sound = rescuer_accept(&rescuer, plan->groups[0]);
    sound->group_id = DEFAULT_GROUP_ID;
    sound->epoch = get_group(sim, 1, DEFAULT_GROUP_ID)->lineage.epoch;
    assert_string_equal(recover(sim, 1, sound), "PRECONDITION_FAILED");
    assert_false(is_frozen(sim, 1, DEFAULT_GROUP_ID));
    Flotilla__V1__Succession *other = rescuer_accept(&rescuer, plan->groups[0]);
    other->new_epoch++;
    assert_string_equal(recover(sim, 1, other), "PRECONDITION_FAILED");

    rescuer_finish(&rescuer, PATIENCE_MS);
    assert_int_equal(script_find_leader(sim, LOG_GROUP_ID), 4);
    assert_int_equal(get_group(sim, 1, CATALOG_GROUP_ID)->recovery_count, 0);
    assert_false(aftermath_is_member(script_node(sim, 1), 5));
    end(sim, 1);
}

static bool has_frozen_log(struct sim *sim, void *unused)
{
    (void)unused;
    return is_frozen(sim, 4, LOG_GROUP_ID);
}

static void a_freeze_outlasts_a_crash_and_ends_if_the_voters_come_back(void **state)
{
    (void)state;
    struct sim *sim = begin_with_log(5, (char *[]){"n4", "n5", "n6"}, NULL, 0);
    Flotilla__V1__Succession *succession =
        rescuer_accept(&rescuer, find_in_plan(rescuer_plan(&rescuer), LOG_GROUP_ID));
    start_recovery(sim, 1, succession);
    assert_true(sim_run_until(sim, has_frozen_log, NULL, PATIENCE_MS));
    node_crash(script_node(sim, 1));
    node_start(script_node(sim, 1));
    sim_run_for(sim, SCRIPT_ELECTION_MS);
    node_crash(script_node(sim, 4));
    for (uint64_t node = 4; node <= 5; node++) {
        node_start(script_node(sim, node));
    }
    sim_run_for(sim, 3 * SCRIPT_ELECTION_MS);
    assert_true(is_frozen(sim, 4, LOG_GROUP_ID));
    assert_int_equal(script_find_leader(sim, LOG_GROUP_ID), 0);

    assert_int_equal(find_in_plan(rescuer_plan(&rescuer), LOG_GROUP_ID)->action, ACTION(RESUME));
    assert_string_equal(recover(sim, 1, succession), "PRECONDITION_FAILED");
    sim_run_for(sim, 3 * SCRIPT_ELECTION_MS);
    assert_int_not_equal(script_find_leader(sim, LOG_GROUP_ID), 0);
    assert_int_equal(get_group(sim, 1, LOG_GROUP_ID)->recovery_count, 0);
    node_start(script_node(sim, 6));
    end(sim, 1);
}

/* ---- Ranges ---- */

static void require_every_key_without_gaps(struct sim *sim, uint64_t node)
{
    assert_non_null(rescuer_plan(&rescuer));
    assert_int_equal(rescuer.gap_count, 0);
    rescuer_finish(&rescuer, PATIENCE_MS);
    shards_require_every_key(sim, node);
    script_succeed(sim, shards_put(sim, node, "38"), PATIENCE_MS);
    end(sim, node);
}

static void a_majority_may_be_lost_at_any_step_of_a_split(void **state)
{
    (void)state;
    bool has_passed_the_end = false;
    for (uint64_t step = 0; !has_passed_the_end; step++) {
        struct sim *sim = script_begin(1 + step % 3, 3);
        shards_make_parent(sim);
        script_settle(sim);
        struct outcome *split = shards_split(sim, "35", true);
        script_run_events(sim, 17 * step);
        has_passed_the_end = split->answered;
        uint64_t survivor = 1 + step % 2;
        keep_only(sim, 1U << survivor);
        require_every_key_without_gaps(sim, survivor);
    }
}

static void unsplit_at_35(struct sim *sim)
{
    Flotilla__V1__UnsplitShardRequest unsplit = FLOTILLA__V1__UNSPLIT_SHARD_REQUEST__INIT;
    unsplit.keyspace = "s";
    unsplit.place_case = FLOTILLA__V1__UNSPLIT_SHARD_REQUEST__PLACE_KEY;
    unsplit.key = slice_to_field(slice_from_text("35"));
    script_call(sim, 1, route_admin_unsplit_shard, &unsplit.base);
}

static void and_at_any_step_of_a_merge(void **state)
{
    (void)state;
    bool has_passed_the_end = false;
    for (uint64_t step = 0; !has_passed_the_end; step++) {
        struct sim *sim = script_begin(1 + step % 3, 3);
        sim->scenario.router.reshaper =
            (struct reshaper_tuning){.split_bytes = 8 * KIB, .merge_delay_ms = 100};
        restart_all(sim);
        shards_make_parent(sim);
        script_succeed(sim, shards_split(sim, "35", true), PATIENCE_MS);
        script_settle(sim);
        unsplit_at_35(sim);
        while (get_group(sim, 1, CHILD)->reshaping.id == 0) {
            script_run_events(sim, 1);
        }
        script_run_events(sim, 17 * step);
        has_passed_the_end = census_find_group(&sim->census, CHILD)->merged != NULL;
        uint64_t survivor = 1 + step % 3;
        keep_only(sim, 1U << survivor);
        require_every_key_without_gaps(sim, survivor);
    }
}

static void and_at_any_step_of_a_move(void **state)
{
    (void)state;
    bool has_passed_the_end = false;
    for (uint64_t step = 0; !has_passed_the_end; step++) {
        struct sim *sim = script_begin(1 + step % 3, 4);
        script_write(sim, 1, "k", "kept");
        script_settle(sim);
        script_change(sim, 1, SCRIPT_CHANGE(ADD_LEARNER), 4);
        script_change(sim, 1, SCRIPT_CHANGE(PROMOTE), 4);
        script_change(sim, 1, SCRIPT_CHANGE(REMOVE), 1);
        script_run_events(sim, 23 * step);
        has_passed_the_end = node_find_replica(script_node(sim, 1), DEFAULT_GROUP_ID) == NULL;
        keep_only(sim, step % 2 == 0 ? NODES(1, 2) : NODES(3, 4));
        rescuer_finish(&rescuer, PATIENCE_MS);
        uint64_t witness = 2 + step % 2;
        if (aftermath_is_member(script_node(sim, witness), 5 - witness)) {
            node_start(script_node(sim, 1 + 2 * (1 - step % 2)));
            node_start(script_node(sim, 2 + 2 * (1 - step % 2)));
        }
        assert_string_equal(script_read(sim, witness, "k"), "kept");
        end(sim, witness);
    }
}

static bool has_handed_over(struct sim *sim, void *index)
{
    return node_find_replica(script_node(sim, 3), PARENT)->applied.entry.index > *(uint64_t *)index;
}

static void a_parent_takes_back_keys_with_their_time_to_live(void **state)
{
    (void)state;
    struct sim *sim = script_begin(6, 3);
    shards_make_parent(sim);
    Flotilla__V1__PutRequest put = FLOTILLA__V1__PUT_REQUEST__INIT;
    put.keyspace = "s";
    put.key = slice_to_field(slice_from_text("mortal"));
    put.ttl_ms = 3 * SCRIPT_ELECTION_MS;
    script_succeed(sim, script_call(sim, 1, route_kv_put, &put.base), PATIENCE_MS);
    script_settle(sim);

    uint64_t index = script_get_status(sim, 3, PARENT).last_index;
    shards_block(sim, CHILD, 0);
    node_set_free_bytes(script_node(sim, 3), 0); /* So that its child stays empty. */
    shards_split(sim, "35", false);
    assert_true(sim_run_until(sim, has_handed_over, &index, PATIENCE_MS));
    sim_run_for(sim, 2 * put.ttl_ms);
    keep_only(sim, 1U << 3);
    assert_int_equal(find_in_plan(rescuer_plan(&rescuer), CHILD)->action, ACTION(GIVE_UP));
    rescuer_finish(&rescuer, PATIENCE_MS);
    node_recover(script_node(sim, 3));
    assert_null(get_group(sim, 3, CHILD));

    sim_run_for(sim, 2 * SCRIPT_ELECTION_MS);
    const Flotilla__V1__GetResponse *mortal =
        script_succeed(sim, shards_get(sim, 3, "mortal", 0), PATIENCE_MS);
    assert_false(mortal->found);
    require_every_key_without_gaps(sim, 3);
}

static void a_split_that_the_surviving_catalog_missed_leaves_a_gap(void **state)
{
    (void)state;
    struct sim *sim = script_begin(7, 3);
    shards_make_parent(sim);
    script_transfer(sim, "catalog", 1);
    script_settle(sim);
    shards_block(sim, CATALOG_GROUP_ID, 3);
    script_succeed(sim, shards_split(sim, "35", true), PATIENCE_MS);
    script_succeed(sim, shards_put(sim, 1, "38"), PATIENCE_MS);
    sim_run_for(sim, SCRIPT_ELECTION_MS / 4);
    keep_only(sim, 1U << 3);

    const Flotilla__V1__KeyspaceRecovery *forecast = rescuer_plan(&rescuer)->keyspaces[1];
    assert_int_equal(forecast->n_gaps, 1);
    assert_slice_equal(slice_from_field(forecast->gaps[0]->range_start), slice_from_text("35"));
    rescuer_finish(&rescuer, PATIENCE_MS);
    assert_int_equal(rescuer.gap_count, 1);
    assert_int_equal(script_await(sim, shards_get(sim, 3, "38", 0)), REASON_PRECONDITION_FAILED);
    script_succeed(sim, shards_put(sim, 3, "34"), PATIENCE_MS);
    const struct directory_keyspace *keyspace = directory_find_keyspace(get_directory(sim, 3), "s");
    assert_true(keyspace->shards[1].group->id > CHILD);
    assert_int_equal(keyspace->source->breaks[0]->former_group_id, PARENT);

    rescuer.fills_gaps = true;
    rescuer_finish(&rescuer, PATIENCE_MS);
    const Flotilla__V1__GetResponse *lost =
        script_succeed(sim, shards_get(sim, 3, "38", 0), PATIENCE_MS);
    assert_false(lost->found);
    script_succeed(sim, shards_put(sim, 3, "38"), PATIENCE_MS);
    end(sim, 3);
}

static bool knows_that_child_started(struct sim *sim, void *unused)
{
    (void)unused;
    const struct directory_group *child = get_group(sim, 1, CHILD);
    return child != NULL && child->followed_plan_generation >= CATALOG_CHILD_PLAN_GENERATION;
}

static uint64_t last_shared_index;

static bool brings_node_1_a_later_entry(uint64_t from, uint64_t to, const script_envelope *envelope)
{
    return to == 1 && envelope->group_id == CATALOG_GROUP_ID &&
           envelope->body_case == SCRIPT_BODY(RAFT) &&
           script_get_status(sim_get_current(), from, CATALOG_GROUP_ID).last_index >
               last_shared_index;
}

static bool knows_that_split_ended(struct sim *sim, void *unused)
{
    (void)unused;
    return get_group(sim, 2, PARENT)->reshaping.id == 0;
}

/* The parent keeps its quorum and its leader, who was told that the split had ended. */
static void a_split_whose_end_the_surviving_catalog_missed_is_ended_again(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 5; seed++) {
        struct sim *sim = script_begin(seed, 3);
        shards_make_parent(sim);
        Flotilla__V1__ChangeMembersRequest demotion = FLOTILLA__V1__CHANGE_MEMBERS_REQUEST__INIT;
        demotion.group = "s:0";
        demotion.change_case = SCRIPT_CHANGE(DEMOTE);
        for (uint64_t node = 2; node <= 3; node++) {
            demotion.demote = script_node(sim, node)->name;
            script_succeed(sim, script_call(sim, 1, route_admin_change_members, &demotion.base),
                           PATIENCE_MS);
        }
        script_transfer(sim, "catalog", 2);
        script_settle(sim);
        shards_split(sim, "35", false);
        assert_true(sim_run_until(sim, knows_that_child_started, NULL, PATIENCE_MS));
        last_shared_index = script_get_status(sim, 2, CATALOG_GROUP_ID).last_index;
        script_drop(sim, brings_node_1_a_later_entry);
        assert_true(sim_run_until(sim, knows_that_split_ended, NULL, PATIENCE_MS));
        sim_run_for(sim, 100);
        assert_int_not_equal(get_group(sim, 1, PARENT)->reshaping.id, 0);
        keep_only(sim, 1U << 1);
        require_every_key_without_gaps(sim, 1);
    }
}

static bool has_merged(struct sim *sim, void *unused)
{
    (void)unused;
    return census_find_group(&sim->census, CHILD)->merged != NULL;
}

/* The keeper has kept the token's entry, but has passed its key on to a shard that is lost. */
static void a_token_is_refused_where_keys_fall_back_to_a_merged_shard(void **state)
{
    (void)state;
    struct sim *sim = script_begin(11, 3);
    sim->scenario.router.reshaper =
        (struct reshaper_tuning){.split_bytes = 8 * KIB, .merge_delay_ms = 100};
    restart_all(sim);
    shards_make_parent(sim);
    script_succeed(sim, shards_split(sim, "35", true), PATIENCE_MS);
    unsplit_at_35(sim);
    assert_true(sim_run_until(sim, has_merged, NULL, PATIENCE_MS));
    const Flotilla__V1__PutResponse *put =
        script_succeed(sim, shards_put(sim, 1, "new"), PATIENCE_MS);
    script_settle(sim);
    shards_block(sim, CHILD + 1, 3);
    node_set_free_bytes(script_node(sim, 3), 0); /* So that its new child stays empty. */
    script_succeed(sim, shards_split(sim, "35", true), PATIENCE_MS);
    sim_run_for(sim, SCRIPT_ELECTION_MS);
    keep_only(sim, 1U << 3);
    rescuer.fills_gaps = true;
    rescuer_finish(&rescuer, PATIENCE_MS);
    node_recover(script_node(sim, 3));
    assert_null(get_group(sim, 3, CHILD + 1));

    Flotilla__V1__GetRequest get = FLOTILLA__V1__GET_REQUEST__INIT;
    get.keyspace = "s";
    get.key = slice_to_field(slice_from_text("39"));
    const Flotilla__V1__GetResponse *old =
        script_succeed(sim, script_call(sim, 3, route_kv_get, &get.base), PATIENCE_MS);
    assert_true(old->found);
    get.key = slice_to_field(slice_from_text("new"));
    get.tokens = (ProtobufCBinaryData *)&put->token;
    get.n_tokens = 1;
    assert_int_equal(script_await(sim, script_call(sim, 3, route_kv_get, &get.base)),
                     REASON_LINEAGE_MISMATCH);
    end(sim, 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sole_survivor_goes_on_and_the_old_majority_disturbs_nothing),
        cmocka_unit_test(disjoint_survivors_make_different_lineages),
        cmocka_unit_test(a_voter_that_another_node_hears_is_not_given_up),
        cmocka_unit_test(a_survivor_that_missed_a_witness_cannot_take_the_operators_word),
        cmocka_unit_test(a_survivor_that_missed_the_catalogs_new_lineage_follows_when_it_is_back),
        cmocka_unit_test(but_not_if_a_later_recovery_has_frozen_it_again),
        cmocka_unit_test(a_learner_is_survivor_enough_and_other_groups_are_left_alone),
        cmocka_unit_test(a_freeze_outlasts_a_crash_and_ends_if_the_voters_come_back),
        cmocka_unit_test(a_majority_may_be_lost_at_any_step_of_a_split),
        cmocka_unit_test(and_at_any_step_of_a_merge),
        cmocka_unit_test(and_at_any_step_of_a_move),
        cmocka_unit_test(a_parent_takes_back_keys_with_their_time_to_live),
        cmocka_unit_test(a_split_that_the_surviving_catalog_missed_leaves_a_gap),
        cmocka_unit_test(a_split_whose_end_the_surviving_catalog_missed_is_ended_again),
        cmocka_unit_test(a_token_is_refused_where_keys_fall_back_to_a_merged_shard),
    };
    return cmocka_run_group_tests_name("recovery", tests, NULL, NULL);
}
