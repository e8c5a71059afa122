/* HOST_FOLLOW: a read that waits for news, wakes nothing, and says whether news could have come. */
#include "groups/host/replica.h"
#include "tests/sim/scripts/script.h"

enum { HOLD_MS = 5000, PROMPT_MS = 100, PATIENCE_MS = 2 * SCRIPT_ELECTION_MS };

struct follow {
    struct input input;
    struct host_request request;
    bool answered;
    enum reason reason;
    uint64_t index;
    bool in_touch;
};

static void take_reply(void *context, const struct host_reply *reply)
{
    struct follow *follow = context;
    follow->answered = true;
    follow->reason = reply->status->reason;
    follow->index = reply->position.index;
    follow->in_touch = reply->in_touch;
}

static void submit(struct sim_loop *loop, struct input *input, bool alive)
{
    struct follow *follow = CONTAINER_OF(input, struct follow, input);
    assert_true(alive);
    follow->request.deadline_ms =
        node_read_clock_ms(loop->node) + follow->request.hold_ms + PATIENCE_MS;
    host_submit(loop->host, &follow->request);
}

/* It asks the machine nothing. */
static void begin(struct follow *follow, struct sim_node *node, uint64_t after_index,
                  uint64_t hold_ms)
{
    *follow = (struct follow){.input.deliver = submit,
                              .request = {.kind = HOST_FOLLOW,
                                          .group_id = DEFAULT_GROUP_ID,
                                          .after.index = after_index,
                                          .hold_ms = hold_ms,
                                          .on_reply = take_reply,
                                          .context = follow}};
    loop_post(&node->loops[node->loop_count - 1], &follow->input);
}

static bool is_answered(struct sim *sim, void *follow)
{
    (void)sim;
    return ((const struct follow *)follow)->answered;
}

static void require_answer(struct sim *sim, struct follow *follow, uint64_t limit_ms)
{
    assert_true(sim_run_until(sim, is_answered, follow, limit_ms));
    assert_int_equal(follow->reason, REASON_OK);
}

static struct follow look(struct sim *sim, uint64_t node)
{
    struct follow follow;
    begin(&follow, script_node(sim, node), 0, 0);
    require_answer(sim, &follow, PROMPT_MS);
    return follow;
}

static void remove_replica_of_node_3(struct sim *sim)
{
    script_change(sim, 1, SCRIPT_CHANGE(REMOVE), 3);
    script_settle(sim);
}

SCRIPT(it_is_held_until_an_entry_is_applied_on_leader_follower_and_outsider, 3)
{
    remove_replica_of_node_3(sim);
    for (uint64_t node = 1; node <= 3; node++) {
        script_settle(sim);
        uint64_t index = look(sim, node).index;
        struct follow follow;
        begin(&follow, script_node(sim, node), index, HOLD_MS);
        assert_false(sim_run_until(sim, is_answered, &follow, HOLD_MS / 2));
        script_write(sim, 1, "k", "v");
        require_answer(sim, &follow, PROMPT_MS);
        assert_int_equal(follow.index, index + 1);

        begin(&follow, script_node(sim, node), index, HOLD_MS);
        require_answer(sim, &follow, PROMPT_MS);
    }
}

static size_t message_count;

static uint64_t count_message(uint64_t from, uint64_t to, const struct raft_message *message)
{
    (void)from;
    (void)to;
    (void)message;
    message_count++;
    return 0;
}

SCRIPT(it_leaves_a_quiet_group_asleep_and_ends_with_its_hold, 3)
{
    remove_replica_of_node_3(sim);
    message_count = 0;
    script_filter(sim, count_message);
    for (uint64_t node = 1; node <= 3; node++) {
        uint64_t index = look(sim, node).index;
        struct follow follow;
        begin(&follow, script_node(sim, node), index, HOLD_MS);
        assert_false(sim_run_until(sim, is_answered, &follow, HOLD_MS - PROMPT_MS));
        require_answer(sim, &follow, 2 * (uint64_t)PROMPT_MS);
        assert_true(follow.in_touch && follow.index == index);
    }
    assert_int_equal(message_count, 0);
    assert_true(script_get_status(sim, 1, DEFAULT_GROUP_ID).quiet);
}

