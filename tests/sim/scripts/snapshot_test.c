/* Snapshots under the faults that other systems have had. Node 3 is the one that falls behind. */
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fatal.h"
#include "base/logging.h"
#include "flotilla/v1/log.pb-c.h"
#include "groups/host/snapshots/install.h"
#include "groups/routing/admin_routes.h"
#include "groups/routing/kv_routes.h"
#include "groups/routing/log_routes.h"
#include "tests/sim/scripts/script.h"
#include "tests/support/memory_spools.h"

enum { BEHIND = 3, NEW_GROUP_ID = DEFAULT_GROUP_ID + 1, PATIENCE_MS = 30000, STALL_MS = 6000 };

#define COUNT(sim, node, field) add_up(sim, node, offsetof(struct snapshot_counts, field))

static uint64_t add_up(struct sim *sim, uint64_t number, size_t field)
{
    const struct sim_node *node = script_node(sim, number);
    uint64_t sum = 0;
    for (size_t i = 0; i < node->loop_count; i++) {
        sum += *(const uint64_t *)((const char *)&node->loops[i].host->snapshots.counts + field);
    }
    return sum;
}

static size_t count_spools(struct sim *sim, uint64_t node)
{
    return memory_spools_count(script_node(sim, node)->volume->spools);
}

static void adopt_tuning(struct sim *sim)
{
    for (uint64_t number = 1; number <= sim->scenario.node_count; number++) {
        struct sim_node *node = script_node(sim, number);
        for (size_t i = 0; i < node->loop_count && node->running; i++) {
            node->loops[i].host->options.tuning = sim->scenario.tuning;
        }
    }
}

static void keep_no_slack(struct sim *sim)
{
    struct host_tuning *tuning = &sim->scenario.tuning;
    tuning->flush_interval_ms = 50;
    tuning->min_trim_entries = 1;
    tuning->snapshots.slack_bytes = 0;
    tuning->snapshots.chunk_bytes = KIB;
    tuning->snapshots.window_bytes = 2 * KIB;
    tuning->snapshots.stall_ms = STALL_MS;
    adopt_tuning(sim);
    /* The flush that is scheduled by the old interval. */
    sim_run_for(sim, host_get_default_tuning().flush_interval_ms);
}

static void set_rate(struct sim *sim, uint64_t bytes_per_second)
{
    sim->scenario.tuning.snapshots.bytes_per_second = bytes_per_second;
    adopt_tuning(sim);
}

/* Text that compresses poorly. */
static const char *draw_text(struct sim *sim)
{
    static char text[200];
    for (size_t i = 0; i + 1 < sizeof text; i++) {
        text[i] = (char)rng_between(&sim->rng, '!', '~');
    }
    return text;
}

static void write_keys(struct sim *sim, uint64_t node, int count)
{
    for (int i = 0; i < count; i++) {
        char key[16];
        snprintf(key, sizeof key, "%d", i);
        script_write(sim, node, key, draw_text(sim));
    }
}

static uint64_t get_base(struct sim *sim, uint64_t node, uint64_t group_id)
{
    return script_get_status(sim, node, group_id).base_index;
}

typedef void writer(struct sim *sim);

static void write_filler(struct sim *sim)
{
    script_write(sim, 2, "filler", "x");
}

static void write_until_trimmed(struct sim *sim, uint64_t group_id, uint64_t index, writer *write)
{
    for (int i = 0; get_base(sim, 1, group_id) <= index || get_base(sim, 2, group_id) <= index;
         i++) {
        assert_true(i < 100);
        write(sim);
        sim_run_for(sim, 100);
    }
}

/* Leaves it down. */
static void fall_behind(struct sim *sim, int key_count)
{
    node_crash(script_node(sim, BEHIND));
    write_keys(sim, 1, key_count);
    script_write(sim, 1, "k", "missed");
    uint64_t index = script_get_status(sim, 1, DEFAULT_GROUP_ID).last_index;
    write_until_trimmed(sim, DEFAULT_GROUP_ID, index, write_filler);
}

static bool has_caught_up(struct sim *sim, void *context)
{
    uint64_t group_id = *(const uint64_t *)context;
    const struct replica *replica = node_find_replica(script_node(sim, BEHIND), group_id);
    uint64_t leader = script_find_leader(sim, group_id);
    return replica != NULL && leader != 0 &&
           replica->applied.entry.index == script_get_status(sim, leader, group_id).last_index;
}

