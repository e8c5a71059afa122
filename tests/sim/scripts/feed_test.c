/* Subscribers that are behind, slow or cut off. The views judge every frame that they get. */
#include <stdio.h>

#include "flotilla/v1/kv.pb-c.h"
#include "groups/machines/catalog/catalog.h"
#include "groups/routing/admin_routes.h"
#include "groups/routing/checkpoint_upload.h"
#include "groups/routing/kv_routes.h"
#include "groups/routing/log_routes.h"
#include "groups/routing/router_parts.h"
#include "tests/sim/load/subscriber.h"
#include "tests/sim/scripts/shards.h"

#define START(name) FLOTILLA__V1__SELECTION__START_##name

enum { INTERVAL_MS = 100 };

/* A page holds one row, and a stream's queue a few frames. */
static void shrink_buffers(struct sim *sim, uint64_t node)
{
    sim->scenario.router.feed =
        (struct feed_tuning){.page_bytes = 1, .tail_bytes = 1, .queue_bytes = KIB};
    node_stop(script_node(sim, node));
    node_start(script_node(sim, node));
    script_settle(sim);
}

static struct subscriber *connect_to(struct sim *sim, uint64_t node)
{
    struct subscriber *subscriber = subscriber_create(sim, 1000 * node);
    subscriber_connect(subscriber, script_node(sim, node));
    return subscriber;
}

static Flotilla__V1__Selection select_keys(const char *keyspace, const char *prefix)
{
    Flotilla__V1__Selection selection = FLOTILLA__V1__SELECTION__INIT;
    selection.target_case = FLOTILLA__V1__SELECTION__TARGET_KEYSPACE;
    selection.keyspace = (char *)keyspace;
    selection.key_prefix = slice_to_field(slice_from_text(prefix));
    selection.interval_ms = INTERVAL_MS;
    return selection;
}

/* From now, which it has found by the time that this returns. */
static struct following *follow(struct subscriber *subscriber, const char *keyspace)
{
    Flotilla__V1__Selection selection = select_keys(keyspace, "");
    struct following *following = subscriber_add(subscriber, &selection);
    subscriber_require_all(subscriber, SHARDS_PATIENCE_MS);
    return following;
}

static void write_every_key(struct sim *sim)
{
    for (int i = 0; i < KEY_COUNT; i++) {
        script_succeed(sim, shards_put(sim, 1, shards_name_key(i)), SHARDS_PATIENCE_MS);
    }
}

static void compact_everything(struct sim *sim)
{
    const Flotilla__V1__PutResponse *put =
        script_succeed(sim, shards_put(sim, 1, "00"), SHARDS_PATIENCE_MS);
    Flotilla__V1__CompactRequest compact = FLOTILLA__V1__COMPACT_REQUEST__INIT;
    compact.keyspace = "s";
    compact.key = slice_to_field(slice_from_text("00"));
    compact.revision = put->revision;
    script_succeed(sim, script_call(sim, 1, route_kv_compact, &compact.base), SHARDS_PATIENCE_MS);
}

/* The backlog takes many intervals, because each page waits for a slow worker. */
SCRIPT(no_progress_overtakes_a_backlog, 3)
{
    shards_make_parent(sim);
    shrink_buffers(sim, 2);
    sim->scenario.job_us = INTERVAL_MS * US_PER_MS;
    struct subscriber *subscriber = connect_to(sim, 2);
    Flotilla__V1__Selection selection = select_keys("s", "");
    selection.start_case = START(SINCE_TIME_MS);
    selection.since_time_ms = 1;
    selection.history_as_rows = true;
    struct following *backlog = subscriber_add(subscriber, &selection);
    selection.key_prefix = slice_to_field(slice_from_text("never written"));
    struct following *eventless = subscriber_add(subscriber, &selection);

    subscriber_require_all(subscriber, SHARDS_PATIENCE_MS);
    assert_int_equal(backlog->rows, KEY_COUNT);
    assert_true(sim->situations[SITUATION_FEED_PROGRESS_IN_BACKLOG] > 0);
    sim->scenario.job_us = 100;
    sim_run_for(sim, 10 * INTERVAL_MS);
    assert_true(eventless->caught_up_frames > 0 && eventless->rows == 0);
    assert_true(sim->situations[SITUATION_FEED_EVENTLESS_PROGRESS] > 0);
    subscriber_destroy(subscriber);
}

