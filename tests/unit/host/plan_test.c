/* The steps from a configuration to a plan. A group is written as one letter a node, from node 1:
 * `V` votes, `l` learns, `-` has no replica. */
#include "base/macros.h"
#include "groups/host/plan.h"
#include "tests/support/rng.h"
#include "tests/support/unit.h"

enum { MAX_NODES = 10 };

static struct raft_config *make_config(const char *roles)
{
    struct raft_config head = {
        .next_replica_id = 1, .plan_generation = 1, .timing = RAFT_DEFAULT_TIMING};
    struct raft_config *config = raft_config_copy(&head, MAX_NODES);
    for (size_t i = 0; roles[i] != '\0'; i++) {
        if (roles[i] != '-') {
            config->members[config->member_count++] =
                (struct raft_member){config->next_replica_id++, i + 1, roles[i] == 'V'};
        }
    }
    return config;
}

static struct plan *make_plan(const char *roles)
{
    struct plan *plan = alloc_zeroed(1, sizeof *plan + MAX_NODES * sizeof plan->members[0]);
    plan->generation = 2;
    plan->timing = RAFT_DEFAULT_TIMING;
    for (size_t i = 0; roles[i] != '\0'; i++) {
        if (roles[i] != '-') {
            plan->members[plan->member_count++] = (struct planned_member){i + 1, roles[i] == 'V'};
        }
    }
    return plan;
}

/* `health` has `x` for a dead node, `b` for one that is behind, and `.` for the rest. */
static struct plan_step find_step(const struct plan *plan, const struct raft_config *config,
                                  const char *health, uint64_t leader_id)
{
    struct raft_member_status members[MAX_NODES];
    for (size_t i = 0; i < config->member_count; i++) {
        char state = health[config->members[i].node_id - 1];
        members[i] = (struct raft_member_status){
            .member = config->members[i], .live = state != 'x', .caught_up = state == '.'};
    }
    return plan_find_step(plan, &(struct plan_view){config, members, leader_id});
}

static size_t count_changed_votes(const struct raft_config *a, const struct raft_config *b)
{
    size_t count = 0;
    for (uint64_t node_id = 1; node_id <= MAX_NODES; node_id++) {
        const struct raft_member *before = raft_config_find_node(a, node_id);
        const struct raft_member *after = raft_config_find_node(b, node_id);
        assert_false(before == NULL && after != NULL && after->voter);
        count += (before != NULL && before->voter) != (after != NULL && after->voter);
    }
    return count;
}

/* Takes every step that there is, with the first replica leading, and writes each one down. */
static bool walk(const char *from, const char *to, const char *health, struct buffer *steps)
{
    struct raft_config *config = make_config(from);
    struct plan *plan = make_plan(to);
    uint64_t leader_id = 1;
    for (;;) {
        struct plan_step step = find_step(plan, config, health, leader_id);
        if (step.successor_id != 0) {
            leader_id = step.successor_id;
            buffer_append(steps, slice_from_text("transfer "));
        } else if (step.next != NULL) {
            assert_true(raft_config_is_sound(step.next));
            assert_true(raft_config_find_replica(step.next, leader_id)->voter);
            assert_in_range(count_changed_votes(config, step.next), 0, 1);
            free(config);
            config = step.next;
            for (size_t i = 0; from[i] != '\0'; i++) {
                const struct raft_member *member = raft_config_find_node(config, i + 1);
                buffer_append_u8(steps, "-lV"[member == NULL ? 0 : 1 + member->voter]);
            }
            buffer_append_u8(steps, ' ');
        } else {
            break;
        }
        assert_in_range(steps->size, 0, 1000);
    }
    bool reached = plan_is_reached(plan, config);
    free(config);
    free(plan);
    return reached;
}

static void assert_walk(const char *from, const char *to, const char *health, const char *expected)
{
    struct buffer steps = {0};
    bool reached = walk(from, to, health, &steps);
    buffer_append(&steps, slice_from_text(reached ? "done" : "waits"));
    buffer_append_u8(&steps, '\0');
    assert_string_equal((const char *)steps.data, expected);
    buffer_free(&steps);
}

static void a_move_adds_a_vote_before_it_takes_one(void **state)
{
    (void)state;
    assert_walk("VVV-", "VV-V", "....", "VVVl VVVV VV-V done");
    assert_walk("VVV-", "VV-V", "..x.", "VVVl VVVV VV-V done");
}

