/* Shows that each invariant of the safety report can fail, and whom it then names. */
#include "groups/routing/safety_verdicts.h"

#include "base/message.h"
#include "tests/support/unit.h"

enum { COUNT = 3 };
enum { LEADER, CHAINS, STATES, INDEXES, MEMBERS, LOG, INVARIANT_COUNT };

#define PASS FLOTILLA__V1__VERDICT__VERDICT_PASS
#define FAIL FLOTILLA__V1__VERDICT__VERDICT_FAIL
#define UNPROVEN FLOTILLA__V1__VERDICT__VERDICT_INSUFFICIENT_EVIDENCE

struct group {
    struct arena arena;
    Flotilla__Peer__V1__ReplicaStatus *replicas[COUNT];
};

static Flotilla__Peer__V1__ReplicaStatus *make_sound_replica(struct arena *arena)
{
    Flotilla__Peer__V1__ReplicaStatus *status =
        message_create(&flotilla__peer__v1__replica_status__descriptor, arena);
    status->term = 4;
    status->leader_node_id = 1;
    status->applied_index = status->commit_index = status->last_index = 9;
    status->members = ARENA_ARRAY(arena, Flotilla__Peer__V1__MemberStatus *, COUNT);
    for (size_t i = 0; i < COUNT; i++) {
        status->members[i] = message_create(&flotilla__peer__v1__member_status__descriptor, arena);
        status->members[i]->replica_id = status->members[i]->node_id = i + 1;
        status->members[i]->voter = true;
    }
    status->n_members = COUNT;
    status->evidence = message_create(&flotilla__peer__v1__evidence__descriptor, arena);
    status->evidence->hash_index = status->evidence->chain_index = 9;
    status->evidence->verified_entries = 9;
    return status;
}

static int set_up(void **state)
{
    struct group *group = test_calloc(1, sizeof *group);
    for (size_t i = 0; i < COUNT; i++) {
        group->replicas[i] = make_sound_replica(&group->arena);
    }
    *state = group;
    return 0;
}

static int tear_down(void **state)
{
    arena_free(&((struct group *)*state)->arena);
    test_free(*state);
    return 0;
}

/* `nodes` has a letter for each one named. */
static void expect(struct group *group, size_t invariant, Flotilla__V1__Verdict verdict,
                   const char *nodes)
{
    const struct safety_witness witnesses[COUNT] = {{"a", group->replicas[0], false},
                                                    {"b", group->replicas[1], false},
                                                    {"c", group->replicas[2], false}};
    const Flotilla__V1__GroupSafety *report =
        safety_judge_group("g", witnesses, COUNT, &group->arena);
    const Flotilla__V1__Invariant *found = report->invariants[invariant];
    assert_int_equal(found->verdict, verdict);
    assert_int_equal(report->verdict, verdict);
    assert_int_equal(found->n_nodes, strlen(nodes));
    for (size_t i = 0; i < found->n_nodes; i++) {
        assert_int_equal(found->nodes[i][0], nodes[i]);
    }
}

static void sound_replicas_pass_and_an_unreachable_one_proves_nothing(void **state)
{
    struct group *group = *state;
    for (size_t i = 0; i < INVARIANT_COUNT; i++) {
        expect(group, i, PASS, "");
    }
    group->replicas[1] = NULL;
    for (size_t i = 0; i < INVARIANT_COUNT; i++) {
        expect(group, i, UNPROVEN, "b");
    }
}

static void two_leaders_fail_only_in_one_term(void **state)
{
    struct group *group = *state;
    group->replicas[2]->leader_node_id = 3;
    expect(group, LEADER, FAIL, "c");
    group->replicas[2]->term = 3;
    expect(group, LEADER, PASS, "");
}

static void a_difference_without_a_majority_names_all_and_outweighs_silence(void **state)
{
    struct group *group = *state;
    group->replicas[0]->evidence->chain = 1;
    expect(group, CHAINS, FAIL, "a");
    group->replicas[2] = NULL;
    expect(group, CHAINS, FAIL, "ab");
}

static void a_differing_state_fails(void **state)
{
    struct group *group = *state;
    group->replicas[1]->evidence->state_hash = 1;
    expect(group, STATES, FAIL, "b");
}

static void indexes_out_of_order_fail(void **state)
{
    struct group *group = *state;
    group->replicas[0]->applied_index = 10;
    group->replicas[2]->commit_index = 10;
    expect(group, INDEXES, FAIL, "ac");
}

static void other_members_or_another_lineage_fail(void **state)
{
    struct group *group = *state;
    group->replicas[1]->members[0]->voter = false;
    expect(group, MEMBERS, FAIL, "b");
    group->replicas[1]->members[0]->voter = true;
    group->replicas[2]->epoch = 1;
    expect(group, MEMBERS, FAIL, "c");
}

static void members_that_are_changing_prove_nothing_and_fail_nobody(void **state)
{
    struct group *group = *state;
    for (size_t i = 0; i < 2; i++) {
        group->replicas[i]->members[2]->voter = false;
        group->replicas[i]->configuration_index = 9;
    }
    expect(group, MEMBERS, UNPROVEN, "c");

    /* Another leader's change at the same index, which will be replaced. */
    group->replicas[2]->configuration_index = 9;
    group->replicas[2]->applied_index = group->replicas[2]->commit_index = 8;
    expect(group, MEMBERS, UNPROVEN, "c");
    group->replicas[2]->commit_index = 9;
    expect(group, MEMBERS, FAIL, "c");
}

static void a_log_that_is_all_trimmed_has_nothing_to_fail(void **state)
{
    struct group *group = *state;
    group->replicas[0]->evidence->verified_entries = 0;
    group->replicas[0]->first_index = 10;
    expect(group, LOG, PASS, "");
}

static void an_empty_log_is_no_pass_and_a_damaged_one_fails(void **state)
{
    struct group *group = *state;
    group->replicas[0]->evidence->verified_entries = 0;
    expect(group, LOG, UNPROVEN, "a");
    group->replicas[1]->evidence->damaged_index = 3;
    expect(group, LOG, FAIL, "b");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(sound_replicas_pass_and_an_unreachable_one_proves_nothing),
        TEST(two_leaders_fail_only_in_one_term),
        TEST(a_difference_without_a_majority_names_all_and_outweighs_silence),
        TEST(a_differing_state_fails),
        TEST(indexes_out_of_order_fail),
        TEST(other_members_or_another_lineage_fail),
        TEST(members_that_are_changing_prove_nothing_and_fail_nobody),
        TEST(a_log_that_is_all_trimmed_has_nothing_to_fail),
        TEST(an_empty_log_is_no_pass_and_a_damaged_one_fails),
    };
    return cmocka_run_group_tests_name("safety_verdicts", tests, NULL, NULL);
}