static bool has_no_spools(struct sim *sim, void *context)
{
    (void)context;
    return count_spools(sim, 1) + count_spools(sim, 2) + count_spools(sim, 3) == 0;
}

static void await_catching_up(struct sim *sim, uint64_t group_id)
{
    assert_true(sim_run_until(sim, has_caught_up, &group_id, PATIENCE_MS));
    assert_true(sim_run_until(sim, has_no_spools, NULL, PATIENCE_MS));
}

static bool has_spooled(struct sim *sim, void *bytes)
{
    return memory_spools_count_bytes(script_node(sim, BEHIND)->volume->spools) >= *(size_t *)bytes;
}

static void await_spooling(struct sim *sim, size_t bytes)
{
    assert_true(sim_run_until(sim, has_spooled, &bytes, PATIENCE_MS));
}

static bool is_sending(struct sim *sim, void *context)
{
    (void)context;
    return count_spools(sim, 1) > 0;
}

static bool is_installing(struct sim *sim, void *group_id)
{
    const struct sim_node *node = script_node(sim, BEHIND);
    uint64_t id = *(const uint64_t *)group_id;
    const struct group *group = group_find(node->loops[id % node->loop_count].host, id);
    return group != NULL && group->replica != NULL && group->replica->install != NULL;
}

/* ---- Crashes ---- */

struct countdown {
    uint64_t events;
    uint64_t group_id;
};

static bool ends_or_has_caught_up(struct sim *sim, void *context)
{
    struct countdown *countdown = context;
    return countdown->events-- == 0 || has_caught_up(sim, &countdown->group_id);
}

/* False if the transfer was over before that many events. */
static bool crash_after(struct sim *sim, uint64_t node, uint64_t group_id, uint64_t events)
{
    struct countdown countdown = {events, group_id};
    assert_true(sim_run_until(sim, ends_or_has_caught_up, &countdown, PATIENCE_MS));
    bool was_over = has_caught_up(sim, &group_id);
    node_crash(script_node(sim, node));
    node_start(script_node(sim, node));
    return !was_over;
}

static void append_record(struct sim *sim)
{
    ProtobufCBinaryData record = {199, (uint8_t *)draw_text(sim)};
    Flotilla__V1__ProposeRequest propose = FLOTILLA__V1__PROPOSE_REQUEST__INIT;
    propose.group = "events";
    propose.n_records = 1;
    propose.records = &record;
    script_succeed(sim, script_call(sim, 1, route_log_propose, &propose.base), PATIENCE_MS);
}

static void create_log_group(struct sim *sim, const char *name)
{
    char *voters[] = {"n1", "n2", "n3"};
    Flotilla__V1__CreateGroupRequest create = FLOTILLA__V1__CREATE_GROUP_REQUEST__INIT;
    create.name = (char *)name;
    create.n_voters = COUNT_OF(voters);
    create.voters = voters;
    script_succeed(sim, script_call(sim, 1, route_admin_create_group, &create.base), PATIENCE_MS);
}

static void fall_behind_log_group(struct sim *sim)
{
    create_log_group(sim, "events");
    append_record(sim);
    sim_run_for(sim, 100);
    node_crash(script_node(sim, BEHIND));
    for (int i = 0; i < 12; i++) {
        append_record(sim);
    }
    Flotilla__V1__TrimRequest trim = FLOTILLA__V1__TRIM_REQUEST__INIT;
    trim.group = "events";
    trim.before_offset = 4;
    script_succeed(sim, script_call(sim, 1, route_log_trim, &trim.base), PATIENCE_MS);
    write_until_trimmed(sim, NEW_GROUP_ID, 3, append_record);
}

/* Plays one transfer again and again, each time with the crash one event later, and with a second
 * soon after the restart. Returns how many restarts found an install unfinished. */
