/* Reads that a split overtakes, and merges that are aborted or cut short. */
#include "flotilla/v1/kv.pb-c.h"
#include "groups/routing/admin_routes.h"
#include "tests/sim/checks/owners.h"
#include "tests/sim/checks/settling.h"
#include "tests/sim/scripts/shards.h"

#define MOVED_KEY "38"

/* Zero for a miss. */
static uint64_t await_version(struct sim *sim, struct outcome *get)
{
    const Flotilla__V1__GetResponse *response = script_succeed(sim, get, SHARDS_PATIENCE_MS);
    return response->found ? response->item->version : 0;
}

/* ---- Reads by the old route ---- */

/* The node's parent applies the split and the release while its catalog hears of neither. */
SCRIPT(a_read_by_the_old_route_waits_for_the_new_one, 3)
{
    shards_make_parent(sim);
    script_transfer(sim, "catalog", 1);
    script_settle(sim);
    shards_block(sim, CATALOG_GROUP_ID, 3);
    script_succeed(sim, shards_split(sim, "35", true), SHARDS_PATIENCE_MS);
    script_succeed(sim, shards_put(sim, 1, MOVED_KEY), SHARDS_PATIENCE_MS);

    struct outcome *read = shards_get(sim, 3, MOVED_KEY, 0);
    struct outcome *stale =
        shards_get(sim, 3, MOVED_KEY, FLOTILLA__V1__CONSISTENCY__CONSISTENCY_STALE);
    sim_run_for(sim, SCRIPT_ELECTION_MS / 4);
    assert_false(read->answered || stale->answered);
    script_heal(sim);
    assert_int_equal(await_version(sim, read), 2);
    assert_int_not_equal(await_version(sim, stale), 0);
}

/* Some of the reads are accepted before the split and answered after it, by leader and follower. */
static void a_read_that_a_split_overtakes_follows_its_key(void **state)
{
    (void)state;
    bool has_passed_the_end = false;
    for (uint64_t step = 0; !has_passed_the_end; step++) {
        struct sim *sim = script_begin(1 + step % 3, 3);
        shards_make_parent(sim);
        struct outcome *split = shards_split(sim, "35", true);
        script_run_events(sim, 10 * step);
        has_passed_the_end = split->answered;
        uint64_t node = 1 + step % 2;
        script_node(sim, node)->worker_stuck_until_us = sim->now_us + 200 * US_PER_MS;
        struct outcome *early = shards_get(sim, node, MOVED_KEY, 0);
        script_succeed(sim, shards_put(sim, 3, MOVED_KEY), SHARDS_PATIENCE_MS);
        assert_int_equal(await_version(sim, shards_get(sim, node, MOVED_KEY, 0)), 2);
        assert_in_range(await_version(sim, early), 1, 2);
        script_end(sim);
    }
}

/* ---- Merges. The child is the donor, as only it is small, and node 2 leads it. ---- */

static void prepare_merge(struct sim *sim)
{
    sim->scenario.router.reshaper =
        (struct reshaper_tuning){.split_bytes = 8 * KIB, .merge_delay_ms = 100};
    for (uint64_t node = 1; node <= 3; node++) {
        node_stop(script_node(sim, node));
        node_start(script_node(sim, node));
    }
    script_settle(sim);
    shards_make_parent(sim);
    const Flotilla__V1__SplitShardResponse *split =
        script_succeed(sim, shards_split(sim, "35", true), SHARDS_PATIENCE_MS);
    script_transfer(sim, split->upper->group->name, 2);
    script_settle(sim);

    Flotilla__V1__UnsplitShardRequest unsplit = FLOTILLA__V1__UNSPLIT_SHARD_REQUEST__INIT;
    unsplit.keyspace = "s";
    unsplit.place_case = FLOTILLA__V1__UNSPLIT_SHARD_REQUEST__PLACE_KEY;
    unsplit.key = slice_to_field(slice_from_text("35"));
    script_succeed(sim, script_call(sim, 1, route_admin_unsplit_shard, &unsplit.base),
                   SHARDS_PATIENCE_MS);
}

static bool has_transit(struct sim *sim, void *unused)
{
    (void)unused;
    return owners_find_transit(sim) != 0;
}

static bool has_no_transit(struct sim *sim, void *unused)
{
    return !has_transit(sim, unused);
}

static bool has_merged(const struct sim *sim)
{
    return census_find_group(&sim->census, CHILD)->merged != NULL;
}

static void require_merged(struct sim *sim)
{
    settling_require_fit(sim, SHARDS_PATIENCE_MS);
    assert_true(has_merged(sim));
    assert_int_equal(sim->situations[SITUATION_KEYS_MERGED], 1);
    shards_require_every_key(sim, 3);
}

SCRIPT(a_frozen_donor_thaws_only_once_its_keeper_has_aborted, 3)
{
    prepare_merge(sim);
    assert_true(sim_run_until(sim, has_transit, NULL, SHARDS_PATIENCE_MS));
    shards_block(sim, PARENT, 0);
    struct outcome *put = shards_put(sim, 3, MOVED_KEY);
    assert_false(sim_run_until(sim, has_no_transit, NULL, 6 * SCRIPT_ELECTION_MS));
    assert_false(put->answered);

    script_heal(sim);
    assert_true(sim_run_until(sim, has_no_transit, NULL, SHARDS_PATIENCE_MS));
    assert_int_equal(sim->situations[SITUATION_SHARDS_MERGED], 0);
    script_succeed(sim, put, SHARDS_PATIENCE_MS);
    require_merged(sim);
    assert_int_equal(await_version(sim, shards_get(sim, 1, MOVED_KEY, 0)), 2);
}

/* Of the keeper's leader, of the donor's, or of all. */
static void a_crash_at_any_step_of_a_merge_loses_and_repeats_nothing(void **state)
{
    (void)state;
    bool has_passed_the_end = false;
    for (uint64_t step = 0; !has_passed_the_end; step++) {
        struct sim *sim = script_begin(1 + step / 3 % 2, 3);
        prepare_merge(sim);
        script_run_events(sim, 3 * step);
        has_passed_the_end = has_merged(sim);
        for (uint64_t node = 1; node <= 3; node++) {
            if (step % 3 == 0 || step % 3 == node) {
                node_crash(script_node(sim, node));
                node_start(script_node(sim, node));
            }
        }
        script_succeed(sim, shards_put(sim, 3, MOVED_KEY), SHARDS_PATIENCE_MS);
        require_merged(sim);
        assert_int_equal(await_version(sim, shards_get(sim, 1, MOVED_KEY, 0)), 2);
        script_end(sim);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_read_by_the_old_route_waits_for_the_new_one),
        cmocka_unit_test(a_read_that_a_split_overtakes_follows_its_key),
        cmocka_unit_test(a_frozen_donor_thaws_only_once_its_keeper_has_aborted),
        cmocka_unit_test(a_crash_at_any_step_of_a_merge_loses_and_repeats_nothing),
    };
    return cmocka_run_group_tests_name("reshaping", tests, NULL, NULL);
}
