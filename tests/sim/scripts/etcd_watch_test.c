/* etcd watches that are behind, slow or cut off. Their views judge every reply. */
#include "flotilla/v1/kv.pb-c.h"
#include "groups/routing/admin_routes.h"
#include "groups/routing/kv_routes.h"
#include "tests/sim/load/etcd_watcher.h"
#include "tests/sim/scripts/shards.h"

enum { WATCHED_NODE = 3 };

static struct watched_tenant tenant;

static struct etcd_watcher *connect_watcher(struct sim *sim)
{
    struct etcd_watcher *watcher = etcd_watcher_create(&tenant);
    etcd_watcher_connect(watcher, script_node(sim, WATCHED_NODE));
    return watcher;
}

/* Makes the tenant, which node 1 leads. */
static struct etcd_watcher *begin(struct sim *sim, struct watch_tuning tuning)
{
    sim->scenario.tuning.snapshots.slack_bytes = 0;
    sim->scenario.tuning.min_trim_entries = 1;
    script_retune(sim);
    sim->scenario.router.watches = tuning;
    node_stop(script_node(sim, WATCHED_NODE));
    node_start(script_node(sim, WATCHED_NODE));
    Flotilla__V1__CreateKeyspaceRequest request = FLOTILLA__V1__CREATE_KEYSPACE_REQUEST__INIT;
    request.name = "s";
    request.etcd = true;
    const Flotilla__V1__CreateKeyspaceResponse *made = script_succeed(
        sim, script_call(sim, 1, route_admin_create_keyspace, &request.base), SHARDS_PATIENCE_MS);
    tenant = (struct watched_tenant){sim, made->keyspace->id, .answered_revision = 1};
    script_transfer(sim, "s:0", 1);
    script_settle(sim);
    return connect_watcher(sim);
}

static void put(struct sim *sim, int number)
{
    const Flotilla__V1__PutResponse *response =
        script_succeed(sim, shards_put(sim, 1, shards_name_key(number)), SHARDS_PATIENCE_MS);
    tenant.answered_revision = response->revision;
}

static void write_every_key(struct sim *sim)
{
    for (int i = 0; i < KEY_COUNT; i++) {
        put(sim, i);
    }
}

static void delete_prefix(struct sim *sim, const char *prefix)
{
    Flotilla__V1__DeleteRequest request = FLOTILLA__V1__DELETE_REQUEST__INIT;
    request.keyspace = "s";
    request.target_case = FLOTILLA__V1__DELETE_REQUEST__TARGET_PREFIX;
    request.prefix = slice_to_field(slice_from_text(prefix));
    script_succeed(sim, script_call(sim, 1, route_kv_delete, &request.base), SHARDS_PATIENCE_MS);
    tenant.answered_revision++;
}

static void compact(struct sim *sim, uint64_t revision)
{
    Flotilla__V1__CompactRequest request = FLOTILLA__V1__COMPACT_REQUEST__INIT;
    request.keyspace = "s";
    request.revision = tenant.compacted_revision = revision;
    script_succeed(sim, script_call(sim, 1, route_kv_compact, &request.base), SHARDS_PATIENCE_MS);
}

static struct etcd_watch *watch_span(struct etcd_watcher *watcher, const char *start,
                                     const char *end, uint64_t start_revision)
{
    return etcd_watcher_add(
        watcher,
        (struct etcd_watch){.view = {.keys = {slice_from_text(start), slice_from_text(end)},
                                     .wants_previous = true,
                                     .next_revision = start_revision}});
}

/* Each page has one change, and waits for a slow worker. */
SCRIPT(no_progress_overtakes_a_backlog, 3)
{
    struct etcd_watcher *watcher =
        begin(sim, (struct watch_tuning){.page_bytes = 1, .notify_ms = 100});
    write_every_key(sim);
    sim->scenario.job_us = 50 * US_PER_MS;
    struct etcd_watch *backlog = watch_span(watcher, "0", "", 1);
    backlog->wants_notices = true;
    size_t asked_count = 0;
    for (; backlog->view.event_count < KEY_COUNT; asked_count++) {
        assert_true(asked_count < SHARDS_PATIENCE_MS / 20);
        etcd_watcher_ask_progress(watcher);
        sim_run_for(sim, 20);
    }
    assert_true(asked_count > KEY_COUNT);
    sim->scenario.job_us = 100;
    sim_run_for(sim, 1000);
    assert_int_equal(watcher->progress_revision, tenant.answered_revision);

    struct etcd_watcher *other = connect_watcher(sim);
    struct etcd_watch *eventless = watch_span(other, "x", "y", 1);
    etcd_watcher_require_all(other, SHARDS_PATIENCE_MS);
    assert_int_equal(eventless->view.progress_count, 1);
    etcd_watcher_destroy(other);
    etcd_watcher_destroy(watcher);
}