SCRIPT(hundreds_of_slow_selections_skip_nothing_in_silence, 3)
{
    enum { SELECTION_COUNT = 5 * KEY_COUNT };
    shards_make_parent(sim);
    shrink_buffers(sim, 2);
    struct subscriber *subscriber = connect_to(sim, 2);
    for (int i = 0; i < SELECTION_COUNT; i++) {
        Flotilla__V1__Selection selection = select_keys("s", shards_name_key(i % KEY_COUNT));
        selection.interval_ms = 0;
        subscriber_add(subscriber, &selection);
    }
    subscriber_require_all(subscriber, SHARDS_PATIENCE_MS);
    subscriber->pause_percent = 100;
    subscriber->max_pause_ms = 30; /* Too slow even for the empty frames. */
    write_every_key(sim);
    subscriber_require_all(subscriber, SHARDS_PATIENCE_MS);
    VECTOR_FOREACH (following, &subscriber->followings) {
        assert_int_equal((*following)->rows, 1);
    }

    subscriber->max_pause_ms = 5000;
    for (int round = 0; round < 3; round++) {
        write_every_key(sim);
    }
    compact_everything(sim);
    subscriber->pause_percent = 0;
    subscriber_require_all(subscriber, SHARDS_PATIENCE_MS);
    assert_true(sim->situations[SITUATION_FEED_SLOW_COMPACTED] > 0);
    subscriber_destroy(subscriber);
}

/* Node 3 misses so much that it needs a snapshot. */
static struct following *follow_through_a_snapshot(struct sim *sim, bool compacts)
{
    uint64_t flush_ms = sim->scenario.tuning.flush_interval_ms;
    shards_make_parent(sim);
    struct following *following = follow(connect_to(sim, 3), "s");
    script_isolate(sim, 3);
    /* A log is trimmed to its last flush but one. */
    for (int round = 0; round < 2; round++) {
        write_every_key(sim);
        sim_run_for(sim, 2 * flush_ms);
    }
    if (compacts) {
        compact_everything(sim);
    }
    uint64_t installed = sim->situations[SITUATION_SNAPSHOT_INSTALLED];
    script_heal(sim);
    script_settle(sim);
    subscriber_require_all(following->subscriber, SHARDS_PATIENCE_MS);
    assert_true(sim->situations[SITUATION_SNAPSHOT_INSTALLED] > installed);
    assert_int_equal(sim->situations[SITUATION_FEED_RESUMED], 0);
    return following;
}

SCRIPT(a_feed_goes_on_through_its_nodes_snapshot, 3)
{
    struct following *following = follow_through_a_snapshot(sim, false);
    assert_int_equal(following->rows, 2 * KEY_COUNT);
    /* Those rows may have come from the leader, before the snapshot was in. */
    write_every_key(sim);
    subscriber_require_all(following->subscriber, SHARDS_PATIENCE_MS);
    assert_int_equal(following->rows, 3 * KEY_COUNT);
    assert_true(sim->situations[SITUATION_FEED_THROUGH_SNAPSHOT] > 0);
    subscriber_destroy(following->subscriber);
}

SCRIPT(or_says_that_the_history_is_gone, 3)
{
    struct following *following = follow_through_a_snapshot(sim, true);
    assert_string_equal(following->end_reason, "COMPACTED");
    subscriber_destroy(following->subscriber);
}

SCRIPT(a_start_from_now_can_lose_only_later_changes_and_only_until_it_is_placed, 3)
{
    shards_make_parent(sim);
    compact_everything(sim);
    const struct directory *directory = script_node(sim, 1)->loops[0].router->directory;
    Flotilla__V1__Selection selection = select_keys("s", "");
    struct key_view view =
        key_view_make(sim, directory_find_keyspace(directory, "s")->id, &selection);
    view.start_serial = chronicle_get_serial(sim);
    write_every_key(sim);
    assert_false(key_view_lacks_history(&view));

    compact_everything(sim);
    assert_true(key_view_lacks_history(&view));
    view.has_caught_up = true;
    assert_false(key_view_lacks_history(&view));
    view.has_caught_up = false;
    VECTOR_PUSH(&view.claims, (struct claim){.revision = UINT64_MAX});
    assert_false(key_view_lacks_history(&view));
    key_view_free(&view);
}