static uint64_t crash_at_every_step(uint64_t node, uint64_t group_id)
{
    uint64_t redone_count = 0;
    bool interrupted = true;
    for (uint64_t events = 0; interrupted; events++) {
        struct sim *sim = script_begin(1, 3);
        keep_no_slack(sim);
        if (group_id == DEFAULT_GROUP_ID) {
            fall_behind(sim, 4);
        } else {
            fall_behind_log_group(sim);
        }
        node_start(script_node(sim, BEHIND));
        assert_true(sim_run_until(sim, is_sending, NULL, PATIENCE_MS));
        sim->rng.state += events / 8; /* Varies what the crashes lose. */

        interrupted = crash_after(sim, node, group_id, events);
        redone_count += COUNT(sim, node, redone);
        crash_after(sim, node, group_id, rng_below(&sim->rng, 40));
        await_catching_up(sim, group_id);
        script_end(sim);
    }
    return redone_count;
}

static void a_receiver_may_crash_at_every_step_and_again_while_it_restarts(void **state)
{
    (void)state;
    assert_true(crash_at_every_step(BEHIND, DEFAULT_GROUP_ID) > 5);
}

static void so_may_the_receiver_of_a_log_group(void **state)
{
    (void)state;
    assert_true(crash_at_every_step(BEHIND, NEW_GROUP_ID) > 5);
}

static void so_may_a_sender(void **state)
{
    (void)state;
    assert_int_equal(crash_at_every_step(1, DEFAULT_GROUP_ID), 0);
}

static void a_group_may_be_deleted_at_every_step(void **state)
{
    (void)state;
    uint64_t group_id = NEW_GROUP_ID;
    bool hit_an_install = false;
    bool was_over = false;
    for (uint64_t events = 0; !was_over; events += 2) {
        struct sim *sim = script_begin(1, 3);
        keep_no_slack(sim);
        fall_behind_log_group(sim);
        node_start(script_node(sim, BEHIND));
        assert_true(sim_run_until(sim, is_sending, NULL, PATIENCE_MS));
        struct countdown countdown = {events, group_id};
        assert_true(sim_run_until(sim, ends_or_has_caught_up, &countdown, PATIENCE_MS));
        was_over = has_caught_up(sim, &group_id);

        Flotilla__V1__DeleteGroupRequest delete = FLOTILLA__V1__DELETE_GROUP_REQUEST__INIT;
        delete.name = "events";
        delete.confirm = true;
        script_succeed(sim, script_call(sim, 1, route_admin_delete_group, &delete.base),
                       PATIENCE_MS);
        hit_an_install |= is_installing(sim, &group_id);
        if (events % 4 == 0) {
            node_crash(script_node(sim, BEHIND));
            node_start(script_node(sim, BEHIND));
        }
        assert_true(sim_run_until(sim, has_no_spools, NULL, PATIENCE_MS));
        sim_run_for(sim, SCRIPT_ELECTION_MS);
        script_end(sim);
    }
    assert_true(hit_an_install);
}

SCRIPT(a_stopped_receiver_resumes_from_what_it_spooled, 3)
{
    keep_no_slack(sim);
    fall_behind(sim, 100);
    set_rate(sim, 20 * KIB);
    node_start(script_node(sim, BEHIND));
    await_spooling(sim, 1);
    uint64_t size = memory_spools_count_bytes(script_node(sim, 1)->volume->spools);
    await_spooling(sim, size * 6 / 10);
    node_stop(script_node(sim, BEHIND));
    sim_run_for(sim, STALL_MS / 2);
    node_start(script_node(sim, BEHIND));

    await_catching_up(sim, DEFAULT_GROUP_ID);
    assert_int_equal(COUNT(sim, 1, made), 1);
    assert_in_range(COUNT(sim, 1, sent_bytes), size, size + 4 * KIB);
}

/* ---- Leaders ---- */

SCRIPT(a_snapshot_inside_a_deposed_leaders_tail_replaces_that_tail, 3)
{
    enum { TAIL_ENTRIES = 200 };
    keep_no_slack(sim);
    script_transfer(sim, "default:0", BEHIND);
    script_isolate(sim, BEHIND);
    for (int i = 0; i < TAIL_ENTRIES; i++) {
        script_put(sim, BEHIND, "k", "never committed");
    }
    script_write(sim, 1, "k", "committed");
    uint64_t index = script_get_status(sim, 1, DEFAULT_GROUP_ID).last_index;
    write_until_trimmed(sim, DEFAULT_GROUP_ID, index, write_filler);
    uint64_t tail_end = script_get_status(sim, BEHIND, DEFAULT_GROUP_ID).last_index;
    node_crash(script_node(sim, BEHIND));
    script_heal(sim);
    node_start(script_node(sim, BEHIND));

    await_catching_up(sim, DEFAULT_GROUP_ID);
    assert_true(script_get_status(sim, BEHIND, DEFAULT_GROUP_ID).last_index < tail_end);
    write_keys(sim, 1, 10);
    assert_string_equal(script_read(sim, BEHIND, "k"), "committed");
    assert_int_equal(COUNT(sim, BEHIND, installed), 1);
    node_crash(script_node(sim, BEHIND));
    node_start(script_node(sim, BEHIND));
}

