/* Subscribers that catch up after another. With a slow worker, the time that one takes tells
 * whether the group was read for it. The views judge every frame. */
#include "flotilla/v1/kv.pb-c.h"
#include "flotilla/v1/log.pb-c.h"
#include "groups/routing/admin_routes.h"
#include "groups/routing/feed/hub.h"
#include "groups/routing/kv_routes.h"
#include "groups/routing/log_routes.h"
#include "groups/routing/router_parts.h"
#include "tests/sim/load/subscriber.h"
#include "tests/sim/scripts/script.h"

enum { ROW_COUNT = 200, PATIENCE_MS = 60000, SHELF_LIFETIME_MS = 60000 };

static const char value[] = "a value that is long enough for a page to hold only a few rows";

static void fill(struct sim *sim)
{
    sim->scenario.router.feed.page_bytes = 300;
    sim->scenario.router.feed.queue_bytes = KIB;
    sim->scenario.max_loops = 1; /* Each has its own shelf. */
    node_stop(script_node(sim, 2));
    node_start(script_node(sim, 2));
    Flotilla__V1__CreateGroupRequest create = FLOTILLA__V1__CREATE_GROUP_REQUEST__INIT;
    create.name = "events";
    script_succeed(sim, script_call(sim, 1, route_admin_create_group, &create.base), PATIENCE_MS);

    Flotilla__V1__CreateKeyspaceRequest hashed = FLOTILLA__V1__CREATE_KEYSPACE_REQUEST__INIT;
    hashed.name = "hashed";
    hashed.hashed = true;
    hashed.shards = 1;
    script_succeed(sim, script_call(sim, 1, route_admin_create_keyspace, &hashed.base),
                   PATIENCE_MS);

    ProtobufCBinaryData record = slice_to_field(slice_from_text(value));
    Flotilla__V1__ProposeRequest propose = FLOTILLA__V1__PROPOSE_REQUEST__INIT;
    propose.group = "events";
    propose.n_records = 1;
    propose.records = &record;
    Flotilla__V1__PutRequest put = FLOTILLA__V1__PUT_REQUEST__INIT;
    put.keyspace = "hashed";
    put.value = record;
    for (int i = 0; i < ROW_COUNT; i++) {
        script_succeed(sim, script_call(sim, 1, route_log_propose, &propose.base), PATIENCE_MS);
        script_write(sim, 1, "key", value);
        put.key = slice_to_field(slice_from_text(i % 2 == 0 ? "even" : "odd"));
        script_succeed(sim, script_call(sim, 1, route_kv_put, &put.base), PATIENCE_MS);
    }
    script_settle(sim);
    sim->scenario.job_us = 50 * US_PER_MS;
}

static Flotilla__V1__Selection select_records(uint64_t skipped_count)
{
    Flotilla__V1__Selection selection = FLOTILLA__V1__SELECTION__INIT;
    selection.target_case = FLOTILLA__V1__SELECTION__TARGET_GROUP;
    selection.group = "events";
    selection.start_case = FLOTILLA__V1__SELECTION__START_FROM_OFFSET;
    selection.from_offset = skipped_count;
    return selection;
}

static Flotilla__V1__Selection select_changes(uint64_t skipped_count)
{
    Flotilla__V1__Selection selection = FLOTILLA__V1__SELECTION__INIT;
    selection.target_case = FLOTILLA__V1__SELECTION__TARGET_KEYSPACE;
    selection.keyspace = "default";
    selection.start_case = FLOTILLA__V1__SELECTION__START_AFTER_REVISION;
    selection.after_revision = 2 + skipped_count; /* A script begins with a write. */
    return selection;
}

/* Returns how long it took. */
static uint64_t catch_up(struct sim *sim, Flotilla__V1__Selection selection, size_t row_count,
                         const char *end_reason)
{
    uint64_t started_us = sim->now_us;
    struct subscriber *subscriber = subscriber_create(sim, 1);
    subscriber_connect(subscriber, script_node(sim, 2));
    const struct following *following = subscriber_add(subscriber, &selection);
    subscriber_require_all(subscriber, PATIENCE_MS);
    assert_int_equal(following->rows, row_count);
    assert_string_equal(following->end_reason, end_reason);
    subscriber_destroy(subscriber);
    return sim->now_us - started_us;
}