SCRIPT(hundreds_of_slow_watches_skip_nothing_in_silence, 3)
{
    enum { WATCH_COUNT = 200 };
    struct etcd_watcher *watcher =
        begin(sim, (struct watch_tuning){.page_bytes = 2 * KIB, .page_work = 100});
    for (int i = 0; i < WATCH_COUNT; i++) {
        watch_span(watcher, i % 2 == 0 ? "0" : "1", i % 2 == 0 ? "1" : "2", 0);
    }
    etcd_watcher_require_all(watcher, SHARDS_PATIENCE_MS);
    watcher->pause_percent = 20;
    watcher->max_pause_ms = 30;
    write_every_key(sim);
    etcd_watcher_require_all(watcher, SHARDS_PATIENCE_MS);
    VECTOR_FOREACH (watch, &watcher->watches) {
        assert_int_equal((*watch)->view.event_count, 10);
    }

    watcher->max_pause_ms = 5000;
    write_every_key(sim);
    compact(sim, tenant.answered_revision);
    watcher->pause_percent = 0;
    etcd_watcher_require_all(watcher, SHARDS_PATIENCE_MS);
    assert_true(sim->situations[SITUATION_ETCD_WATCH_OVERTAKEN] > 0);
    etcd_watcher_destroy(watcher);
}

/* The watched node misses so much that it needs a snapshot. Returns the watch as it ended up. */
static struct etcd_watch watch_through_a_snapshot(struct sim *sim, bool compacts)
{
    struct etcd_watcher *watcher = begin(sim, (struct watch_tuning){0});
    const struct etcd_watch *watch = watch_span(watcher, "0", "", 0);
    etcd_watcher_require_all(watcher, SHARDS_PATIENCE_MS);
    script_isolate(sim, WATCHED_NODE);
    /* A log is trimmed to its last flush but one. */
    for (int round = 0; round < 2; round++) {
        write_every_key(sim);
        sim_run_for(sim, 2 * sim->scenario.tuning.flush_interval_ms);
    }
    if (compacts) {
        compact(sim, tenant.answered_revision);
        sim_run_for(sim, 1000);
    }
    uint64_t installed = sim->situations[SITUATION_SNAPSHOT_INSTALLED];
    script_heal(sim);
    script_settle(sim);
    etcd_watcher_require_all(watcher, SHARDS_PATIENCE_MS);
    assert_true(sim->situations[SITUATION_SNAPSHOT_INSTALLED] > installed);
    assert_int_equal(watcher->ending_count, 0);
    struct etcd_watch ended = *watch;
    etcd_watcher_destroy(watcher);
    return ended;
}

SCRIPT(a_watch_goes_on_through_its_nodes_snapshot, 3)
{
    assert_int_equal(watch_through_a_snapshot(sim, false).view.event_count, 2 * KEY_COUNT);
}

SCRIPT(or_is_told_that_the_history_is_gone, 3)
{
    uint64_t oldest_revision = watch_through_a_snapshot(sim, true).oldest_revision;
    assert_int_equal(oldest_revision, tenant.compacted_revision);
}

/* Revision 1 has no change that could be missed, and yet etcd counts it. */
SCRIPT(compaction_cancels_exactly_the_watches_below_it, 3)
{
    struct etcd_watcher *watcher = begin(sim, (struct watch_tuning){0});
    write_every_key(sim);
    for (uint64_t revision = 2; revision <= 3; revision++) {
        compact(sim, revision);
        const struct etcd_watch *below = watch_span(watcher, "x", "y", revision - 1);
        const struct etcd_watch *at = watch_span(watcher, "0", "", revision);
        etcd_watcher_require_all(watcher, SHARDS_PATIENCE_MS);
        assert_int_equal(below->oldest_revision, revision);
        assert_int_equal(at->view.event_count, KEY_COUNT + 2 - revision);
    }
    etcd_watcher_destroy(watcher);
}

static bool is_told_of_progress(struct sim *sim, struct etcd_watcher *watcher)
{
    watcher->progress_revision = 0;
    etcd_watcher_ask_progress(watcher);
    sim_run_for(sim, 1000);
    return watcher->progress_revision != 0;
}

SCRIPT(progress_is_silent_until_every_start_has_come_or_is_cancelled, 3)
{
    struct etcd_watcher *watcher = begin(sim, (struct watch_tuning){0});
    watch_span(watcher, "0", "", 2);
    struct etcd_watch *distant = watch_span(watcher, "0", "", 100);
    watch_span(watcher, "0", "", 3);
    assert_false(is_told_of_progress(sim, watcher));
    put(sim, 0);
    put(sim, 1);
    assert_false(is_told_of_progress(sim, watcher));
    etcd_watcher_cancel(watcher, distant);
    assert_true(is_told_of_progress(sim, watcher));
    etcd_watcher_destroy(watcher);
}