static void write_for(struct sim *sim, uint64_t duration_ms)
{
    for (uint64_t end_us = sim->now_us + duration_ms * US_PER_MS; sim->now_us < end_us;) {
        write_keys(sim, 2, 3);
        sim_run_for(sim, 50);
    }
}

SCRIPT(one_slow_snapshot_is_enough_under_writes_and_changes_of_leader, 3)
{
    keep_no_slack(sim);
    fall_behind(sim, 100);
    set_rate(sim, 2 * KIB);
    script_write(sim, 1, "k", "before");
    node_start(script_node(sim, BEHIND));
    await_spooling(sim, 4 * KIB);
    for (uint64_t round = 0; COUNT(sim, BEHIND, installed) == 0; round++) {
        assert_true(round < 50);
        script_transfer(sim, "default:0", 2 - round % 2);
        write_for(sim, 1000);
    }
    write_for(sim, 2 * STALL_MS);

    await_catching_up(sim, DEFAULT_GROUP_ID);
    assert_int_equal(COUNT(sim, BEHIND, installed), 1);
    assert_int_equal(COUNT(sim, 1, made) + COUNT(sim, 2, made), 1);
}

static bool drop_pieces(uint64_t from, uint64_t to, struct slice frame, uint64_t *delay_us)
{
    (void)from;
    (void)delay_us;
    return to != BEHIND || frame.size < 400;
}

static bool delay_by_200_ms(uint64_t from, uint64_t to, struct slice frame, uint64_t *delay_us)
{
    (void)frame;
    *delay_us += from == BEHIND || to == BEHIND ? 200 * US_PER_MS : 0;
    return true;
}

/* Otherwise two groups could each give up, for ever, the place that the other waits for. */
SCRIPT(a_sender_keeps_the_place_that_it_gets_at_the_end_of_its_patience, 3)
{
    keep_no_slack(sim);
    fall_behind(sim, 20);
    node_start(script_node(sim, BEHIND));
    for (size_t i = 0; i < script_node(sim, BEHIND)->loop_count; i++) {
        script_node(sim, BEHIND)->loops[i].host->options.tuning.snapshots.max_transfers = 0;
    }
    assert_true(sim_run_until(sim, is_sending, NULL, PATIENCE_MS));
    sim->network.filter = delay_by_200_ms;
    sim_run_for(sim, STALL_MS - sim->scenario.tuning.snapshots.resend_ms / 2);
    assert_true(COUNT(sim, BEHIND, refused_busy) > 0);
    adopt_tuning(sim);
    await_catching_up(sim, DEFAULT_GROUP_ID);
    assert_int_equal(COUNT(sim, 1, abandoned), 0);
}

SCRIPT(a_stalled_transfer_is_abandoned_and_the_log_stays_bounded, 3)
{
    keep_no_slack(sim);
    fall_behind(sim, 100);
    set_rate(sim, 20 * KIB);
    node_start(script_node(sim, BEHIND));
    await_spooling(sim, 4 * KIB);
    sim->network.filter = drop_pieces;

    uint64_t longest = 0;
    for (int second = 0; second < 8 * STALL_MS / 1000; second++) {
        write_for(sim, 1000);
        struct raft_status status = script_get_status(sim, 1, DEFAULT_GROUP_ID);
        longest = MAX(longest, status.last_index - status.base_index);
    }
    assert_true(COUNT(sim, 1, abandoned) >= 3);
    assert_true(longest < script_get_status(sim, 1, DEFAULT_GROUP_ID).last_index / 3);
    script_heal(sim);
    set_rate(sim, MIB);
    await_catching_up(sim, DEFAULT_GROUP_ID);
}

/* ---- Refusals ---- */