SCRIPT(a_later_subscriber_falls_into_step_with_the_kept_segments_for_a_minute, 3)
{
    fill(sim);
    Flotilla__V1__Selection (*const selectors[])(uint64_t) = {select_records, select_changes};
    for (size_t i = 0; i < COUNT_OF(selectors); i++) {
        uint64_t first_us = catch_up(sim, selectors[i](0), ROW_COUNT, "");
        assert_in_range(catch_up(sim, selectors[i](1), ROW_COUNT - 1, ""), 0, first_us / 3);
        sim_run_for(sim, SHELF_LIFETIME_MS);
        assert_in_range(catch_up(sim, selectors[i](0), ROW_COUNT, ""), first_us / 3, UINT64_MAX);
    }
    sim->scenario.job_us = 100;
}

SCRIPT(another_prefix_or_previous_values_get_their_own_segments, 3)
{
    fill(sim);
    Flotilla__V1__Selection selection = select_changes(0);
    selection.keyspace = "hashed"; /* There a prefix does not narrow the range. */
    selection.start_case = FLOTILLA__V1__SELECTION__START_SINCE_TIME_MS;
    selection.since_time_ms = 1;
    catch_up(sim, selection, ROW_COUNT, "");
    selection.previous_values = true;
    catch_up(sim, selection, ROW_COUNT, "");
    selection.key_prefix = slice_to_field(slice_from_text("odd"));
    catch_up(sim, selection, ROW_COUNT / 2, "");
    sim->scenario.job_us = 100;
}

SCRIPT(kept_segments_bring_no_removed_history_back, 3)
{
    fill(sim);
    catch_up(sim, select_records(0), ROW_COUNT, "");
    catch_up(sim, select_changes(0), ROW_COUNT, "");
    sim->scenario.job_us = 100;

    Flotilla__V1__TrimRequest trim = FLOTILLA__V1__TRIM_REQUEST__INIT;
    trim.group = "events";
    trim.before_offset = ROW_COUNT / 2;
    script_succeed(sim, script_call(sim, 1, route_log_trim, &trim.base), PATIENCE_MS);
    Flotilla__V1__CompactRequest compact = FLOTILLA__V1__COMPACT_REQUEST__INIT;
    compact.revision = ROW_COUNT / 2;
    script_succeed(sim, script_call(sim, 1, route_kv_compact, &compact.base), PATIENCE_MS);
    script_settle(sim);
    catch_up(sim, select_records(0), 0, "COMPACTED");
    catch_up(sim, select_changes(0), 0, "COMPACTED");
}

SCRIPT(a_herd_that_stops_reading_keeps_to_the_loops_bound, 3)
{
    enum { HERD_SIZE = 40 };
    sim->scenario.router.feed.loop_queue_bytes = 1;
    fill(sim);
    sim->scenario.job_us = 100;
    catch_up(sim, select_records(0), ROW_COUNT, "");
    struct subscriber *herd[HERD_SIZE];
    Flotilla__V1__Selection selection = select_records(0);
    for (size_t i = 0; i < HERD_SIZE; i++) {
        herd[i] = subscriber_create(sim, 1 + i);
        herd[i]->pause_percent = 20;
        herd[i]->max_pause_ms = PATIENCE_MS;
        subscriber_connect(herd[i], script_node(sim, 2));
        subscriber_add(herd[i], &selection);
    }
    sim_run_for(sim, 500);
    /* The frames of the step that passed it. */
    assert_in_range(script_node(sim, 2)->loops[0].router->feed->queued_bytes, 0, KIB);
    for (size_t i = 0; i < HERD_SIZE; i++) {
        subscriber_destroy(herd[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_later_subscriber_falls_into_step_with_the_kept_segments_for_a_minute),
        cmocka_unit_test(another_prefix_or_previous_values_get_their_own_segments),
        cmocka_unit_test(kept_segments_bring_no_removed_history_back),
        cmocka_unit_test(a_herd_that_stops_reading_keeps_to_the_loops_bound),
    };
    return cmocka_run_group_tests_name("feed_shelf", tests, NULL, NULL);
}
