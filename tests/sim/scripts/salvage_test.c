/* Nodes that start on what was salvaged of their stores, and count only as survivors. */
#include "groups/host/replica.h"
#include "groups/host/salvage/salvage.h"
#include "groups/host/scrub/quarantine.h"
#include "groups/routing/admin_routes.h"
#include "groups/routing/catch_up.h"
#include "groups/routing/route_call.h"
#include "tests/sim/checks/aftermath.h"
#include "tests/sim/load/rescuer.h"
#include "tests/sim/scripts/script.h"
#include "tests/support/memory_engine.h"

enum { A = 1, B, C, PATIENCE_MS = 60000 };

static size_t count_no_errors(struct engine *engine)
{
    (void)engine;
    return 0;
}

/* Takes `log`, which is all that is left of A's. Leaves A down. */
static void salvage(struct sim *sim, struct engine *log)
{
    struct sim_node *node = script_node(sim, A);
    struct volume *volume = node->volume;
    node_halt(node);
    struct salvage_sources sources = {{log}, 1, volume->state_engine, count_no_errors, node->id};
    struct salvage_target target = {memory_engine_create(MEMORY_ENGINE_LOG),
                                    memory_engine_create(MEMORY_ENGINE_STATE),
                                    volume->witnessed_number};
    salvage_outcomes outcomes = {0};
    volume->witnessed_number = salvage_copy(&sources, &target, &outcomes);
    assert_int_not_equal(volume->witnessed_number, 0);
    VECTOR_FREE(&outcomes);
    log->ops->close(log);
    volume->log_engine->ops->close(volume->log_engine);
    volume->state_engine->ops->close(volume->state_engine);
    volume->log_engine = target.log;
    volume->state_engine = target.state;
}

static struct engine *copy_log(struct sim *sim)
{
    script_settle(sim);
    return memory_engine_copy(script_node(sim, A)->volume->log_engine);
}

static void create_keyspace(struct sim *sim, const char *name)
{
    Flotilla__V1__CreateKeyspaceRequest create = FLOTILLA__V1__CREATE_KEYSPACE_REQUEST__INIT;
    create.name = (char *)name;
    script_succeed(sim, script_call(sim, A, route_admin_create_keyspace, &create.base),
                   PATIENCE_MS);
}

static void recover(struct sim *sim, struct rescuer *rescuer, unsigned survivors)
{
    assert_int_equal(script_await(sim, script_get(sim, A, "k")), REASON_NO_QUORUM);
    *rescuer = (struct rescuer){.sim = sim, .survivors = survivors, .fenced = ~survivors};
    rescuer_finish(rescuer, PATIENCE_MS);
}

static void end(struct sim *sim, struct aftermath *aftermath, struct rescuer *rescuer)
{
    aftermath_require_order(aftermath, script_node(sim, A), PATIENCE_MS);
    aftermath_destroy(aftermath);
    script_discard(sim);
    rescuer_free(rescuer);
}

/* Of a group that the catalog, which has lost several entries, no longer knows. */
static void add_stray_record(struct engine *log)
{
    struct log_store *store = log_store_open(log, 0);
    struct log_batch *batch = log_batch_create();
    log_batch_put_record(batch, LOG_RECORD_HARD_STATE, DEFAULT_GROUP_ID + 5, SLICE_EMPTY);
    log_store_write(store, &batch, 1);
    log_batch_destroy(batch);
    log_store_close(store);
}

static void play_alone(uint64_t seed, bool is_flushed)
{
    struct rescuer rescuer;
    struct sim *sim = script_begin(seed, 1);
    script_write(sim, A, "k", "in the log");
    struct engine *log = copy_log(sim);
    add_stray_record(log);
    script_write(sim, A, "k", "in the state");
    if (is_flushed) {
        node_stop(script_node(sim, A));
    } else {
        script_node(sim, A)->worker_stuck_until_us = UINT64_MAX;
    }
    salvage(sim, log);
    node_recover(script_node(sim, A));
    struct aftermath *aftermath = aftermath_begin(sim);
    node_start(script_node(sim, A));

    recover(sim, &rescuer, 1U << A);
    assert_string_equal(script_read(sim, A, "k"), is_flushed ? "in the state" : "in the log");
    create_keyspace(sim, "new");
    node_crash(script_node(sim, A));
    node_start(script_node(sim, A));
    script_write(sim, A, "k", "afterwards");
    end(sim, aftermath, &rescuer);
}