SCRIPT(a_revision_that_is_too_large_ends_only_the_watches_that_it_overwhelms, 3)
{
    struct etcd_watcher *watcher =
        begin(sim, (struct watch_tuning){.page_bytes = 1, .page_work = 1, .revision_bytes = 800});
    write_every_key(sim);
    const struct etcd_watch *wide = watch_span(watcher, "0", "", 0);
    /* The pages that are read for this one are of no use to its twin. */
    struct etcd_watch *plain = watch_span(watcher, "10", "13", 0);
    plain->view.wants_previous = false;
    const struct etcd_watch *narrow = watch_span(watcher, "10", "13", 0);
    etcd_watcher_require_all(watcher, SHARDS_PATIENCE_MS);
    delete_prefix(sim, "1");
    etcd_watcher_require_all(watcher, SHARDS_PATIENCE_MS);
    assert_int_equal(wide->oldest_revision, tenant.answered_revision + 1);
    assert_int_equal(narrow->view.event_count, 3);
    assert_int_equal(plain->view.event_count, 3);
    etcd_watcher_destroy(watcher);
}

/* The node has no replica, so the query for their shared page must fit a frame. */
SCRIPT(bounds_that_are_longer_than_any_key_hold_no_watch_up, 3)
{
    static char start[LIMIT_REQUEST_BYTES - KIB] = "0";
    static char end[LIMIT_REQUEST_BYTES - KIB] = "2";
    memset(start + 1, '!', sizeof start - 2);
    memset(end + 1, '!', sizeof end - 2);
    struct etcd_watcher *watcher = begin(sim, (struct watch_tuning){0});
    write_every_key(sim);
    script_join(sim, 4);
    etcd_watcher_connect(watcher, script_node(sim, 4));
    watch_span(watcher, "x", "y", 0); /* It takes the first round, so the two share the next. */
    const struct etcd_watch *lower = watch_span(watcher, start, "1", 1);
    const struct etcd_watch *upper = watch_span(watcher, "1", end, 1);
    etcd_watcher_require_all(watcher, SHARDS_PATIENCE_MS);
    assert_int_equal(lower->view.event_count, 10);
    assert_int_equal(upper->view.event_count, 10);
    assert_null(node_find_replica(script_node(sim, 4), PARENT));
    etcd_watcher_destroy(watcher);
}

static bool has_lost_its_stream(struct sim *sim, void *watcher)
{
    (void)sim;
    return ((const struct etcd_watcher *)watcher)->ending_count > 0;
}

/* The group is quiet when its node is cut off, first as a follower and then as the leader. */
SCRIPT(a_stream_that_needs_a_leader_ends_on_a_node_that_is_cut_off, 3)
{
    struct etcd_watcher *watcher = begin(sim, (struct watch_tuning){0});
    watcher->requires_leader = true;
    watch_span(watcher, "0", "", 0);
    for (int round = 0; round < 2; round++) {
        etcd_watcher_connect(watcher, script_node(sim, WATCHED_NODE));
        watcher->ending_count = 0;
        script_transfer(sim, "s:0", round == 0 ? 1 : WATCHED_NODE);
        script_settle(sim);
        script_isolate(sim, WATCHED_NODE);
        assert_false(sim_run_until(sim, has_lost_its_stream, watcher, SCRIPT_ELECTION_MS));
        assert_true(sim_run_until(sim, has_lost_its_stream, watcher, 3 * SCRIPT_ELECTION_MS));
        assert_int_equal(watcher->last_ending, REASON_NO_QUORUM);
        script_heal(sim);
        script_settle(sim);
    }
    etcd_watcher_destroy(watcher);
}

SCRIPT(but_outlasts_an_election, 3)
{
    struct etcd_watcher *watcher = begin(sim, (struct watch_tuning){0});
    watcher->requires_leader = true;
    watch_span(watcher, "0", "", 0);
    etcd_watcher_require_all(watcher, SHARDS_PATIENCE_MS);
    script_isolate(sim, 1);
    assert_false(sim_run_until(sim, has_lost_its_stream, watcher, 5 * SCRIPT_ELECTION_MS));
    script_heal(sim);
    etcd_watcher_destroy(watcher);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_progress_overtakes_a_backlog),
        cmocka_unit_test(hundreds_of_slow_watches_skip_nothing_in_silence),
        cmocka_unit_test(a_watch_goes_on_through_its_nodes_snapshot),
        cmocka_unit_test(or_is_told_that_the_history_is_gone),
        cmocka_unit_test(compaction_cancels_exactly_the_watches_below_it),
        cmocka_unit_test(progress_is_silent_until_every_start_has_come_or_is_cancelled),
        cmocka_unit_test(a_revision_that_is_too_large_ends_only_the_watches_that_it_overwhelms),
        cmocka_unit_test(bounds_that_are_longer_than_any_key_hold_no_watch_up),
        cmocka_unit_test(a_stream_that_needs_a_leader_ends_on_a_node_that_is_cut_off),
        cmocka_unit_test(but_outlasts_an_election),
    };
    return cmocka_run_group_tests_name("etcd_watch", tests, NULL, NULL);
}