/* Node 3 hears of the split from only one of the parent and the catalog, at first. */
static void resume_around_a_late_split(struct sim *sim, uint64_t late_group_id)
{
    shards_make_parent(sim);
    script_transfer(sim, "catalog", 1);
    struct subscriber *subscriber = connect_to(sim, 3);
    subscriber->waypoint_percent = 100;
    struct following *following = follow(subscriber, "s");
    shards_block(sim, late_group_id, 3);
    const char *const keys[] = {"10", "30"};
    for (size_t i = 0; i < 8; i++) {
        if (i == 2) {
            script_succeed(sim, shards_split(sim, "20", false), SHARDS_PATIENCE_MS);
        }
        script_succeed(sim, shards_put(sim, 1, keys[i % 2]), SHARDS_PATIENCE_MS);
    }
    sim_run_for(sim, 3 * INTERVAL_MS);
    script_heal(sim);
    script_settle(sim);
    subscriber_require_all(subscriber, SHARDS_PATIENCE_MS);
    assert_int_equal(following->rows, 8);

    assert_true(following->waypoints.count >= 3);
    struct subscriber *second = connect_to(sim, 2);
    VECTOR_FOREACH (waypoint, &following->waypoints) {
        subscriber_add_from(second, waypoint);
    }
    subscriber_require_all(second, SHARDS_PATIENCE_MS);
    assert_int_equal(second->followings.items[0]->rows, 8);
    assert_true(sim->situations[SITUATION_FEED_RESUMED_BEFORE_SPLIT] > 0);
    assert_int_equal(sim->situations[SITUATION_FEED_COMPACTED], 0);
    subscriber_destroy(second);
    subscriber_destroy(subscriber);
}

SCRIPT(every_position_around_a_late_split_resumes, 3)
{
    resume_around_a_late_split(sim, PARENT);
    assert_true(sim->situations[SITUATION_FEED_LATE_SPLIT] > 0);
}

SCRIPT(so_does_every_position_around_a_late_shard_map, 3)
{
    resume_around_a_late_split(sim, CATALOG_GROUP_ID);
}

SCRIPT(a_node_that_is_cut_off_says_so_whether_it_leads_or_follows, 3)
{
    for (uint64_t node = 2; node >= 1; node--) {
        struct following *following = follow(connect_to(sim, node), "");
        script_settle(sim);
        script_isolate(sim, node);
        sim_run_for(sim, 2 * SCRIPT_ELECTION_MS);
        following->empty_frames = following->stalls = 0;
        sim_run_for(sim, 10 * INTERVAL_MS);
        assert_int_equal(following->empty_frames, 0);
        assert_in_range(following->stalls, 9, 12);

        script_write(sim, 3, "missed", "yes");
        script_heal(sim);
        subscriber_require_all(following->subscriber, SHARDS_PATIENCE_MS);
        assert_int_equal(following->rows, 1);
        subscriber_destroy(following->subscriber);
    }
}

static const void *succeed(struct sim *sim, route_handler *handler, const ProtobufCMessage *request)
{
    return script_succeed(sim, script_call(sim, 1, handler, request), SHARDS_PATIENCE_MS);
}

/* The log `events` and the keyspace `s` are made anew, and node 3 knows only the old ones. */
static void reuse_names_behind_a_node(struct sim *sim)
{
    Flotilla__V1__CreateGroupRequest group = FLOTILLA__V1__CREATE_GROUP_REQUEST__INIT;
    Flotilla__V1__CreateKeyspaceRequest keyspace = FLOTILLA__V1__CREATE_KEYSPACE_REQUEST__INIT;
    Flotilla__V1__DeleteGroupRequest no_group = FLOTILLA__V1__DELETE_GROUP_REQUEST__INIT;
    Flotilla__V1__DeleteKeyspaceRequest no_keyspace = FLOTILLA__V1__DELETE_KEYSPACE_REQUEST__INIT;
    group.name = no_group.name = "events";
    keyspace.name = no_keyspace.name = "s";
    no_group.confirm = no_keyspace.confirm = true;
    succeed(sim, route_admin_create_group, &group.base);
    succeed(sim, route_admin_create_keyspace, &keyspace.base);
    script_transfer(sim, "catalog", 1);
    script_settle(sim);
    shards_block(sim, CATALOG_GROUP_ID, 3);
    succeed(sim, route_admin_delete_group, &no_group.base);
    succeed(sim, route_admin_delete_keyspace, &no_keyspace.base);
    succeed(sim, route_admin_create_group, &group.base);
    succeed(sim, route_admin_create_keyspace, &keyspace.base);
}