static void a_node_that_is_alone_serves_nothing_until_it_is_recovered(void **state)
{
    (void)state;
    play_alone(1, false);
}

static void a_state_that_is_ahead_of_what_is_left_of_the_log_is_kept(void **state)
{
    (void)state;
    play_alone(2, true);
}

static void condemn(struct host *host, uint64_t group_id)
{
    host_read_clock(host);
    quarantine_begin(group_find(host, group_id)->replica, (uint64_t[]){B, C}, 2);
}

static void a_state_that_a_scrub_has_condemned_is_not_kept(void **state)
{
    (void)state;
    struct sim *sim = script_begin(1, 3);
    struct sim_node *node = script_node(sim, A);
    script_write(sim, A, "k", "v");
    script_settle(sim);
    rot_spoil_state(node, DEFAULT_GROUP_ID, 1);
    script_isolate(sim, A);
    loop_post_call(&node->loops[DEFAULT_GROUP_ID % node->loop_count], condemn, DEFAULT_GROUP_ID);
    sim_run_for(sim, SCRIPT_ELECTION_MS);
    node_stop(node);
    assert_true(rot_is_state_spoilt(node, DEFAULT_GROUP_ID));
    salvage(sim, memory_engine_copy(node->volume->log_engine));
    assert_false(rot_is_state_spoilt(node, DEFAULT_GROUP_ID));
    script_discard(sim);
}

static bool is_ready;

static void note_ready(void *context)
{
    (void)context;
    is_ready = true;
}

static void await_catching_up(struct route_call *call)
{
    is_ready = false;
    catch_up_await(call->router, note_ready, NULL);
    route_succeed(call, call->request);
}

static void a_leader_brings_a_salvaged_replica_up_to_date_and_never_counts_it(void **state)
{
    (void)state;
    enum { FORGOTTEN_GROUP_ID = DEFAULT_GROUP_ID + 1 };
    struct rescuer rescuer;
    struct sim *sim = script_begin(1, 3);
    struct engine *log = copy_log(sim);
    create_keyspace(sim, "forgotten");
    script_write(sim, A, "k", "forgotten");
    salvage(sim, log);
    struct aftermath *aftermath = aftermath_begin(sim);
    for (int start = 0; start < 2; start++) {
        node_halt(script_node(sim, A));
        node_start(script_node(sim, A));
        script_write(sim, B, "k", "from the others");
        sim_run_for(sim, 3 * SCRIPT_ELECTION_MS);
        struct raft_status status = script_get_status(sim, A, DEFAULT_GROUP_ID);
        assert_int_equal(status.last_index, script_get_status(sim, B, DEFAULT_GROUP_ID).last_index);
        assert_true(status.suspended && script_get_status(sim, A, CATALOG_GROUP_ID).suspended);
        assert_null(node_find_replica(script_node(sim, A), FORGOTTEN_GROUP_ID));

        Flotilla__V1__GetStatusRequest any = FLOTILLA__V1__GET_STATUS_REQUEST__INIT;
        script_succeed(sim, script_call(sim, A, await_catching_up, &any.base), PATIENCE_MS);
        sim_run_for(sim, SCRIPT_ELECTION_MS);
        assert_true(is_ready);
    }

    node_crash(script_node(sim, B));
    aftermath_forget(aftermath);
    sim_run_for(sim, 2 * SCRIPT_ELECTION_MS);
    recover(sim, &rescuer, 1U << A | 1U << C);
    assert_string_equal(script_read(sim, A, "k"), "from the others");
    sim_run_for(sim, SCRIPT_ELECTION_MS);
    assert_false(script_get_status(sim, A, DEFAULT_GROUP_ID).suspended);
    aftermath_destroy(aftermath);
    script_discard(sim);
    rescuer_free(&rescuer);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_node_that_is_alone_serves_nothing_until_it_is_recovered),
        cmocka_unit_test(a_state_that_is_ahead_of_what_is_left_of_the_log_is_kept),
        cmocka_unit_test(a_state_that_a_scrub_has_condemned_is_not_kept),
        cmocka_unit_test(a_leader_brings_a_salvaged_replica_up_to_date_and_never_counts_it),
    };
    return cmocka_run_group_tests_name("salvage", tests, NULL, NULL);
}
