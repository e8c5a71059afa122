/* What the reshaper leaves alone, and that it goes ahead once the reason has gone. */
#include "groups/routing/admin_routes.h"
#include "groups/routing/kv_routes.h"
#include "groups/routing/reshaper.h"
#include "tests/sim/checks/settling.h"
#include "tests/sim/scripts/shards.h"

enum { NOTICE_MS = 300, WATCH_MS = 10000, LONG_MS = 3 * 60 * 1000, HOT_RATE = 100 };

static void retune(struct sim *sim, struct reshaper_tuning tuning)
{
    sim->scenario.router.reshaper = tuning;
    for (uint64_t node = 1; node <= 3; node++) {
        node_stop(script_node(sim, node));
        node_start(script_node(sim, node));
    }
    script_settle(sim);
}

static bool has_split(struct sim *sim, void *unused)
{
    (void)unused;
    return census_find_group(&sim->census, CHILD) != NULL;
}

static bool has_merged(struct sim *sim, void *unused)
{
    (void)unused;
    return sim->situations[SITUATION_SHARDS_MERGED] > 0;
}

static void set_disk_alarm(struct sim *sim, bool raised)
{
    node_set_free_bytes(script_node(sim, 3),
                        raised ? sim->scenario.tuning.min_free_bytes - 1 : NODE_AMPLE_BYTES);
    sim_run_for(sim, NOTICE_MS);
}

/* ---- Splits ---- */

SCRIPT(a_split_on_command_is_refused_during_a_members_disk_alarm, 3)
{
    shards_make_parent(sim);
    set_disk_alarm(sim, true);
    assert_int_equal(script_await(sim, shards_split(sim, "20", true)), REASON_NO_SPACE);
    assert_false(has_split(sim, NULL));
    set_disk_alarm(sim, false);
    script_succeed(sim, shards_split(sim, "20", true), SHARDS_PATIENCE_MS);

    /* Where the boundary is already, nothing needs to be copied. */
    set_disk_alarm(sim, true);
    script_succeed(sim, shards_split(sim, "20", true), SHARDS_PATIENCE_MS);
    set_disk_alarm(sim, false);
}

SCRIPT(a_split_by_size_waits_for_the_end_of_a_disk_alarm, 3)
{
    shards_make_parent(sim);
    set_disk_alarm(sim, true);
    retune(sim, (struct reshaper_tuning){.split_bytes = 3 * KIB});
    assert_false(sim_run_until(sim, has_split, NULL, WATCH_MS));
    set_disk_alarm(sim, false);
    assert_true(sim_run_until(sim, has_split, NULL, LONG_MS));
}

/* At twice the rate that is hot, until the shard splits. */
static void read_keys(struct sim *sim, int (*choose_key)(int step), uint64_t duration_ms)
{
    const int pause_ms = 1000 / (2 * HOT_RATE);
    for (int step = 0; step < (int)duration_ms / pause_ms && !has_split(sim, NULL); step++) {
        shards_get(sim, 1, shards_name_key(choose_key(step)), 0);
        sim_run_for(sim, pause_ms);
    }
}

static int choose_one_key(int step)
{
    (void)step;
    return 7;
}

static int choose_rising_keys(int step)
{
    return 10000 + step;
}

static int choose_every_key(int step)
{
    return step * 7 % KEY_COUNT;
}

SCRIPT(load_splits_a_shard_only_if_it_lasts_and_a_split_would_spread_it, 3)
{
    enum { DELAY_MS = 3000 };
    retune(sim, (struct reshaper_tuning){.split_rate = HOT_RATE, .split_delay_ms = DELAY_MS});
    shards_make_parent(sim);
    for (size_t burst = 0; burst < 3; burst++) {
        read_keys(sim, choose_every_key, DELAY_MS / 2);
        sim_run_for(sim, DELAY_MS);
    }
    assert_false(has_split(sim, NULL));
    read_keys(sim, choose_one_key, WATCH_MS);
    assert_false(has_split(sim, NULL));
    sim_run_for(sim, DELAY_MS);
    read_keys(sim, choose_rising_keys, WATCH_MS);
    assert_false(has_split(sim, NULL));
    read_keys(sim, choose_every_key, WATCH_MS);
    assert_true(has_split(sim, NULL));
}

/* ---- Merges. The child is the donor, as only it is small. ---- */

enum { MERGE_DELAY_MS = 2000 };

static void make_small_child(struct sim *sim, const char *at)
{
    retune(sim, (struct reshaper_tuning){.split_bytes = 8 * KIB,
                                         .split_rate = HOT_RATE,
                                         .merge_delay_ms = MERGE_DELAY_MS});
    shards_make_parent(sim);
    script_succeed(sim, shards_split(sim, at, true), SHARDS_PATIENCE_MS);
}

static void free_boundary(struct sim *sim, const char *at)
{
    Flotilla__V1__UnsplitShardRequest unsplit = FLOTILLA__V1__UNSPLIT_SHARD_REQUEST__INIT;
    unsplit.keyspace = "s";
    unsplit.place_case = FLOTILLA__V1__UNSPLIT_SHARD_REQUEST__PLACE_KEY;
    unsplit.key = slice_to_field(slice_from_text(at));
    script_succeed(sim, script_call(sim, 1, route_admin_unsplit_shard, &unsplit.base),
                   SHARDS_PATIENCE_MS);
}