SCRIPT(a_node_whose_catalog_lags_leaves_a_newer_cursor_to_another, 3)
{
    reuse_names_behind_a_node(sim);
    Flotilla__V1__Selection selections[] = {select_keys("s", ""), select_keys("events", "")};
    selections[1].target_case = FLOTILLA__V1__SELECTION__TARGET_GROUP;
    struct subscriber *first = connect_to(sim, 1);
    for (size_t i = 0; i < COUNT_OF(selections); i++) {
        const struct following *following = subscriber_add(first, &selections[i]);
        sim_run_for(sim, 2 * SCRIPT_ELECTION_MS);
        assert_true(following->waypoints.count > 0);
        struct subscriber *second = connect_to(sim, 3);
        const struct following *resumed = subscriber_add_from(second, following->waypoints.items);
        subscriber_require_all(second, SHARDS_PATIENCE_MS);
        assert_string_equal(resumed->end_reason, "");
        assert_int_not_equal(second->node->id, 3);
        subscriber_destroy(second);
    }
    subscriber_destroy(first);
    script_heal(sim);
}

struct upload {
    struct checkpoint_upload_owner owner;
    struct route_call *call;
};

static void ignore_load(struct checkpoint_upload_owner *owner, size_t held_bytes, bool full)
{
    (void)owner;
    (void)held_bytes;
    (void)full;
}

static void end_upload(struct checkpoint_upload_owner *owner, const struct status *status,
                       const Flotilla__V1__WriteCheckpointResponse *response)
{
    struct route_call *call = CONTAINER_OF(owner, struct upload, owner)->call;
    call->finish(call, status, response != NULL ? &response->base : NULL);
}

static void begin_upload(struct route_call *call)
{
    struct upload *upload = ARENA_NEW(call->arena, struct upload);
    *upload = (struct upload){{.hear_load = ignore_load, .finish = end_upload}, call};
    checkpoint_upload_push(checkpoint_upload_open(call->router, &upload->owner),
                           (const void *)call->request);
}

SCRIPT(and_does_not_call_a_checkpoints_newer_token_invalid, 3)
{
    reuse_names_behind_a_node(sim);
    ProtobufCBinaryData record = slice_to_field(slice_from_text("record"));
    Flotilla__V1__ProposeRequest propose = FLOTILLA__V1__PROPOSE_REQUEST__INIT;
    propose.group = "events";
    propose.records = &record;
    propose.n_records = 1;
    const Flotilla__V1__ProposeResponse *proposed = succeed(sim, route_log_propose, &propose.base);
    Flotilla__V1__WriteCheckpointRequest write = FLOTILLA__V1__WRITE_CHECKPOINT_REQUEST__INIT;
    write.group = "events";
    write.place_case = FLOTILLA__V1__WRITE_CHECKPOINT_REQUEST__PLACE_TOKEN;
    write.token = proposed->token;
    assert_int_equal(script_await(sim, script_call(sim, 3, begin_upload, &write.base)),
                     REASON_NO_QUORUM);
    script_heal(sim);
}

static uint64_t last_fed_index;

static uint64_t drop_later_entries(uint64_t from, uint64_t to, const struct raft_message *message)
{
    (void)from;
    bool is_later = message->entry_count > 0 && message->index >= last_fed_index;
    return to == 2 && message->type == RAFT_APPEND && is_later ? SCRIPT_DROP : 0;
}

static bool has_leader_again(struct sim *sim, void *unused)
{
    (void)unused;
    return script_get_status(sim, 2, DEFAULT_GROUP_ID).leader_node_id != 0;
}

static void feed_after_a_timeout(struct sim *sim, uint64_t fed_count)
{
    sim->scenario.tuning.raft.window_entries = 1;
    script_retune(sim);
    struct following *following = follow(connect_to(sim, 2), "");
    script_isolate(sim, 2);
    last_fed_index = script_get_status(sim, 2, DEFAULT_GROUP_ID).last_index + fed_count;
    script_write(sim, 1, "missed", "yes");
    script_write(sim, 1, "missed too", "yes");
    sim_run_for(sim, 2 * SCRIPT_ELECTION_MS);
    script_heal(sim);
    script_filter(sim, drop_later_entries);
    following->caught_up_frames = 0;
    assert_true(sim_run_until(sim, has_leader_again, NULL, SHARDS_PATIENCE_MS));
    sim_run_for(sim, SCRIPT_ELECTION_MS);
    assert_int_equal(script_get_status(sim, 2, DEFAULT_GROUP_ID).last_index, last_fed_index);
    assert_int_equal(following->caught_up_frames, 0);
    script_heal(sim);
    subscriber_require_all(following->subscriber, SHARDS_PATIENCE_MS);
    subscriber_destroy(following->subscriber);
}

SCRIPT(a_node_that_hears_its_leader_again_is_not_caught_up_before_it_is_fed, 3)
{
    feed_after_a_timeout(sim, 0);
}

SCRIPT(nor_when_it_has_only_part_of_what_it_missed, 3)
{
    feed_after_a_timeout(sim, 1);
}