static void damage_a_spool(struct sim *sim, uint64_t node)
{
    keep_no_slack(sim);
    fall_behind(sim, 20);
    memory_spools_damage_next_append(script_node(sim, node)->volume->spools);
    node_start(script_node(sim, BEHIND));
    await_catching_up(sim, DEFAULT_GROUP_ID);
    assert_int_equal(COUNT(sim, BEHIND, refused_damaged), 1);
    assert_int_equal(COUNT(sim, BEHIND, installed), 1);
    assert_string_equal(script_read(sim, BEHIND, "k"), "missed");
}

SCRIPT(a_spool_damaged_at_the_sender_is_refused_and_made_again, 3)
{
    damage_a_spool(sim, 1);
}

SCRIPT(so_is_one_damaged_at_the_receiver, 3)
{
    damage_a_spool(sim, BEHIND);
}

static void fill_a_disk(struct sim *sim, uint64_t node)
{
    keep_no_slack(sim);
    fall_behind(sim, 20);
    memory_spools_set_full(script_node(sim, node)->volume->spools, true);
    node_start(script_node(sim, BEHIND));
    sim_run_for(sim, PATIENCE_MS);
    assert_in_range(COUNT(sim, 1, abandoned), 3, 10);
    assert_int_equal(COUNT(sim, BEHIND, installed), 0);
    memory_spools_set_full(script_node(sim, node)->volume->spools, false);
    await_catching_up(sim, DEFAULT_GROUP_ID);
}

SCRIPT(a_full_disk_at_the_sender_only_delays_a_snapshot, 3)
{
    fill_a_disk(sim, 1);
}

SCRIPT(so_does_one_at_the_receiver, 3)
{
    fill_a_disk(sim, BEHIND);
}

SCRIPT(a_receiver_without_room_to_install_spools_nothing, 3)
{
    keep_no_slack(sim);
    fall_behind(sim, 100);
    sim->scenario.tuning.min_free_bytes = 0;
    script_node(sim, BEHIND)->free_bytes = 50 * KIB;
    node_start(script_node(sim, BEHIND));
    sim_run_for(sim, STALL_MS);
    assert_true(COUNT(sim, BEHIND, refused_no_space) > 0);
    assert_int_equal(COUNT(sim, 1, sent_bytes), 0);
    script_node(sim, BEHIND)->free_bytes = NODE_AMPLE_BYTES;
    await_catching_up(sim, DEFAULT_GROUP_ID);
}

static int warning_count;

static void count_warning(enum logging_level level, const char *message)
{
    warning_count += level == LOGGING_WARN && strstr(message, "--max-snapshot-size") != NULL;
}

SCRIPT(a_snapshot_above_the_receivers_bound_is_not_sent, 3)
{
    keep_no_slack(sim);
    fall_behind(sim, 100);
    warning_count = 0;
    logging_set_sink(count_warning);
    sim->scenario.tuning.snapshots.max_bytes = 30 * KIB;
    node_start(script_node(sim, BEHIND));
    sim_run_for(sim, STALL_MS);
    assert_int_equal(warning_count, 1);
    assert_in_range(COUNT(sim, 1, made), 0, 1);
    assert_int_equal(COUNT(sim, 1, sent_bytes), 0);

    sim->scenario.tuning.snapshots.max_bytes = 0;
    node_stop(script_node(sim, BEHIND));
    node_start(script_node(sim, BEHIND));
    await_catching_up(sim, DEFAULT_GROUP_ID);
}

static bool drop_heartbeats_of_receiver(uint64_t from, uint64_t to, struct slice bytes,
                                        uint64_t *delay_us)
{
    (void)to;
    *delay_us = 0;
    struct arena arena = {0};
    const Flotilla__Peer__V1__Frame *frame =
        message_unpack(&flotilla__peer__v1__frame__descriptor, bytes, &arena);
    bool has_heartbeat = false;
    for (size_t i = 0; i < frame->n_envelopes; i++) {
        has_heartbeat |=
            frame->envelopes[i]->body_case == FLOTILLA__PEER__V1__ENVELOPE__BODY_HEARTBEAT;
    }
    arena_free(&arena);
    return from != BEHIND || !has_heartbeat;
}

static bool was_found_too_large(struct sim *sim, void *context)
{
    (void)context;
    return COUNT(sim, 1, too_large) > 0;
}