static void a_voter_stays_until_its_replacement_has_caught_up(void **state)
{
    (void)state;
    assert_walk("VVV-", "VV-V", "...b", "VVVl waits");
    assert_walk("VVV-", "VV-V", "...x", "VVVl waits");
}

static void a_plan_that_holds_the_voters_changes_no_vote(void **state)
{
    (void)state;
    struct raft_config *config = make_config("VVVl");
    struct plan *plan = make_plan("-VVV");
    plan->holds_voters = true;
    struct raft_config *next = find_step(plan, config, "....", 1).next;
    assert_int_equal(next->plan_generation, plan->generation);
    assert_int_equal(count_changed_votes(config, next), 0);
    struct plan_step step = find_step(plan, next, "....", 1);
    assert_true(step.next == NULL && step.successor_id == 0);
    free(next);
    free(plan);
    free(config);
}

static void the_leader_hands_over_before_it_goes(void **state)
{
    (void)state;
    assert_walk("V-", "-V", "..", "Vl VV transfer -V done");
    assert_walk("VVV", "lVV", "...", "VVV transfer lVV done");
    assert_walk("VVV", "-VV", ".bb", "VVV waits");
}

static void no_step_leaves_a_group_without_a_live_majority(void **state)
{
    (void)state;
    assert_walk("VVV", "V-V", "..x", "VVV waits");
    assert_walk("VVVVV", "VV--V", "...x.", "VVV-V VV--V done");
}

static void a_full_group_makes_room_only_for_a_learner_that_is_ready(void **state)
{
    (void)state;
    assert_walk("VVVVVVV-", "VVVVVV-V", "........", "VVVVVVVl VVVVVV-l VVVVVV-V done");
    assert_walk("VVVVVVV-", "VVVVVV-V", ".......b", "VVVVVVVl waits");
}

static void a_new_plan_is_committed_even_if_no_member_changes(void **state)
{
    (void)state;
    assert_walk("VVVl", "VVVl", "...x", "VVVl done");
}

static void a_node_that_comes_back_gets_a_new_replica_id(void **state)
{
    (void)state;
    struct raft_config *config = make_config("VVl");
    struct plan *plans[] = {make_plan("VV-"), make_plan("VVl")};
    for (size_t i = 0; i < COUNT_OF(plans); i++) {
        struct raft_config *next = find_step(plans[i], config, "...", 1).next;
        free(config);
        free(plans[i]);
        config = next;
    }
    assert_int_equal(raft_config_find_node(config, 3)->replica_id, 4);
    assert_true(raft_config_has_removed(config, 3));
    free(config);
}

static void draw_roles(struct rng *rng, char *roles)
{
    size_t voter_count = 0;
    for (size_t i = 0; i < MAX_NODES; i++) {
        roles[i] = "-lV"[rng_between(rng, 0, voter_count < RAFT_MAX_VOTERS - 1 ? 2 : 1)];
        voter_count += roles[i] == 'V';
    }
}

static void a_healthy_group_reaches_any_plan(void **state)
{
    (void)state;
    struct rng rng = {1};
    for (int i = 0; i < 5000; i++) {
        char from[MAX_NODES + 1] = {0};
        char to[MAX_NODES + 1] = {0};
        draw_roles(&rng, from);
        draw_roles(&rng, to);
        from[0] = 'V';
        to[rng_between(&rng, 0, MAX_NODES - 1)] = 'V';
        struct buffer steps = {0};
        assert_true(walk(from, to, "..........", &steps));
        buffer_free(&steps);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_move_adds_a_vote_before_it_takes_one),
        cmocka_unit_test(a_voter_stays_until_its_replacement_has_caught_up),
        cmocka_unit_test(a_plan_that_holds_the_voters_changes_no_vote),
        cmocka_unit_test(the_leader_hands_over_before_it_goes),
        cmocka_unit_test(no_step_leaves_a_group_without_a_live_majority),
        cmocka_unit_test(a_full_group_makes_room_only_for_a_learner_that_is_ready),
        cmocka_unit_test(a_new_plan_is_committed_even_if_no_member_changes),
        cmocka_unit_test(a_node_that_comes_back_gets_a_new_replica_id),
        cmocka_unit_test(a_healthy_group_reaches_any_plan),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