SCRIPT(a_quiet_leader_or_follower_that_is_cut_off_says_so, 3)
{
    for (uint64_t node = 1; node <= 2; node++) {
        script_transfer(sim, "default:0", 1);
        script_settle(sim);
        script_isolate(sim, node);
        sim_run_for(sim, PATIENCE_MS);
        assert_false(look(sim, node).in_touch);
        assert_true(look(sim, 3).in_touch);
        script_heal(sim);
        script_settle(sim);
        assert_true(look(sim, node).in_touch);
    }
}

SCRIPT(a_follower_that_hears_only_a_leader_without_a_quorum_says_so, 5)
{
    script_change(sim, 1, SCRIPT_CHANGE(ADD_LEARNER), 4);
    script_settle(sim);
    script_isolate(sim, 2);
    script_isolate(sim, 3);
    sim_run_for(sim, 2 * (uint64_t)PATIENCE_MS);
    assert_false(look(sim, 4).in_touch);
}

SCRIPT(a_follower_that_cannot_take_the_snapshot_that_it_needs_says_so, 3)
{
    sim->scenario.tuning.snapshots.slack_bytes = 0;
    sim->scenario.tuning.min_trim_entries = 1;
    script_retune(sim);
    node_stop(script_node(sim, 3));
    for (size_t i = 0; i < 3; i++) {
        script_write(sim, 1, "k", "missed");
        sim_run_for(sim, sim->scenario.tuning.flush_interval_ms);
    }
    node_set_free_bytes(script_node(sim, 3), 0);
    node_start(script_node(sim, 3));
    sim_run_for(sim, PATIENCE_MS);
    for (size_t i = 0; i < 20; i++) {
        struct follow follow = look(sim, 3);
        assert_true(follow.index < look(sim, 1).index);
        assert_false(follow.in_touch);
        sim_run_for(sim, SCRIPT_ELECTION_MS / 4);
    }
    node_set_free_bytes(script_node(sim, 3), NODE_AMPLE_BYTES);
    script_settle(sim);
    assert_true(look(sim, 3).in_touch);
}

SCRIPT(a_follower_whose_disk_hangs_says_so, 3)
{
    script_node(sim, 3)->stuck_until_us = sim->now_us + HOLD_MS * US_PER_MS;
    script_write(sim, 1, "k", "not applied by node 3");
    sim_run_for(sim, SCRIPT_ELECTION_MS);
    struct follow follow = look(sim, 3);
    assert_true(follow.index < look(sim, 1).index);
    assert_false(follow.in_touch);
}

SCRIPT(it_goes_to_another_replica_for_what_is_left_of_its_hold, 4)
{
    script_settle(sim);
    assert_null(node_find_replica(script_node(sim, 4), DEFAULT_GROUP_ID));
    look(sim, 4); /* So that it knows the leader, and asks that. */
    struct follow follow;
    begin(&follow, script_node(sim, 4), UINT64_MAX, HOLD_MS);
    sim_run_for(sim, HOLD_MS - SCRIPT_ELECTION_MS);
    node_crash(script_node(sim, 1));
    require_answer(sim, &follow, SCRIPT_ELECTION_MS + PROMPT_MS);
    node_start(script_node(sim, 1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_is_held_until_an_entry_is_applied_on_leader_follower_and_outsider),
        cmocka_unit_test(it_leaves_a_quiet_group_asleep_and_ends_with_its_hold),
        cmocka_unit_test(a_quiet_leader_or_follower_that_is_cut_off_says_so),
        cmocka_unit_test(a_follower_that_hears_only_a_leader_without_a_quorum_says_so),
        cmocka_unit_test(a_follower_that_cannot_take_the_snapshot_that_it_needs_says_so),
        cmocka_unit_test(a_follower_whose_disk_hangs_says_so),
        cmocka_unit_test(it_goes_to_another_replica_for_what_is_left_of_its_hold),
    };
    return cmocka_run_group_tests_name("follow", tests, NULL, NULL);
}
