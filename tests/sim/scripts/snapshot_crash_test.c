/* Snapshots that a crash, a stop or the deletion of their group cuts short. */
#include <stdio.h>

#include "flotilla/v1/log.pb-c.h"
#include "groups/routing/admin_routes.h"
#include "groups/routing/log_routes.h"
#include "tests/sim/scripts/snapshot_support.h"
#include "tests/support/memory_spools.h"

enum { NEW_GROUP_ID = DEFAULT_GROUP_ID + 1 };

static bool is_installing(struct sim *sim, void *group_id)
{
    const struct sim_node *node = script_node(sim, BEHIND);
    uint64_t id = *(const uint64_t *)group_id;
    const struct group *group = group_find(node->loops[id % node->loop_count].host, id);
    return group != NULL && group->replica != NULL && group->replica->install != NULL;
}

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

static void create_log_group(struct sim *sim, const char *name)
{
    char *voters[] = {"n1", "n2", "n3"};
    Flotilla__V1__CreateGroupRequest create = FLOTILLA__V1__CREATE_GROUP_REQUEST__INIT;
    create.name = (char *)name;
    create.n_voters = COUNT_OF(voters);
    create.voters = voters;
    script_succeed(sim, script_call(sim, 1, route_admin_create_group, &create.base), PATIENCE_MS);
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_receiver_may_crash_at_every_step_and_again_while_it_restarts),
        cmocka_unit_test(so_may_the_receiver_of_a_log_group),
        cmocka_unit_test(so_may_a_sender),
        cmocka_unit_test(a_group_may_be_deleted_at_every_step),
        cmocka_unit_test(a_stopped_receiver_resumes_from_what_it_spooled),
        cmocka_unit_test(a_catalog_whose_install_is_cut_short_still_brings_its_groups),
    };
    return cmocka_run_group_tests_name("snapshot crashes", tests, NULL, NULL);
}
