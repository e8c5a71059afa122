/* Shows that stopping is safe for a group only on its leader's word. */
#include "groups/routing/stop_verdict.h"

#include "base/message.h"
#include "tests/support/unit.h"

#define SAFE FLOTILLA__V1__RISK__RISK_UNSPECIFIED
#define LOSES FLOTILLA__V1__RISK__RISK_LOSES_QUORUM
#define UNPROVEN FLOTILLA__V1__RISK__RISK_INSUFFICIENT_EVIDENCE

#define NODES(...)                                \
    ((struct node_set){(uint64_t[]){__VA_ARGS__}, \
                       sizeof((uint64_t[]){__VA_ARGS__}) / sizeof(uint64_t)})
#define NOBODY ((struct node_set){0})

static struct arena arena;

/* A letter for each of nodes 1, 2, ...: the Leader, a Voter, one that is Behind or Dead, or an
 * Onlooker with no vote. */
static Flotilla__Peer__V1__ReplicaStatus *make_leader(const char *members)
{
    Flotilla__Peer__V1__ReplicaStatus *status =
        message_create(&flotilla__peer__v1__replica_status__descriptor, &arena);
    status->role = FLOTILLA__PEER__V1__ROLE__ROLE_LEADER;
    status->n_members = strlen(members);
    status->members = ARENA_ARRAY(&arena, Flotilla__Peer__V1__MemberStatus *, status->n_members);
    for (size_t i = 0; i < status->n_members; i++) {
        Flotilla__Peer__V1__MemberStatus *member =
            message_create(&flotilla__peer__v1__member_status__descriptor, &arena);
        member->node_id = i + 1;
        member->replica_id = i + 11;
        member->voter = members[i] != 'O';
        member->live = strchr("VBO", members[i]) != NULL;
        member->caught_up = strchr("VDO", members[i]) != NULL;
        if (members[i] == 'L') {
            status->replica_id = member->replica_id;
        }
        status->members[i] = member;
    }
    return status;
}

/* In the same letters. */
static const struct directory_plan *make_plan(const char *members)
{
    struct directory_plan *plan = ARENA_NEW(&arena, struct directory_plan);
    size_t count = strlen(members);
    struct directory_planned_member *planned =
        ARENA_ARRAY(&arena, struct directory_planned_member, count);
    for (size_t i = 0; i < count; i++) {
        planned[i] = (struct directory_planned_member){i + 1, members[i] != 'O'};
    }
    *plan = (struct directory_plan){.members = planned, .member_count = count};
    return plan;
}

static Flotilla__V1__Risk judge_change(const char *members, const char *planned,
                                       struct node_set named)
{
    return stop_judge_group(make_leader(members), make_plan(planned), named, NOBODY).risk;
}

static Flotilla__V1__Risk judge(const char *members, struct node_set named)
{
    return judge_change(members, members, named);
}

static void a_minority_may_stop_even_with_the_leader(void **state)
{
    (void)state;
    assert_int_equal(judge("LVV", NODES(1)), SAFE);
    assert_int_equal(judge("LVV", NODES(3, 3)), SAFE);
    assert_int_equal(judge("LVVVV", NODES(1, 5)), SAFE);
    assert_int_equal(judge("LVV", NODES(2, 3)), LOSES);
    assert_int_equal(judge("LVVV", NODES(2, 3)), LOSES);
    assert_int_equal(judge("L", NODES(1)), LOSES);
}

static void only_voters_that_are_live_and_caught_up_count(void **state)
{
    (void)state;
    assert_int_equal(judge("LVB", NODES(2)), LOSES);
    assert_int_equal(judge("LVD", NODES(2)), LOSES);
    assert_int_equal(judge("LVD", NODES(3)), SAFE);
    assert_int_equal(judge("LVOO", NODES(2)), LOSES);
    assert_int_equal(judge("LOO", NODES(2, 3)), SAFE);
}

static void a_node_that_is_stopping_already_does_not_count(void **state)
{
    (void)state;
    struct stop_verdict verdict =
        stop_judge_group(make_leader("LVV"), make_plan("LVV"), NODES(2), NODES(1));
    assert_int_equal(verdict.risk, LOSES);
    assert_int_equal(verdict.quorum, 2);
    assert_int_equal(verdict.remaining_count, 1);
    assert_int_equal(verdict.remaining_node_ids[0], 3);
}

static void the_planned_voters_must_keep_a_quorum_too(void **state)
{
    (void)state;
    assert_int_equal(judge_change("LVV", "VV", NODES(2)), UNPROVEN);
    assert_int_equal(judge_change("LVV", "VV", NODES(3)), SAFE);
    assert_int_equal(judge_change("LO", "VV", NODES(2)), UNPROVEN);
    assert_int_equal(judge_change("LVDVV", "VVV", NODES(2)), UNPROVEN);
    assert_int_equal(judge_change("LVV", "VVOV", NODES(2)), SAFE);
}

static void missing_evidence_is_never_safe(void **state)
{
    (void)state;
    const struct directory_plan *plan = make_plan("LVV");
    assert_int_equal(stop_judge_group(NULL, plan, NODES(3), NOBODY).risk, UNPROVEN);

    Flotilla__Peer__V1__ReplicaStatus *status = make_leader("LVV");
    status->configuration_index = 1;
    assert_int_equal(stop_judge_group(status, plan, NODES(3), NOBODY).risk, UNPROVEN);
    status->commit_index = 1;
    assert_int_equal(stop_judge_group(status, plan, NODES(3), NOBODY).risk, SAFE);
    status->role = FLOTILLA__PEER__V1__ROLE__ROLE_FOLLOWER;
    assert_int_equal(stop_judge_group(status, plan, NODES(3), NOBODY).risk, UNPROVEN);
}

static int tear_down(void **state)
{
    (void)state;
    arena_free(&arena);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_minority_may_stop_even_with_the_leader),
        cmocka_unit_test(only_voters_that_are_live_and_caught_up_count),
        cmocka_unit_test(a_node_that_is_stopping_already_does_not_count),
        cmocka_unit_test(the_planned_voters_must_keep_a_quorum_too),
        cmocka_unit_test(missing_evidence_is_never_safe),
    };
    return cmocka_run_group_tests_name("stop_verdict", tests, NULL, tear_down);
}