static uint64_t drop_reads(uint64_t from, uint64_t to, const struct raft_message *message)
{
    (void)from;
    (void)to;
    return message->type == RAFT_READ ? SCRIPT_DROP : 0;
}

static void shorten_patience(struct sim *sim, uint64_t node)
{
    sim->scenario.router.feed.stall_ms = 3 * INTERVAL_MS;
    node_stop(script_node(sim, node));
    node_start(script_node(sim, node));
    script_settle(sim);
}

static void require_stalls_until_healed(struct sim *sim, uint64_t node,
                                        const Flotilla__V1__Selection *selection,
                                        uint64_t duration_ms)
{
    struct subscriber *subscriber = connect_to(sim, node);
    struct following *following = subscriber_add(subscriber, selection);
    sim_run_for(sim, 5 * INTERVAL_MS);
    following->empty_frames = following->stalls = 0;
    sim_run_for(sim, duration_ms);
    assert_int_equal(following->empty_frames, 0);
    assert_true(following->stalls > 0);
    script_heal(sim);
    subscriber_require_all(subscriber, SHARDS_PATIENCE_MS);
    subscriber_destroy(subscriber);
}

/* The node hears the leader all the while. */
SCRIPT(a_source_whose_own_read_is_overdue_says_so, 3)
{
    shorten_patience(sim, 2);
    script_filter(sim, drop_reads);
    Flotilla__V1__Selection selection = select_keys("", "");
    require_stalls_until_healed(sim, 2, &selection, 3 * INTERVAL_MS);
}

static bool is_stale_read(uint64_t from, uint64_t to, const script_envelope *envelope)
{
    (void)from;
    (void)to;
    return envelope->body_case == SCRIPT_BODY(REQUEST) &&
           envelope->request->kind == HOST_STALE_READ;
}

/* Node 4 has no replica, so its reads can be lost. They time out, and are made again. */
SCRIPT(so_does_one_that_waits_for_its_crowds_read, 4)
{
    script_write(sim, 1, "k", "v");
    sim->scenario.router.feed.crowd_size = 1;
    shorten_patience(sim, 4);
    assert_null(node_find_replica(script_node(sim, 4), DEFAULT_GROUP_ID));
    script_drop(sim, is_stale_read);
    Flotilla__V1__Selection selection = select_keys("", "k");
    selection.start_case = START(AFTER_REVISION);
    require_stalls_until_healed(sim, 4, &selection, 5 * SCRIPT_ELECTION_MS);
}

static uint64_t forbid_messages(uint64_t from, uint64_t to, const struct raft_message *message)
{
    (void)message;
    fail_msg("n%d woke n%d", (int)from, (int)to);
    return 0;
}

SCRIPT(a_followed_group_sleeps_and_its_frames_go_on, 3)
{
    struct following *following = follow(connect_to(sim, 2), "");
    script_settle(sim);
    script_filter(sim, forbid_messages);
    following->empty_frames = 0;
    sim_run_for(sim, 100 * INTERVAL_MS);
    assert_in_range(following->empty_frames, 99, 120);
    assert_int_equal(following->stalls, 0);
    subscriber_destroy(following->subscriber);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_progress_overtakes_a_backlog),
        cmocka_unit_test(hundreds_of_slow_selections_skip_nothing_in_silence),
        cmocka_unit_test(a_feed_goes_on_through_its_nodes_snapshot),
        cmocka_unit_test(or_says_that_the_history_is_gone),
        cmocka_unit_test(a_start_from_now_can_lose_only_later_changes_and_only_until_it_is_placed),
        cmocka_unit_test(every_position_around_a_late_split_resumes),
        cmocka_unit_test(so_does_every_position_around_a_late_shard_map),
        cmocka_unit_test(a_node_that_is_cut_off_says_so_whether_it_leads_or_follows),
        cmocka_unit_test(a_node_whose_catalog_lags_leaves_a_newer_cursor_to_another),
        cmocka_unit_test(and_does_not_call_a_checkpoints_newer_token_invalid),
        cmocka_unit_test(a_node_that_hears_its_leader_again_is_not_caught_up_before_it_is_fed),
        cmocka_unit_test(nor_when_it_has_only_part_of_what_it_missed),
        cmocka_unit_test(a_source_whose_own_read_is_overdue_says_so),
        cmocka_unit_test(so_does_one_that_waits_for_its_crowds_read),
        cmocka_unit_test(a_followed_group_sleeps_and_its_frames_go_on),
    };
    return cmocka_run_group_tests_name("feed", tests, NULL, NULL);
}