SCRIPT(a_raised_bound_is_noticed_though_the_old_one_was_never_announced, 3)
{
    keep_no_slack(sim);
    fall_behind(sim, 100);
    sim->network.filter = drop_heartbeats_of_receiver;
    sim->scenario.tuning.snapshots.max_bytes = 30 * KIB;
    node_start(script_node(sim, BEHIND));
    assert_true(sim_run_until(sim, was_found_too_large, NULL, PATIENCE_MS));

    sim->scenario.tuning.snapshots.max_bytes = 0;
    node_crash(script_node(sim, BEHIND));
    script_heal(sim);
    node_start(script_node(sim, BEHIND));
    uint64_t group_id = DEFAULT_GROUP_ID;
    assert_true(sim_run_until(sim, has_caught_up, &group_id, STALL_MS / 2));
}

static void exit_if_nothing_is_spooled(enum fatal_cause cause, const char *message)
{
    bool clean = count_spools(sim_get_current(), BEHIND) == 0;
    _exit(clean && strstr(message, "snapshot") != NULL ? (int)cause : 1);
}

SCRIPT(a_snapshot_of_a_later_version_stops_the_node_and_is_not_stored, 3)
{
    keep_no_slack(sim);
    fall_behind(sim, 4);
    pid_t child = fork();
    if (child == 0) {
        node_find_replica(script_node(sim, 1), DEFAULT_GROUP_ID)->applier.payload_version = 99;
        fatal_set_hook(exit_if_nothing_is_spooled);
        node_start(script_node(sim, BEHIND));
        sim_run_for(sim, PATIENCE_MS);
        _exit(0);
    }
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(WEXITSTATUS(status), FATAL_VERSION);
    node_start(script_node(sim, BEHIND));
}

/* ---- The catalog, and many groups ---- */

static void create_another_group(struct sim *sim)
{
    char name[32];
    snprintf(name, sizeof name, "at-%llu", (unsigned long long)sim->now_us);
    create_log_group(sim, name);
}

SCRIPT(a_catalog_whose_install_is_cut_short_still_brings_its_groups, 3)
{
    keep_no_slack(sim);
    node_crash(script_node(sim, BEHIND));
    script_transfer(sim, "catalog", 1);
    uint64_t group_id = CATALOG_GROUP_ID;
    uint64_t index = script_get_status(sim, 1, group_id).last_index;
    write_until_trimmed(sim, group_id, index, create_another_group);
    node_start(script_node(sim, BEHIND));
    assert_true(sim_run_until(sim, is_installing, &group_id, PATIENCE_MS));
    crash_after(sim, BEHIND, group_id, rng_below(&sim->rng, 20));

    await_catching_up(sim, CATALOG_GROUP_ID);
    await_catching_up(sim, NEW_GROUP_ID);
}

enum { SHARD_COUNT = 300 };

static void touch_every_shard(struct sim *sim)
{
    struct outcome *puts[4 * SHARD_COUNT];
    for (size_t i = 0; i < COUNT_OF(puts); i++) {
        Flotilla__V1__PutRequest put = FLOTILLA__V1__PUT_REQUEST__INIT;
        put.keyspace = "wide";
        put.key = put.value = (ProtobufCBinaryData){sizeof i, (uint8_t *)&i};
        puts[i] = script_call(sim, 1, route_kv_put, &put.base);
    }
    for (size_t i = 0; i < COUNT_OF(puts); i++) {
        script_await(sim, puts[i]);
    }
    sim_run_for(sim, 200);
}

static void fall_behind_shards(struct sim *sim, uint32_t shard_count)
{
    Flotilla__V1__CreateKeyspaceRequest create = FLOTILLA__V1__CREATE_KEYSPACE_REQUEST__INIT;
    create.name = "wide";
    create.hashed = true;
    create.shards = shard_count;
    script_succeed(sim, script_call(sim, 1, route_admin_create_keyspace, &create.base),
                   PATIENCE_MS);
    /* A replica that missed its first entry would get a snapshot, which holds the log. */
    script_settle(sim);
    node_crash(script_node(sim, BEHIND));
    sim_run_for(sim, 3 * SCRIPT_ELECTION_MS);
    touch_every_shard(sim);
    touch_every_shard(sim);
}

static bool has_installed_most(struct sim *sim, void *context)
{
    (void)context;
    return COUNT(sim, BEHIND, installed) >= SHARD_COUNT * 9 / 10;
}

