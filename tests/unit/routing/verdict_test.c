/* Shows when a group counts as having lost its quorum, and which survivor it goes on from. */
#include "groups/routing/recovery/verdict.h"

#include "base/macros.h"
#include "base/message.h"
#include "tests/support/unit.h"
#include "tests/unit/routing/group_records.h"

enum { GROUP_ID = 5, EPOCH = 10 * GROUP_ID, VOTER_COUNT = 5 };

static struct arena arena;
static struct directory *directory;
static Flotilla__Disk__V1__CatalogGroup *record;
static struct testimony testimonies[VOTER_COUNT];

static int set_up(void **state)
{
    (void)state;
    directory = directory_create();
    record = make_group_record(GROUP_ID, "events", &arena);
    Flotilla__Disk__V1__Configuration *config = record->committed;
    config->members = ARENA_ARRAY(&arena, Flotilla__Disk__V1__Member *, VOTER_COUNT);
    config->n_members = VOTER_COUNT;
    for (size_t i = 0; i < VOTER_COUNT; i++) {
        config->members[i] = message_create(&flotilla__disk__v1__member__descriptor, &arena);
        config->members[i]->replica_id = config->members[i]->node_id = i + 1;
        config->members[i]->voter = true;
        testimonies[i] = (struct testimony){.node_id = i + 1};
    }
    announce_group(directory, record);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    directory_destroy(directory);
    arena_free(&arena);
    return 0;
}

/* `terms` has the term of each entry, as a digit. */
static SurvivorReport *report(uint64_t node_id, const char *terms, uint64_t commit_index)
{
    SurvivorReport *made = message_create(&flotilla__peer__v1__survivor_report__descriptor, &arena);
    made->replica_id = node_id;
    made->epoch = EPOCH;
    made->may_lead = true;
    made->configuration = record->committed;
    made->last_index = strlen(terms);
    made->term = made->last_term = (uint64_t)(terms[made->last_index - 1] - '0');
    made->commit_index = commit_index;
    made->commit_term = (uint64_t)(terms[commit_index - 1] - '0');
    made->term_starts = ARENA_ARRAY(&arena, Flotilla__Disk__V1__TermStart *, made->last_index);
    for (size_t index = made->last_index; index > 0; index--) {
        if (index == 1 || terms[index - 1] != terms[index - 2]) {
            Flotilla__Disk__V1__TermStart *start =
                message_create(&flotilla__disk__v1__term_start__descriptor, &arena);
            start->index = index;
            start->term = (uint64_t)(terms[index - 1] - '0');
            made->term_starts[made->n_term_starts++] = start;
        }
    }
    testimonies[node_id - 1].report = made;
    return made;
}

static struct verdict judge(void)
{
    return verdict_reach(directory, directory_get_group(directory, GROUP_ID), testimonies,
                         VOTER_COUNT, &arena);
}

static void the_highest_term_comes_before_the_longest_log(void **state)
{
    (void)state;
    report(1, "11111", 2);
    report(2, "112", 1);
    struct verdict verdict = judge();
    assert_int_equal(verdict.kind, VERDICT_LOST_QUORUM);
    assert_int_equal(verdict.survivors[0].node_id, 2);
    assert_int_equal(verdict.committed_index, 2);
    assert_int_equal(verdict.lost_count, 3);
    assert_int_equal(verdict.lost_node_ids[0], 3);
}

/* The leader of term 4 committed the entry of term 2, of which that of term 3 knew nothing. */
static void but_not_before_an_entry_that_is_known_to_have_committed(void **state)
{
    (void)state;
    report(1, "12", 2);
    report(2, "133", 1);
    assert_int_equal(judge().survivors[0].node_id, 1);
}

static void the_new_epoch_follows_from_the_chosen_log_alone(void **state)
{
    (void)state;
    report(1, "111", 1);
    uint64_t epoch = judge().new_epoch;
    report(2, "11", 2)->frozen = true;
    assert_int_equal(judge().new_epoch, epoch);
    report(1, "111", 1)->last_chain = 1;
    assert_int_not_equal(judge().new_epoch, epoch);
    testimonies[0].report = NULL;
    report(2, "111", 1);
    assert_int_not_equal(judge().new_epoch, epoch);
}

static void suspended_replicas_survive_but_are_no_quorum(void **state)
{
    (void)state;
    report(1, "11", 1);
    report(2, "11", 1);
    SurvivorReport *third = report(3, "111", 1);
    assert_int_equal(judge().kind, VERDICT_SOUND);
    third->frozen = true;
    assert_int_equal(judge().kind, VERDICT_FROZEN);
    third->suspended = true;
    report(4, "1", 1)->suspended = true;
    report(5, "1", 1)->suspended = true;
    struct verdict verdict = judge();
    assert_int_equal(verdict.kind, VERDICT_LOST_QUORUM);
    assert_int_equal(verdict.survivors[0].node_id, 3);
    assert_int_equal(verdict.lost_count, 0);
}

static void a_replica_that_installs_a_snapshot_is_waited_for(void **state)
{
    (void)state;
    assert_int_equal(judge().kind, VERDICT_NO_SURVIVOR);
    report(1, "11", 1);
    report(2, "11", 1)->busy = true;
    assert_int_equal(judge().kind, VERDICT_TOO_EARLY);
    report(3, "11", 1);
    assert_int_equal(judge().kind, VERDICT_SOUND);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_highest_term_comes_before_the_longest_log),
        TEST(but_not_before_an_entry_that_is_known_to_have_committed),
        TEST(the_new_epoch_follows_from_the_chosen_log_alone),
        TEST(suspended_replicas_survive_but_are_no_quorum),
        TEST(a_replica_that_installs_a_snapshot_is_waited_for),
    };
    return cmocka_run_group_tests_name("verdict", tests, NULL, NULL);
}