SCRIPT(no_merge_crosses_a_fixed_boundary_or_takes_a_shard_that_is_in_use, 3)
{
    make_small_child(sim, "35");
    assert_false(sim_run_until(sim, has_merged, NULL, WATCH_MS));
    for (size_t step = 0; step < WATCH_MS / 100; step++) {
        shards_get(sim, 1, "38", 0);
        sim_run_for(sim, 100);
        if (step == 30) {
            free_boundary(sim, "35");
        }
    }
    assert_false(sim_run_until(sim, has_merged, NULL, MERGE_DELAY_MS / 2));
    assert_true(sim_run_until(sim, has_merged, NULL, WATCH_MS));
    shards_require_every_key(sim, 2);
}

SCRIPT(shards_that_are_not_small_stay_apart, 3)
{
    make_small_child(sim, "20");
    free_boundary(sim, "20");
    assert_false(sim_run_until(sim, has_merged, NULL, LONG_MS));
}

static void change_keepers_voters(struct sim *sim,
                                  Flotilla__V1__ChangeMembersRequest__ChangeCase change)
{
    Flotilla__V1__ChangeMembersRequest request = FLOTILLA__V1__CHANGE_MEMBERS_REQUEST__INIT;
    request.group = "s:0";
    request.change_case = change;
    request.demote = script_node(sim, 3)->name; /* The others share its place. */
    script_succeed(sim, script_call(sim, 1, route_admin_change_members, &request.base),
                   SHARDS_PATIENCE_MS);
}

SCRIPT(keys_do_not_merge_into_a_shard_with_fewer_voters, 3)
{
    make_small_child(sim, "35");
    change_keepers_voters(sim, SCRIPT_CHANGE(DEMOTE));
    free_boundary(sim, "35");
    assert_false(sim_run_until(sim, has_merged, NULL, WATCH_MS));
    change_keepers_voters(sim, SCRIPT_CHANGE(PROMOTE));
    assert_true(sim_run_until(sim, has_merged, NULL, WATCH_MS));
}

static void set_quota(struct sim *sim, uint64_t bytes)
{
    Flotilla__V1__SetQuotaRequest set = FLOTILLA__V1__SET_QUOTA_REQUEST__INIT;
    set.target_case = FLOTILLA__V1__SET_QUOTA_REQUEST__TARGET_KEYSPACE;
    set.keyspace = "s";
    set.quota_bytes = bytes;
    script_succeed(sim, script_call(sim, 1, route_admin_set_quota, &set.base), SHARDS_PATIENCE_MS);
}

SCRIPT(no_merge_takes_a_shard_to_its_quota, 3)
{
    enum { ALL_VALUE_BYTES = KEY_COUNT * SHARDS_VALUE_BYTES };
    make_small_child(sim, "35");
    set_quota(sim, ALL_VALUE_BYTES);
    free_boundary(sim, "35");
    sim_run_for(sim, WATCH_MS);
    script_succeed(sim, shards_put(sim, 1, "38"), SHARDS_PATIENCE_MS);
    assert_false(has_merged(sim, NULL));
    set_quota(sim, 3 * ALL_VALUE_BYTES);
    assert_true(sim_run_until(sim, has_merged, NULL, WATCH_MS));
}

SCRIPT(an_empty_shard_merges_into_one_that_is_nearly_full, 3)
{
    make_small_child(sim, "50");
    set_quota(sim, (KEY_COUNT + 5) * SHARDS_VALUE_BYTES);
    free_boundary(sim, "50");
    assert_true(sim_run_until(sim, has_merged, NULL, WATCH_MS));
}

/* ---- Retired donors ---- */

enum { DEFAULT_HISTORY_MS = 60 * 60 * 1000 };

static bool is_donor_gone(struct sim *sim, void *unused)
{
    (void)unused;
    return node_find_replica(script_node(sim, 2), CHILD) == NULL;
}

static void a_merged_donor_sleeps_through_restarts_until_its_history_has_expired(void **state)
{
    (void)state;
    struct sim *sim = script_begin(1, 3);
    make_small_child(sim, "35");
    free_boundary(sim, "35");
    assert_true(sim_run_until(sim, has_merged, NULL, WATCH_MS));
    retune(sim, sim->scenario.router.reshaper);
    shards_require_every_key(sim, 2);
    assert_true(script_get_status(sim, 2, CHILD).quiet);
    assert_false(sim_run_until(sim, is_donor_gone, NULL, DEFAULT_HISTORY_MS - WATCH_MS));
    assert_true(sim_run_until(sim, is_donor_gone, NULL, LONG_MS));
    shards_require_every_key(sim, 2);
    script_end(sim);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_split_on_command_is_refused_during_a_members_disk_alarm),
        cmocka_unit_test(a_split_by_size_waits_for_the_end_of_a_disk_alarm),
        cmocka_unit_test(load_splits_a_shard_only_if_it_lasts_and_a_split_would_spread_it),
        cmocka_unit_test(no_merge_crosses_a_fixed_boundary_or_takes_a_shard_that_is_in_use),
        cmocka_unit_test(shards_that_are_not_small_stay_apart),
        cmocka_unit_test(keys_do_not_merge_into_a_shard_with_fewer_voters),
        cmocka_unit_test(no_merge_takes_a_shard_to_its_quota),
        cmocka_unit_test(an_empty_shard_merges_into_one_that_is_nearly_full),
        cmocka_unit_test(a_merged_donor_sleeps_through_restarts_until_its_history_has_expired),
    };
    return cmocka_run_group_tests_name("reshaper", tests, NULL, NULL);
}