static void many_small_groups_share_the_loops_slack_and_catch_up_quickly(void **state)
{
    (void)state;
    struct sim *sim = script_begin(1, 3);
    keep_no_slack(sim);
    sim->scenario.sync_us = 100;
    sim->scenario.tuning.snapshots = SNAPSHOT_DEFAULT_TUNING;
    sim->scenario.tuning.snapshots.loop_slack_bytes = KIB;
    adopt_tuning(sim);
    fall_behind_shards(sim, SHARD_COUNT);

    node_start(script_node(sim, BEHIND));
    assert_true(sim_run_until(sim, has_installed_most, NULL, 3000));
    script_end(sim);
}

enum { CROWDED_SHARD_COUNT = 16 };

static bool has_installed_all_within_room(struct sim *sim, void *context)
{
    (void)context;
    const struct sim_node *node = script_node(sim, BEHIND);
    for (size_t i = 0; i < node->loop_count; i++) {
        assert_true(node->loops[i].host->options.spools->promised_bytes <= node->free_bytes);
    }
    return COUNT(sim, BEHIND, installed) >= CROWDED_SHARD_COUNT;
}

static void snapshots_that_do_not_fit_together_take_turns(void **state)
{
    (void)state;
    struct sim *sim = script_begin(1, 3);
    keep_no_slack(sim);
    fall_behind_shards(sim, CROWDED_SHARD_COUNT);
    sim->scenario.tuning.min_free_bytes = 0;
    script_node(sim, BEHIND)->free_bytes = 36 * KIB;
    node_start(script_node(sim, BEHIND));
    assert_true(sim_run_until(sim, has_installed_all_within_room, NULL, PATIENCE_MS));
    script_node(sim, BEHIND)->free_bytes = NODE_AMPLE_BYTES;
    script_end(sim);
}

SCRIPT(a_member_within_the_slack_catches_up_without_a_snapshot, 3)
{
    keep_no_slack(sim);
    sim->scenario.tuning.snapshots.slack_bytes = MIB;
    adopt_tuning(sim);
    node_crash(script_node(sim, BEHIND));
    write_for(sim, 3000);
    node_start(script_node(sim, BEHIND));
    await_catching_up(sim, DEFAULT_GROUP_ID);
    assert_int_equal(COUNT(sim, 1, made), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_receiver_may_crash_at_every_step_and_again_while_it_restarts),
        cmocka_unit_test(so_may_the_receiver_of_a_log_group),
        cmocka_unit_test(so_may_a_sender),
        cmocka_unit_test(a_group_may_be_deleted_at_every_step),
        cmocka_unit_test(a_stopped_receiver_resumes_from_what_it_spooled),
        cmocka_unit_test(a_snapshot_inside_a_deposed_leaders_tail_replaces_that_tail),
        cmocka_unit_test(one_slow_snapshot_is_enough_under_writes_and_changes_of_leader),
        cmocka_unit_test(a_sender_keeps_the_place_that_it_gets_at_the_end_of_its_patience),
        cmocka_unit_test(a_stalled_transfer_is_abandoned_and_the_log_stays_bounded),
        cmocka_unit_test(a_spool_damaged_at_the_sender_is_refused_and_made_again),
        cmocka_unit_test(so_is_one_damaged_at_the_receiver),
        cmocka_unit_test(a_full_disk_at_the_sender_only_delays_a_snapshot),
        cmocka_unit_test(so_does_one_at_the_receiver),
        cmocka_unit_test(a_receiver_without_room_to_install_spools_nothing),
        cmocka_unit_test(a_snapshot_above_the_receivers_bound_is_not_sent),
        cmocka_unit_test(a_raised_bound_is_noticed_though_the_old_one_was_never_announced),
        cmocka_unit_test(a_snapshot_of_a_later_version_stops_the_node_and_is_not_stored),
        cmocka_unit_test(a_catalog_whose_install_is_cut_short_still_brings_its_groups),
        cmocka_unit_test(many_small_groups_share_the_loops_slack_and_catch_up_quickly),
        cmocka_unit_test(snapshots_that_do_not_fit_together_take_turns),
        cmocka_unit_test(a_member_within_the_slack_catches_up_without_a_snapshot),
    };
    return cmocka_run_group_tests_name("snapshot", tests, NULL, NULL);
}
